package routes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/problem"
)

// A chain's lines are served only if the request for /robots.txt has that chain too, or one with
// the same lines. This file finds out at load, as far as that can be done. Where it cannot, each
// request that needs to know asks; see [site.Place].

// followFile sends the requests of some hosts for /robots.txt through routes whose chains are known.
func followFile(routes []*node, hosts string, end func(flow)) {
	w := walk{known: matchesFile, end: func(f flow, _ bool) { end(f) }, meet: func(f flow, n *node) flow {
		if f.chain == nil {
			f.chain = n.chain
		} else {
			f.chain = cmp.Or(f.chain.with(n), f.chain)
		}
		if f.chain != nil && f.forked {
			f.chain.isForked = true
		}
		return f
	}}
	w.run(routes, flow{hosts: hosts, target: "/robots.txt"})
}

// A fileEnd is a chain that /robots.txt may have on some hosts. It is nil if no directive acts.
type fileEnd struct {
	chain *Chain
	hosts []string
}

type fileKey struct {
	block *node
	hosts string
}

// filesOf returns the chains that /robots.txt may have on a chain's hosts.
func (p *plan) filesOf(c *Chain) []fileEnd {
	block := c.nodes[0].siteBlock()
	key := fileKey{block[0], strings.Join(c.Names(), " ")}
	if p.files[key] != nil {
		return p.files[key]
	}
	var ends []fileEnd
	followFile(block, key.hosts, func(f flow) {
		if f.chain != nil && f.chain.IsOff() {
			f.chain = nil
		}
		if i := slices.IndexFunc(ends, func(e fileEnd) bool { return e.chain == f.chain }); i >= 0 {
			ends[i].hosts = union(ends[i].hosts, f.names())
		} else {
			ends = append(ends, fileEnd{f.chain, f.names()})
		}
	})
	p.files[key] = ends
	return ends
}

// chooseLines decides whose lines a chain enforces, and checks that crawlers can read them.
func (p *plan) chooseLines(c *Chain) {
	names := c.Names()
	c.lines = c.Directives()
	if c.IsOff() || coversAll(c.fileHosts, names) {
		return
	}
	files := p.filesOf(c)
	isServed := func(has func(file *Chain) bool) bool {
		var hosts []string
		for _, file := range files {
			if file.chain != nil && has(file.chain) {
				hosts = append(hosts, file.hosts...)
			}
		}
		return coversAll(hosts, names)
	}
	for _, n := range c.nodes {
		d := n.directive
		if d.Source != "" && d.Source == c.source() && !isServed(func(file *Chain) bool { return file.source() == d.Source }) {
			p.fail(names, n, "its file or text would be enforced and never served, because requests for /robots.txt do not reach it, or have the mode off",
				"crawlers read one robots.txt for the whole host, so give that to a robots directive which is on for /robots.txt, as at the top of the site block, and write full paths in its rules")
		}
		if d.Lines != "" && !isServed(func(file *Chain) bool { return file.hasLinesOf(d) }) {
			c.isUnserved = true
			p.warn(problem.NotServed, names, n, "requests for /robots.txt do not reach this robots directive, or have the mode off, so its lines are not served, and bind no search engine",
				"move its lines to a robots directive which is on for /robots.txt, as at the top of the site block")
		}
	}

	// What is served binds on every path.
	switch {
	case len(files) > 1:
		c.hasManyFiles = true
	case files[0].chain != nil:
		file := files[0].chain
		c.lines, c.inherits = append(file.Directives(), slices.DeleteFunc(c.lines, file.hasLinesOf)...), true
	case c.nodes[0].isInSubSite():
		p.warn(problem.SubSite, names, c.nodes[0], "this robots directive enforces the host's own /robots.txt on full paths, and never reads a robots.txt of the sub-site",
			"crawlers read one robots.txt for the whole host, so put the sub-site's rules there, and move the directive to the top of the site block")
	}
	for _, file := range files {
		if file.chain != nil && c.isAnswered {
			file.chain.isAnswered = true
		}
	}
}
