// Package bans holds the addresses that traps have banned.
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

// A Ban keeps an address from a site, or if Lifted, ends that.
type Ban struct {
	Site    string       `json:"site"`
	Network netip.Prefix `json:"network"`
	Until   time.Time    `json:"until"`
	Rule    string       `json:"rule"` // that disallows the trap
	Line    int          `json:"line"`
	Lifted  bool         `json:"-"`
	Bot     string       `json:"bot"`  // the catalogue's name for who entered the trap, or empty
	Hits    uint64       `json:"hits"` // requests that it has refused on this instance
}

// Network returns what counts as one client: an IPv4 address, or an IPv6 /64.
func Network(addr netip.Addr) netip.Prefix {
	prefix, _ := addr.Prefix(min(addr.BitLen(), 64)) // invalid for no address
	return prefix
}

// Bans are the bans in force. It is safe for concurrent use.
type Bans struct {
	seed maphash.Seed
	used atomic.Bool

	mu   sync.RWMutex
	bans *cache.Cache[uint64, *Ban] // by hash, which is smaller than a key
}

// New returns an empty set.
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

// Any reports whether anyone was ever banned. If not, there is no need to look.
func (b *Bans) Any() bool { return b.used.Load() }

// Find returns the ban on an address, or nil. The caller must not change it.
func (b *Bans) Find(site string, addr netip.Addr, now time.Time) *Ban {
	network := Network(addr)
	hash := b.hash(site, network)
	b.mu.RLock()
	ban, ok := b.bans.Peek(hash)
	b.mu.RUnlock()
	if !ok || ban.Site != site || ban.Network != network || !now.Before(ban.Until) {
		return nil
	}
	return ban
}

// Apply adds or lifts a ban, and reports whether the address was free and is now
// banned, or the reverse.
func (b *Bans) Apply(ban Ban, now time.Time) (changed bool) {
	hash := b.hash(ban.Site, ban.Network)
	b.mu.Lock()
	defer b.mu.Unlock()
	old, _ := b.bans.Peek(hash)
	wasBanned := old != nil && now.Before(old.Until)
	if ban.Lifted {
		b.bans.Delete(hash)
		return wasBanned
	}
	if !now.Before(ban.Until) || wasBanned && !ban.Until.After(old.Until) {
		return false
	}
	b.used.Store(true)
	b.bans.Set(hash, &ban, len(ban.Site)+len(ban.Rule))
	return !wasBanned
}

// Hit notes that a ban refused a request. It is then among the last to be forgotten.
func (b *Bans) Hit(ban *Ban) {
	hash := b.hash(ban.Site, ban.Network)
	b.mu.Lock()
	defer b.mu.Unlock()
	if held, ok := b.bans.Get(hash); ok {
		counted := *held // others may be reading it
		counted.Hits++
		b.bans.Set(hash, &counted, len(held.Site)+len(held.Rule))
	}
}

// inForce returns the bans that have not ended, and forgets the others. People's
// requests read the table, so it is locked for writing one ban at a time.
func (b *Bans) inForce(now time.Time) []*Ban {
	b.mu.RLock()
	all := b.bans.Values()
	b.mu.RUnlock()
	var held []*Ban
	for _, ban := range all {
		if now.Before(ban.Until) {
			held = append(held, ban)
		} else {
			b.forget(ban)
		}
	}
	return held
}

func (b *Bans) forget(ban *Ban) {
	hash := b.hash(ban.Site, ban.Network)
	b.mu.Lock()
	defer b.mu.Unlock()
	if held, _ := b.bans.Peek(hash); held == ban {
		b.bans.Delete(hash)
	}
}

// Count returns the number of bans in force, and forgets expired ones.
func (b *Bans) Count(now time.Time) int { return len(b.inForce(now)) }

// All returns the bans in force, the latest first, and forgets expired ones.
func (b *Bans) All(now time.Time) []Ban {
	held := b.inForce(now)
	all := make([]Ban, len(held))
	for i, ban := range held {
		all[i] = *ban
	}
	slices.SortFunc(all, func(a, b Ban) int { return cmp.Or(b.Until.Compare(a.Until), a.Network.Compare(b.Network)) })
	return all
}
