package routes

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/internal/report"
)

// maxChains bounds the chains of a tree, beyond one for each directive. Each directive that does
// not exclude the others doubles them.
const maxChains = 1000

// A plan is what follows from one tree: its chains, and what is wrong with them.
type plan struct {
	server   *caddyhttp.Server
	root     *node
	places   []*node  // of its directives
	chains   []*Chain // that requests have, in an order that a reload keeps
	problems []report.Problem
	err      error

	spare     int             // chains that may yet be made
	answering map[string]bool // the hosts on which a handler answers
}

func newPlan(server *caddyhttp.Server, root *node) *plan {
	p := &plan{server: server, root: root, answering: make(map[string]bool)}
	root.each(func(n *node) {
		if n.directive != nil {
			p.places = append(p.places, n)
		}
	})
	if p.places == nil {
		return p
	}
	p.spare = maxChains + len(p.places)
	p.followAll()
	p.followFile()
	for _, n := range p.places {
		p.chains = n.chain.appendUsed(p.chains)
	}
	for _, c := range p.chains {
		p.settleLines(c)
	}
	p.checkReach()
	return p
}

// followAll finds the chains.
func (p *plan) followAll() {
	w := walk{known: matchesAny, meet: p.meet, end: func(f flow, answered bool) {
		for _, name := range f.names() {
			p.answering[name] = p.answering[name] || answered
		}
		if c := f.chain; c != nil {
			c.endHosts, c.isAnswered = union(c.endHosts, f.names()), c.isAnswered || answered
		}
	}}
	w.run(p.root)
}

// followFile finds those of them that a request for /robots.txt may have.
func (p *plan) followFile() {
	r := askForFile(p.server, &http.Request{RemoteAddr: "0.0.0.0:0", Header: make(http.Header)})
	w := walk{
		known: func(m caddyhttp.RequestMatcherWithError) outcome { return matchesFile(m, r) },
		meet: func(f flow, n *node) flow {
			if f.chain == nil {
				f.chain = n.chain
			} else {
				f.chain = cmp.Or(f.chain.with(n), f.chain)
			}
			f.chain.isForked = f.chain.isForked || f.forked
			return f
		},
		end: func(f flow, _ bool) {
			if c := f.chain; c != nil {
				c.fileHosts = union(c.fileHosts, f.names())
			}
		},
	}
	w.run(p.root)
}

// meet adds a directive to a flow's chain.
func (p *plan) meet(f flow, n *node) flow {
	d := n.directive
	n.isMet = true
	if f.chain == nil {
		n.chain = cmp.Or(n.chain, &Chain{Server: p.server, nodes: []*node{n}})
		f.chain, n.chain.metHosts = n.chain, union(n.chain.metHosts, f.names())
		return f
	}
	d.IsShared, f.chain.nodes[0].directive.IsShared = true, true
	if !d.HasOptions {
		return f
	}
	if readBy(matchersOf(d.Exempt, d.ExemptRaw))&f.changed != 0 {
		f.unsure = cmp.Or(f.unsure, f.changer)
	}
	if f.unsure != nil {
		p.fail(f.names(), n, "an earlier robots directive cannot tell which requests this one is for, because "+f.unsure.name+" changes them on the way",
			"keep one directive on each route: import the shared options into each handle block, or use exempt in the first directive")
	}
	if f.chain.with(n) == nil {
		if p.spare == 0 {
			p.fail(f.names(), n, "it can combine with other robots directives in too many ways",
				"put the directives in handle blocks, of which a request takes only one")
			return f
		}
		p.spare--
		f.chain.longer = append(f.chain.longer, &Chain{Server: p.server, nodes: append(slices.Clip(f.chain.nodes), n)})
	}
	f.chain = f.chain.with(n)
	f.chain.metHosts = union(f.chain.metHosts, f.names())
	return f
}

