package challenge

import (
	"hash/maphash"
	"net/netip"
	"strings"
	"time"
)

// A click is followed by a GET for the wanted page. That may come without the pass, since a browser can
// refuse cookies and a cache can strip them. So the click is held until then. On another instance it
// is lost, and the page then asks to be answered at once.
const (
	clickLasts            = time.Minute
	maxClicks, maxReferer = 1024, 1024
)

// A Wanted is a page that a browser has clicked for. It has no address, which may change with each request.
type Wanted struct{ Host, Target, UserAgent string }

// A Sender is what tells apart those who want one page. Either part may be missing.
type Sender struct {
	Pass PassID
	Addr netip.Addr // only if it is surely the client's own
}

type heldClick struct {
	Sender
	referer *string // of the request that was challenged, if it is known
	at      time.Time
}

// KeepClick holds a click for the request that follows it. referer may be nil.
func (s *State) KeepClick(w Wanted, by Sender, referer *string, now time.Time) {
	c := heldClick{Sender: by, at: now}
	if referer != nil && len(*referer) <= maxReferer {
		c.referer = new(strings.Clone(*referer))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clicks.Set(maphash.Comparable(s.seed, w), c, 0)
}

// HoldsClick reports whether a click for a page was lately kept, and no request was seen to follow it.
func (s *State) HoldsClick(w Wanted, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, ok := s.clicks.Peek(maphash.Comparable(s.seed, w))
	return ok && now.Sub(c.at) < clickLasts
}

// TakeClick reports, once, that a click is held for a page, but not to the holder of another pass.
// A Referer may be private, so it goes only to one who is seen to be the click's sender.
func (s *State) TakeClick(w Wanted, by Sender, now time.Time) (referer *string, ok bool) {
	key := maphash.Comparable(s.seed, w)
	s.mu.Lock()
	defer s.mu.Unlock()
	c, ok := s.clicks.Peek(key)
	bothHavePasses := by.Pass != PassID{} && c.Pass != PassID{}
	if !ok || bothHavePasses && by.Pass != c.Pass {
		return nil, false
	}
	s.clicks.Delete(key)
	switch {
	case now.Sub(c.at) >= clickLasts:
		return nil, false
	case bothHavePasses, by.Addr.IsValid() && by.Addr == c.Addr:
		return c.referer, true
	}
	return nil, true
}
