package enforce

import (
	"hash/maphash"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/asset"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/stats"
	"github.com/caddyrobots/caddy-robots/ratelimit"
)

// commit does what a ruling calls for. Spending and counting are atomic, so only
// here can it turn out that a request is too early, or is one too many for its line.
func (f *facts) commit(r *ruling) {
	switch {
	case r.hit != nil:
		f.Traps.bans.Hit(r.hit)
	case r.earnsBan && f.enforces(r):
		f.banAddress(r.cause)
	case r.pace.spends:
		f.spend(r)
	case r.onLine:
		f.countHit(r)
	case r.spendsPass:
		f.Challenge.Spend(f.Challenge.Pass(f.HTTP.Header, f.Site, f.now), true, f.now)
	case r.binds != challenge.Program{}:
		f.Challenge.Bind(r.binds, f.now)
	}
	if f.checked {
		f.Advisor.checked(f.bot, f.verified, f.peer())
	}
	if f.inTrap {
		f.Advisor.route(f.peer())
	}
}

// Count adds a decision to the ledger. Decide does that itself, but for a request that has yet to meet the gate.
func (p *Policy) Count(d *Decision, site string, now time.Time) {
	if p.Ledger == nil || d.Verdict == "" {
		return
	}
	kind := stats.Kind{
		Site: p.Rules.Label(site), Bot: stats.Other, Category: string(d.Category), Identity: string(d.Identity),
		Verdict: string(d.Verdict), Reason: string(d.Reason), Enforced: d.Enforced,
	}
	if d.Listed {
		kind.Bot = d.Bot
	} else {
		kind.Name = d.Bot
	}
	if kind.Site != site {
		kind.Host = site
	}
	if d.Verdict != Allow {
		kind.RuleKey, kind.RuleValue, kind.Line = d.Cause.Key, d.Cause.Value, d.Cause.Line
	}
	p.Ledger.Add(kind, now)
}

const maxAssets = 256

var assetSeed = maphash.MakeSeed()

// A watch is what is to be learnt from a response. The zero value is nothing.
type watch struct {
	program challenge.Program // is counted if the answer is a page
	asset   uint64            // the path, which is free in future if the answer is an asset
	budget  ratelimit.Key     // that a redirect may be followed without
	nextHop int               // which hop that would be; 0 if it would be one too many
}

// Watches reports whether [Policy.Served] and [Policy.Redirected] should be told of the response.
func (d *Decision) Watches() bool { return d.watch != watch{} }

// Served tells the policy that the request of a decision that watches has had a
// successful response.
func (p *Policy) Served(d *Decision, target, contentType string, now time.Time) {
	contentType = strings.ToLower(contentType)
	if d.watch.asset != 0 {
		// Pages are not added, or they would push the assets out.
		if _, known := p.assets.Get(d.watch.asset); known || asset.IsType(contentType) {
			p.assets.Set(d.watch.asset, asset.IsType(contentType), 0)
		}
	} else if d.watch.program != (challenge.Program{}) && strings.HasPrefix(contentType, "text/html") {
		p.Challenge.Served(d.watch.program, target, now)
	}
}
