package routes

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/source"
)

// probe returns a request that nobody made as a server's matchers and handlers would get it.
func probe(server *caddyhttp.Server, r *http.Request, local net.Addr) *http.Request {
	r = r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, local))
	if len(server.TLSConnPolicies) > 0 {
		r.TLS = &tls.ConnectionState{HandshakeComplete: true, ServerName: r.URL.Hostname()}
	}
	return caddyhttp.PrepareRequest(r, caddy.NewReplacer(), &recorder{header: make(http.Header)}, server)
}

// askForFile returns, for matchers, the request that r's client would make for /robots.txt.
func askForFile(server *caddyhttp.Server, r *http.Request) *http.Request {
	file := *r
	file.Method, file.URL, file.RequestURI = http.MethodGet, &url.URL{Path: "/robots.txt"}, "/robots.txt"
	prepared := caddyhttp.PrepareRequest(&file, caddy.NewReplacer(), &recorder{header: make(http.Header)}, server)
	if root := caddyhttp.GetVar(r.Context(), "root"); root != nil {
		caddyhttp.SetVar(prepared.Context(), "root", root) // for the file matcher
	}
	return prepared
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

// Check returns the chain that a check's URL would have, and the request as that would get it.
// A server on the URL's port comes first; behind a load balancer there may be none.
func (m *Map) Check(ctx context.Context, check report.Check, addr netip.Addr) (*Chain, *http.Request, error) {
	m.placed.Do(m.place)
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
				if c := m.chainFor(server, sent); c != nil {
					return c, sent, nil
				}
			}
		}
		if r.URL.Port() != "" {
			break
		}
	}
	return nil, nil, fmt.Errorf("no robots directive handles %s", check.URL)
}

// Replay returns the chain that a logged request would have, or nil, and the request as
// that would get it.
func (m *Map) Replay(r *http.Request) (*Chain, *http.Request) {
	m.placed.Do(m.place)
	for _, server := range m.servers() {
		sent := probe(server, r, new(net.TCPAddr))
		if c := m.chainFor(server, sent); c != nil {
			if slices.Contains(portsOf(server), "443") {
				sent.TLS = &tls.ConnectionState{HandshakeComplete: true, ServerName: r.Host}
			}
			return c, sent
		}
	}
	return nil, nil
}
