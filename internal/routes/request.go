package routes

import (
	"net/http"
	"net/netip"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/internal/source"
)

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
