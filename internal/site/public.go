package site

import (
	"cmp"

	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/ownfile"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
)

// The rules that are enforced are not always those that a crawler can read. The site may have just
// withdrawn its file, /robots.txt may lead to another host, or that request may never reach the
// directive which adds the lines. A search engine is held only to what it can read.

// Serve returns the answer to a request for /robots.txt. own is what the host itself has answered
// that client, or nil if the owner's rules are a text or a file.
func (s *Site) Serve(q Query, own *snapshot.Rules) *snapshot.Rules {
	q.Patience = Long
	if own == nil {
		return s.Find(q).Rules
	}
	s.awaitLists(q)
	q.Patience, q.answered = Briefly, true
	if found := s.Find(q); found.Owner == own && found.isCurrent {
		return found.Rules
	}
	if own == snapshot.Empty && !s.Additions.Empty() {
		q.Patience = Long
		return s.withoutFile(q).Rules
	}
	added := s.Additions.Current()
	if s.isLarge(own, added) {
		snapshot.LargeWork.Lock()
		defer snapshot.LargeWork.Unlock()
	}
	return s.Additions.Compose(own, added).Served
}

// IsPaused reports whether a host's file is not fetched for now, because it gave a 500. An answer
// that is given to [Site.Serve] ends the pause.
func (s *Site) IsPaused(q Query) bool {
	h := s.set.tables.hosts.peek(s.keyOf(q))
	return h != nil && q.Now.Before(h.file.State().PausedUntil)
}

// Public returns the file that a query's client would get at /robots.txt now, as far as that is
// sure. found is the answer to the query.
func (s *Site) Public(q Query, found Found) *snapshot.Rules {
	publisher := s
	if s.Publisher != nil {
		publisher = s.Publisher(q.HTTP)
	}
	source := cmp.Or(publisher, s)
	if source != s || found.fetching && q.Patience == Always {
		found = source.find(q)
	}
	switch {
	case found.Rules == nil || found.Provisional || found.Owner == ownfile.Elsewhere:
		return snapshot.Empty
	case publisher == nil && (found.doubted || !s.IsOwn()):
		return snapshot.Empty
	case publisher == nil:
		return found.Owner
	case found.doubted:
		return cmp.Or(source.withoutFile(q).Rules, snapshot.Empty)
	}
	return found.Rules
}

// readable returns the part of a composition, which may be nil, that crawlers may come to hold. It
// is nil too if that is another site's affair.
func (s *Site) readable(c *compose.Composition) *snapshot.Rules {
	switch {
	case c == nil || s.Unserved && s.Inherits:
		return nil
	case s.Unserved || c.Owner == ownfile.Elsewhere:
		return c.Owner
	}
	return c.Served
}
