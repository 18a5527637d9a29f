package site

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
)

// A view is what one handler makes of one owner's file.
type view struct {
	current   atomic.Pointer[composition]
	announced atomic.Pointer[string] // the hash that was last logged
	composing sync.Mutex
}

// isNews reports whether c has yet to be logged, and notes that it now has been.
func (v *view) isNews(c *composition) bool {
	if last := v.announced.Load(); last != nil && *last == c.Served.Hash {
		return false
	}
	last := v.announced.Swap(new(c.Served.Hash))
	return last == nil || *last != c.Served.Hash
}

// compose brings a view up to date, and returns its composition. A request that
// may not wait for a large file gets the previous one, which may be nil. host is
// empty if the view is for all of the handler's hosts.
func (s *Site) compose(v *view, owner *snapshot.Rules, host string, q Query) *composition {
	c, added := v.current.Load(), s.additions.Current()
	switch {
	case c.isOf(owner, added):
	case q.Patience == Long || s.additions.Empty() || len(owner.Text())+added.Size <= snapshot.Large:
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
func (s *Site) recompose(v *view, owner *snapshot.Rules, host string, now time.Time) *composition {
	defer v.composing.Unlock()
	old, added := v.current.Load(), s.additions.Current()
	if old.isOf(owner, added) {
		return old
	}
	if !s.additions.Empty() && len(owner.Text())+added.Size > snapshot.Large {
		snapshot.LargeWork.Lock()
		defer snapshot.LargeWork.Unlock()
	}
	c := &composition{Composition: s.additions.Compose(owner, added), made: now}
	v.current.Store(c)
	provisional := s.own != nil && v == &s.view
	if old != nil && old.Served != c.Served && !provisional && (!old.Partial || old.wasServed.Load()) {
		s.past.record(host, old.Served, now)
	}
	return c
}

// listWait is how long after a start requests wait for included lists to load,
// so that the first robots.txt served is not without them.
const listWait = time.Second

// await waits for included lists, as long as the request may.
func (s *Site) await(q Query) (waited time.Duration) {
	ctx, patience := context.Background(), listWait
	if q.HTTP != nil {
		ctx = q.HTTP.Context()
	}
	if q.Patience == Briefly {
		patience = briefWait
	}
	return s.additions.Await(ctx, q.Now, patience)
}

// A composition is rules that a view has had.
type composition struct {
	*compose.Composition
	made      time.Time
	wasServed atomic.Bool
}

func (c *composition) isOf(owner *snapshot.Rules, added *compose.Version) bool {
	return c != nil && c.IsOf(owner, added)
}

// mayBeKnown reports whether a crawler may hold these rules. Those that stood for a
// moment while a list loaded, and that nobody was given, earn nobody any grace.
func (c *composition) mayBeKnown(now time.Time) bool {
	return !c.Partial || c.wasServed.Load() || now.Sub(c.made) > time.Minute
}
