package caddyrobots

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/site"
)

// A handler cannot see where it stands while it is provisioned. So before the first
// request, the app walks the config's routes and gives each handler its place: the
// key of its state, and how it shares a site with other robots directives.

// A place is where a handler stands in its server's routes.
type place struct {
	hosts, paths []string
	conditions   []*caddyhttp.Route  // the routes on the way that a request may miss
	routes       caddyhttp.RouteList // the server's own routes that hold its site
}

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

// placeHandlers gives each handler its place. It runs once.
func (a *App) placeHandlers() {
	for _, server := range a.servers() {
		var all []*Handler
		for _, routes := range sitesOf(server) {
			var found, again []*Handler
			walk(server, routes, place{routes: routes}, 0, func(h *Handler, p place) {
				if slices.Contains(all, h) { // a named route, invoked again
					h.place.hosts = append(slices.Clip(h.place.hosts), p.hosts...)
					h.place.routes, again = server.Routes, append(again, h)
					return
				}
				h.place, all, found = p, append(all, h), append(found, h)
			})
			a.relate(found)
			for _, h := range append(found, again...) {
				h.isAlone = len(found) == 1 && again == nil && server.Errors == nil
			}
		}
		if server.Errors != nil {
			walk(server, server.Errors.Routes, place{paths: []string{"errors"}}, 0, func(h *Handler, p place) {
				if !slices.Contains(all, h) {
					h.place, all = p, append(all, h)
				}
			})
		}
		assignKeys(all)
	}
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
func walk(server *caddyhttp.Server, routes caddyhttp.RouteList, p place, depth int, visit func(*Handler, place)) {
	for i := range routes {
		inner := p.below(&routes[i])
		for _, handler := range routes[i].Handlers {
			if h, ok := handler.(*Handler); ok {
				visit(h, inner)
			} else if depth < maxDepth {
				walk(server, routesOf(server, handler), inner, depth+1, visit)
			}
		}
	}
}

// assignKeys names the handlers of one server.
func assignKeys(handlers []*Handler) {
	keys := make([]site.Key, len(handlers))
	equals, routes := make(map[string]int), make(map[string][]string)
	for i, h := range handlers {
		key := site.Key{Server: h.site.Past().Key().Server, Hosts: slices.Compact(h.place.hosts), Route: strings.Join(h.place.paths, " ")}
		if key.Hosts == nil {
			key.Hosts = []string{"*"}
		}
		name := key.String()
		if equals[name]++; equals[name] > 1 {
			key.Route += fmt.Sprint(" #", equals[name])
		}
		for _, host := range key.Hosts {
			routes[host] = append(routes[host], key.Route)
		}
		keys[i] = key
	}
	for i, key := range keys {
		for _, host := range key.Hosts {
			key.Siblings = append(key.Siblings, routes[host]...)
		}
		key.Siblings = slices.DeleteFunc(key.Siblings, func(route string) bool { return route == key.Route })
		handlers[i].site.Past().SetKey(key)
	}
}

// relate settles how the handlers of one site share it, and warns of options that
// have no effect.
func (a *App) relate(handlers []*Handler) {
	for i, h := range handlers {
		server := h.findFileServer()
		switch {
		case server == h:
		case server != nil && !h.site.Serves():
			h.policy.Rules = server.site // what is served is what is enforced
		case h.site.Serves() && !slices.ContainsFunc(handlers[:i], h.isShadowedBy):
			a.log.Warn("requests for /robots.txt never reach this robots directive, so it enforces lines that crawlers cannot read",
				h.place.field(), zap.Strings("paths", h.place.paths), zap.String("fix", "move it to the top of the site block, and use exempt to leave paths alone"))
		}
		h.mayYield = h.isBare() && slices.ContainsFunc(handlers, (*Handler).hasOptions)
		if slices.ContainsFunc(handlers[:i], h.isShadowedBy) {
			a.warnOfIgnored(h, server == h)
		}
	}
}

// isShadowedBy reports whether an earlier handler decides all that h would.
func (h *Handler) isShadowedBy(earlier *Handler) bool {
	return earlier.hasOptions() && earlier.place.covers(h.place)
}

func (a *App) warnOfIgnored(h *Handler, linesAreServed bool) {
	ignored := slices.DeleteFunc(slices.Clone(h.options), func(name string) bool { return linesAreServed && slices.Contains(lineOptions, name) })
	if len(ignored) > 0 {
		a.log.Warn("an earlier robots directive decides this site's requests, so these options of a later one are ignored",
			h.place.field(), zap.Strings("options", ignored), zap.String("fix", "merge the two directives"))
	}
}

// lineOptions are the options that do nothing but make the served file.
var lineOptions = []string{"file", "text", "refresh", "disallow", "include", "for", "preset"}

func (p place) field() zap.Field {
	if p.hosts == nil {
		return zap.String("site", "*")
	}
	return zap.String("site", strings.Join(p.hosts, ", "))
}

// findFileServer returns the handler that answers /robots.txt on h's site, or nil.
func (h *Handler) findFileServer() *Handler {
	host := "unnamed.invalid"
	if len(h.place.hosts) > 0 {
		host = strings.ReplaceAll(h.place.hosts[0], "*", "any")
	}
	r, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, "/robots.txt", http.NoBody) // it has only constants
	r.Host, r.RequestURI, r.RemoteAddr = host, "/robots.txt", "0.0.0.0:0"
	found, _ := findHandler(h.server, h.place.routes, probe(h.server, r, new(net.TCPAddr)), 0, func(h *Handler) bool { return h.site.Serves() })
	return found
}

func (h *Handler) isBare() bool     { return len(h.options) == 0 }
func (h *Handler) hasOptions() bool { return len(h.options) > 0 }

// decider returns the handler that decides a request which has reached h. A bare
// directive, such as a snippet's, yields to one with options.
func (h *Handler) decider(r *http.Request) *Handler {
	h.app.placed.Do(h.app.placeHandlers)
	if !h.mayYield {
		return h
	}
	sent := *r
	sent.URL = r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request).URL
	if other, _ := findHandler(h.server, h.place.routes, &sent, 0, (*Handler).hasOptions); other != nil {
		return other
	}
	return h
}
