package enforce

import (
	"cmp"
	"net/http"
	"net/netip"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/robots"
)

// facts are what is known of one request. Those that are costly to find are found
// when a step first asks for them, and are then kept.
type facts struct {
	*Policy
	Request // a copy, since a pointer would move it to the heap
	now     time.Time

	// Who the client is; see identity.go.
	bot      *bots.Bot // nil outside the catalogue
	name     string    // empty for a person
	category bots.Category
	crawler  bool // the wildcard group can bind it
	verified verify.Identity
	signed   bool // its signature says who it is
	forged   bool // that signature is false, or from a signer that is not known
	checked  bool // verified is the verifier's answer

	from    verify.Peer
	located bool

	inTrap bool // the target is a trap, and the client is one that traps are for
	open   bool // no rule applies to the target

	exempt, exemptKnown bool
	heldBy              *bans.Ban
	bindingGroup        *robots.Group
	wildcard            *robots.Rule
	wildcardKnown       bool
	banSought           bool
	found               site.Found
	sought              bool
}

// peer returns where the request came from.
func (f *facts) peer() verify.Peer {
	if f.Peer != nil {
		return *f.Peer
	}
	if !f.located {
		f.from, f.located = f.Locate(f.HTTP), true
	}
	return f.from
}

// rules returns the site's rules, or nil.
func (f *facts) rules() *snapshot.Rules {
	if !f.sought {
		f.found, f.sought = f.Rules.Find(f.query()), true
	}
	// A search engine that is refused may not come back, and the owner's file may
	// turn out to let it in.
	if f.found.Provisional && f.category.Ranks() && f.verified != verify.Impostor {
		return nil
	}
	return f.found.Rules
}

func (f *facts) query() site.Query {
	return site.Query{Host: f.Site, HTTP: f.HTTP, Now: f.now, Patience: f.patience(), DryRun: f.DryRun}
}

func (f *facts) addr() netip.Addr {
	if f.Peer == nil && f.Addr != nil {
		return f.Addr(f.HTTP)
	}
	return f.peer().Addr
}

// patience returns how long the request may wait for rules. Only a crawler has
// nobody waiting for it in turn.
func (f *facts) patience() site.Patience {
	switch {
	case f.DryRun:
		return site.Long
	case f.open || f.bot == nil && f.Client.IsPerson() || f.isExempt():
		return site.Never
	case f.Client.Declared != "" || f.bot != nil && f.bot.Category.Crawls():
		return site.Long
	}
	return site.Briefly
}

// scope returns the site under which budgets and bans are kept.
func (f *facts) scope() string { return cmp.Or(f.Zone, f.Site) }

func (f *facts) reads() bool { return f.Method == http.MethodGet || f.Method == http.MethodHead }
