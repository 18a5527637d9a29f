package site

import (
	"sync"
	"sync/atomic"
	"time"
)

// LargeFile is the size past which a robots.txt takes long enough to compile,
// and enough memory, that only a few may be worked on at once.
const LargeFile = 256 << 10

// largeWork lets one large file be compiled at a time, which leaves people's
// requests their share of the processor.
var largeWork sync.Mutex

// A view is what one handler makes of one owner's file.
type view struct {
	current   atomic.Pointer[composition]
	announced atomic.Pointer[string] // the hash that was last logged
	composing sync.Mutex
}

// isNews reports whether c has yet to be logged, and notes that it now has been.
func (v *view) isNews(c *composition) bool {
	if last := v.announced.Load(); last != nil && *last == c.served.Hash {
		return false
	}
	last := v.announced.Swap(new(c.served.Hash))
	return last == nil || *last != c.served.Hash
}

// compose brings a view up to date, and returns its composition. A request that
// may not wait for a large file gets the previous one, which may be nil. host is
// empty if the view is for all of the handler's hosts.
func (s *Site) compose(v *view, owner *Snapshot, host string, q Query) *composition {
	c, added := v.current.Load(), s.additions.current()
	switch {
	case c.isOf(owner, added):
	case q.Patience == Long || s.additions.Empty() || len(owner.Text())+added.size <= LargeFile:
		v.composing.Lock()
		c = s.recompose(v, owner, host, q.Now)
	case v.composing.TryLock():
		go s.recompose(v, owner, host, q.Now)
	}
	if q.Serving && c != nil {
		c.wasServed.Store(true)
	}
	return c
}

// recompose is called with v.composing held, and releases it.
func (s *Site) recompose(v *view, owner *Snapshot, host string, now time.Time) *composition {
	defer v.composing.Unlock()
	old, added := v.current.Load(), s.additions.current()
	if old.isOf(owner, added) {
		return old
	}
	if !s.additions.Empty() && len(owner.Text())+added.size > LargeFile {
		largeWork.Lock()
		defer largeWork.Unlock()
	}
	c := s.additions.compose(owner, added)
	c.made = now
	v.current.Store(c)
	provisional := s.own != nil && v == &s.view
	if old != nil && old.served != c.served && !provisional && (!old.partial || old.wasServed.Load()) {
		s.past.record(host, old.served, now)
	}
	return c
}
