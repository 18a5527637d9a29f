package redis

import (
	"net/netip"
	"sync"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/bans"
)

// maxUnsent is how many bans may wait to be sent. It is as many as an instance can hold.
// Lifts may take as many places again, so that bans never crowd them out.
const maxUnsent = 100_000

// An outbox holds the latest news of each ban until it is sent. An address has one place in
// it and one turn a second, however often it is banned and lifted.
type outbox struct {
	wake chan struct{}

	mu      sync.Mutex
	waiting map[banKey]bans.Ban
	sent    map[banKey]bool // in this second
	second  time.Time
}

type banKey struct {
	site    string
	network netip.Prefix
}

func newOutbox() *outbox {
	return &outbox{wake: make(chan struct{}, 1), waiting: make(map[banKey]bans.Ban), sent: make(map[banKey]bool)}
}

// put adds news, and reports whether there was room for it.
func (o *outbox) put(b bans.Ban) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := banKey{b.Site, b.Network}
	old, replaces := o.waiting[key]
	if replaces && old.Changed > b.Changed {
		return true // two requests changed it at once
	}
	if !replaces && (len(o.waiting) >= 2*maxUnsent || !b.Lifted && len(o.waiting) >= maxUnsent) {
		return false
	}
	o.waiting[key] = b
	select {
	case o.wake <- struct{}{}:
	default:
	}
	return true
}

// next returns up to n pieces of news whose turn it is, and whether any are waiting.
func (o *outbox) next(n int, now time.Time) (batch []bans.Ban, waiting bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if now.Sub(o.second) >= time.Second {
		o.sent, o.second = make(map[banKey]bool), now
	}
	for key, b := range o.waiting {
		if len(batch) == n {
			break
		}
		if !o.sent[key] {
			batch = append(batch, b)
		}
	}
	return batch, len(o.waiting) > 0
}

// done removes news that was sent, unless later news has taken its place.
func (o *outbox) done(batch []bans.Ban) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, b := range batch {
		key := banKey{b.Site, b.Network}
		if o.sent[key] = true; o.waiting[key] == b {
			delete(o.waiting, key)
		}
	}
}

func (o *outbox) isEmpty() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.waiting) == 0
}
