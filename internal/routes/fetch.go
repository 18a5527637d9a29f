package routes

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/ownfile"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/robots"
)

const maxRedirects = 5

// A fetch is marked twice, so that it cannot loop: by a context key, which no
// client can forge, and by a header, which survives a hop through a proxy.
type fetchKey struct{}

// LoopHeader marks a fetch of a site's own file.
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
}

// PrepareFetch takes from r all that a fetch of a host's own file needs.
func (m *Map) PrepareFetch(r *http.Request, host string) (ownfile.Fetch, ownfile.Client) {
	f := siteFetch{routes: m, site: strings.Clone(host)}
	f.local, _ = r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	f.server, _ = r.Context().Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if r.TLS != nil {
		f.tls = new(*r.TLS)
		f.tls.HandshakeComplete = true
	}
	client := ownfile.Client{Addr: ClientAddr(r), RemoteAddr: r.RemoteAddr, Trusted: IsTrusted(r)}
	if _, port, err := net.SplitHostPort(r.Host); err == nil && len(port) <= len("65535") {
		client.Port = strings.Clone(port)
	}
	if proto := r.Header.Get("X-Forwarded-Proto"); client.Trusted && (proto == "http" || proto == "https") {
		client.Proto = proto
	}
	return f.run, client
}

func (f siteFetch) host() string {
	if f.Port == "" {
		return f.site
	}
	return f.site + ":" + f.Port
}

func (f siteFetch) run(ctx context.Context, as ownfile.Client, reserve func() error) (status int, body string, err error) {
	f.Client, f.reserve = as, reserve
	at := &url.URL{Host: f.host(), Path: "/robots.txt"}
	for range maxRedirects + 1 {
		reply, err := f.get(ctx, at.RequestURI())
		if err != nil {
			return 0, "", err
		}
		location := reply.header.Get("Location")
		if reply.status/100 != 3 || location == "" {
			body, err := reply.text()
			return reply.status, body, err
		}
		if at, err = at.Parse(location); err != nil || f.serverFor(at) == nil {
			return reply.status, "", nil
		}
		f = f.redirected(at)
	}
	return 0, "", errors.New("more than five redirects")
}

// serverFor returns the server that a crawler would reach at a URL, or nil if that
// is not known to be one of this config's. No fetch ever leaves the process.
func (f siteFetch) serverFor(u *url.URL) *caddyhttp.Server {
	host := enforce.Site(u.Host)
	for _, server := range append([]*caddyhttp.Server{f.server}, f.routes.servers()...) {
		if slices.Contains(portsOf(server), portOf(u)) && namesHost(server, host) {
			return server
		}
	}
	// Behind a load balancer, the public port is not one that Caddy listens on.
	if host == f.site || namesHost(f.server, host) || host == "www."+f.site || "www."+host == f.site {
		return f.server
	}
	return nil
}

// redirected returns the fetch for a URL that serverFor knows.
func (f siteFetch) redirected(u *url.URL) siteFetch {
	server := f.serverFor(u)
	// A backend that insists on HTTPS is satisfied by being told so.
	secure := u.Scheme == "https" || f.tls != nil && server == f.server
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
	ctx, reply.cancel = context.WithCancel(context.WithValue(ctx, fetchKey{}, true))
	defer reply.cancel()
	u, err := url.ParseRequestURI(target)
	if err != nil {
		return nil, err
	}
	// Nothing else of the client's request is copied, since the answer is for everyone.
	r := &http.Request{
		Method: http.MethodGet, URL: u, RequestURI: target, Host: f.host(), Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:     http.Header{"User-Agent": {source.UserAgent}, "Accept": {"text/plain, */*"}, "Accept-Encoding": {"identity"}, LoopHeader: {"1"}},
		RemoteAddr: f.RemoteAddr, TLS: f.tls, Body: http.NoBody,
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

// IsTrusted reports whether r came through a trusted proxy.
func IsTrusted(r *http.Request) bool {
	trusted, _ := caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool)
	return trusted
}

// IsInternal reports whether Caddy made the request itself: to fetch robots.txt,
// or for a template that includes one page in another. No client can send an
// empty request target.
func IsInternal(r *http.Request, userAgent string) bool {
	return userAgent == source.UserAgent && r.Context().Value(fetchKey{}) != nil ||
		r.RequestURI == "" && r.Header["Caddy-Templates-Include"] != nil
}

// ClientAddr returns Caddy's client address, which is invalid on a Unix socket.
func ClientAddr(r *http.Request) netip.Addr {
	clientIP, _ := caddyhttp.GetVar(r.Context(), caddyhttp.ClientIPVarKey).(string)
	addr, _ := netip.ParseAddr(clientIP)
	return addr.Unmap().WithZone("")
}

// A recorder is a response of bounded size.
type recorder struct {
	header  http.Header
	status  int
	body    bytes.Buffer
	err     error
	reserve func() error // see [ownfile.Fetch]
	cancel  context.CancelFunc
}

func (r *recorder) Header() http.Header { return r.header }
func (r *recorder) Flush()              {}

func (r *recorder) WriteHeader(status int) {
	if r.status == 0 && status >= http.StatusOK {
		r.status = status
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if r.status >= http.StatusMultipleChoices {
		return len(p), nil
	}
	if size := r.length(); size > robots.MaxSize || r.body.Len()+len(p) > robots.MaxSize {
		r.err = source.TooLarge(size, robots.MaxSize)
	} else if r.body.Len()+len(p) > snapshot.Large {
		r.err = r.reserve()
	}
	if r.err != nil {
		r.cancel()
		return 0, r.err
	}
	return r.body.Write(p)
}

// length returns the declared length of the body, or 0.
func (r *recorder) length() int64 {
	n, _ := strconv.ParseInt(r.header.Get("Content-Length"), 10, 64)
	return n
}

// text returns the body of a successful response.
func (r *recorder) text() (string, error) {
	if r.status >= http.StatusMultipleChoices {
		return "", nil
	}
	// Half a rule may disallow more than the whole.
	if r.status == http.StatusPartialContent || int64(r.body.Len()) < r.length() {
		return "", errors.New("the answer was cut off")
	}
	switch encoding := strings.ToLower(r.header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return r.body.String(), nil
	case "gzip", "x-gzip":
		unzipped, err := gzip.NewReader(&r.body)
		if err != nil {
			return "", err
		}
		plain := recorder{reserve: r.reserve, cancel: r.cancel}
		_, err = io.Copy(&plain, unzipped)
		return plain.body.String(), err
	default:
		return "", fmt.Errorf("the answer has the encoding %.20q, which was not asked for", encoding)
	}
}
