// Package ratelimit paces bots with the generic cell rate algorithm (GCRA).
//
// A budget is one number: the time at which its last request would have come
// had the bot kept exactly to its delay. Keeping that time, and not the time of
// the next request, lets a changed delay apply at once.
package ratelimit

import (
	"net/netip"
	"time"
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
	// Take spends one request of a budget and returns zero, or else spends
	// nothing and returns the time after which a retry will pass.
	Take(key Key, limit Limit, now time.Time) (wait time.Duration)
}
