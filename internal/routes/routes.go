// Package routes reads what a config's routes say: which robots directives each request meets,
// and what the site itself answers at /robots.txt.
//
// The directives on one request's route are a chain, and act as one. In
//
//	robots { preset gitea }
//	handle /api/* { robots { mode report } }
//
// there are two chains: the first directive alone, and both. A request is decided where it meets
// its first directive, which looks ahead through the matchers to learn its chain. All chains are
// found at load, by sending flows through a tree of the routes.
package routes

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
)

// A Builder makes what acts for a chain that is not off. The policy has no rules yet.
type Builder func(*Chain) (caddyhttp.MiddlewareHandler, *enforce.Policy, *site.Source)

// A Map is the directives of one config. Once all have been added, it is safe for
// concurrent use.
type Map struct {
	ctx        caddy.Context
	tables     *site.Tables
	build      Builder
	added      []*Directive
	largeSlots chan struct{} // for the large answers that are being held

	built    sync.Once
	trees    map[*caddyhttp.Server]*node
	chains   []*Chain
	sites    *site.Set
	problems []problem.Problem
}

// NewMap returns an empty map for the config that ctx belongs to.
func NewMap(ctx caddy.Context, tables *site.Tables, build Builder) *Map {
	return &Map{ctx: ctx, tables: tables, build: build, largeSlots: make(chan struct{}, 2)}
}

// Add adds a directive while the config is being provisioned.
func (m *Map) Add(d *Directive) { m.added = append(m.added, d) }

// servers returns the config's HTTP servers, by name. It has Caddy provision them, unless that has begun.
func (m *Map) servers() []*caddyhttp.Server {
	app, _ := m.ctx.AppIfConfigured("http") // Caddy reports the error itself
	var servers []*caddyhttp.Server
	if httpApp, ok := app.(*caddyhttp.App); ok {
		for _, name := range slices.Sorted(maps.Keys(httpApp.Servers)) {
			servers = append(servers, httpApp.Servers[name])
		}
	}
	return servers
}

// plans reads all the routes. Of a server's plans, that of its main routes comes first.
func (m *Map) plans() (all []*plan) {
	for _, server := range m.servers() {
		first := newPlan(server, newTree(server, server.Routes))
		all = append(all, first)
		if server.Errors != nil {
			p := newPlan(server, newTree(server, server.Errors.Routes))
			p.checkErrorRoutes(first)
			all = append(all, p)
		}
	}
	return all
}

var noDirective = problem.Problem{
	Kind: problem.NoDirective, Problem: "the config has a global robots block, but no site has a robots directive, so nothing is enforced",
	Fix: "write robots in each site block that it should guard", LoggedByFinder: true,
}

// Validate logs what makes a directive do nothing, and returns what would drop an option. It is
// called while the config is being provisioned.
func (m *Map) Validate() error {
	isForDirective := len(m.ctx.Modules()) > 1 // the app is being loaded inside a handler
	var chains []*Chain
	for _, p := range m.plans() {
		if p.err != nil {
			return p.err
		}
		m.log(p.problems...)
		chains = append(chains, p.chains...)
	}
	if err := checkGates(chains); err != nil {
		return err
	}
	for _, server := range m.servers() {
		// Caddy has no hook between provisioning and serving, and buildAll changes the proxies.
		// HTTP/3 lacks this one too, and there the first request that meets a directive builds.
		server.RegisterConnContext(func(ctx context.Context, _ net.Conn) context.Context {
			m.built.Do(m.buildAll)
			return ctx
		})
	}
	_, err := m.ctx.AppIfConfigured("http")
	hasFailed := err != nil && !errors.Is(err, caddy.ErrNotConfigured)
	if !isForDirective && !hasFailed && m.added == nil {
		m.log(noDirective)
	}
	return nil
}

func (m *Map) log(problems ...problem.Problem) {
	for _, p := range problems {
		p.Warn(m.ctx.Logger())
	}
}

