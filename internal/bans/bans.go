// Package bans holds the addresses that traps have banned.
//
// Instances tell each other of bans through stored records and through Redis, so news may
// come twice or out of order. Each ban therefore has the time of its last change, and the
// latest change wins. A lifted ban stays in the table until it would have ended, or an old
// record would bring it back.
package bans

import (
	"cmp"
	"hash/maphash"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/cache"
)

const (
	maxBans      = 100_000
	maxBansBytes = 16 << 20 // of the text in them, which a client's Host is part of
)

// A Ban keeps an address from a site, unless it is lifted.
type Ban struct {
	Site    string       `json:"site"`
	Network netip.Prefix `json:"network"`
	Until   time.Time    `json:"until"`
	Rule    string       `json:"rule"` // that disallows the trap
	Line    int          `json:"line"`
	Bot     string       `json:"bot"`  // the catalogue's name for who entered the trap, or empty
	Hits    uint64       `json:"hits"` // requests that it has refused, on the instance that saw most

	Lifted  bool  `json:"lifted,omitempty"`
	Changed int64 `json:"changed"` // in milliseconds since 1970
	// Replaces is the end, in the same unit, of a longer ban that this one took the place of.
	Replaces int64 `json:"replaces,omitempty"`
}

// KeptUntil returns the time after which the ban, and all that it replaced, may be forgotten.
func (b *Ban) KeptUntil() time.Time {
	if b.Replaces > b.Until.UnixMilli() {
		return time.UnixMilli(b.Replaces)
	}
	return b.Until
}

func (b *Ban) holds(now time.Time) bool { return b != nil && !b.Lifted && now.Before(b.Until) }

// isSame reports whether two bans on an address are one. Redis tells of an end by the time that
// is left, so theirs may differ by a moment.
func (b *Ban) isSame(other *Ban) bool {
	return b.Until.Sub(other.Until).Abs() < time.Second && !b.Lifted && !other.Lifted
}

// merge returns the later of two changes to one address's ban. Of two at the same time, a lift wins.
func merge(a, b Ban) Ban {
	order := cmp.Or(a.Until.Compare(b.Until), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Bot, b.Bot))
	bWins := order < 0
	if a.Changed != b.Changed {
		bWins = b.Changed > a.Changed
	} else if a.Lifted != b.Lifted {
		bWins = b.Lifted
	}
	if bWins {
		a, b = b, a
	}
	if a.isSame(&b) {
		a.Hits = max(a.Hits, b.Hits)
	}
	if end := b.KeptUntil().UnixMilli(); end > a.KeptUntil().UnixMilli() {
		a.Replaces = end
	}
	return a
}

// Network returns what counts as one client: an IPv4 address, or an IPv6 /64.
func Network(addr netip.Addr) netip.Prefix {
	prefix, _ := addr.Prefix(min(addr.BitLen(), 64)) // invalid for no address
	return prefix
}

// Bans is the table of bans. When it is full, those that have refused least go, and their
// addresses are free. It is safe for concurrent use.
type Bans struct {
	seed maphash.Seed
	used atomic.Bool

	mu   sync.RWMutex
	bans *cache.Cache[uint64, *Ban] // by hash, which is smaller than a key; a ban is never changed
}

// New returns an empty table.
func New() *Bans {
	return &Bans{seed: maphash.MakeSeed(), bans: cache.New[uint64, *Ban](maxBans, maxBansBytes)}
}

func (b *Bans) hash(site string, network netip.Prefix) uint64 {
	type key struct {
		site    string
		address [16]byte
	}
	return maphash.Comparable(b.seed, key{site, network.Addr().As16()})
}

// set needs b.mu to be held.
func (b *Bans) set(hash uint64, ban Ban) {
	b.used.Store(true)
	b.bans.Set(hash, &ban, len(ban.Site)+len(ban.Rule))
}

