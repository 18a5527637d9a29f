package gate

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// An application is a simulated backend.
type application struct {
	workers int           // 0 for as many as there are requests
	shares  bool          // its workers are processors, which all requests share
	mean    time.Duration // of the work for a request
	spread  float64       // the standard deviation of that work's logarithm
	slowed  func(at time.Duration) float64
}

// A crowd sends one kind of request.
type crowd struct {
	Request
	from, until time.Duration
	rate        float64       // a second, whatever the answers do
	clients     int           // or else so many, who each wait for their answer
	joinOver    time.Duration // those clients begin within this time
	burst       int           // requests at a time, if it has a rate
	hangsUp     time.Duration // after this long
	costs       time.Duration // the mean work for its requests, if that is not the application's
	polls       time.Duration // the application holds each request this long, and does no work
	news        time.Duration // the mean time after which it answers such a request early
	clicks      bool          // it has a pass once it has been turned away
}

// A tally is what became of a crowd's requests.
type tally struct {
	refused     int
	refusedLate int       // since countFrom
	waits       []float64 // of those that were served, in multiples of their own work
}

func (t *tally) median() float64 {
	if len(t.waits) == 0 {
		return math.Inf(1)
	}
	slices.Sort(t.waits)
	return t.waits[(len(t.waits)-1)/2]
}

func (t *tally) mean() (mean float64) {
	for _, wait := range t.waits {
		mean += wait / float64(len(t.waits))
	}
	return mean
}

// A simulation runs crowds against a gate and an application, in a synctest bubble.
type simulation struct {
	application
	gate           *Gate
	countFrom, end time.Duration

	start time.Time
	done  context.Context
	all   sync.WaitGroup
	pool  chan struct{}

	mu                 sync.Mutex
	working            int
	queued, mostQueued int           // for a worker
	worked             time.Duration // since countFrom
}

// run plays the crowds, and returns a tally for each.
func (s *simulation) run(seed uint64, crowds ...crowd) []*tally {
	var stop func()
	s.start, s.pool = time.Now(), make(chan struct{}, s.workers)
	s.done, stop = context.WithCancel(context.Background())
	var tallies []*tally
	seeds := rand.New(rand.NewPCG(seed, 0))
	for _, c := range crowds {
		t := new(tally)
		tallies = append(tallies, t)
		if c.until == 0 {
			c.until = s.end
		}
		for range max(c.clients, 1) {
			rng := rand.New(rand.NewPCG(seeds.Uint64(), 0))
			s.all.Go(func() { s.play(c, t, rng) })
		}
	}
	for ; s.now() < s.end+15*time.Second; time.Sleep(400 * time.Millisecond) { // until the last answers have come
		s.gate.Poll()
	}
	stop()
	s.all.Wait()
	return tallies
}

func (s *simulation) now() time.Duration { return time.Since(s.start) }

func (s *simulation) sleep(d time.Duration) {
	if d <= 0 {
		return // two such timers at once can crash Go's race detector
	}
	select {
	case <-time.After(d):
	case <-s.done.Done():
	}
}

func (s *simulation) play(c crowd, t *tally, rng *rand.Rand) {
	work := func() time.Duration {
		if c.news > 0 {
			return min(c.polls, time.Millisecond+time.Duration(rng.ExpFloat64()*float64(c.news)))
		}
		return cmp.Or(c.polls, time.Duration(float64(cmp.Or(c.costs, s.mean))*math.Exp(s.spread*rng.NormFloat64()-s.spread*s.spread/2)))
	}
	if c.joinOver > 0 {
		c.from += time.Duration(rng.Int64N(int64(c.joinOver)))
	}
	for s.sleep(c.from); s.now() < c.until; {
		if c.clients > 0 {
			s.sleep(time.Duration(rng.Float64() * float64(5*time.Millisecond)))
			s.request(c, t, work(), time.Duration(rng.IntN(1e6)))
			continue
		}
		s.sleep(time.Duration(rng.ExpFloat64() / c.rate * float64(time.Second)))
		for range max(c.burst, 1) {
			own, travel := work(), time.Duration(rng.IntN(1e6))
			s.all.Go(func() { s.request(c, t, own, travel) })
		}
	}
}

// request does what the module does with one request. The time that it takes to travel keeps any two
// from acting in the same instant, when their order would be the scheduler's.
func (s *simulation) request(c crowd, t *tally, own, travel time.Duration) {
	s.sleep(travel)
	began, ctx := s.now(), s.done
	if c.hangsUp > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, c.hangsUp)
		defer cancel()
	}
	ticket := &Ticket{Request: c.Request}
	s.mu.Lock()
	hasPass := c.clicks && t.refused > 0
	s.mu.Unlock()
	if hasPass {
		ticket.Request = c.Passing(HasPass)
	}
	if entered := s.gate.Enter(ctx, ticket); !entered {
		s.mu.Lock()
		defer s.mu.Unlock()
		if t.refused++; began >= s.countFrom {
			t.refusedLate++
		}
		return
	}
	s.sleep(travel / 10)
	if s.slowed != nil {
		own = time.Duration(float64(own) * s.slowed(s.now()))
	}
	if c.hangsUp > 0 && !ticket.IsWatched() {
		context.AfterFunc(ctx, ticket.Abandoned)
	}
	if c.polls > 0 {
		s.sleep(own)
	} else {
		s.work(own)
	}
	ticket.Answered()
	s.mu.Lock()
	defer s.mu.Unlock()
	if began >= s.countFrom {
		t.waits = append(t.waits, float64(s.now()-began)/float64(own))
	}
	if s.now() >= s.countFrom && s.now() < s.end && c.polls == 0 {
		s.worked += own
	}
}

func (s *simulation) work(own time.Duration) {
	switch {
	case s.shares:
		s.share(own)
	case s.workers > 0:
		s.queue(1)
		s.pool <- struct{}{}
		s.queue(-1)
		s.sleep(own)
		<-s.pool
	default:
		s.sleep(own)
	}
}

func (s *simulation) queue(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued += n
	s.mostQueued = max(s.mostQueued, s.queued)
}

// share does some work in five steps, each as slow as the processors are crowded when it begins.
func (s *simulation) share(own time.Duration) {
	add := func(n int) float64 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.working += n
		return max(1, float64(s.working)/float64(s.workers))
	}
	add(1)
	for range 5 {
		s.sleep(time.Duration(float64(own) / 5 * add(0)))
	}
	add(-1)
}

// used returns the share of the application's capacity that was used.
func (s *simulation) used() float64 {
	return float64(s.worked) / float64(s.end-s.countFrom) / float64(s.workers)
}
