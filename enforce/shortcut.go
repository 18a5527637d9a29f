package enforce

import (
	"cmp"
	"net/http"
	"net/netip"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/robots"
)

// Most requests are people's, on open pages. These shortcuts let a caller pass them
// without building a Request. They are only an optimisation: when they report true,
// Decide would return the zero Decision, unless the request is signed.

// Ignores reports whether Decide would pass every request of this client.
func (p *Policy) Ignores(client *bots.Client) bool {
	return client.IsPerson() && client.Suffix == "" && p.Unmasker == nil && p.Challenge == nil && (p.Traps == nil || !client.Browser)
}

// IgnoresAt reports whether Decide would surely pass this client's request for a
// target. It calls addr only if some address is banned.
func (p *Policy) IgnoresAt(client *bots.Client, r *http.Request, site, rawTarget string, addr func() netip.Addr, now time.Time) bool {
	if !client.IsPerson() || client.Suffix != "" || p.Unmasker != nil || hidesDots(rawTarget) {
		return false
	}
	var buf [256]byte
	target := robots.NewTarget(rawTarget, buf[:])
	if t := p.Traps; t != nil && (t.At(target) != "" || t.bans.Any() && t.bans.Find(cmp.Or(p.Zone, site), addr(), now) != nil) {
		return false
	}
	if p.Challenge == nil {
		return true
	}
	rules := p.Rules.Settled(site, r.TLS != nil, now)
	return rules != nil && (rules.Wildcard().Match(target).Allowed() || client.Browser && p.Challenge.WavesThrough(r.Header, site, now))
}
