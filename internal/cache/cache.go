// Package cache provides a bounded map whose keys a client may choose.
package cache

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A Cache is a map that forgets its least used entries. It is a segmented LRU:
// an entry that was used again after it was added is protected, so a flood of
// keys that are each seen once cannot push it out.
//
// A Cache is not safe for concurrent use, but Peek, Len and Values only read.
type Cache[K comparable, V any] struct {
	// OnEvict, if set, is called for an entry that is dropped to make room.
	OnEvict func(K, V)

	maxLen, maxSize  int
	fresh, protected segment[K, V]
}

type segment[K comparable, V any] struct {
	*simplelru.LRU[K, entry[V]]
	size int
}

type entry[V any] struct {
	value V
	size  int
}

// New returns a cache of at most maxLen entries whose sizes add up to at most
// maxSize. The latest entry is kept whatever its size.
func New[K comparable, V any](maxLen, maxSize int) *Cache[K, V] {
	c := &Cache[K, V]{maxLen: maxLen, maxSize: maxSize}
	// NewLRU fails only for a length below one.
	c.fresh.LRU, _ = simplelru.NewLRU[K, entry[V]](math.MaxInt, nil)
	c.protected.LRU, _ = simplelru.NewLRU[K, entry[V]](math.MaxInt, nil)
	return c
}

// Get returns the value for key, and counts that as a use.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	if e, ok := c.protected.Get(key); ok {
		return e.value, true
	}
	e, ok := c.fresh.take(key)
	if ok {
		c.protected.put(key, e)
		c.demote()
	}
	return e.value, ok
}

// Peek returns the value for key without counting a use.
func (c *Cache[K, V]) Peek(key K) (V, bool) {
	e, ok := c.protected.Peek(key)
	if !ok {
		e, ok = c.fresh.Peek(key)
	}
	return e.value, ok
}

// Set stores a value and its size.
func (c *Cache[K, V]) Set(key K, value V, size int) {
	s := &c.fresh
	if c.protected.Contains(key) {
		s = &c.protected
	}
	s.take(key)
	s.put(key, entry[V]{value, size})
	c.demote()
	for c.Len() > 1 && (c.Len() > c.maxLen || c.fresh.size+c.protected.size > c.maxSize) {
		s = &c.fresh
		oldest, _, ok := s.GetOldest()
		if !ok || oldest == key && s.Len() == 1 {
			s = &c.protected
			oldest, _, _ = s.GetOldest()
		}
		if e, _ := s.take(oldest); c.OnEvict != nil {
			c.OnEvict(oldest, e.value)
		}
	}
}

// Delete removes the entry for key, if there is one.
func (c *Cache[K, V]) Delete(key K) {
	c.fresh.take(key)
	c.protected.take(key)
}

// Len returns the number of entries.
func (c *Cache[K, V]) Len() int { return c.fresh.Len() + c.protected.Len() }

// Values returns the values, in no particular order.
func (c *Cache[K, V]) Values() []V {
	values := make([]V, 0, c.Len())
	for _, e := range append(c.fresh.Values(), c.protected.Values()...) {
		values = append(values, e.value)
	}
	return values
}

// demote keeps a fifth of the cache free for new entries to prove themselves in.
func (c *Cache[K, V]) demote() {
	for c.protected.Len() > 1 && (c.protected.Len() > c.maxLen-c.maxLen/5 || c.protected.size > c.maxSize-c.maxSize/5) {
		key, _, _ := c.protected.GetOldest()
		e, _ := c.protected.take(key)
		c.fresh.put(key, e)
	}
}

func (s *segment[K, V]) put(key K, e entry[V]) {
	s.Add(key, e)
	s.size += e.size
}

func (s *segment[K, V]) take(key K) (entry[V], bool) {
	e, ok := s.Peek(key)
	if ok {
		s.Remove(key)
		s.size -= e.size
	}
	return e, ok
}

// Locked is a cache that is safe for concurrent use.
type Locked[K comparable, V any] struct {
	mu    sync.Mutex
	cache *Cache[K, V]
}

// NewLocked is [New] for a locked cache.
func NewLocked[K comparable, V any](maxLen, maxSize int) *Locked[K, V] {
	return &Locked[K, V]{cache: New[K, V](maxLen, maxSize)}
}

// Get is [Cache.Get].
func (c *Locked[K, V]) Get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cache.Get(key)
}

// Set is [Cache.Set].
func (c *Locked[K, V]) Set(key K, value V, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cache.Set(key, value, size)
}
