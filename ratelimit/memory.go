package ratelimit

import (
	"hash/maphash"
	"math"
	"sync"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/cache"
)

// maxBudgets bounds a Memory. Past it the least used budgets are forgotten.
const maxBudgets = 100_000

// Memory is a [Store] in the memory of this process.
type Memory struct {
	// Keys are held as hashes, so that a long name from a client costs no more
	// than a short one.
	seed  maphash.Seed
	epoch time.Time

	mu      sync.Mutex
	latest  time.Duration                        // of the requests so far, since epoch
	budgets *cache.Cache[uint64, *time.Duration] // since epoch
}

// NewMemory returns an empty store.
func NewMemory() *Memory {
	return &Memory{seed: maphash.MakeSeed(), epoch: time.Now(), latest: math.MinInt64, budgets: cache.New[uint64, *time.Duration](maxBudgets, 0)}
}

// Take implements [Store].
func (m *Memory) Take(key Key, limit Limit, now time.Time) (wait time.Duration) {
	hash, elapsed := maphash.Comparable(m.seed, key), now.Sub(m.epoch)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.latest = max(m.latest, elapsed)
	last, ok := m.budgets.Get(hash)
	if !ok {
		m.budgets.Set(hash, new(elapsed), 0)
		return 0
	}
	*last, wait = limit.step(*last, elapsed, m.latest)
	return wait
}

// Wait returns what Take would if it would refuse and change nothing, else zero.
func (m *Memory) Wait(key Key, limit Limit, now time.Time) time.Duration {
	hash := maphash.Comparable(m.seed, key)
	m.mu.Lock()
	defer m.mu.Unlock()
	last, ok := m.budgets.Get(hash)
	if !ok {
		return 0
	}
	next, wait := limit.step(*last, now.Sub(m.epoch), m.latest)
	if next != *last {
		return 0
	}
	return wait
}

// Set copies a budget from another store: last is when its latest request was due.
func (m *Memory) Set(key Key, last time.Time) {
	hash := maphash.Comparable(m.seed, key)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.budgets.Set(hash, new(last.Sub(m.epoch)), 0)
}

var _ Store = (*Memory)(nil)
