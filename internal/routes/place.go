package routes

import (
	"context"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/site"
)

// A handler cannot see where it stands while it is provisioned. So before the first
// request, the map walks the config's routes and gives each directive its place: the
// hosts that lead to it, and how it shares a site with other robots directives.

// A place is where a handler stands in its server's routes.
type place struct {
	hosts, paths []string
	conditions   []*caddyhttp.Route  // the routes on the way that a request may miss
	routes       caddyhttp.RouteList // the server's own routes that hold its site
}

var anyHost = []string{"*"}

// below returns the place inside a route.
func (p place) below(route *caddyhttp.Route) place {
	if len(route.MatcherSets) > 0 || route.Group != "" {
		p.conditions = append(slices.Clip(p.conditions), route)
	}
	if hosts := hostsOf(route); hosts != nil {
		p.hosts = hosts
	}
	for _, set := range route.MatcherSets {
		for _, matcher := range set {
			if paths, ok := matcher.(*caddyhttp.MatchPath); ok {
				p.paths = append(slices.Clip(p.paths), *paths...)
			} else if pattern, ok := matcher.(*caddyhttp.MatchPathRE); ok {
				p.paths = append(slices.Clip(p.paths), pattern.Pattern)
			}
		}
	}
	return p
}

// covers reports whether every request that reaches other passes p.
func (p place) covers(other place) bool {
	return len(p.conditions) <= len(other.conditions) && slices.Equal(p.conditions, other.conditions[:len(p.conditions)])
}

// placeAll gives each directive its place and its site. It runs once.
func (m *Map) placeAll() {
	var sites []*site.Site
	var blocks [][]*Directive // of each site block
	var ordered []*Directive
	isPlaced := make(map[*Directive]bool)
	settle := func(d *Directive, p place) {
		if !isPlaced[d] {
			d.place, isPlaced[d], ordered = p, true, append(ordered, d)
		}
	}
	for _, server := range m.servers() {
		for _, routes := range sitesOf(server) {
			var found, again []*Directive
			walk(server, routes, place{hosts: anyHost, routes: routes}, 0, func(d *Directive, p place) {
				if isPlaced[d] { // a named route, invoked again
					d.place.hosts = slices.Concat(d.place.hosts, p.hosts)
					d.place.routes, again = server.Routes, append(again, d)
					return
				}
				settle(d, p)
				found = append(found, d)
			})
			blocks = append(blocks, found)
			for _, d := range slices.Concat(found, again) {
				d.IsAlone = len(found) == 1 && again == nil && server.Errors == nil
			}
		}
		if server.Errors != nil {
			walk(server, server.Errors.Routes, place{hosts: anyHost}, 0, settle)
		}
	}
	for _, d := range m.directives {
		settle(d, place{hosts: anyHost}) // it is inside a handler that walk does not know
	}
	for _, d := range ordered {
		d.Site = site.New(d.Source, d.sitePlace())
		d.Policy.Rules, sites = d.Site, append(sites, d.Site)
	}
	m.sites = m.tables.NewSet(sites, time.Now())
	for _, block := range blocks {
		m.relate(block)
	}
}

func (d *Directive) sitePlace() site.Place {
	p := site.Place{Names: slices.Compact(slices.Clone(d.place.hosts))}
	if d.Server != nil {
		p.Server, p.TLS = strings.Join(d.Server.Listen, " "), len(d.Server.TLSConnPolicies) > 0
	}
	return p
}

// sitesOf returns a server's routes in groups that no request can pass two of. A
// Caddyfile makes one terminal route of each site block.
func sitesOf(server *caddyhttp.Server) (sites []caddyhttp.RouteList) {
	for i, route := range server.Routes {
		if !route.Terminal {
			return []caddyhttp.RouteList{server.Routes}
		}
		sites = append(sites, server.Routes[i:i+1])
	}
	return sites
}

// walk calls visit for each handler below routes, in order.
func walk(server *caddyhttp.Server, routes caddyhttp.RouteList, p place, depth int, visit func(*Directive, place)) {
	for i := range routes {
		inner := p.below(&routes[i])
		for _, handler := range routes[i].Handlers {
			if h, ok := handler.(Handler); ok {
				visit(h.Directive(), inner)
			} else if depth < maxDepth {
				walk(server, routesOf(server, handler), inner, depth+1, visit)
			}
		}
	}
}

