package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/stats"
	"github.com/caddyrobots/caddy-robots/internal/verify"
)

// maxUnlisted is how many bots outside the catalogue get a row of their own.
const maxUnlisted = 500

// Refusals counts the requests that a decision was against, in two ways.
type Refusals struct {
	Refused     uint64 `json:"refused"`      // really, or challenged
	WouldRefuse uint64 `json:"would_refuse"` // in report mode, or in a replay

	// These count both of the above, by cause.
	Disallowed uint64 `json:"disallowed"`
	TooFast    uint64 `json:"too_fast"`
	Challenged uint64 `json:"challenged"`
	TurnedAway uint64 `json:"turned_away"` // in an overload, for breaking no rule
}

func (r *Refusals) add(d *enforce.Decision, n uint64) {
	switch {
	case !d.Refuses():
		return
	case d.Reason == enforce.Overload:
		r.TurnedAway += n
	case d.Verdict == enforce.Throttle:
		r.TooFast += n
	case d.Verdict == enforce.Challenge:
		r.Challenged += n
	default:
		r.Disallowed += n
	}
	if d.Enforced {
		r.Refused += n
	} else {
		r.WouldRefuse += n
	}
}

func (r Refusals) plus(o Refusals) Refusals {
	return Refusals{
		r.Refused + o.Refused, r.WouldRefuse + o.WouldRefuse,
		r.Disallowed + o.Disallowed, r.TooFast + o.TooFast, r.Challenged + o.Challenged, r.TurnedAway + o.TurnedAway,
	}
}

// Broken returns the number of requests that broke a rule.
func (r Refusals) Broken() uint64 { return r.Disallowed + r.TooFast + r.Challenged }

// RefusedByRules returns the number of those that were really refused.
func (r Refusals) RefusedByRules() uint64 { return r.Broken() - r.WouldRefuse }

// BotCounts is what one bot has done.
type BotCounts struct {
	Name     string        `json:"name"`
	Category bots.Category `json:"category"`
	Requests uint64        `json:"requests"`
	Refusals
	ReadRobots bool   `json:"read_robots_txt"`
	Verified   uint64 `json:"verified,omitempty"`
	Impostors  uint64 `json:"impostors,omitempty"`
	Listed     bool   `json:"listed"` // in the catalogue
}

// A Bot is what one bot did, and what that cost.
type Bot struct {
	BotCounts
	Operator  string  `json:"operator,omitempty"`
	UserAgent string  `json:"user_agent"` // the first that it sent
	Bytes     uint64  `json:"bytes"`
	Seconds   float64 `json:"seconds"`
	Paths     []Count `json:"top_paths"` // of its refused requests
	Rules     []Count `json:"top_rules"`

	paths, rules Top
	genuine      Refusals // for breaking a rule, and of no impostor
}

func (b *Bot) add(d *enforce.Decision, n uint64) {
	b.Requests += n
	b.Refusals.add(d, n)
	b.ReadRobots = b.ReadRobots || d.Reason == enforce.RobotsTxt
	switch d.Identity {
	case verify.Verified:
		b.Verified += n
	case verify.Impostor:
		b.Impostors += n
	}
	if !d.Refuses() || d.Reason == enforce.Overload {
		return
	}
	if d.Identity != verify.Impostor {
		b.genuine.add(d, n)
	}
	if d.Cause.Line != 0 {
		b.rules.Add(fmt.Sprintf("line %d: %s", d.Cause.Line, Shorten(d.Cause.String())), n)
	}
}

func worstFirst(a, b *Bot) int {
	return cmp.Or(cmp.Compare(b.Broken(), a.Broken()), cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Category, b.Category))
}

// A botKey names a row. Clients without a name, as browsers are, share one row for each category.
type botKey struct {
	name     string
	listed   bool
	category bots.Category // if there is no name
}

// bot returns the row for a decision.
func (r *Report) bot(d *enforce.Decision) *Bot {
	key := botKey{name: d.Bot, listed: d.Listed}
	if d.Category == bots.Browser || d.Bot == "" {
		key = botKey{category: d.Category}
	} else if !d.Listed {
		key.name = strings.ToLower(Shorten(d.Bot))
	}
	if b := r.byName[key]; b != nil {
		return b
	}
	b := &Bot{paths: Top{Keep: 32}, rules: Top{Keep: 32}}
	b.Name, b.Category, b.Listed = strings.Clone(Shorten(d.Bot)), bots.Category(strings.Clone(string(d.Category))), key.listed
	switch listed := r.catalogue.Lookup(key.name); {
	case key.name == "":
		b.Name, key.category = stats.Other, b.Category
	case key.listed && listed != nil:
		b.Operator = listed.Operator
	case !key.listed:
		if len(r.others) >= 2*maxUnlisted {
			r.dropRareNames()
		}
		r.others = append(r.others, b)
	}
	key.name = strings.Clone(key.name)
	r.byName[key], r.Bots = b, append(r.Bots, b)
	return b
}

// dropRareNames keeps the rows of the worst bots outside the catalogue, and counts the rest together.
func (r *Report) dropRareNames() {
	if len(r.others) <= maxUnlisted {
		return
	}
	slices.SortFunc(r.others, worstFirst)
	isRare := make(map[*Bot]bool)
	for _, b := range r.others[maxUnlisted:] {
		isRare[b] = true
		delete(r.byName, botKey{name: strings.ToLower(b.Name)})
		rest := r.bot(&enforce.Decision{Category: b.Category})
		rest.Requests, rest.Refusals = rest.Requests+b.Requests, rest.plus(b.Refusals)
		rest.Bytes, rest.Seconds = rest.Bytes+b.Bytes, rest.Seconds+b.Seconds
	}
	r.others = r.others[:maxUnlisted]
	r.Bots = slices.DeleteFunc(r.Bots, func(b *Bot) bool { return isRare[b] })
}
