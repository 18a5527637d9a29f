// Package routes reads what a config's routes say: which robots directives each site has,
// which of them decides a request, and what the site itself answers at /robots.txt.
package routes

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/source"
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

// Check returns the directive that a check's URL would reach, and the request as
// it would get it. A server on the URL's port comes first; behind a load
// balancer there may be none.
func (m *Map) Check(ctx context.Context, check report.Check, addr netip.Addr) (*Directive, *http.Request, error) {
	r, err := http.NewRequestWithContext(ctx, check.Method, check.URL, http.NoBody)
	if err != nil || !source.IsURL(check.URL) || r.Host == "" {
		return nil, nil, fmt.Errorf("%q is not a URL like https://example.com/page", check.URL)
	}
	r.RequestURI = r.URL.RequestURI()
	r.Header.Set("User-Agent", cmp.Or(check.UserAgent, check.Agent))
	r.RemoteAddr = netip.AddrPortFrom(cmp.Or(addr, netip.IPv4Unspecified()), 0).String()
	for _, anyPort := range []bool{false, true} {
		for _, server := range m.servers() {
			for _, port := range portsOf(server) {
				if !anyPort && port != portOf(r.URL) {
					continue
				}
				number, _ := strconv.Atoi(port)
				sent := probe(server, r, &net.TCPAddr{Port: number})
				if d, _ := find(server, server.Routes, sent, 0, func(*Directive) bool { return true }); d != nil {
					return m.Decider(d, sent), sent, nil
				}
			}
		}
		if r.URL.Port() != "" {
			break
		}
	}
	return nil, nil, fmt.Errorf("no robots directive handles %s", check.URL)
}

// Replay returns the directive that a logged request would reach, or nil, and the request as
// that would get it.
func (m *Map) Replay(r *http.Request) (*Directive, *http.Request) {
	for _, server := range m.servers() {
		sent := probe(server, r, new(net.TCPAddr))
		if d, _ := find(server, server.Routes, sent, 0, func(*Directive) bool { return true }); d != nil {
			if slices.Contains(portsOf(server), "443") {
				sent.TLS = &tls.ConnectionState{HandshakeComplete: true, ServerName: r.Host}
			}
			return m.Decider(d, sent), sent
		}
	}
	return nil, nil
}
