package enforce

import (
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/stats"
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
	case r.visits:
		f.countVisit(r)
	case r.binds != challenge.Program{}:
		f.Challenge.Bind(r.binds, f.now)
	}
	if f.checked {
		f.Advisor.checked(f.bot, f.verified, f.peer())
	}
	if f.inTrap {
		f.Advisor.route(f.peer())
	}
	if f.Ledger != nil && r.verdict != "" && (r.verdict != Allow || !f.isPerson()) {
		f.Ledger.Add(f.kind(r), f.now)
	}
}

// kind returns what a ruling is counted as.
func (f *facts) kind(r *ruling) stats.Kind {
	d := f.decision(r)
	kind := stats.Kind{
		Site: f.Rules.Label(f.Site), Bot: stats.Other, Category: string(d.Category), Identity: string(d.Identity),
		Verdict: string(d.Verdict), Reason: string(d.Reason), Enforced: d.Enforced,
	}
	if d.Listed {
		kind.Bot = d.Bot
	}
	if d.Verdict != Allow {
		kind.RuleKey, kind.RuleValue, kind.Line = d.Cause.Key, d.Cause.Value, d.Cause.Line
	}
	return kind
}
