package routes

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/source"
)

// probe returns a request that nobody made as a server's matchers and handlers would get it.
func probe(server *caddyhttp.Server, r *http.Request, local net.Addr) *http.Request {
	r = r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, local))
	r.URL, r.Header = new(*r.URL), r.Header.Clone() // handlers may change them
	if len(server.TLSConnPolicies) > 0 {
		r.TLS = &tls.ConnectionState{HandshakeComplete: true, ServerName: r.URL.Hostname()}
	}
	return caddyhttp.PrepareRequest(r, caddy.NewReplacer(), nobody{}, server)
}

// askForFile returns the probe for the request that r's client would make for /robots.txt.
func askForFile(server *caddyhttp.Server, r *http.Request) *http.Request {
	file := r.Clone(r.Context())
	file.Method, file.URL, file.RequestURI = http.MethodGet, &url.URL{Path: "/robots.txt"}, "/robots.txt"
	return caddyhttp.PrepareRequest(file, caddy.NewReplacer(), nobody{}, server)
}

// requestFor returns a probe that has nothing but a target.
func requestFor(target string) *http.Request {
	path, query, _ := strings.Cut(target, "?")
	r := &http.Request{Method: http.MethodGet, URL: &url.URL{Path: path, RawQuery: query}, RequestURI: target, Header: make(http.Header)}
	return caddyhttp.PrepareRequest(r, caddy.NewReplacer(), nobody{}, nil)
}

// try runs a handler on a probe, and reports whether it passed that on.
func try(handler caddyhttp.MiddlewareHandler, r *http.Request) (goesOn bool) {
	_ = handler.ServeHTTP(nobody{}, r, caddyhttp.HandlerFunc(func(http.ResponseWriter, *http.Request) error { // an error ends it too
		goesOn = true
		return nil
	}))
	return goesOn
}

// nobody is who gets the answer to a probe.
type nobody struct{}

func (nobody) Header() http.Header       { return make(http.Header) }
func (nobody) WriteHeader(int)           {}
func (nobody) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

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
func (m *Map) Check(ctx context.Context, check report.Check, header http.Header, addr netip.Addr) (*Chain, *http.Request, error) {
	m.built.Do(m.buildAll)
	r, err := http.NewRequestWithContext(ctx, check.Method, check.URL, http.NoBody)
	if err != nil || !source.IsURL(check.URL) || r.Host == "" {
		return nil, nil, fmt.Errorf("%q is not a URL like https://example.com/page", check.URL)
	}
	r.RequestURI = r.URL.RequestURI()
	r.Header, r.Host = header, cmp.Or(header.Get("Host"), r.Host)
	header.Del("Host")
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
	if r.Host != r.URL.Host {
		return nil, nil, fmt.Errorf("no robots directive handles %s with the Host %s", check.URL, r.Host)
	}
	return nil, nil, fmt.Errorf("no robots directive handles %s", check.URL)
}

const skippedAuthVar = "robots.skipped_auth"

// SkippedAuth reports whether a probe came to its first directive past a forward_auth, which no probe is sent to.
func SkippedAuth(probe *http.Request) bool {
	return caddyhttp.GetVar(probe.Context(), skippedAuthVar) != nil
}

// Replay returns the chain that a logged request would have, or nil, and the request as
// that would get it.
func (m *Map) Replay(r *http.Request) (*Chain, *http.Request) {
	m.built.Do(m.buildAll)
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
