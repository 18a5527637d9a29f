package routes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/internal/problem"
)

// maxChains bounds the chains of a tree, beyond one for each directive. Each directive that does
// not exclude the others doubles them.
const maxChains = 1000

// A plan is what follows from one tree: its chains, and what is wrong with them.
type plan struct {
	server     *caddyhttp.Server
	root       *node
	directives []*node
	chains     []*Chain // that requests have, in an order that a reload keeps
	problems   []problem.Problem
	err        error

	chainsLeft int                   // that may yet be made
	files      map[fileKey][]fileEnd // see filesOf
	answering  map[string]bool       // the hosts on which a handler answers
}

func newPlan(server *caddyhttp.Server, root *node) *plan {
	p := &plan{server: server, root: root, answering: make(map[string]bool), files: make(map[fileKey][]fileEnd)}
	root.each(func(n *node) {
		if n.directive != nil {
			p.directives = append(p.directives, n)
		}
	})
	if p.directives == nil {
		return p
	}
	p.chainsLeft = maxChains + len(p.directives)
	p.followAll()
	followFile(root.children, "*", func(f flow) {
		if c := f.chain; c != nil {
			c.fileHosts = union(c.fileHosts, f.names())
		}
	})
	for _, n := range p.directives {
		p.chains = n.chain.appendUsed(p.chains)
	}
	for _, c := range p.chains {
		p.chooseLines(c)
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
	w.run(p.root.children, flow{hosts: "*"})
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
	d.isShared, f.chain.nodes[0].directive.isShared = true, true
	if !d.HasOptions {
		return f
	}
	f.unsure = cmp.Or(f.unsure, f.hiderOf(matchersOf(d.Exempt, d.ExemptRaw)))
	if f.unsure != nil {
		p.fail(f.names(), n, "an earlier robots directive cannot tell which requests this one is for, because "+f.unsure.name+" changes them on the way",
			"keep one directive on each route: import the shared options into each handle block, or use exempt in the first directive")
	}
	if f.chain.with(n) == nil {
		if p.chainsLeft == 0 {
			p.fail(f.names(), n, "it can combine with other robots directives in too many ways",
				"put the directives in handle blocks, of which a request takes only one")
			return f
		}
		p.chainsLeft--
		f.chain.longer = append(f.chain.longer, &Chain{Server: p.server, nodes: append(slices.Clip(f.chain.nodes), n)})
	}
	f.chain = f.chain.with(n)
	f.chain.metHosts = union(f.chain.metHosts, f.names())
	return f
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
	for _, n := range p.directives {
		if does, isInChain := acts[n]; !n.isMet {
			p.warn(problem.Unreached, n.hosts(), n, "no request reaches this robots directive, because an earlier handler answers them all, so it does nothing", fix)
		} else if isInChain && !does {
			p.warn(problem.Unreached, n.hosts(), n, "no request that the site answers reaches this robots directive, so it does nothing", fix)
		}
	}
}

func (p *plan) warn(kind problem.Kind, names []string, n *node, what, fix string) {
	found := problem.Problem{Site: strings.Join(names, ", "), Kind: kind, Where: n.condition(), Problem: what, Fix: fix, Subject: what, LoggedByFinder: true}
	if !slices.Contains(p.problems, found) {
		p.problems = append(p.problems, found)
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
	for _, n := range p.directives {
		isDecided := slices.ContainsFunc(first.chains, func(c *Chain) bool {
			return slices.ContainsFunc(n.hosts(), func(name string) bool { return slices.Contains(c.metHosts, name) })
		})
		if isDecided && n.directive.HasOptions {
			p.fail(n.hosts(), n, "it stands in handle_errors, and an earlier robots directive cannot tell which requests will fail",
				"move its options to the earlier directive")
		}
	}
}
