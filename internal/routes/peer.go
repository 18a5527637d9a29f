package routes

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/internal/verify"
)

var forwardingHeaders = []string{"X-Forwarded-For", "Forwarded", "Cf-Connecting-Ip", "True-Client-Ip", "X-Real-Ip"}

// NamesAClient reports whether a header has one of the usual forwarding headers.
func NamesAClient(header http.Header) bool {
	return slices.ContainsFunc(forwardingHeaders, func(name string) bool { return header[name] != nil })
}

// maxFields bounds the fields of forwarding headers that are read, since each may cost a lookup.
const maxFields = 48

// PeerOf returns Caddy's client address for a request, and the addresses that cast doubt on it.
func PeerOf(r *http.Request) verify.Peer {
	server, _ := r.Context().Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	vars := varsOf(r)
	p := verify.Peer{Addr: vars.clientAddr(), ViaTrusted: vars.isTrusted()}
	if p.ViaTrusted {
		remote, _ := netip.ParseAddrPort(r.RemoteAddr) // a Unix socket has none
		// Unless it is strict, Caddy also takes the address of another trusted proxy for the client's.
		p.IsProxy = p.Addr == plain(remote.Addr()) || server.TrustedProxiesStrict == 0 && verify.IsPublic(p.Addr) && trusts(server, p.Addr)
	}
	for i, field := range forwardingFields(r.Header, server) {
		if i == maxFields {
			p.Others = append(p.Others, netip.Addr{}) // the rest could be anyone's
			break
		}
		addr := addressIn(field)
		isHidden := strings.HasPrefix(field, "for=_") || strings.HasPrefix(field, `for="_`) || field == "for=unknown" // by RFC 7239
		if !addr.IsValid() && !isHidden {
			continue // it is no sign of a proxy
		}
		if (isHidden || addr != p.Addr && !trusts(server, addr)) && !slices.Contains(p.Others, addr) {
			p.Others = append(p.Others, addr)
		}
		if !p.First.IsValid() && (addr == p.Addr || p.Others != nil) {
			p.First = addr
		}
	}
	return p
}

// forwardingFields returns the fields of the usual forwarding headers, and of those that a server
// reads. It stops at one more than maxFields.
func forwardingFields(header http.Header, server *caddyhttp.Server) (fields []string) {
	names := forwardingHeaders
	for i := 0; server != nil && i < len(server.ClientIPHeaders); i++ {
		if name := server.ClientIPHeaders[i]; !slices.Contains(names, name) && !slices.Contains(names, http.CanonicalHeaderKey(name)) {
			names = append(slices.Clip(names), http.CanonicalHeaderKey(name))
		}
	}
	for _, name := range names {
		for _, value := range header[name] {
			for field := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ',' || r == ';' || r <= ' ' }) {
				if fields = append(fields, field); len(fields) > maxFields {
					return fields
				}
			}
		}
	}
	return fields
}

// addressIn returns the client's address in one field of a forwarding header, or the zero value. In
// Forwarded, by= and host= name the proxy and the site.
func addressIn(field string) netip.Addr {
	if key, value, ok := strings.Cut(field, "="); ok && strings.EqualFold(key, "for") {
		field = value
	}
	field = strings.Trim(field, `"`)
	if addr, err := netip.ParseAddr(strings.Trim(field, "[]")); err == nil {
		return plain(addr)
	}
	withPort, _ := netip.ParseAddrPort(field)
	return plain(withPort.Addr())
}

func plain(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// trusts reports whether an address is among a server's trusted proxies. Caddy says so only of a request.
func trusts(server *caddyhttp.Server, addr netip.Addr) bool {
	r := &http.Request{URL: new(url.URL), RemoteAddr: netip.AddrPortFrom(addr, 0).String()}
	return IsTrusted(caddyhttp.PrepareRequest(r, caddy.NewEmptyReplacer(), nobody{}, server))
}

// IsTrusted reports whether r came through a trusted proxy.
func IsTrusted(r *http.Request) bool { return varsOf(r).isTrusted() }

// ClientAddr returns Caddy's client address, which is invalid on a Unix socket.
func ClientAddr(r *http.Request) netip.Addr { return varsOf(r).clientAddr() }

// vars are Caddy's variables of a request.
type vars map[string]any

func varsOf(r *http.Request) vars {
	v, _ := r.Context().Value(caddyhttp.VarsCtxKey).(map[string]any)
	return v
}

func (v vars) isTrusted() bool {
	trusted, _ := v[caddyhttp.TrustedProxyVarKey].(bool)
	return trusted
}

func (v vars) clientAddr() netip.Addr {
	clientIP, _ := v[caddyhttp.ClientIPVarKey].(string)
	addr, _ := netip.ParseAddr(clientIP)
	return plain(addr)
}
