package routes

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/enforce"
)

// A Handler is the HTTP handler of a robots directive.
type Handler interface {
	caddyhttp.MiddlewareHandler
	// Directive describes the handler, even before it is provisioned.
	Directive() *Directive
}

// A Directive is what the routes need to know of one robots directive.
type Directive struct {
	Handler    Handler
	Server     *caddyhttp.Server // nil outside a server, and until it is provisioned
	HasOptions bool
	Mode       string // empty if it is not set
	Source     string // its file or text; empty if it has neither
	Lines      string // equal for directives that add the same lines, and empty for none

	Zone    string
	HasGate bool
	Slots   int // of its gate; 0 if it gives no number

	// Its exemptions, before and after they are provisioned.
	ExemptRaw caddyhttp.RawMatcherSets
	Exempt    caddyhttp.MatcherSets

	// These are set before the first request.
	isShared bool    // a request may meet it and another directive, or meet it twice
	nodes    []*node // a named route may be invoked in several
	byHost   map[string][]*node
}

// ModeOff is the mode in which a chain does nothing at all.
const ModeOff = "off"

// A Chain is the directives that some requests meet on their route. They act as one, where the
// first of them stands.
type Chain struct {
	Server *caddyhttp.Server // nil outside a server

	// These are set before the first request. A chain that is off has neither.
	Handler caddyhttp.MiddlewareHandler
	Policy  *enforce.Policy

	nodes  []*node      // of the first directive, and of each later one that has options
	longer []*Chain     // each has one more
	lines  []*Directive // whose lines and source it enforces

	metHosts     []string // whose requests get as far as its last directive
	endHosts     []string // whose requests meet no more
	fileHosts    []string // on which it may be the chain of /robots.txt
	isForked     bool     // of those requests, some have another
	isAnswered   bool     // a later handler answers some of its requests
	isUnserved   bool     // /robots.txt lacks some of its lines
	inherits     bool     // its lines include those of the one chain that /robots.txt has
	hasManyFiles bool     // which chain /robots.txt has depends on the host or the client
}

// Directives returns the chain's directives, the outermost first.
func (c *Chain) Directives() (all []*Directive) {
	for _, n := range c.nodes {
		all = append(all, n.directive)
	}
	return all
}

// Lines returns the directives whose source and added lines the chain enforces.
func (c *Chain) Lines() []*Directive { return c.lines }

// Names returns the hosts that the chain is for, as the config writes them.
func (c *Chain) Names() []string {
	return slices.DeleteFunc(slices.Clone(c.metHosts), func(name string) bool {
		return !covers(c.endHosts, name) && common([]string{name}, c.endHosts) == nil
	})
}

// where describes the matchers that lead to the chain's last directive.
func (c *Chain) where() string { return c.nodes[len(c.nodes)-1].condition() }

// last returns the innermost value of an option that is set.
func (c *Chain) last(option func(*Directive) string) (value string) {
	for _, n := range c.nodes {
		value = cmp.Or(option(n.directive), value)
	}
	return value
}

// IsOff reports whether the chain does nothing.
func (c *Chain) IsOff() bool { return c.last(func(d *Directive) string { return d.Mode }) == ModeOff }

func (c *Chain) source() string { return c.last(func(d *Directive) string { return d.Source }) }

// hasLinesOf reports whether the chain adds the lines that a directive does.
func (c *Chain) hasLinesOf(d *Directive) bool {
	return d.Lines != "" && slices.ContainsFunc(c.nodes, func(n *node) bool { return n.directive.Lines == d.Lines })
}

// with returns the chain that has one more directive, or nil.
func (c *Chain) with(n *node) *Chain {
	for _, longer := range c.longer {
		if longer.nodes[len(c.nodes)] == n {
			return longer
		}
	}
	return nil
}

// appendUsed appends the chains that begin as c does and that some request has, the shortest first.
func (c *Chain) appendUsed(all []*Chain) []*Chain {
	if c == nil {
		return all
	}
	if c.endHosts != nil {
		all = append(all, c)
	}
	for _, longer := range c.longer {
		all = longer.appendUsed(all)
	}
	return all
}

// follow returns the chain that r has after some sibling nodes, if it had c when it came to the
// node at from. done reports that the chain can grow no more.
//
// A nil c is for a probe, which has met no directive yet. Until it does, the pure handlers are run
// on it.
func follow(nodes []*node, from int, r *http.Request, c *Chain) (_ *Chain, done bool) {
	taken := make([]string, 0, 4)
	if from > 0 {
		taken = append(taken, nodes[from-1].group)
	}
	for i, n := range nodes {
		isPast, isExcluded := i < from, n.group != "" && slices.Contains(taken, n.group)
		if isExcluded || isPast && n.group == "" || c != nil && !n.matters || !n.matches(r) {
			continue
		}
		if n.group != "" {
			taken = append(taken, n.group)
		}
		switch {
		case isPast:
			continue
		case n.directive != nil && c == nil:
			c = n.chain
		case n.directive != nil:
			c = cmp.Or(c.with(n), c)
		case n.proxy != nil && c == nil:
			caddyhttp.SetVar(r.Context(), skippedAuthVar, true)
		case n.pure != nil && c == nil:
			if goesOn := try(n.pure, r); !goesOn {
				return nil, true
			}
		}
		if c != nil && c.longer == nil {
			return c, true
		}
		c, done = follow(n.children, 0, r, c)
		if done || n.terminal || n.answer == always {
			return c, true
		}
	}
	return c, false
}

// chainOf returns the chain of a request that has just met its first directive, or nil if no
// request was expected there.
func (d *Directive) chainOf(r *http.Request) *Chain {
	n := d.nodeOf(r)
	c, done := n.chain, n.chain == nil || n.chain.longer == nil
	for ; !done && !n.terminal && n.parent != nil; n = n.parent {
		c, done = follow(n.parent.children, n.index+1, r, c)
	}
	return c.used()
}

// used returns c, or if no request was expected to end with it, the first longer chain.
func (c *Chain) used() *Chain {
	for c != nil && c.endHosts == nil {
		c = c.longer[0]
	}
	return c
}

// nodeOf returns the node at which a request has met a directive.
func (d *Directive) nodeOf(r *http.Request) *node {
	if len(d.nodes) == 1 {
		return d.nodes[0]
	}
	sent := *r
	sent.URL = r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request).URL
	for _, nodes := range [][]*node{d.byHost[enforce.Site(r.Host)], d.nodes} {
		if i := slices.IndexFunc(nodes, func(n *node) bool { return n.admits(&sent) }); i >= 0 {
			return nodes[i]
		}
	}
	return d.nodes[0]
}
