package enforce

import (
	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
)

// commit does what a ruling calls for. Spending and counting are atomic, so only
// here can it turn out that a request is too early, or is one too many for its line.
func (f *facts) commit(r *ruling) {
	switch {
	case r.hit != nil:
		(*bans.Bans)(f.Traps.bans).Hit((*bans.Ban)(r.hit))
	case r.earnsBan && f.enforces(r):
		f.banAddress(r.cause)
	case r.pace.spends:
		f.spend(r)
	case r.visits:
		f.countVisit(r)
	case r.binds != challenge.Program{}:
		f.Challenge.Bind(r.binds, f.now)
	}
	if f.checked {
		f.Advisor.checked(f.bot, f.verified, f.Peer)
	}
	if f.inTrap {
		f.Advisor.route(f.Peer)
	}
	if f.Tally != nil && r.verdict != "" {
		if d := f.decision(r); d.Verdict != "" {
			f.Tally.Add(&d)
		}
	}
}
