package released

import (
	"bytes"
	"net/http"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/robots"
	"github.com/caddyrobots/caddy-robots/verify"
)

const (
	maxTarget  = 16 << 10
	maxBotName = 64
)

// Decide returns what should happen to a request that came at now. It writes no
// response. The first step that answers ends it.
func (p *Policy) Decide(r *Request, now time.Time) Decision {
	var buf [256]byte
	target := robots.NewTarget(r.Target, buf[:])
	c := inquiry{Policy: p, Request: *r, now: now}
	c.identify()
	switch {
	case c.person() && !c.caught(target):
	case robots.IsRobotsTxt(r.Target):
		c.allow(RobotsTxt)
	case isOpenPath(target.Path()):
		c.allow(OpenPath)
	case c.exempt():
		c.allow(Exempt)
	case c.verify() == verify.Impostor && p.BlockImpostors:
		c.refuse(Impostor, Cause{Key: "impostors block"})
	case c.trapped(target):
	case c.person():
	case !c.bound():
	case len(r.Target) > maxTarget:
		c.refuse(TargetTooLong, Cause{})
	case c.disallowed(target):
	default:
		c.pace(target)
	}
	return c.decision
}

// An inquiry is one decision in the making.
type inquiry struct {
	*Policy
	Request // a copy, since a pointer would move it to the heap
	now     time.Time

	bot     *bots.Bot // nil outside the catalogue
	crawler bool      // the wildcard group can bind it
	group   *robots.Group

	snapshot *Snapshot
	fetched  bool
	waited   time.Duration

	decision Decision
}

// rules returns the site's rules, or nil. They are asked for only when needed,
// since that can mean a wait.
func (c *inquiry) rules() *Snapshot {
	if !c.fetched {
		c.snapshot, c.waited = c.Source.Rules(c.HTTP, c.Site, c.now)
		c.fetched = true
	}
	return c.snapshot
}

func (c *inquiry) reads() bool { return c.Method == http.MethodGet || c.Method == http.MethodHead }

func (c *inquiry) person() bool { return c.decision.Bot == "" }

// identify settles the request's one identity: a catalogue bot that is not a
// tool, a name that the file knows, a self-declaration, or else a tool.
func (c *inquiry) identify() {
	d := &c.decision
	c.bot = c.Client.Bot
	name := ""
	if unmasked := c.Unmasker.Find(c.Peer, c.bot, c.now); unmasked != nil {
		c.bot, d.Identity = unmasked, verify.Verified
	} else if name = c.Client.Declared; name == "" && c.Client.Names[0] != "" {
		if name, _ = c.named(); name != "" {
			c.bot = nil
		}
	}
	switch {
	case c.bot != nil:
		d.Bot, d.Category, d.Listed = c.bot.Name, c.bot.Category, true
		c.crawler = c.bot.Category.Crawls() || c.WildcardBinds[c.bot.Category]
	case name != "":
		d.Bot, d.Category = strings.ToValidUTF8(name[:min(len(name), maxBotName)], "?"), bots.Crawler
		c.crawler = c.Client.Declared != ""
	default:
		return
	}
	if d.Identity == "" {
		d.Identity = verify.Unchecked
	}
}

// named returns the first of the client's own names that the file has a group for.
func (c *inquiry) named() (string, *robots.Group) {
	for _, name := range &c.Client.Names {
		if name == "" || c.rules() == nil {
			break
		}
		if g := c.snapshot.Named(name); g != nil {
			return name, g
		}
	}
	return "", nil
}

// isOpenPath reports whether certificates, app links or ad revenue hang on path.
func isOpenPath(path []byte) bool {
	return string(path) == "/ads.txt" || string(path) == "/app-ads.txt" || bytes.HasPrefix(path, []byte("/.well-known/"))
}

func (c *inquiry) exempt() bool {
	return c.ExemptBots[c.bot] || c.ExemptCategories[c.decision.Category] || c.Exempt != nil && c.Exempt(c.HTTP)
}

func (c *inquiry) verify() verify.Identity {
	d := &c.decision
	if c.bot != nil && d.Identity != verify.Verified {
		d.Identity = c.Verifier.Check(c.bot, c.Peer, c.now)
		if !c.DryRun {
			c.Advisor.checked(c.bot, d.Identity, c.Peer)
		}
	}
	return d.Identity
}

// bound finds the bot's group, and reports whether it is subject to any rules.
// If not, it allows the request.
func (c *inquiry) bound() bool {
	// Whatever does not crawl may be a webhook, a push or a form.
	if c.bot != nil && !c.bot.Category.Crawls() && !c.reads() {
		c.allow(NotBound)
		return false
	}
	if c.rules() == nil {
		c.allow(NoRules)
		return false
	}
	c.group = c.groupIn(c.snapshot.File)
	if c.group == nil && !c.underWildcard() {
		c.allow(NotBound)
		return false
	}
	if c.group != nil {
		c.decision.Group = c.group.Name
	}
	return true
}

func (c *inquiry) underWildcard() bool { return c.crawler && (c.bot != nil || c.reads()) }

// groupIn returns the group of f that binds the bot, or nil.
func (c *inquiry) groupIn(f *robots.File) *robots.Group {
	var g *robots.Group
	if c.bot != nil {
		g = f.ForTokens(c.bot.Tokens)
	} else {
		_, g = c.named()
	}
	if g == nil && c.underWildcard() {
		g = f.Wildcard()
	}
	return g
}

// disallowed matches the target, and reports whether that settles the request.
func (c *inquiry) disallowed(target robots.Target) bool {
	m := c.group.Match(target)
	switch {
	case m.Abandoned:
		c.allow(WorkCap)
	case m.Allowed():
		c.allow(Allowed)
	case c.mayBeNews(target):
		c.allow(Allowed)
		return false
	case c.inGrace(target):
		c.allow(Grace)
	default:
		c.refuse(Disallowed, causeOf(m.Rule))
		return true
	}
	c.decision.Cause = causeOf(m.Rule)
	return false
}

func causeOf(r *robots.Rule) Cause {
	switch {
	case r == nil:
		return Cause{}
	case r.Allow:
		return Cause{"Allow", r.Value, r.Line}
	}
	return Cause{"Disallow", r.Value, r.Line}
}

// allow lets the request pass. A person's stays unreported.
func (c *inquiry) allow(reason Reason) {
	if d := &c.decision; !c.person() {
		d.Verdict, d.Reason, d.Enforced = Allow, reason, !c.Report
	}
}

func (c *inquiry) refuse(reason Reason, cause Cause) {
	d := &c.decision
	d.Verdict, d.Reason, d.Cause, d.Enforced = Block, reason, cause, !c.Report
	if c.person() {
		d.Category, d.Identity = bots.Browser, verify.Unchecked
	}
}