// Any reports whether anyone was ever banned. If not, there is no need to look.
func (b *Bans) Any() bool { return b.used.Load() }

// Find returns the ban that holds an address, or nil. The caller must not change it.
func (b *Bans) Find(site string, addr netip.Addr, now time.Time) *Ban {
	network := Network(addr)
	hash := b.hash(site, network)
	b.mu.RLock()
	ban, _ := b.bans.Peek(hash)
	b.mu.RUnlock()
	if !ban.holds(now) || ban.Site != site || ban.Network != network {
		return nil
	}
	return ban
}

// Change bans an address or lifts its ban. It dates the change after the one that it replaces,
// whatever the clocks say, and returns it as the other instances should learn it. flipped
// reports that the address was free and is now banned, or the reverse.
func (b *Bans) Change(ban Ban, now time.Time) (_ Ban, flipped bool) {
	hash := b.hash(ban.Site, ban.Network)
	b.mu.Lock()
	defer b.mu.Unlock()
	ban.Changed, ban.Until = now.UnixMilli(), ban.Until.Round(0)
	old, ok := b.bans.Peek(hash)
	if old.holds(now) && old.isSame(&ban) {
		return *old, false // two requests entered the trap at once
	}
	if ok {
		ban.Changed = max(ban.Changed, old.Changed+1)
		ban = merge(ban, *old)
	}
	b.set(hash, ban)
	return ban, old.holds(now) != ban.holds(now)
}

// Merge takes in a change that was made elsewhere. Doing that twice, or in another order,
// gives the same table.
func (b *Bans) Merge(ban Ban, now time.Time) {
	if !ban.Network.IsValid() || !now.Before(ban.KeptUntil()) {
		return
	}
	hash := b.hash(ban.Site, ban.Network)
	b.mu.Lock()
	defer b.mu.Unlock()
	old, ok := b.bans.Peek(hash)
	if ok && now.Before(old.KeptUntil()) {
		ban = merge(*old, ban)
	}
	if !ok || ban != *old {
		b.set(hash, ban)
	}
}

// Hit notes that a ban refused a request. It is then among the last to be forgotten.
func (b *Bans) Hit(ban *Ban) {
	hash := b.hash(ban.Site, ban.Network)
	b.mu.Lock()
	defer b.mu.Unlock()
	if held, ok := b.bans.Get(hash); ok {
		counted := *held
		counted.Hits++
		b.set(hash, counted)
	}
}

// Changes returns the latest change of each ban, lifts included, and forgets the bans that have
// ended. The caller must not change them.
func (b *Bans) Changes(now time.Time) []*Ban {
	b.mu.RLock()
	all := b.bans.Values()
	b.mu.RUnlock()
	kept := all[:0]
	for _, ban := range all {
		if now.Before(ban.KeptUntil()) {
			kept = append(kept, ban)
		} else {
			b.forget(ban)
		}
	}
	return kept
}

// forget takes the lock for one ban at a time, since people's requests read the table.
func (b *Bans) forget(ban *Ban) {
	hash := b.hash(ban.Site, ban.Network)
	b.mu.Lock()
	defer b.mu.Unlock()
	if held, _ := b.bans.Peek(hash); held == ban {
		b.bans.Delete(hash)
	}
}

func (b *Bans) inForce(now time.Time) []*Ban {
	return slices.DeleteFunc(b.Changes(now), func(ban *Ban) bool { return !ban.holds(now) })
}

// Count returns the number of bans in force.
func (b *Bans) Count(now time.Time) int { return len(b.inForce(now)) }

// All returns the bans in force, the latest first.
func (b *Bans) All(now time.Time) []Ban {
	held := b.inForce(now)
	all := make([]Ban, len(held))
	for i, ban := range held {
		all[i] = *ban
	}
	slices.SortFunc(all, func(a, b Ban) int { return cmp.Or(b.Until.Compare(a.Until), a.Network.Compare(b.Network)) })
	return all
}
