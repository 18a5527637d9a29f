package caddyrobots

import (
	"net/http"
	"net/netip"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/routes"
	"github.com/caddyrobots/caddy-robots/internal/verify"
)

// asSent returns r as the client sent it. robots.txt speaks of public URLs, and
// an earlier handler may have rewritten this one.
func asSent(r *http.Request, client bots.Client) enforce.Request {
	sent := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	request := enforce.NewRequest(r, client)
	request.Method, request.Target, request.Secure = sent.Method, sent.RequestURI, isSecure(r)
	return request
}

// isSecure reports whether the client used HTTPS, to Caddy or to a trusted proxy.
func isSecure(r *http.Request) bool {
	if proto := r.Header["X-Forwarded-Proto"]; proto != nil && routes.IsTrusted(r) {
		return strings.HasPrefix(proto[0], "https")
	}
	return r.TLS != nil
}

func originalTarget(r *http.Request) string {
	return r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request).RequestURI
}

// userAgent is r.UserAgent without the cost of canonicalising the key.
func userAgent(r *http.Request) string {
	if values := r.Header["User-Agent"]; len(values) > 0 {
		return values[0]
	}
	return ""
}

const forwardedFor = "X-Forwarded-For"

var forwardingHeaders = []string{forwardedFor, "Forwarded", "X-Real-Ip", "Cf-Connecting-Ip", "True-Client-Ip"}

// peer returns Caddy's client address, and how far it can be believed.
func (e *enforcer) peer(r *http.Request, site string) verify.Peer {
	p, trusted := verify.Peer{Addr: routes.ClientAddr(r)}, routes.IsTrusted(r)
	if !trusted {
		p.Forwarded = forwardedAddresses(r, forwardingHeaders...)
	}
	switch {
	case p.Forwarded != nil:
		p.Via = verify.UntrustedProxy
	case p.Addr.IsLoopback() && isLocalhost(site):
		p.Via = verify.Localhost
	case trusted && isRemoteAddr(r, p.Addr):
		p.Via = verify.TrustedProxy
	case trusted && e.believesFirstAddress(r):
		p.Forgeable = len(forwardedAddresses(r, forwardedFor)) > 1
		if e.policy.Verifier != nil || e.policy.Traps != nil {
			e.app.advisor.Forgeable()
		}
	}
	return p
}

// forwardedAddresses returns the first addresses in the named headers. Anything
// else in them is no sign of a proxy.
func forwardedAddresses(r *http.Request, names ...string) (addrs []netip.Addr) {
	const enough = 16
	for _, name := range names {
		for _, value := range r.Header[name] {
			for field := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(`,; "=`, r) }) {
				addr, err := netip.ParseAddr(strings.Trim(field, "[]"))
				if withPort, portErr := netip.ParseAddrPort(field); portErr == nil {
					addr, err = withPort.Addr(), nil
				}
				if err == nil && len(addrs) < enough {
					addrs = append(addrs, addr.Unmap().WithZone(""))
				}
			}
		}
	}
	return addrs
}

func isLocalhost(site string) bool {
	if site == "localhost" || strings.HasSuffix(site, ".localhost") {
		return true
	}
	if !strings.HasPrefix(site, "127.") && !strings.HasPrefix(site, "[") {
		return false
	}
	addr, err := netip.ParseAddr(strings.Trim(site, "[]"))
	return err == nil && addr.IsLoopback()
}

func isRemoteAddr(r *http.Request, addr netip.Addr) bool {
	remote, err := netip.ParseAddrPort(r.RemoteAddr)
	return err == nil && remote.Addr().Unmap().WithZone("") == addr
}

// believesFirstAddress reports whether Caddy took the client's address from the
// left of X-Forwarded-For, where a proxy that appends leaves what the client sent.
func (e *enforcer) believesFirstAddress(r *http.Request) bool {
	if e.server == nil || e.server.TrustedProxiesStrict > 0 {
		return false
	}
	for _, name := range e.server.ClientIPHeaders {
		if name = http.CanonicalHeaderKey(name); len(r.Header[name]) > 0 {
			return name == forwardedFor
		}
	}
	return false
}