// buildAll finds the chains, and builds what acts for each. It runs once, when the whole config is
// provisioned.
func (m *Map) buildAll() {
	m.trees = make(map[*caddyhttp.Server]*node)
	hasOutsider := make(map[*caddyhttp.Server]bool) // a directive outside its main routes
	take := func(p *plan) {
		m.trees[p.server] = cmp.Or(m.trees[p.server], p.root)
		hasOutsider[p.server] = hasOutsider[p.server] || p.directives != nil && m.trees[p.server] != p.root
		m.chains, m.problems = append(m.chains, p.chains...), append(m.problems, p.problems...)
		for _, n := range p.directives {
			n.directive.addNode(n)
		}
		hideFetches(p.server, p.root, 0)
	}
	for _, p := range m.plans() {
		take(p)
	}
	for _, d := range m.added {
		if d.nodes == nil {
			take(m.planOfHidden(d))
		}
	}
	if m.added == nil {
		m.problems = append(m.problems, noDirective)
	}
	for _, d := range m.added {
		d.isShared = d.isShared || hasOutsider[d.Server]
	}
	var sites []*site.Site
	for _, c := range m.chains {
		if !c.IsOff() {
			var source *site.Source
			c.Handler, c.Policy, source = m.build(c)
			c.Policy.Rules = site.New(source, m.placeOf(c, source))
			sites = append(sites, c.Policy.Rules)
		}
	}
	m.sites = m.tables.NewSet(sites, time.Now())
}

func (d *Directive) addNode(n *node) {
	if d.byHost == nil {
		d.byHost = make(map[string][]*node)
	}
	d.nodes = append(d.nodes, n)
	for _, name := range n.hosts() {
		d.byHost[name] = append(d.byHost[name], n)
	}
}

// planOfHidden returns the plan for a directive that is inside a handler which the tree cannot
// look into.
func (m *Map) planOfHidden(d *Directive) *plan {
	root := new(node)
	n := root.add(&node{directive: d})
	p := newPlan(d.Server, root)
	if d.HasOptions && len(m.added) > 1 {
		p.warn(problem.Unreached, n.hosts(), n, "this robots directive is inside a handler that hides it from the others, so it acts only on requests that have met no other",
			"move it to a site block, a handle or a route")
		m.log(p.problems...)
	}
	return p
}

func (m *Map) placeOf(c *Chain, source *site.Source) site.Place {
	p := site.Place{Names: c.Names(), Where: c.where(), Unserved: c.isUnserved, Inherits: c.inherits}
	if c.Server != nil {
		p.Server, p.TLS = strings.Join(c.Server.Listen, " "), len(c.Server.TLSConnPolicies) > 0
	}
	isAlwaysServed := coversAll(c.fileHosts, p.Names) && !c.isForked && c.longer == nil
	p.Follows = c.hasManyFiles && !source.Serves()
	if p.Follows || !isAlwaysServed {
		p.Publisher = func(r *http.Request) *site.Site {
			if file := m.chainFor(c.Server, askForFile(c.Server, r)); file != nil && !file.IsOff() {
				return file.Policy.Rules
			}
			return nil
		}
	}
	return p
}

// chainFor returns the chain that a probe would have on a server, or nil. It leaves the probe as
// that would get it.
func (m *Map) chainFor(server *caddyhttp.Server, r *http.Request) *Chain {
	c, _ := follow(m.trees[server].children, 0, r, nil)
	return c.used()
}

// HandlerFor returns what acts on a request that has met a directive. It is nil if the request
// has been decided already, or if nothing is to be done.
func (m *Map) HandlerFor(d *Directive, r *http.Request) caddyhttp.MiddlewareHandler {
	m.built.Do(m.buildAll)
	if d.isShared {
		const key = "robots.decided"
		if caddyhttp.GetVar(r.Context(), key) != nil {
			return nil
		}
		caddyhttp.SetVar(r.Context(), key, true)
	}
	if c := d.chainOf(r); c != nil {
		return c.Handler
	}
	return nil
}

// Chains returns the chains that are not off. Like the methods below, it must not be called
// before the whole config is provisioned.
func (m *Map) Chains() []*Chain {
	m.built.Do(m.buildAll)
	return slices.DeleteFunc(slices.Clone(m.chains), (*Chain).IsOff)
}

// Sites returns those chains' sites.
func (m *Map) Sites() *site.Set {
	m.built.Do(m.buildAll)
	return m.sites
}

// Idle returns, for the status, the chains that are off, and what is wrong with the directives' places.
func (m *Map) Idle() (off []site.Status, problems []problem.Problem) {
	m.built.Do(m.buildAll)
	for _, c := range m.chains {
		if c.IsOff() {
			place := site.Place{Where: c.where()}
			off = append(off, site.Status{Site: strings.Join(c.Names(), ", "), Mode: place.Describe(ModeOff), Health: source.Health{Up: true}, State: ModeOff})
		}
	}
	return off, m.problems
}
