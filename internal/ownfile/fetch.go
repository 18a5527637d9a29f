package ownfile

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/safely"
)

const (
	// Timeout is how long a fetch may take.
	Timeout = 5 * time.Second
	// secondLook is the pause before the second fetch of a pending answer. It lets a file that
	// is being saved become whole.
	secondLook = 400 * time.Millisecond

	maxFetches      = 64
	maxWaiting      = 2000
	maxLargeFetches = 2
)

var errTimeout = errors.New("no answer in 5 s")

// A Fetch asks a site for its /robots.txt in a client's name. It follows the redirects that
// stay on the site, and returns the status of any other. It calls reserve, which waits for
// memory, before it holds more than [snapshot.Large] bytes.
type Fetch func(ctx context.Context, as Client, reserve func() error) (Response, error)

// A Response is the outcome of a request for /robots.txt.
type Response struct {
	Status int
	Body   string
	Hops   []string // the targets on the same host that redirects led to
	Strays bool     // they led to a page of another host, whose own rules may close it
}

// A Job is what it takes to renew a file. It may run after its request has ended.
type Job struct {
	Fetcher *Fetcher
	Fetch   Fetch
	Client  Client
	Log     *zap.Logger
	Named   bool // the config spells out the host, or no unverified client can cause the fetch

	// Ended is called before those who wait go on. worse reports that the file has just lost
	// its rules or begun to fail.
	Ended func(after State, worse bool)

	queues bool // for a slot
	large  Slot // for a large file, until its rules are ready
}

// A Fetcher bounds the fetches of all files. A client can make up any number of hosts, so
// those with no good copy wait for one of a few slots. The others need none: each has one
// fetch at a time, and their number is bounded. It is safe for concurrent use.
type Fetcher struct {
	ctx               context.Context
	slots, largeSlots chan struct{}
	waiting           atomic.Int32
}

// NewFetcher returns a fetcher whose work ends with ctx.
func NewFetcher(ctx context.Context) *Fetcher {
	return &Fetcher{ctx: ctx, slots: make(chan struct{}, maxFetches), largeSlots: make(chan struct{}, maxLargeFetches)}
}

// A Slot is one place of a semaphore, which its holder may or may not have taken.
type Slot struct {
	From    chan struct{}
	isTaken bool
}

// Take waits for the place, unless it is held already.
func (s *Slot) Take(ctx context.Context) error {
	if s.isTaken {
		return nil
	}
	select {
	case s.From <- struct{}{}:
		s.isTaken = true
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Release gives the place back, if it is held.
func (s *Slot) Release() {
	if s.isTaken {
		s.isTaken = false
		<-s.From
	}
}

// Try makes one fetch, whose answer changes no file. Unless it is Named, it waits for a slot.
func (j *Job) Try() Answer {
	if j.queues = !j.Named; j.queues {
		j.Fetcher.waiting.Add(1)
	}
	defer j.release()
	if j.queues && j.Fetcher.waiting.Load() > maxWaiting {
		return Answer{Kind: Failed, Problem: errors.New("too many fetches wait")}
	}
	return j.ask(j.Client)
}

func (j *Job) ask(as Client) (answer Answer) {
	if err := safely.Try(func() error { answer = j.read(as); return nil }); err != nil {
		return Answer{Kind: Failed, Problem: err}
	}
	return answer
}

func (j *Job) read(as Client) Answer {
	// A deadline would count against the backend in Caddy's health checks, and a cancellation
	// does not.
	ctx, cancel := context.WithCancelCause(j.Fetcher.ctx)
	defer cancel(nil)
	timer := time.AfterFunc(Timeout, func() { cancel(errTimeout) })
	defer timer.Stop()
	if j.queues {
		slot := Slot{From: j.Fetcher.slots}
		if err := slot.Take(ctx); err != nil {
			return Answer{Kind: Failed, Problem: err}
		}
		defer slot.Release()
	}
	j.large.From = j.Fetcher.largeSlots
	response, err := j.Fetch(ctx, as, func() error { return j.large.Take(ctx) })
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return Answer{Kind: Failed, Problem: err}
	}
	return response.Read()
}

func (j *Job) release() {
	j.large.Release()
	if j.queues {
		j.Fetcher.waiting.Add(-1)
	}
}

// start begins a job, unless too many wait already. f.mu must be held.
func (f *File) start(job Job, now time.Time, refresh time.Duration) {
	job.queues = !job.Named && f.state.Copy.Kind != Found
	if job.queues {
		if job.Fetcher.waiting.Load() >= maxWaiting {
			return
		}
		job.Fetcher.waiting.Add(1)
	}
	if !f.isScheduled(now, refresh) {
		f.retry /= 2 // a try for another address does not slow the retries
	} else if f.state.Copy.Kind == Found || f.state.Latest.Kind == Failed {
		f.tried = nil // a new round of other addresses
	}
	f.state.Began, f.state.Done = now, make(chan struct{})
	go f.renew(&job)
}

func (f *File) renew(j *Job) {
	defer j.release()
	safely.Run(j.Log, func() { f.update(j) })
	f.locked(func() {
		close(f.state.Done)
		f.state.Done = nil
	})
}

// locked calls do with f.mu held, which a panic releases too.
func (f *File) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *File) update(j *Job) {
	answer, by, counts := j.ask(j.Client), j.Client, true
	var before, after State
	var wasFailing, isPending, worse bool
	f.locked(func() {
		before, wasFailing, isPending = f.state, !f.failing.IsZero(), f.isChangedBy(answer)
		f.state.Doubted = f.state.Doubted || isPending && answer.isWithoutFile()
	})
	if isPending {
		answer, by, counts = f.confirm(j, answer)
	}
	f.locked(func() {
		if counts {
			f.learn(answer, by, time.Now())
		}
		after, worse = f.state, !wasFailing && !f.failing.IsZero()
	})
	if after.Copy.Kind != Found {
		worse = before.Checked.IsZero() || after.Copy.Kind != before.Copy.Kind
	}
	j.Ended(after, worse && j.Fetcher.ctx.Err() == nil)
}

// confirm makes the second fetch for a pending answer, and returns the answer that counts. If
// neither does, it arranges the next try.
func (f *File) confirm(j *Job, pending Answer) (_ Answer, by Client, counts bool) {
	select {
	case <-time.After(secondLook):
	case <-j.Fetcher.ctx.Done():
	}
	f.mu.Lock()
	other := cmp.Or(f.otherClient(j.Client.network(), time.Now()), j.Client)
	f.mu.Unlock()
	second := j.ask(other)

	f.mu.Lock()
	defer f.mu.Unlock()
	f.pause(second, other, time.Now())
	differs, unchanged := f.isChangedBy(second), second.agrees(f.state.Copy)
	switch {
	case differs && second.Kind != Found && pending.Kind == Found && other != j.Client:
		return pending, j.Client, true // the file was edited, and the other address is blocked
	case differs && (second.Kind == Found || pending.Kind != Found):
		return second, other, true
	}
	f.state.Checked = time.Now()
	f.backOff()
	if unchanged {
		f.state.Fetched, f.state.Doubted, f.retry = f.state.Checked, false, 0
	}
	switch {
	case other == j.Client: // the file is being saved
	case unchanged:
		f.exclude(j.Client)
	default:
		f.exclude(other)
	}
	return Answer{}, Client{}, false
}
