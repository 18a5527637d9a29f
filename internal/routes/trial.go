package routes

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"

	"github.com/caddyrobots/caddy-robots/internal/api"
	"github.com/caddyrobots/caddy-robots/internal/source"
)

// Check returns the directive that a check's URL would reach, and the request as
// it would get it. A server on the URL's port comes first; behind a load
// balancer there may be none.
func (m *Map) Check(ctx context.Context, check api.Check, addr netip.Addr) (*Directive, *http.Request, error) {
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
