package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/internal/redis"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/stats"
	"github.com/caddyrobots/caddy-robots/internal/verify"
)

// Check is the body of POST /robots/check.
type Check struct {
	URL       string `json:"url"`
	UserAgent string `json:"user_agent,omitempty"`
	Agent     string `json:"agent,omitempty"`  // a robots.txt token, in place of UserAgent
	Method    string `json:"method,omitempty"` // GET by default
	IP        string `json:"ip,omitempty"`     // to verify the claim and look for a ban
}

// Client returns the client that the check asks about.
func (c Check) Client(catalogue *bots.Catalogue) bots.Client {
	if c.Agent != "" {
		return catalogue.ForToken(c.Agent)
	}
	return catalogue.Identify(c.UserAgent)
}

// Result is the reply to a check.
type Result struct {
	Target     string          `json:"target"`
	Verdict    enforce.Verdict `json:"verdict"`
	Status     int             `json:"status"`
	Reason     enforce.Reason  `json:"reason"`
	Enforced   bool            `json:"enforced"`
	Bot        string          `json:"bot"`
	Category   bots.Category   `json:"category"`
	Identity   verify.Identity `json:"identity"`
	Group      string          `json:"group"`
	Rule       string          `json:"rule"`
	Line       int             `json:"line"`
	CrawlDelay float64         `json:"crawl_delay"` // seconds
}

// NotABot is a result's reason for a client that is no known bot.
const NotABot enforce.Reason = "not_a_bot"

// Off is a result's reason for a request whose directives have the mode off.
const Off enforce.Reason = "off"

// NewResult describes a decision.
func NewResult(target string, d enforce.Decision) Result {
	return Result{
		Target: target, Verdict: cmp.Or(d.Verdict, enforce.Allow), Status: d.Status(), Reason: cmp.Or(d.Reason, NotABot),
		Enforced: d.Enforced, Bot: d.Bot, Category: d.Category, Identity: d.Identity,
		Group: d.Group, Rule: d.Cause.String(), Line: d.Cause.Line, CrawlDelay: d.Delay.Seconds(),
	}
}

// Bans is the reply to GET and DELETE /robots/bans: those in force, or lifted.
type Bans struct {
	Total int        `json:"total"`
	Bans  []bans.Ban `json:"bans"` // the latest, up to a limit
}

// Status is the reply to GET /robots/status.
type Status struct {
	Since    time.Time              `json:"since"`
	Bots     []BotCounts            `json:"bots"`
	Sites    []site.Status          `json:"sites"`
	Lists    []source.Health        `json:"lists"`
	Redis    *redis.Health          `json:"redis,omitempty"`
	Bans     int                    `json:"bans"`
	Lines    []challenge.LineStatus `json:"lines"` // on which the challenge was shown
	Gates    []gate.Status          `json:"gates"` // of people_first, in this process
	Problems []Problem              `json:"problems"`
}

// A Problem is something that the owner should act on, or know of.
type Problem struct {
	Site    string      `json:"site"` // empty for the whole config
	Kind    ProblemKind `json:"kind"`
	Where   string      `json:"where,omitempty"` // the matchers that lead to the directive
	Problem string      `json:"problem"`
	Fix     string      `json:"fix"`
}

// A ProblemKind is a stable name for a kind of problem.
type ProblemKind string

// The kinds of problem.
const (
	NoDirective ProblemKind = "no_directive"
	Unreached   ProblemKind = "unreached"
	NotServed   ProblemKind = "not_served"
	SubSite     ProblemKind = "sub_site"
)

// String returns the problem as a sentence.
func (p Problem) String() string {
	place := "Problem"
	if p.Site != "" {
		place += " on " + p.Site
	}
	if p.Where != "" {
		place += ", under " + p.Where
	}
	return place + ": " + p.Problem + ". To do: " + p.Fix + "."
}

// BotCounts is what one bot has done.
type BotCounts struct {
	Name       string        `json:"name"`
	Category   bots.Category `json:"category"`
	Requests   uint64        `json:"requests"`
	Disallowed uint64        `json:"disallowed"`
	TooFast    uint64        `json:"too_fast"`
	Challenged uint64        `json:"challenged,omitempty"`
	TurnedAway uint64        `json:"turned_away,omitempty"` // in an overload, for breaking no rule
	ReadRobots bool          `json:"read_robots_txt"`
	Verified   uint64        `json:"verified,omitempty"`
	Impostors  uint64        `json:"impostors,omitempty"`
}

// Add counts n decisions of one kind.
func (b *BotCounts) Add(verdict enforce.Verdict, reason enforce.Reason, identity verify.Identity, n uint64) {
	b.Requests += n
	b.ReadRobots = b.ReadRobots || reason == enforce.RobotsTxt
	switch {
	case reason == enforce.Overload:
		b.TurnedAway += n
	case verdict == enforce.Block:
		b.Disallowed += n
	case verdict == enforce.Throttle:
		b.TooFast += n
	case verdict == enforce.Challenge:
		b.Challenged += n
	}
	switch identity {
	case verify.Verified:
		b.Verified += n
	case verify.Impostor:
		b.Impostors += n
	}
}

// Refused returns the number of requests that are refused for breaking a rule.
func (b BotCounts) Refused() uint64 { return b.Disallowed + b.TooFast + b.Challenged }

// Compare orders bots with the worst offender first.
func (b BotCounts) Compare(other BotCounts) int {
	return cmp.Or(cmp.Compare(other.Refused(), b.Refused()), cmp.Compare(other.Requests, b.Requests),
		cmp.Compare(b.Name, other.Name), cmp.Compare(b.Category, other.Category))
}

// countBots sums the counts by bot.
func countBots(counts []stats.Series) []BotCounts {
	index := make(map[[2]string]int)
	all := []BotCounts{}
	for _, s := range counts {
		key := [2]string{s.Bot, s.Category}
		if _, ok := index[key]; !ok {
			index[key] = len(all)
			all = append(all, BotCounts{Name: s.Bot, Category: bots.Category(s.Category)})
		}
		all[index[key]].Add(enforce.Verdict(s.Verdict), enforce.Reason(s.Reason), verify.Identity(s.Identity), s.Total)
	}
	slices.SortFunc(all, BotCounts.Compare)
	return all
}
