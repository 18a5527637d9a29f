package enforce

import "github.com/caddyrobots/caddy-robots/internal/bans"

// commit does what a ruling calls for. Spending from a budget is atomic, so only
// here can it turn out that an allowed request is too early.
func (f *facts) commit(r *ruling) {
	switch {
	case r.hit != nil:
		(*bans.Bans)(f.Traps.bans).Hit((*bans.Ban)(r.hit))
	case r.earnsBan && f.enforces(r):
		f.banAddress(r.cause)
	case r.pace.spends:
		f.spend(r)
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
