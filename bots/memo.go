package bots

import (
	"hash/maphash"
	"sync/atomic"
)

// A memo remembers what recent User-Agents turned out to be, since a site sees
// the same ones again and again. It takes no lock and a fixed 128 KiB.
//
// An entry is one word: 48 bits of the User-Agent's hash, and 16 of result.
// Thirteen more bits of the hash choose a pair of entries. The seed is secret, so
// a client cannot aim at another's entry; a flood can only make it forgotten.
type memo struct {
	seed  maphash.Seed
	pairs [memoPairs][2]atomic.Uint64
}

const memoPairs = 1 << 13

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
	pair := &m.pairs[hash%memoPairs]
	for i := range pair {
		if entry := pair[i].Load(); entry&^memoMask == hash&^memoMask {
			return int(entry & memoMask)
		}
	}
	return memoNothing
}

func (m *memo) store(hash uint64, result int) {
	if result <= memoMask {
		pair := &m.pairs[hash%memoPairs]
		pair[1].Store(pair[0].Swap(hash&^memoMask | uint64(result)))
	}
}
