package gate

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A bench is a gate in a synctest bubble, and what became of the requests at it.
type bench struct {
	*Gate
	t *testing.T

	mu       sync.Mutex
	admitted []*Ticket
	labels   map[*Ticket]string
	refused  map[string]time.Duration // after how long
}

func run(t *testing.T, slots int, test func(*bench)) {
	synctest.Test(t, func(t *testing.T) {
		test(&bench{Gate: New("a.test", slots), t: t, labels: make(map[*Ticket]string), refused: make(map[string]time.Duration)})
		time.Sleep(time.Minute) // for the last waits, and the timer
	})
}

// send has a request come, and returns once it has a slot or waits for one.
func (b *bench) send(label string, r Request) *Ticket {
	ticket, start := &Ticket{Request: r}, time.Now()
	go func() {
		entered := b.Enter(context.Background(), ticket)
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.labels[ticket] = label; entered {
			b.admitted = append(b.admitted, ticket)
		} else {
			b.refused[label] = time.Since(start)
		}
	}()
	synctest.Wait()
	return ticket
}

func (b *bench) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// serve answers requests as they are admitted, until none is left, and returns their labels.
func (b *bench) serve() string {
	var order []string
	for synctest.Wait(); len(b.admitted) > 0; synctest.Wait() {
		ticket := b.admitted[0]
		order, b.admitted = append(order, b.labels[ticket]), b.admitted[1:]
		ticket.Answered()
	}
	return strings.Join(order, " ")
}

func TestLanesTakeTurns(t *testing.T) {
	run(t, 1, func(b *bench) {
		b.send("first", Request{Lane: Engine})
		for range 2 {
			b.send("crawler", Request{Lane: Crawler})
			b.send("curl", Request{Lane: Program, Name: "curl"})
			b.send("write", Request{Lane: Write})
			b.send("page", Request{Lane: Page})
			b.send("page", Request{Lane: Page})
		}
		b.send("git", Request{Lane: Program, Name: "git"})
		assert.Equal(t, "first page curl page write page git page write curl crawler crawler", b.serve())
		assert.Zero(t, b.Status().InUse)
	})
}

func TestPatience(t *testing.T) {
	run(t, 1, func(b *bench) {
		b.send("", Request{Lane: Page})
		for lane := Page; lane < laneCount; lane++ {
			b.send(laneNames[lane], Request{Lane: lane})
		}
		b.sleep(29 * time.Second)
		const s = time.Second
		assert.Equal(t, map[string]time.Duration{"page": 2 * s, "crawler": 2 * s, "visit": 10 * s, "part": 10 * s, "search_engine": 10 * s, "program": 10 * s}, b.refused)
		assert.Equal(t, 1, b.Status().Waiting, "the write")
	})
}

func TestStandingQueueServesItsNewest(t *testing.T) {
	run(t, 1, func(b *bench) {
		for _, label := range []string{"a", "b", "c", "d"} {
			b.send(label, Request{Lane: Page})
		}
		assert.Equal(t, "a b c d", b.serve())
		for _, label := range []string{"a", "b", "c", "d"} {
			b.send(label, Request{Lane: Page})
		}
		b.sleep(1500 * ms)
		assert.Equal(t, "a d c b", b.serve())
	})
}

func TestLanesKeepOneSlot(t *testing.T) {
	run(t, 2, func(b *bench) {
		for range 5 {
			b.send("passed", Request{Lane: Page}.Passing(HasPass))
		}
		b.send("git", Request{Lane: Program})
		b.send("page", Request{Lane: Page})
		assert.Len(t, b.admitted, 6)
		assert.Equal(t, 1, b.Status().Waiting)
	})
}

func TestSlotsAreTakenBack(t *testing.T) {
	for lane, want := range map[Lane]time.Duration{Page: 30 * time.Second, Crawler: 30 * time.Second, Write: time.Second, Visit: time.Second, Part: time.Second} {
		run(t, 1, func(b *bench) {
			ticket := b.send("", Request{Lane: lane})
			b.sleep(want - 100*ms)
			assert.Equal(t, 1, b.Status().InUse, lane)
			b.sleep(200 * ms)
			assert.Zero(t, b.Status().InUse, lane)
			ticket.Answered()
			assert.Zero(t, b.Status().InUse, "it is not given back twice")
		})
	}
}

func TestFloodOfSlowFetchesIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulation{application: application{workers: 4, mean: 2 * time.Second}, gate: New("", 4), countFrom: 20 * time.Second, end: time.Minute}
		tallies := s.run(1, crowd{Request: Request{Lane: PassedPage}, rate: 0.3, from: 10 * time.Second}, crowd{Request: Request{Lane: Part}, rate: 20})
		assert.Less(t, tallies[0].median(), 1.6)
	})
}

func TestClientThatHangsUp(t *testing.T) {
	run(t, 1, func(b *bench) {
		ticket := b.send("", Request{Lane: Page})
		b.sleep(300 * ms)
		ticket.Answered()
		b.send("", Request{Lane: Page}).Abandoned()
		b.sleep(250 * ms)
		assert.Equal(t, 1, b.Status().InUse)

		ctx, cancel := context.WithTimeout(context.Background(), 10*ms)
		defer cancel()
		assert.False(t, b.Enter(ctx, &Ticket{Request: Request{Lane: Page}}))
		b.sleep(50 * ms)
		status := b.Status()
		assert.Equal(t, []int{0, 0, 0}, []int{status.InUse, status.Waiting, int(status.TurnedAway)})
	})
}

func TestLanesAreBounded(t *testing.T) {
	run(t, 1, func(b *bench) {
		b.send("", Request{Lane: Page})
		b.send("git", Request{Lane: Program, Name: "git"})
		for range 3000 {
			b.send("curl", Request{Lane: Program, Name: "curl"})
		}
		assert.Equal(t, maxWaiting, b.Status().Waiting)
		assert.NotContains(t, b.refused, "git")
	})
}

func TestNobodyIsTurnedAwayWithoutProof(t *testing.T) {
	run(t, 0, func(b *bench) {
		for range 100 {
			b.send("page", Request{Lane: Page})
		}
		b.send("git", Request{Lane: Program})
		assert.Len(t, b.admitted, minCeiling+1, "a quiet lane does not wait")
		b.sleep(28 * time.Second)
		assert.Len(t, b.admitted, 101)
		assert.Equal(t, []Trouble{NumberUnknown}, b.Status().Troubles)
	})
}

func TestNewNumberKeepsSlotsAndPlaces(t *testing.T) {
	run(t, 1, func(b *bench) {
		for range 5 {
			b.send("", Request{Lane: Write})
		}
		b.SetSlots(3)
		assert.Equal(t, [2]int{3, 2}, [2]int{b.Status().InUse, b.Status().Waiting})
		b.SetSlots(0)
		assert.Equal(t, 5, b.Status().InUse)
		b.serve()
		assert.Zero(t, b.Status().InUse)
	})
}

func TestNotices(t *testing.T) {
	run(t, 1, func(b *bench) {
		var began []bool
		var troubles []Trouble
		poll := func(d time.Duration, each func()) {
			for end := time.Now().Add(d); time.Now().Before(end); b.sleep(10 * time.Second) {
				each()
				for _, n := range b.Poll() {
					began, troubles = append(began, n.Began), append(troubles, n.Trouble)
				}
			}
		}
		poll(61*time.Minute, func() {
			b.send("", Request{Lane: Page})
			b.send("", Request{Lane: Engine, Ranks: true})
		})
		require.Equal(t, []Trouble{Overload, EnginesRefused}, troubles)
		b.CountClick()
		poll(12*time.Minute, func() {})
		b.CountClick()
		assert.EqualValues(t, 1, b.Status().Clicks)
		poll(2*time.Minute, func() { b.send("", Request{Lane: Page}.Passing(NoChallenge)) })
		assert.Equal(t, []Trouble{Overload, EnginesRefused, Overload, EnginesRefused, FullOfBrowsers}, troubles)
		assert.Equal(t, []bool{true, true, false, false, true}, began)
	})
}

func TestOverloadEndsWithTheFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulation{application: small, gate: New("", 0), end: 80 * time.Second}
		s.run(1, reader, crowd{Request: Request{Lane: Page}, rate: 400, until: 20 * time.Second})
		status := s.gate.Status()
		assert.False(t, status.Overloaded)
		assert.InDelta(t, 4, status.Slots, 1)
		assert.Zero(t, status.InUse)
	})
}
