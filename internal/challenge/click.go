package challenge

import (
	"hash/maphash"
	"strings"
	"time"
)

// A click is followed by a GET for the wanted page. That may come without the pass, since a browser can
// refuse cookies and a cache can strip them. So the click is held until then. On another instance it
// is lost, and the page then asks to be answered at once.
const (
	clickLasts            = 10 * time.Second
	maxClicks, maxReferer = 1024, 1024
)

// A Wanted is a page that a browser has clicked for. It has no address, which may change with each request.
type Wanted struct{ Host, Target, UserAgent string }

// A Click is what is held of a press of the button.
type Click struct {
	Pass       PassID // that it earned, if any
	Referer    string // of the request that was challenged
	HasReferer bool   // Referer is known, though it may be empty

	at time.Time
}

// KeepClick holds a click for the request that follows it.
func (s *State) KeepClick(w Wanted, c Click, now time.Time) {
	if len(c.Referer) > maxReferer {
		c.Referer, c.HasReferer = "", false
	}
	c.Referer, c.at = strings.Clone(c.Referer), now
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clicks.Set(maphash.Comparable(s.seed, w), c, 0)
}

// HoldsClick reports whether a click for a page was kept, and no request was seen to follow it.
func (s *State) HoldsClick(w Wanted) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.clicks.Peek(maphash.Comparable(s.seed, w))
	return ok
}

// TakeClick returns what KeepClick holds, once, and not to the holder of another pass.
func (s *State) TakeClick(w Wanted, pass PassID, now time.Time) (Click, bool) {
	key := maphash.Comparable(s.seed, w)
	s.mu.Lock()
	defer s.mu.Unlock()
	c, ok := s.clicks.Peek(key)
	if !ok || now.Sub(c.at) > clickLasts || pass != c.Pass && pass != (PassID{}) && c.Pass != (PassID{}) {
		return Click{}, false
	}
	s.clicks.Delete(key)
	return c, true
}
