package site

import (
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/ownfile"
	"github.com/caddyrobots/caddy-robots/internal/safely"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
)

const (
	briefWait = 250 * time.Millisecond
	// A copy older than this many refresh intervals is not used without a wait.
	staleRefreshes = 10
)

// Own says how a site gets its hosts' own files.
type Own struct {
	Refresh time.Duration
	// Addr returns the address of a request's client.
	Addr func(*http.Request) netip.Addr
	// Prepare takes from r all that a fetch needs, which may run after r has ended.
	Prepare func(r *http.Request, host string) (ownfile.Fetch, ownfile.Client)
}

// A recent is the last answer for a host's own file. Requests are given it again for a moment,
// which spares them three locks. They may thus set off no fetch, or meet the rules from before an edit.
type recent struct {
	hostKey
	Found
	at time.Time
	// patience is the most that its takers may have. It is more than Never only if the file is good
	// and no fetch is due, since a flood from one address could otherwise keep others from causing one.
	patience Patience
}

const recentFor = 20 * time.Millisecond

// An errorRun counts the fetches in a row that got a 500. Each host pauses after one, but a
// wildcard site has any number of hosts on one backend. So after a few, they all share one
// fetch a minute.
type errorRun struct {
	length atomic.Int32
	latest atomic.Pointer[time.Time]
}

func (e *errorRun) note(after ownfile.State) {
	if after.PausedUntil.After(after.Checked) {
		e.latest.Store(&after.Checked)
		e.length.Add(1)
	} else {
		e.length.Store(0)
	}
}

func (e *errorRun) holds(now time.Time) bool {
	const few = 3
	return e.length.Load() >= few && now.Sub(*e.latest.Load()) < time.Minute
}

func (s *Site) findOwn(q Query) Found {
	key := s.keyOf(q)
	if q.DryRun {
		return s.findPrivately(key, q)
	}
	last := s.recent.Load()
	isFresh := last != nil && q.Now.Sub(last.at) < recentFor
	if isFresh && q.Patience <= last.patience && !q.answered && last.hostKey == key {
		return last.Found
	}
	h := s.set.tables.hosts.get(key, s.spellsOut(q.Host))
	if h.uses.Load() < minUses {
		h.uses.Add(1)
	}
	if q.answered {
		h.file.Resume(q.Now)
	}
	var state ownfile.State
	if s.errors.holds(q.Now) && !h.named.Load() && !q.answered {
		state = h.file.State()
	} else {
		state = h.file.Visit(s.Own.Addr(q.HTTP), q.Now, s.Own.Refresh, func() ownfile.Job { return s.job(h, q) })
	}
	waited := s.awaitLists(q)
	if deadline := s.deadline(&state, q); state.Done != nil && q.Now.Before(deadline) {
		select {
		case <-state.Done:
		case <-q.HTTP.Context().Done():
		case <-time.After(time.Until(deadline)):
		}
		waited = time.Since(q.Now)
	}
	if state.Done != nil {
		state = h.file.State()
	}
	found := s.rulesOf(h, state.Copy, q)
	found.doubted, found.fetching = state.Doubted, state.Done != nil
	patience := Never
	isWell := state.Copy.Kind == ownfile.Found && state.Fetched.Equal(state.Checked) && !state.Doubted
	if isWell && h.isReal() && q.Now.Sub(state.Checked) < s.Own.Refresh-recentFor {
		patience = min(q.Patience, Long)
	}
	if state.Done == nil && (!isFresh || patience > last.patience) {
		s.recent.Store(&recent{h.hostKey, found, q.Now, patience})
	}
	found.Waited = waited
	return found
}

// deadline returns until when a request waits for the fetch under way, or the zero time.
func (s *Site) deadline(state *ownfile.State, q Query) time.Time {
	switch {
	case q.Patience == Briefly && state.Checked.IsZero():
		return state.Began.Add(briefWait)
	case q.Patience < Long:
	case q.Patience == Always || state.Copy.Kind != ownfile.Found || q.Now.Sub(state.Fetched)/staleRefreshes >= s.Own.Refresh:
		return q.Now.Add(ownfile.Timeout)
	}
	return time.Time{}
}

// newJob returns a fetch of a host's file that borrows the address of a request's client.
func (s *Site) newJob(r *http.Request, host string, named bool) ownfile.Job {
	job := ownfile.Job{Fetcher: s.set.tables.fetcher, Named: named, Log: s.Log}
	job.Fetch, job.Client = s.Own.Prepare(r, host)
	return job
}

