package site

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/ownfile"
)

const (
	fetchTimeout = 5 * time.Second
	// secondLook is the pause before an answer that changes the rules is asked for
	// again. It lets a file that is being saved become whole.
	secondLook = 400 * time.Millisecond

	// longestDispute is the retry up to which a witness can hold up a change.
	longestDispute = 4 * time.Second

	// The limits of one lane.
	maxFetches      = 64
	maxLargeFetches = 2
	maxQueued       = 2000
)

var errTimeout = errors.New("no answer in 5 s")

// A lane is a queue of fetches. There are three, so that hosts which hang cannot
// take the turn of hosts which have earned more trust.
type lane struct {
	slots, largeSlots chan struct{}
	queued            atomic.Int32
}

func newLane() *lane {
	return &lane{slots: make(chan struct{}, maxFetches), largeSlots: make(chan struct{}, maxLargeFetches)}
}

// take waits for a slot.
func take(ctx context.Context, slots chan struct{}) error {
	select {
	case slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

type reserveKey struct{}

// Reserve waits until there is memory for a large file. A [Fetch] calls it with
// its context before it holds more than [LargeFile] bytes.
func Reserve(ctx context.Context) error {
	if reserve, ok := ctx.Value(reserveKey{}).(func() error); ok {
		return reserve()
	}
	return nil
}

// fetchContext ends after fetchTimeout. A deadline would count against the backend
// in Caddy's health checks, and a cancellation does not.
func (fs *Files) fetchContext() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(fs.ctx)
	timer := time.AfterFunc(fetchTimeout, func() { cancel(errTimeout) })
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// A turn is one file's use of a lane, from its first fetch until its rules are ready.
type turn struct {
	*lane
	files *Files
	large bool // it holds one of the lane's slots for a large file
}

// ask waits for a slot, and makes a visitor's fetch.
func (t *turn) ask(v *visitor) ownfile.Answer {
	ctx, cancel := t.files.fetchContext()
	defer cancel()
	if err := take(ctx, t.slots); err != nil {
		return ownfile.Answer{Kind: ownfile.Failed, Problem: err}
	}
	defer func() { <-t.slots }()
	reserve := func() (err error) {
		if !t.large {
			err = take(ctx, t.largeSlots)
			t.large = err == nil
		}
		return err
	}
	return ownfile.Ask(context.WithValue(ctx, reserveKey{}, reserve), v.fetch)
}

func (t *turn) end() {
	if t.large {
		<-t.largeSlots
	}
	t.queued.Add(-1)
}

// startFetch begins a fetch in a client's name. f.mu must be held.
func (s *Site) startFetch(f *file, q Query) {
	l := s.own.Files.laneOf(f, q.Now)
	if l.queued.Load() >= maxQueued {
		return
	}
	if f.isScheduled(q.Now, s.own.Refresh) {
		if f.Kind == ownfile.Found || f.latest.Kind == ownfile.Failed {
			f.tried = nil // a new round of other addresses
		}
	} else {
		f.retry /= 2 // a try for another address does not slow the retries
	}
	l.queued.Add(1)
	f.began, f.fetching = q.Now, make(chan struct{})
	go s.fetch(f, &turn{lane: l, files: s.own.Files}, s.newVisitor(q))
}

func (s *Site) fetch(f *file, t *turn, first *visitor) {
	defer t.end()
	a := t.ask(first)
	f.mu.Lock()
	needsWitness := f.needsWitness(a)
	f.mu.Unlock()
	if needsWitness {
		s.confirm(f, t, first, a)
	} else {
		s.apply(f, a, first)
	}
	t.files.resize(f)
	s.rulesOf(f, Query{Now: time.Now(), Patience: Long}) // composes for those who wait
	s.recent.Store(nil)

	f.mu.Lock()
	defer f.mu.Unlock()
	close(f.fetching)
	f.fetching = nil
}

// confirm asks again, for another address if one is about, and applies an answer
// that the site repeats. Otherwise it arranges the next try.
func (s *Site) confirm(f *file, t *turn, first *visitor, a ownfile.Answer) {
	select {
	case <-time.After(secondLook):
	case <-s.own.Files.ctx.Done():
	}
	f.mu.Lock()
	held, witness := f.Answer, f.witnessOtherThan(first.network.Addr())
	f.mu.Unlock()
	if witness == nil {
		witness = first
	}
	second := t.ask(witness)
	if second.Agrees(a) {
		s.apply(f, a, first)
		return
	}
	unchanged := second.Agrees(held)
	firstIsOdd := unchanged || a.Kind != ownfile.Found && second.Kind == ownfile.Found

	f.mu.Lock()
	f.checked, f.retry = time.Now(), min(max(2*f.retry, firstRetry), keepFor)
	switch {
	case witness == first: // the file is being saved
	case firstIsOdd || second.Kind == ownfile.Found && f.retry <= longestDispute:
		f.distrust(first.network)
	default:
		f.distrust(witness.network)
	}
	if unchanged {
		f.fetched, f.retry = f.checked, 0
	}
	f.mu.Unlock()
	if firstIsOdd && !unchanged {
		s.confirm(f, t, witness, second) // the file was edited as well
	}
}

// apply learns an answer, and warns once of each change for the worse.
func (s *Site) apply(f *file, a ownfile.Answer, by *visitor) {
	f.mu.Lock()
	before, wasFailing, isFirst := f.Kind, !f.failing.IsZero(), f.checked.IsZero()
	f.learn(a, by, time.Now())
	now := f.Answer
	f.mu.Unlock()

	var message string
	switch {
	case s.own.Files.ctx.Err() != nil:
	case now.Kind != ownfile.Found && (isFirst || now.Kind != before):
		message = "the site has no rules of its own; " + s.consequence(now)
	case now.Kind == ownfile.Found && a.Kind != ownfile.Found && !wasFailing:
		message = "the site's robots.txt cannot be fetched; its last good copy stays in force"
	}
	if message != "" && s.own.Files.mayLog(f) {
		s.own.Log.Warn(message, zap.String("site", f.key.host), zap.Error(a.Problem), zap.String("fix", a.Advice()))
	}
}

// consequence says what is enforced on a host that has no rules of its own.
func (s *Site) consequence(a ownfile.Answer) string {
	switch {
	case s.additions.Empty():
		return "nothing is enforced"
	case a.Owner != nil:
		return "only the lines that the config adds are served and enforced"
	case a.Kind == ownfile.Failed:
		return "the lines that the config adds bind all but search engines"
	}
	return "nothing is enforced or added"
}
