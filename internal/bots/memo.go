package bots

import (
	"hash/maphash"
	"sync/atomic"
)

// A memo remembers what recent User-Agents turned out to be, since a site sees
// the same ones again and again. It takes no lock and a fixed 32 KiB: in a larger
// table, waiting for memory was a third of the handler's time.
//
// An entry is one word: 48 bits of the User-Agent's hash, and 16 of result.
// Ten more bits of the hash choose a set of four entries. The seed is secret, so
// a client cannot aim at another's entry; a flood can only make it forgotten.
type memo struct {
	seed maphash.Seed
	sets [memoSets][4]atomic.Uint64
}

const memoSets = 1 << 10

// Results that a memo can hold.
const (
	memoNothing = iota
	memoApp
	memoBrowser
	memoFirstBot // plus the bot's index
	memoMask     = 1<<16 - 1
)

func (m *memo) hash(userAgent string) uint64 { return maphash.String(m.seed, userAgent) }

func (m *memo) load(hash uint64) int {
	set := &m.sets[hash%memoSets]
	for i := range set {
		if entry := set[i].Load(); entry&^memoMask == hash&^memoMask {
			return int(entry & memoMask)
		}
	}
	return memoNothing
}

func (m *memo) store(hash uint64, result int) {
	if result <= memoMask {
		set := &m.sets[hash%memoSets]
		entry := hash&^memoMask | uint64(result)
		for i := range set {
			entry = set[i].Swap(entry)
		}
	}
}