// job returns the fetch that renews a host's copy.
func (s *Site) job(h *host, q Query) ownfile.Job {
	job := s.newJob(q.HTTP, h.name, h.named.Load())
	job.Ended = func(after ownfile.State, worse bool) {
		if worse {
			s.warn(h, after)
		}
		s.errors.note(after)
		s.recent.Store(nil)
		s.set.tables.hosts.resize(h)
		s.rulesOf(h, after.Copy, Query{Now: time.Now(), Patience: Long}) // composes for those who wait
	}
	return job
}

// rulesOf returns what this directive makes of a host's answer.
func (s *Site) rulesOf(h *host, held ownfile.Answer, q Query) Found {
	if held.Rules == nil {
		return s.withoutFile(q)
	}
	v := h.view(s.rank)
	before := v.current.Load()
	c := s.compose(v, held.Rules, h, q)
	if c == nil {
		return Found{}
	}
	if c != before {
		s.set.tables.hosts.resize(h)
	}
	if logged := v.logged.Swap(c); logged == nil || logged.Served != c.Served {
		s.announce(h, c)
	}
	return Found{Rules: c.Served, Owner: c.Owner, Unverified: c.Unverified, Withheld: held.MayBeForOne(), Hops: held.Hops, isCurrent: c.IsOf(held.Rules, s.Additions.Current())}
}

// withoutFile returns the added lines alone, for a host whose file cannot be had.
func (s *Site) withoutFile(q Query) Found {
	if s.Additions.Empty() {
		return Found{}
	}
	if c := s.compose(&s.view, snapshot.Empty, nil, q); c != nil {
		return Found{Rules: c.Served, Owner: c.Owner, Unverified: c.Unverified, Provisional: true}
	}
	return Found{}
}

// findPrivately answers a dry run. It uses the copy in force if there is one that
// requests would use, and otherwise makes a fetch whose outcome nobody else sees.
func (s *Site) findPrivately(key hostKey, q Query) Found {
	var state ownfile.State
	if h := s.set.tables.hosts.peek(key); h != nil {
		state = h.file.State()
	}
	held := state.Copy
	isStale := held.Kind != ownfile.Found || state.Doubted || q.Now.Sub(state.Fetched) >= s.Own.Refresh
	if isStale && !q.Now.Before(state.PausedUntil) {
		if a := s.fetchForDryRun(q, held); a.IsClear() || held.Kind == ownfile.Failed {
			held, state.Doubted = a, false
		}
	}
	if held.Rules == nil {
		q.Patience = Long
		return s.withoutFile(q)
	}
	c := s.Additions.Compose(held.Rules, s.Additions.Current())
	return Found{Rules: c.Served, Owner: c.Owner, Unverified: c.Unverified, Withheld: held.MayBeForOne(), Hops: held.Hops, doubted: state.Doubted}
}

// fetchForDryRun makes the fetch of a dry run. Nobody at its address has asked, so no log may show a request from
// there. The fetch takes that address only if the site has a file for some addresses alone.
func (s *Site) fetchForDryRun(q Query, held ownfile.Answer) ownfile.Answer {
	job := s.newJob(q.HTTP, q.Host, true)
	asker := job.Client
	job.Client.Addr, job.Client.RemoteAddr, job.Client.Trusted = netip.IPv4Unspecified(), "0.0.0.0:0", false
	a := job.Try()
	meetsDirective := s.Publisher == nil || s.Publisher(q.HTTP) != nil // which keeps it out of the access log
	if a.Kind == ownfile.Refused && held.Kind != ownfile.Found && meetsDirective && !asker.Addr.IsUnspecified() {
		job.Client = asker
		job.Client.Unlogged = true
		return job.Try()
	}
	return a
}

// logFor returns the log for news of a host. That of made-up hosts must not fill it.
func (s *Site) logFor(h *host) *zap.Logger {
	if allowed := h.named.Load() || s.set.tables.hosts.logs.Allow(); allowed {
		return s.Log
	}
	return nil
}

func (s *Site) announce(h *host, c *compose.Composition) {
	switch log := s.logFor(h); {
	case log == nil:
	case len(c.Owner.Text()) > snapshot.Large:
		go safely.Run(log, func() { c.Announce(log, s.Additions, h.name) })
	default:
		c.Announce(log, s.Additions, h.name)
	}
}
