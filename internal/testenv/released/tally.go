package released

import (
	"maps"
	"sync"

	"github.com/caddyrobots/caddy-robots/bots"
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
type Tally struct {
	mu     sync.Mutex
	counts map[Outcome]uint64
}

// Add counts a decision.
func (t *Tally) Add(d *Decision) {
	o := Outcome{"other", d.Category, d.Identity, d.Verdict, d.Reason, d.Enforced}
	if d.Listed {
		o.Bot = d.Bot
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = make(map[Outcome]uint64)
	}
	t.counts[o]++
}

// Counts returns a copy of the counts.
func (t *Tally) Counts() map[Outcome]uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.counts)
}