// settleLines decides whose lines a chain enforces, and checks that crawlers can read them.
func (p *plan) settleLines(c *Chain) {
	names := c.Names()
	if c.lines = c.Directives(); c.IsOff() || coversAll(c.fileHosts, names) {
		return
	}
	files := slices.DeleteFunc(slices.Clone(p.chains), func(file *Chain) bool { return file.IsOff() || common(file.fileHosts, names) == nil })
	isServed := func(has func(file *Chain) bool) bool {
		var hosts []string
		for _, file := range files {
			if has(file) {
				hosts = append(hosts, file.fileHosts...)
			}
		}
		return coversAll(hosts, names)
	}
	for _, n := range c.nodes {
		d := n.directive
		if d.Source != "" && d.Source == c.source() && !isServed(func(file *Chain) bool { return file.source() == d.Source }) {
			p.fail(names, n, "its file or text would be enforced and never served, because requests for /robots.txt do not get it",
				"crawlers read one robots.txt for the whole host, so give that to a robots directive at the top of the site block, with full paths in its rules")
		}
		if d.Lines != "" && !isServed(func(file *Chain) bool { return file.hasLinesOf(d) }) {
			c.isUnserved = true
			p.warn(report.NotServed, names, n, "requests for /robots.txt never reach this robots directive, so its lines are not served, and bind no search engine",
				"move its lines to a robots directive at the top of the site block")
		}
	}
	switch {
	case len(files) == 0 && c.nodes[0].isInSubSite():
		p.warn(report.SubSite, names, c.nodes[0], "this robots directive enforces the host's own /robots.txt on full paths, and never reads a robots.txt of the sub-site",
			"crawlers read one robots.txt for the whole host, so put the sub-site's rules there, and move the directive to the top of the site block")
	case len(files) == 1 && coversAll(files[0].fileHosts, names):
		// What is served binds on every path.
		file := files[0]
		c.lines = append(file.Directives(), slices.DeleteFunc(c.lines, file.hasLinesOf)...)
	}
	for _, file := range files {
		file.isAnswered = file.isAnswered || c.isAnswered
	}
}

// checkReach warns of the directives that can do nothing.
func (p *plan) checkReach() {
	const fix = "write it at the top of the site block, outside any route or handle"
	acts := make(map[*node]bool)
	for _, c := range p.chains {
		isIdleSite := !slices.ContainsFunc(c.metHosts, func(name string) bool { return p.answering[name] })
		for _, n := range c.nodes {
			acts[n] = acts[n] || c.isAnswered || isIdleSite
		}
	}
	for _, n := range p.places {
		if does, isInChain := acts[n]; !n.isMet {
			p.warn(report.Unreached, n.hosts(), n, "no request reaches this robots directive, because an earlier handler answers them all, so nothing is enforced", fix)
		} else if isInChain && !does {
			p.warn(report.Unreached, n.hosts(), n, "no request that the site answers reaches this robots directive, so nothing is enforced", fix)
		}
	}
}

func (p *plan) warn(kind report.ProblemKind, names []string, n *node, what, fix string) {
	problem := report.Problem{Site: strings.Join(names, ", "), Kind: kind, Where: n.condition(), Problem: what, Fix: fix}
	if !slices.Contains(p.problems, problem) {
		p.problems = append(p.problems, problem)
	}
}

// fail notes the first reason why the config cannot be loaded.
func (p *plan) fail(names []string, n *node, what, fix string) {
	where := "site " + strings.Join(names, ", ")
	if condition := n.condition(); condition != "" {
		where += ", under " + condition
	}
	p.err = cmp.Or(p.err, fmt.Errorf("the robots directive of %s: %s; %s", where, what, fix))
}

// checkErrorRoutes refuses options that would be dropped because a request has been decided
// before it fails. first is the plan of the server's other routes.
func (p *plan) checkErrorRoutes(first *plan) {
	for _, n := range p.places {
		n.directive.IsShared = true
		isDecided := slices.ContainsFunc(first.chains, func(c *Chain) bool { return common(c.metHosts, n.hosts()) != nil })
		if isDecided && n.directive.HasOptions {
			p.fail(n.hosts(), n, "it stands in handle_errors, and an earlier robots directive cannot tell which requests will fail",
				"move its options to the earlier directive")
		}
	}
}
