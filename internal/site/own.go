package site

import (
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/ownfile"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
)

const (
	briefWait = 250 * time.Millisecond
	// A copy older than this many refresh intervals is not used without a wait.
	staleRefreshes = 10
)

// Own says how a site gets its hosts' own files.
type Own struct {
	Files   *Files
	Refresh time.Duration
	Log     *zap.Logger
	// Prepare takes from r all that a fetch needs, which may run after r has ended.
	Prepare func(r *http.Request, host string) ownfile.Fetch
}

func (s *Site) findOwn(q Query) Found {
	key := fileKey{s.past.Key().Server, q.HTTP != nil && q.HTTP.TLS != nil, q.Host}
	if q.DryRun {
		return s.findPrivately(key, q)
	}
	f := s.own.Files.get(key, s.past.Key())
	done, deadline := s.visit(f, q)
	var waited time.Duration
	if q.Patience != Never {
		waited = s.await(q)
	}
	if done != nil {
		wait(q, done, deadline)
		waited = time.Since(q.Now)
	}
	rules := s.rulesOf(f, q)
	rules.Waited = waited
	if r := s.recent.Load(); r == nil || q.Now.Sub(r.at) >= recentFor || r.host == q.Host && r.rules != rules.Rules {
		s.recent.Store(&recent{f.key.host, f.key.tls, rules.Rules, q.Now})
	}
	return rules
}

// wait returns when done is closed, at the deadline, or when the client has gone.
func wait(q Query, done <-chan struct{}, deadline time.Time) {
	var gone <-chan struct{}
	if q.HTTP != nil {
		gone = q.HTTP.Context().Done()
	}
	select {
	case <-done:
	case <-gone:
	case <-time.After(time.Until(deadline)):
	}
}

// visit notes a client, and starts a fetch in its name if one is due. It returns
// what the client should wait on, if anything.
func (s *Site) visit(f *file, q Query) (done <-chan struct{}, deadline time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.used, f.uses = q.Now, f.uses+1
	if f.wantsWitness(q) {
		f.witnesses = [2]*visitor{s.newVisitor(q), f.witnessOtherThan(q.Client)}
	}
	if f.fetching == nil && f.isDue(q, s.own.Refresh) {
		s.startFetch(f, q)
	}
	switch {
	case q.Patience == Long && (f.Kind != ownfile.Found || q.Now.Sub(f.fetched)/staleRefreshes >= s.own.Refresh):
		return f.fetching, q.Now.Add(fetchTimeout)
	case q.Patience == Briefly && f.checked.IsZero() && q.Now.Sub(f.began) < briefWait:
		return f.fetching, f.began.Add(briefWait)
	}
	return nil, deadline
}

// rulesOf returns what this handler makes of what is known of a file.
func (s *Site) rulesOf(f *file, q Query) Found {
	key := s.past.Key()
	f.mu.Lock()
	owner, kind, v := f.Owner, f.Kind, f.view(key.Route)
	f.mu.Unlock()
	if owner == nil {
		return s.withoutFile(kind, q)
	}
	before := v.current.Load()
	c := s.compose(v, owner, f.key.host, q)
	if c == nil {
		return Found{}
	}
	if c != before {
		s.own.Files.resize(f)
	}
	if v.isNews(c) && s.own.Files.mayLog(f) {
		if len(owner.Text()) > snapshot.Large {
			go c.Announce(s.own.Log, s.additions, f.key.host)
		} else {
			c.Announce(s.own.Log, s.additions, f.key.host)
		}
	}
	return Found{Rules: c.Served, Owner: c.Owner}
}

// withoutFile returns the rules for a host of which there is no copy. If it keeps
// its file from us, crawlers read one that lacks the config's lines.
func (s *Site) withoutFile(k ownfile.Kind, q Query) Found {
	if k == ownfile.Refused || k == ownfile.Moved || s.additions.Empty() {
		return Found{}
	}
	if c := s.compose(&s.view, snapshot.Empty, "", q); c != nil {
		return Found{Rules: c.Served, Owner: c.Owner, Provisional: true}
	}
	return Found{}
}

// findPrivately answers a dry run. It uses the copy in force if there is one that
// requests would use, and otherwise makes a fetch whose outcome nobody else sees.
func (s *Site) findPrivately(key fileKey, q Query) Found {
	var held ownfile.Answer
	fresh := false
	if f := s.own.Files.peek(key); f != nil {
		f.mu.Lock()
		held, fresh = f.Answer, q.Now.Sub(f.fetched) < s.own.Refresh
		f.mu.Unlock()
	}
	if held.Kind != ownfile.Found || !fresh {
		ctx, cancel := s.own.Files.fetchContext()
		defer cancel()
		if a := ownfile.Ask(ctx, s.own.Prepare(q.HTTP, q.Host)); a.Kind == ownfile.Found || a.Kind == ownfile.Absent || held.Kind != ownfile.Found {
			held = a
		}
	}
	if held.Owner == nil {
		q.Patience = Long
		return s.withoutFile(held.Kind, q)
	}
	return Found{Rules: s.additions.Compose(held.Owner, s.additions.Current()).Served, Owner: held.Owner}
}
