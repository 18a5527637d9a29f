package caddyrobots

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/robots"
)

const maxRedirects = 5

// A fetch is marked twice, so that it cannot loop: by a context key, which no
// client can forge, and by a header, which survives a hop through a proxy.
type fetchKey struct{}

const loopHeader = "Caddy-Robots-Fetch"

// A siteFetch asks a site for its robots.txt by entering the server again with a
// new request. That sees just what a crawler sees, wherever the directive
// stands. A clone of the bot's request would share its variables, placeholders
// and taken routes, and corrupt them.
type siteFetch struct {
	server     *caddyhttp.Server
	local      net.Addr
	site       string
	remoteAddr string // the bot's: loopback would earn privileges, or fail a CDN-only gate
	tls        *tls.ConnectionState
	proto      string // what a trusted proxy said in X-Forwarded-Proto
}

func prepareFetch(r *http.Request, site string) enforce.Fetch {
	f := siteFetch{site: site, remoteAddr: r.RemoteAddr}
	f.local, _ = r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	f.server, _ = r.Context().Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if r.TLS != nil {
		f.tls = new(*r.TLS)
		f.tls.HandshakeComplete = true
	}
	if trusted, _ := caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool); trusted {
		f.proto = r.Header.Get("X-Forwarded-Proto")
	}
	return f.run
}

func (f siteFetch) run(ctx context.Context) (status int, body string, err error) {
	at := &url.URL{Host: f.site, Path: "/robots.txt"}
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
		if at, err = at.Parse(location); err != nil || enforce.Site(at.Host) != f.site {
			return reply.status, "", nil
		}
		// A backend that insists on HTTPS is satisfied by being told so.
		if at.Scheme == "https" && f.tls == nil {
			f.tls, f.proto = &tls.ConnectionState{HandshakeComplete: true, ServerName: f.site}, ""
		}
	}
	return 0, "", errors.New("more than five redirects")
}

func (f siteFetch) get(ctx context.Context, target string) (_ *recorder, err error) {
	ctx, cancel := context.WithCancel(context.WithValue(ctx, fetchKey{}, true))
	defer cancel()
	u, err := url.ParseRequestURI(target)
	if err != nil {
		return nil, err
	}
	// Nothing of the bot's request is copied, since the answer is for everyone.
	r := &http.Request{
		Method: http.MethodGet, URL: u, RequestURI: target, Host: f.site, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:     http.Header{"User-Agent": {source.UserAgent}, "Accept": {"text/plain, */*"}, "Accept-Encoding": {"identity"}, loopHeader: {"1"}},
		RemoteAddr: f.remoteAddr, TLS: f.tls, Body: http.NoBody,
	}
	if f.proto != "" {
		r.Header.Set("X-Forwarded-Proto", f.proto)
	}
	reply := &recorder{header: make(http.Header), cancel: cancel}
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

// A recorder is a response of bounded size.
type recorder struct {
	header http.Header
	status int
	body   bytes.Buffer
	err    error
	cancel context.CancelFunc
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
		return source.ReadAll(unzipped, robots.MaxSize)
	default:
		return "", fmt.Errorf("the answer has the encoding %.20q, which was not asked for", encoding)
	}
}
