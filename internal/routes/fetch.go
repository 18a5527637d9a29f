package routes

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddytls"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/ownfile"
	"github.com/caddyrobots/caddy-robots/internal/source"
)

const maxRedirects = 5

// A fetch is marked twice, so that it cannot loop: by a context key, which no
// client can forge, and by a header, which survives a hop through a proxy.
type fetchKey struct{} // its value says whether the fetch is to be kept out of the access log

// LoopHeader marks a request that wants a site's own file, with no lines added.
const LoopHeader = "Caddy-Robots-Fetch"

// A siteFetch asks a site for its robots.txt by entering the server again with a
// new request. That sees just what a crawler sees, wherever the directive
// stands. A clone of the bot's request would share its variables, placeholders
// and taken routes, and corrupt them.
type siteFetch struct {
	routes *Map
	server *caddyhttp.Server
	local  net.Addr
	site   string
	tls    *tls.ConnectionState

	// The address is a client's, since loopback would earn privileges or fail a CDN-only gate.
	ownfile.Client
	reserve func() error
	header  http.Header // the client's, if the answer is for it alone
}

// PrepareFetch takes from r all that a fetch of a host's own file needs.
func (m *Map) PrepareFetch(r *http.Request, host string) (ownfile.Fetch, ownfile.Client) {
	f := m.newFetch(r, host)
	return func(ctx context.Context, as ownfile.Client, reserve func() error) (ownfile.Response, error) {
		f := f
		f.Client, f.reserve = as, reserve
		first, err := f.get(ctx, "/robots.txt")
		if err != nil {
			return ownfile.Response{}, err
		}
		return f.finish(ctx, first)
	}, f.Client
}

func (m *Map) newFetch(r *http.Request, host string) siteFetch {
	f := siteFetch{routes: m, site: strings.Clone(host)}
	f.local, _ = r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	f.server, _ = r.Context().Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if r.TLS != nil {
		f.tls = new(*r.TLS)
		f.tls.HandshakeComplete = true
	}
	f.Client = ownfile.Client{Addr: ClientAddr(r), RemoteAddr: r.RemoteAddr, Trusted: IsTrusted(r)}
	if _, port, err := net.SplitHostPort(r.Host); err == nil && len(port) <= len("65535") {
		f.Port = strings.Clone(port)
		f.HasOddPort = f.server != nil && !slices.Contains(portsOf(f.server), port)
	}
	if proto := r.Header.Get("X-Forwarded-Proto"); f.Trusted && (proto == "http" || proto == "https") {
		f.Proto = proto
	}
	return f
}

func (f siteFetch) host() string {
	if f.Port == "" {
		return f.site
	}
	return f.site + ":" + f.Port
}

// finish returns the outcome of a request for /robots.txt, after the redirects that stay in this Caddy.
func (f siteFetch) finish(ctx context.Context, reply *recorder) (outcome ownfile.Response, err error) {
	at, host := &url.URL{Host: f.host(), Path: "/robots.txt"}, f.site
	for hops := 0; reply.status/100 == 3 && reply.header.Get("Location") != ""; hops++ {
		at, err = at.Parse(reply.header.Get("Location"))
		if err != nil || f.serverFor(at) == nil {
			return ownfile.Response{Status: reply.status}, nil
		}
		if hops == maxRedirects {
			return outcome, ownfile.ErrRedirects
		}
		f = f.redirected(at)
		if f.site == host {
			outcome.Hops = append(outcome.Hops, at.RequestURI())
		} else if at.Path != "/robots.txt" {
			outcome.Strays = true
		}
		if reply, err = f.get(ctx, at.RequestURI()); err != nil {
			return outcome, err
		}
	}
	outcome.Status = reply.status
	outcome.Body, err = reply.text()
	return outcome, err
}

// serverFor returns the server that a crawler would reach at a URL, or nil if that
// is not known to be one of this config's. No fetch ever leaves the process.
//
// A backend may copy the client's Host into a redirect. So a name or a port that only the client
// vouches for leads to no other server, which may be a private one. Nor is a client certificate
// ever skipped.
func (f siteFetch) serverFor(u *url.URL) *caddyhttp.Server {
	host := enforce.Site(u.Host)
	isClientsName := host == f.site || host == "www."+f.site || "www."+host == f.site
	isClientsChoice := isClientsName && !namesHost(f.server, f.site) || f.Port != "" && u.Port() == f.Port
	servers := []*caddyhttp.Server{f.server}
	if !isClientsChoice {
		servers = append(servers, f.routes.servers()...)
	}
	i := slices.IndexFunc(servers, func(s *caddyhttp.Server) bool { return slices.Contains(portsOf(s), portOf(u)) && namesHost(s, host) })
	server := servers[max(i, 0)] // behind a load balancer, the public port is not one that Caddy listens on
	wantsCertificate := slices.ContainsFunc(server.TLSConnPolicies, func(p *caddytls.ConnectionPolicy) bool { return p.ClientAuthentication != nil })
	switch {
	case server == f.server && host == f.site:
		return server
	case wantsCertificate:
		return nil
	case namesHost(server, host) || isClientsName && takesHost(server, host):
		return server
	}
	return nil
}

