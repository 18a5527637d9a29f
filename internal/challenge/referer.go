package challenge

import "strings"

// After the click the page reloads itself, and Chromium then names the page as its
// own referrer. So the script says where the visitor came from, and that is held
// until the reload. It is a courtesy: on another instance it is lost.
const maxReferers, maxReferer = 512, 1024

// KeepReferer notes where the holder of a new pass came from.
func (s *State) KeepReferer(id PassID, referer string) {
	if len(referer) <= maxReferer {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.referers.Set(id, strings.Clone(referer), 0)
	}
}

// TakeReferer returns what KeepReferer noted, once.
func (s *State) TakeReferer(id PassID) (referer string, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	referer, ok = s.referers.Peek(id)
	s.referers.Delete(id)
	return referer, ok
}
