package enforce

import (
	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/internal/stats"
	"github.com/caddyrobots/caddy-robots/verify"
)

// An Outcome is a kind of decision. No part of it is a client's to choose.
type Outcome struct {
	Bot      string // "other" outside the catalogue
	Category bots.Category
	Identity verify.Identity
	Verdict  Verdict
	Reason   Reason
	Enforced bool
}

// A Tally counts decisions. The zero value is empty, and it is safe for
// concurrent use.
//
// Deprecated: The module no longer uses it.
type Tally struct{ counter stats.Counter[Outcome] }

// Add counts a decision.
func (t *Tally) Add(d *Decision) {
	o := Outcome{"other", d.Category, d.Identity, d.Verdict, d.Reason, d.Enforced}
	if d.Listed {
		o.Bot = d.Bot
	}
	t.counter.Add(o, 1)
}

// Counts returns a copy of the counts.
func (t *Tally) Counts() map[Outcome]uint64 { return t.counter.Counts() }