// namesHost reports whether one of a server's sites spells out a host.
func namesHost(server *caddyhttp.Server, host string) bool {
	return slices.ContainsFunc(server.Routes, func(route caddyhttp.Route) bool { return slices.Contains(hostsOf(route.MatcherSets), host) })
}

// takesHost reports whether one of a server's sites matches a host.
func takesHost(server *caddyhttp.Server, host string) bool {
	return slices.ContainsFunc(server.Routes, func(route caddyhttp.Route) bool {
		hosts := hostsOf(route.MatcherSets)
		return hosts == nil || covers(hosts, host)
	})
}

// redirected returns the fetch for a URL that serverFor knows.
func (f siteFetch) redirected(u *url.URL) siteFetch {
	server := f.serverFor(u)
	// A backend that insists on HTTPS is satisfied by being told so.
	secure := u.Scheme == "https" || f.tls != nil && server == f.server
	if f.header != nil && enforce.Site(u.Host) != f.site {
		f.header = f.header.Clone() // a client would send these to no other host
		f.header.Del("Authorization")
		f.header.Del("Cookie")
	}
	f.server, f.site, f.Port = server, enforce.Site(u.Host), u.Port()
	if secure && f.tls == nil {
		f.tls, f.Proto = &tls.ConnectionState{HandshakeComplete: true}, ""
	}
	if secure {
		f.tls = new(*f.tls)
		f.tls.ServerName = f.site
	} else {
		f.tls = nil
	}
	return f
}

func portOf(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

func (f siteFetch) get(ctx context.Context, target string) (_ *recorder, err error) {
	reply := &recorder{header: make(http.Header), reserve: f.reserve}
	ctx, reply.cancel = context.WithCancel(context.WithValue(ctx, fetchKey{}, f.Unlogged))
	defer reply.cancel()
	u, err := url.ParseRequestURI(target)
	if err != nil {
		return nil, err
	}
	// An answer that is for everyone must depend on nothing else of the client's request.
	r := &http.Request{
		Method: http.MethodGet, URL: u, RequestURI: target, Host: f.host(), Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:     http.Header{"User-Agent": {cmp.Or(f.UserAgent, source.UserAgent)}, "Accept": {"text/plain, */*"}, "Accept-Encoding": {"identity"}, LoopHeader: {"1"}},
		RemoteAddr: f.RemoteAddr, TLS: f.tls, Body: http.NoBody,
	}
	if f.header != nil {
		r.Header = f.header.Clone()
		r.Header.Set(LoopHeader, "1")
		r.Header.Del("X-Forwarded-Proto")
		r.Header.Del("X-Forwarded-Host")
	}
	if f.Proto != "" {
		r.Header.Set("X-Forwarded-Proto", f.Proto)
	}
	if f.Trusted && f.Addr.IsValid() && len(f.server.ClientIPHeaders) > 0 {
		r.Header.Set(f.server.ClientIPHeaders[0], f.Addr.String())
	}
	defer func() {
		// reverse_proxy and abort panic to end a response, and nothing above this
		// goroutine would catch it.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the answer was cut off: %v", cause)
		}
		if reply.err != nil {
			err = reply.err
		}
	}()
	f.server.ServeHTTP(reply, r.WithContext(context.WithValue(ctx, http.LocalAddrContextKey, f.local)))
	reply.WriteHeader(http.StatusOK)
	return reply, nil
}

// IsInternal reports whether Caddy made the request itself: to fetch robots.txt,
// or for a template that includes one page in another. No client can send an
// empty request target.
func IsInternal(r *http.Request) bool {
	return r.Header[LoopHeader] != nil && r.Context().Value(fetchKey{}) != nil ||
		r.RequestURI == "" && r.Header["Caddy-Templates-Include"] != nil
}

// SkipLogIfWanted keeps a fetch out of the access log, if it has asked for that.
func SkipLogIfWanted(r *http.Request) {
	if isWanted, _ := r.Context().Value(fetchKey{}).(bool); isWanted {
		caddyhttp.SetVar(r.Context(), caddyhttp.LogSkipVar, true)
	}
}
