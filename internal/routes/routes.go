package routes

import (
	"context"
	"crypto/tls"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// maxDepth ends a walk through named routes that invoke each other.
const maxDepth = 32

// servers returns the config's HTTP servers, by name.
func (m *Map) servers() []*caddyhttp.Server {
	app, _ := m.ctx.AppIfConfigured("http")
	var servers []*caddyhttp.Server
	if httpApp, ok := app.(*caddyhttp.App); ok {
		for _, name := range slices.Sorted(maps.Keys(httpApp.Servers)) {
			servers = append(servers, httpApp.Servers[name])
		}
	}
	return servers
}

// portsOf returns the ports that a server listens on.
func portsOf(server *caddyhttp.Server) (ports []string) {
	for _, listen := range server.Listen {
		if address, err := caddy.ParseNetworkAddress(listen); err == nil {
			ports = append(ports, strconv.Itoa(int(address.StartPort)))
		}
	}
	return ports
}

// hostsOf returns the hosts that a route matches, or nil if it takes any.
func hostsOf(route *caddyhttp.Route) (hosts []string) {
	for _, set := range route.MatcherSets {
		for _, matcher := range set {
			if names, ok := matcher.(*caddyhttp.MatchHost); ok {
				for _, name := range *names {
					if strings.Contains(name, ":") {
						name = "[" + strings.Trim(name, "[]") + "]"
					}
					hosts = append(hosts, strings.ToLower(strings.TrimSuffix(name, ".")))
				}
			}
		}
	}
	return hosts
}

// namesHost reports whether one of a server's sites spells out a host.
func namesHost(server *caddyhttp.Server, host string) bool {
	return slices.ContainsFunc(server.Routes, func(route caddyhttp.Route) bool { return slices.Contains(hostsOf(&route), host) })
}

// routesOf returns the routes that a handler passes requests through.
func routesOf(server *caddyhttp.Server, handler caddyhttp.MiddlewareHandler) caddyhttp.RouteList {
	switch handler := handler.(type) {
	case *caddyhttp.Subroute:
		return handler.Routes
	case *caddyhttp.Invoke:
		if route := server.NamedRoutes[handler.Name]; route != nil {
			return caddyhttp.RouteList{*route}
		}
	}
	return nil
}

// find returns the first wanted handler below routes whose matchers r
// passes, without running any. done reports that r would go no further.
func find(server *caddyhttp.Server, routes caddyhttp.RouteList, r *http.Request, depth int, wanted func(*Directive) bool) (_ *Directive, done bool) {
	var taken []string
	for _, route := range routes {
		if match, err := route.MatcherSets.AnyMatchWithError(r); !match || err != nil || slices.Contains(taken, route.Group) {
			continue
		}
		if route.Group != "" {
			taken = append(taken, route.Group)
		}
		for _, handler := range route.Handlers {
			if h, ok := handler.(Handler); ok && wanted(h.Directive()) {
				return h.Directive(), true
			}
			if inner := routesOf(server, handler); inner != nil && depth < maxDepth {
				if d, done := find(server, inner, r, depth+1, wanted); done {
					return d, true
				}
			}
		}
		if route.Terminal {
			return nil, true
		}
	}
	return nil, false
}

// probe returns r as a server's matchers and handlers would get it.
func probe(server *caddyhttp.Server, r *http.Request, local net.Addr) *http.Request {
	r = r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, local))
	if len(server.TLSConnPolicies) > 0 {
		r.TLS = &tls.ConnectionState{HandshakeComplete: true, ServerName: r.URL.Hostname()}
	}
	return caddyhttp.PrepareRequest(r, caddy.NewReplacer(), &recorder{header: make(http.Header)}, server)
}