// relate settles how the handlers of one site share it, and warns of options that
// have no effect.
func (m *Map) relate(directives []*Directive) {
	for i, d := range directives {
		server := d.findFileServer()
		switch {
		case server == d:
		case server != nil && !d.Site.Serves():
			d.Policy.Rules = server.Site // what is served is what is enforced
		case d.Site.Serves() && !slices.ContainsFunc(directives[:i], d.isShadowedBy):
			m.ctx.Logger().Warn("requests for /robots.txt never reach this robots directive, so it enforces lines that crawlers cannot read",
				d.place.field(), zap.Strings("paths", d.place.paths), zap.String("fix", "move it to the top of the site block, and use exempt to leave paths alone"))
		}
		d.mayYield = !d.hasOptions() && slices.ContainsFunc(directives, (*Directive).hasOptions)
		if slices.ContainsFunc(directives[:i], d.isShadowedBy) {
			m.warnOfIgnored(d, server == d)
		}
	}
}

// isShadowedBy reports whether an earlier handler decides all that d would.
func (d *Directive) isShadowedBy(earlier *Directive) bool {
	return earlier.hasOptions() && earlier.place.covers(d.place)
}

func (m *Map) warnOfIgnored(d *Directive, linesAreServed bool) {
	ignored := slices.DeleteFunc(slices.Clone(d.Options), func(name string) bool { return linesAreServed && slices.Contains(lineOptions, name) })
	if len(ignored) > 0 {
		m.ctx.Logger().Warn("an earlier robots directive decides this site's requests, so these options of a later one are ignored",
			d.place.field(), zap.Strings("options", ignored), zap.String("fix", "merge the two directives"))
	}
}

// lineOptions are the options that do nothing but make the served file.
var lineOptions = []string{"file", "text", "refresh", "disallow", "include", "for", "preset"}

func (p place) field() zap.Field {
	return zap.String("site", strings.Join(p.hosts, ", "))
}

// findFileServer returns the handler that answers /robots.txt on d's site, or nil.
func (d *Directive) findFileServer() *Directive {
	host := strings.ReplaceAll(d.place.hosts[0], "*", "any-host")
	r, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, "/robots.txt", http.NoBody) // it has only constants
	r.Host, r.RequestURI, r.RemoteAddr = host, "/robots.txt", "0.0.0.0:0"
	found, _ := find(d.Server, d.place.routes, probe(d.Server, r, new(net.TCPAddr)), 0, func(d *Directive) bool { return d.Site.Serves() })
	return found
}

func (d *Directive) hasOptions() bool { return len(d.Options) > 0 }

// Decider returns the handler that decides a request which has reached d. A bare
// directive, such as a snippet's, yields to one with options.
func (m *Map) Decider(d *Directive, r *http.Request) *Directive {
	m.placed.Do(m.placeAll)
	if !d.mayYield {
		return d
	}
	sent := *r
	sent.URL = r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request).URL
	if other, _ := find(d.Server, d.place.routes, &sent, 0, (*Directive).hasOptions); other != nil {
		return other
	}
	return d
}

// A Handler is the HTTP handler of a robots directive.
type Handler interface {
	caddyhttp.MiddlewareHandler
	Directive() *Directive
}

// A Directive is one robots directive of a config.
type Directive struct {
	Handler Handler
	Server  *caddyhttp.Server // nil outside a server
	Options []string          // the names of those that are set
	Source  *site.Source
	Policy  *enforce.Policy

	// These are set before the first request; see place.go.
	Site     *site.Site
	IsAlone  bool // no request can meet it twice, or another directive too
	place    place
	mayYield bool // to a directive with options
}

// A Map is the directives of one config. Once all have been added, it is safe for
// concurrent use.
type Map struct {
	ctx        caddy.Context
	directives []*Directive
	tables     *site.Tables

	placed sync.Once
	sites  *site.Set
}

// NewMap returns an empty map for the config that ctx belongs to.
func NewMap(ctx caddy.Context, tables *site.Tables) *Map { return &Map{ctx: ctx, tables: tables} }

// Add adds a directive while the config is being provisioned.
func (m *Map) Add(d *Directive) { m.directives = append(m.directives, d) }

// Directives returns all the directives. It must not be called before the whole config is
// provisioned.
func (m *Map) Directives() []*Directive {
	m.placed.Do(m.placeAll)
	return m.directives
}

// Sites returns the directives' sites, on the same condition.
func (m *Map) Sites() *site.Set {
	m.placed.Do(m.placeAll)
	return m.sites
}
