// Package stats counts what was decided.
package stats

import (
	"maps"
	"sync"
)

// A Counter counts events by their kind. It is not bounded, so no part of a kind
// may be a client's to choose. The zero value is empty, and it is safe for
// concurrent use.
type Counter[K comparable] struct {
	mu     sync.Mutex
	counts map[K]uint64
}

// Add counts n events of a kind.
func (c *Counter[K]) Add(kind K, n uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = make(map[K]uint64)
	}
	c.counts[kind] += n
}

// Counts returns a copy of the counts.
func (c *Counter[K]) Counts() map[K]uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.counts)
}
