package report

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/internal/redis"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/verify"
)

// Check is the body of POST /robots/check.
type Check struct {
	URL       string `json:"url"`
	UserAgent string `json:"user_agent,omitempty"`
	Agent     string `json:"agent,omitempty"`  // a robots.txt token, in place of UserAgent
	Method    string `json:"method,omitempty"` // GET by default
	IP        string `json:"ip,omitempty"`     // to verify the claim and look for a ban

	Headers http.Header `json:"headers,omitempty"` // as in Caddy's access log
}

// Header returns the header of the request that the check asks about. Unless it says what the request is
// for, a browser is taken to open a page.
func (c Check) Header(client bots.Client) http.Header {
	header := make(http.Header)
	for name, values := range c.Headers {
		for _, value := range values {
			header.Add(name, value)
		}
	}
	header.Set("User-Agent", cmp.Or(c.userAgent(), c.Agent))
	if saysPurpose := header["Accept"] != nil || header["Sec-Fetch-Mode"] != nil || header["Sec-Fetch-Dest"] != nil; client.Browser && !saysPurpose {
		header.Set("Accept", "text/html")
		header.Set("Upgrade-Insecure-Requests", "1")
	}
	return header
}

func (c Check) userAgent() string {
	for name, values := range c.Headers {
		if strings.EqualFold(name, "User-Agent") && len(values) > 0 {
			return cmp.Or(c.UserAgent, values[0])
		}
	}
	return c.UserAgent
}

// Client returns the client that the check asks about.
func (c Check) Client(catalogue *bots.Catalogue) bots.Client {
	if c.Agent != "" {
		return catalogue.ForToken(c.Agent)
	}
	return catalogue.Identify(c.userAgent())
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

	SkippedAuth bool `json:"skipped_auth,omitempty"` // a forward_auth comes first, and was not asked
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
	Problems []problem.Problem `json:"problems"`
	Since    time.Time         `json:"since"`
	Refusals
	Bots  []BotCounts            `json:"bots"`
	Sites []site.Status          `json:"sites"`
	Lists []source.Health        `json:"lists"`
	Redis *redis.Health          `json:"redis,omitempty"`
	Bans  int                    `json:"bans"`
	Lines []challenge.LineStatus `json:"lines"` // on which the challenge was shown
	Gates []gate.Status          `json:"gates"` // of people_first, in this process
}
