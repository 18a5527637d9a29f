// Package ratelimit paces bots with the generic cell rate algorithm (GCRA).
//
// A budget is one number: the time at which its last request would have come
// had the bot kept exactly to its delay. Keeping that time, and not the time of
// the next request, lets a changed delay apply at once.
package ratelimit

import (
	"hash/maphash"
	"math"
	"net/netip"
	"sync"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/cache"
)

// A Key names a budget.
type Key struct {
	Site string
	Bot  string
	// Verified requests have their own budget, which an impostor cannot spend.
	Verified bool
	// Network is set for software that many people run, who each have a budget.
	Network netip.Prefix
}

// A Limit is the pace that a budget allows.
type Limit struct {
	Delay time.Duration
	Burst int // requests allowed at once; at least 1 is assumed
	// Slack is how much later than its stated time a request may really have
	// come. It is zero except when replaying a log with a coarse clock.
	Slack time.Duration
	// Awaited marks requests that people wait for. A store must not refuse one without asking the
	// others whether it follows a redirect.
	Awaited bool
}

// Credit returns how far the burst lets a budget run ahead of the clock.
func (l Limit) Credit() time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(int64(max(l.Burst, 1)-1), int64(century/max(l.Delay, 1)))) * l.Delay
}

// Tolerance returns how early a request may be, so that the network's jitter
// never throttles a bot that obeys. The long-run rate holds all the same.
func (l Limit) Tolerance() time.Duration { return min(l.Delay/10, time.Second) + l.Slack }

// step applies a request to a budget, on any one clock. It returns the new
// budget, and how long to wait if the request is refused. latest is the time of
// the latest request so far: one that had to wait comes with an earlier time.
func (l Limit) step(last, now, latest time.Duration) (next, wait time.Duration) {
	// A budget that is further ahead than this was spent at a longer delay.
	last = min(last, max(now, latest)+l.Credit()+l.Tolerance())
	if wait = last + l.Delay - l.Credit() - now; wait > l.Tolerance() {
		return last, wait
	}
	return max(last+l.Delay, now), 0
}

// A Store holds budgets. It is safe for concurrent use.
type Store interface {
	// Admit spends one request of a budget and returns no wait, or else spends nothing and
	// returns the time after which a retry will pass. A request for a URL that the budget's bot
	// was just redirected to is free, once, and hop is then what Redirect was given.
	Admit(key Key, url uint64, limit Limit, now time.Time) (wait time.Duration, hop int)

	// Redirect notes that a bot is being sent to a URL, which is given as a hash. hop counts the
	// redirects in a row, from 1.
	Redirect(key Key, url uint64, hop int, now time.Time)

	// Refund gives back a request that was admitted at a delay, and then not served.
	Refund(key Key, delay time.Duration)
}

// FollowWithin is how long after a redirect its URL is free.
const FollowWithin = time.Minute

const maxRedirects = 10_000

// A redirect is one that has yet to be followed.
type redirect struct {
	hop   int
	until time.Duration // since the epoch
}

// maxBudgets bounds a Memory. Past it the least used budgets are forgotten.
const maxBudgets = 100_000

// Memory is a [Store] in the memory of this process.
type Memory struct {
	// Keys are held as hashes, so that a long name from a client costs no more
	// than a short one.
	seed  maphash.Seed
	epoch time.Time

	mu        sync.Mutex
	latest    time.Duration                        // of the requests so far, since epoch
	budgets   *cache.Cache[uint64, *time.Duration] // since epoch
	redirects *cache.Cache[uint64, redirect]
}

// NewMemory returns an empty store.
func NewMemory() *Memory {
	return &Memory{
		seed: maphash.MakeSeed(), epoch: time.Now(), latest: math.MinInt64, budgets: cache.New[uint64, *time.Duration](maxBudgets, 0),
		redirects: cache.New[uint64, redirect](maxRedirects, 0),
	}
}

// Admit implements [Store].
func (m *Memory) Admit(key Key, url uint64, limit Limit, now time.Time) (wait time.Duration, hop int) {
	if hop = m.Follow(key, url, now); hop > 0 {
		return 0, hop
	}
	return m.Take(key, limit, now), 0
}

// Redirect implements [Store].
func (m *Memory) Redirect(key Key, url uint64, hop int, now time.Time) {
	hash := maphash.Comparable(m.seed, key) ^ url
	m.mu.Lock()
	defer m.mu.Unlock()
	m.redirects.Set(hash, redirect{hop, now.Sub(m.epoch) + FollowWithin}, 0)
}

// Refund implements [Store].
func (m *Memory) Refund(key Key, delay time.Duration) {
	hash := maphash.Comparable(m.seed, key)
	m.mu.Lock()
	defer m.mu.Unlock()
	if last, ok := m.budgets.Peek(hash); ok {
		*last -= delay
	}
}

// Follow uses up the redirect to a URL, and returns its hop, or 0 if there is none.
func (m *Memory) Follow(key Key, url uint64, now time.Time) (hop int) {
	hash := maphash.Comparable(m.seed, key) ^ url
	m.mu.Lock()
	defer m.mu.Unlock()
	r, ok := m.redirects.Peek(hash)
	if !ok || r.until < now.Sub(m.epoch) {
		return 0
	}
	m.redirects.Delete(hash)
	return r.hop
}

// Take is Admit for a request that follows no redirect.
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

// Forget drops a budget that was copied from another store.
func (m *Memory) Forget(key Key) {
	hash := maphash.Comparable(m.seed, key)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.budgets.Delete(hash)
}

var _ Store = (*Memory)(nil)
