package site

import (
	"net/http"
	"time"

	"go.uber.org/zap"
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
	Prepare func(r *http.Request, host string) Fetch
}

func (s *Site) findOwn(q Query) Rules {
	key := fileKey{s.past.Key().Server, q.HTTP != nil && q.HTTP.TLS != nil, q.Host}
	if q.DryRun {
		return s.findPrivately(key, q)
	}
	f := s.own.Files.get(key, s.past.Key())
	done, deadline := s.visit(f, q)
	var waited time.Duration
	if q.Patience != Never {
		waited = s.additions.await(q)
	}
	if done != nil {
		wait(q, done, deadline)
		waited = time.Since(q.Now)
	}
	rules := s.rulesOf(f, q)
	rules.Waited = waited
	if r := s.recent.Load(); r == nil || q.Now.Sub(r.at) >= recentFor || r.host == q.Host && r.rules != rules.Snapshot {
		s.recent.Store(&recent{f.key.host, f.key.tls, rules.Snapshot, q.Now})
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
	case q.Patience == Long && (f.kind != found || q.Now.Sub(f.fetched)/staleRefreshes >= s.own.Refresh):
		return f.fetching, q.Now.Add(fetchTimeout)
	case q.Patience == Briefly && f.checked.IsZero() && q.Now.Sub(f.began) < briefWait:
		return f.fetching, f.began.Add(briefWait)
	}
	return nil, deadline
}

// rulesOf returns what this handler makes of what is known of a file.
func (s *Site) rulesOf(f *file, q Query) Rules {
	key := s.past.Key()
	f.mu.Lock()
	owner, kind, v := f.owner, f.kind, f.view(key.Route)
	f.mu.Unlock()
	if owner == nil {
		return s.withoutFile(kind, q)
	}
	before := v.current.Load()
	c := s.compose(v, owner, f.key.host, q)
	if c == nil {
		return Rules{}
	}
	if c != before {
		s.own.Files.resize(f)
	}
	if v.isNews(c) && s.own.Files.mayLog(f) {
		if len(owner.Text()) > LargeFile {
			go c.announce(s.own.Log, s.additions, f.key.host)
		} else {
			c.announce(s.own.Log, s.additions, f.key.host)
		}
	}
	return Rules{Snapshot: c.served, Owner: c.owner}
}

// withoutFile returns the rules for a host of which there is no copy. If it keeps
// its file from us, crawlers read one that lacks the config's lines.
func (s *Site) withoutFile(k kind, q Query) Rules {
	if k == refused || k == moved || s.additions.Empty() {
		return Rules{}
	}
	if c := s.compose(&s.view, emptyFile, "", q); c != nil {
		return Rules{Snapshot: c.served, Owner: c.owner, Provisional: true}
	}
	return Rules{}
}

// findPrivately answers a dry run. It uses the copy in force if there is one that
// requests would use, and otherwise makes a fetch whose outcome nobody else sees.
func (s *Site) findPrivately(key fileKey, q Query) Rules {
	var held answer
	fresh := false
	if f := s.own.Files.peek(key); f != nil {
		f.mu.Lock()
		held, fresh = f.answer, q.Now.Sub(f.fetched) < s.own.Refresh
		f.mu.Unlock()
	}
	if held.kind != found || !fresh {
		ctx, cancel := s.own.Files.fetchContext()
		defer cancel()
		if a := ask(ctx, s.own.Prepare(q.HTTP, q.Host)); a.kind == found || a.kind == absent || held.kind != found {
			held = a
		}
	}
	if held.owner == nil {
		q.Patience = Long
		return s.withoutFile(held.kind, q)
	}
	return Rules{Snapshot: s.additions.compose(held.owner, s.additions.current()).served, Owner: held.owner}
}
