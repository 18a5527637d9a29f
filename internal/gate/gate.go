// Package gate keeps an application from being sent more requests than it can work on.
//
// A gate has a number of slots, and a request holds one until its response's headers. When none is
// free, a request waits in the lane of its kind. Lanes take turns, so a flood crowds out only its own
// kind. The number is given, or is found by the experiments in search.go.
//
// Package enforce decides which lane a request belongs in.
package gate

import (
	"context"
	"slices"
	"sync"
	"time"
)

// MaxSlots is the largest number that can be given.
const MaxSlots = 100_000

// checkInterval is how often slots and waits are looked at for having run out.
const checkInterval = 25 * time.Millisecond

// A Gate stands before one application. It is safe for concurrent use.
type Gate struct {
	name  string
	epoch time.Time // its times are durations since then

	mu      sync.Mutex
	given   int // 0 leaves the number to the search
	search  search
	lanes   [laneCount]lane
	inUse   int
	waiting int
	ghosts  []ghost // the earliest end first

	// See polls.go.
	hasPolls     [laneCount]bool  // some of a lane's requests have lately lasted longer than the shortest hold; here, since every answer reads all
	pageTime     time.Duration    // the mean of about the last eight
	lastPages    [3]time.Duration // when they were answered, the earliest first
	lastSlowPage time.Duration
	lookEnds     time.Duration
	pagesAtLook  int // the recent arrivals in their lane

	pageHadTurn bool
	lastTurn    Lane // of those that share the other turns

	timer               *time.Timer // runs while any request waits
	nextCheck, nextBeat time.Duration
	news                news
}

// New returns a gate with a number of slots, or with 0 one that finds the number. name is for reports.
func New(name string, slots int) *Gate {
	g := &Gate{name: name, epoch: time.Now(), given: slots, lastTurn: Write}
	for l := range g.lanes {
		g.lanes[l].ceiling = minCeiling
	}
	return g
}

// SetSlots changes what was given to New. Requests keep their slots and their places.
func (g *Gate) SetSlots(slots int) {
	now := g.lock()
	defer g.unlock(now)
	if slots != g.given {
		s := &g.search // a busy site could not learn again what its pages usually take
		g.given, g.search = slots, search{began: now, quietPage: s.quietPage, costlyPage: s.costlyPage, uncachedPage: s.uncachedPage}
	}
}

// A Ticket is one request's place in a lane, and then its slot. It must not be copied once it is in use.
type Ticket struct {
	Request

	gate       *Gate
	prev, next *Ticket
	state      state
	since      time.Duration // when it began to wait, and then when it got its slot
	decided    chan struct{} // is closed when its wait ends
	company    int           // the slots in use when it got its own
	alike      int           // of those, in its own lane
	ahead      int           // the unanswered requests of its lane then, with itself
	outlasted  int           // its lane's everOutlasted then
	level      int           // the search's level that it is a sample of, or 0
	watched    bool
}

type state uint8

const (
	out state = iota
	waiting
	holding
	overdue // it has given its slot back, and is still unanswered
)

// TryEnter takes a slot, and reports whether one was free. A ticket that gets one must be
// ended by [Ticket.Answered] or [Ticket.Abandoned].
func (g *Gate) TryEnter(t *Ticket) bool {
	now := g.lock()
	defer g.mu.Unlock()
	return g.tryEnter(t, now)
}

func (g *Gate) tryEnter(t *Ticket, now time.Duration) bool {
	t.gate = g
	isAnothersTurn := g.lanes[t.Lane].waiting > 0 || t.Lane == Crawler && g.waiting > 0 && g.isProved()
	if t.Lane.passes() {
		g.news.excuse = t.Excuse
	} else if isAnothersTurn || !g.hasRoom(t.Lane) {
		return false
	}
	g.lanes[t.Lane].arrived++
	g.admit(t, now)
	return true
}

// Enter is TryEnter, but waits for a slot until the lane's patience or ctx ends.
func (g *Gate) Enter(ctx context.Context, t *Ticket) bool {
	now := g.lock()
	if entered := g.tryEnter(t, now); entered {
		g.mu.Unlock()
		return true
	}
	g.join(t, now)
	g.unlock(now)

	select {
	case <-t.decided:
	case <-ctx.Done():
	}
	now = g.lock()
	defer g.unlock(now)
	if t.state == waiting {
		g.leaveLane(t, now)
	} else if ctx.Err() != nil {
		g.release(t)
	}
	return t.state != out
}

// lock locks the gate, and brings it up to the time that it returns.
func (g *Gate) lock() (now time.Duration) {
	g.mu.Lock()
	now = time.Since(g.epoch)
	for len(g.ghosts) > 0 && g.ghosts[0].until <= now {
		g.free(g.ghosts[0].lane)
		g.ghosts = g.ghosts[1:]
	}
	if now >= g.nextCheck {
		g.nextCheck = now + checkInterval
		g.takeBackSlots(now)
		g.endWaits(now)
		g.checkTrial(now)
	}
	if now >= g.nextBeat {
		g.nextBeat = now + time.Second
		g.beat(now)
	}
	g.dispatch(now)
	return now
}

// unlock gives out the slots that have become free, and unlocks the gate.
func (g *Gate) unlock(now time.Duration) {
	g.dispatch(now)
	if g.waiting > 0 && g.timer == nil {
		g.timer = time.AfterFunc(checkInterval, func() {
			now := g.lock()
			g.timer = nil
			g.unlock(now)
		})
	}
	g.mu.Unlock()
}

// beat does what is due once a second.
func (g *Gate) beat(now time.Duration) {
	for l := range g.lanes {
		g.lanes[l].beat(now)
	}
	g.beatPolls(now)
	g.watch(now)
	g.gatherNews(now)
}

// isProved reports whether the application is known to be full at the gate's number.
func (g *Gate) isProved() bool { return g.given > 0 || g.search.proved }

// slots returns the number in force. It is 0 while the search only watches.
func (g *Gate) slots() int { return max(g.given, g.search.slots) }

// hasRoom reports whether a lane may take a slot now.
func (g *Gate) hasRoom(l Lane) bool {
	if g.hasPolls[l] && g.lanes[l].unanswered() < g.lanes[l].allowance {
		return true
	}
	if !g.isProved() {
		return g.hasRoomUnproved(l)
	}
	slots := g.slots()
	if g.lanes[l].isFlooded && !g.search.isMeasuring() && !g.hasCalmWaiter() {
		slots -= (slots + 1) / 4 // so that people find a worker free
	}
	// However many pass, the lanes keep one slot between them.
	return g.inUseFor(l) < slots || g.inUse == g.passed()
}

// hasCalmWaiter reports whether a lane waits that is not flooded. It would take every slot that a flooded one left.
func (g *Gate) hasCalmWaiter() bool {
	for l := Page; l < Crawler; l++ {
		if lane := &g.lanes[l]; lane.waiting > 0 && !lane.isFlooded && !g.hasPolls[l] {
			return true
		}
	}
	return false
}

// inUseFor returns the slots that count against a lane. Long-polls would keep them all taken, and
// cost the application nothing, so a lane that has some counts only against itself. But two floods
// share the number.
func (g *Gate) inUseFor(kind Lane) int {
	inUse, isFlood := g.inUse, g.lanes[kind].isFlooded && !kind.isForPages()
	for l := range laneCount {
		if areBothFloods := isFlood && g.lanes[l].isFlooded; l != kind && g.hasPolls[l] && !areBothFloods {
			inUse -= g.lanes[l].inUse
		}
	}
	return inUse
}

// passed returns the slots of requests that never wait.
func (g *Gate) passed() int { return g.lanes[PassedPage].inUse + g.lanes[PassedPart].inUse }

func (g *Gate) admit(t *Ticket, now time.Duration) {
	l := &g.lanes[t.Lane]
	g.inUse++
	l.inUse++
	l.admitted++
	t.state, t.since, t.company, t.alike = holding, now, g.inUseFor(t.Lane), l.inUse
	t.ahead, t.outlasted = int(l.unanswered()), l.everOutlasted
	needsTimes := g.given == 0 && (g.search.phase != watching || len(g.ghosts) >= manyGhosts)
	t.watched = needsTimes && !t.Lane.passes() && t.Lane != Write
	l.holders.push(t)
	g.pickSample(t)
	g.news.peak = max(g.news.peak, g.inUse)
}

// release ends a ticket, and gives back any slot that it has.
func (g *Gate) release(t *Ticket) {
	switch t.state {
	case holding:
		g.lanes[t.Lane].holders.remove(t)
		g.free(t.Lane)
	case overdue:
		g.lanes[t.Lane].overdue--
	}
	t.state = out
}

func (g *Gate) free(l Lane) {
	g.inUse--
	g.lanes[l].inUse--
}

// Answered gives the slot back, since the response's headers have come. It does nothing to a ticket that has ended.
func (t *Ticket) Answered() {
	g := t.gate
	now := g.lock()
	defer g.unlock(now)
	if t.state == out {
		return
	}
	took, held := now-t.since, t.state == holding
	g.release(t)
	g.lanes[t.Lane].note(took, now)
	g.weighPolls(t, took, now)
	g.learn(t, took, now, held)
	g.measure(t, took, now)
}

// A ghost is the slot of a request whose client has gone.
type ghost struct {
	lane  Lane
	until time.Duration
}

const manyGhosts, maxGhosts = 4, 4096

// Abandoned ends a ticket whose client has hung up. The slot stays taken for the usual time,
// since the application works on.
func (t *Ticket) Abandoned() {
	g := t.gate
	now := g.lock()
	defer g.unlock(now)
	if t.state != holding || len(g.ghosts) >= maxGhosts {
		g.release(t)
		return
	}
	g.lanes[t.Lane].holders.remove(t)
	t.state = out
	// A flood that hangs up is answered only where that is quick, so pages have a say.
	usual := max(g.lanes[t.Lane].usualTime(), g.lanes[Page].usualTime(), g.lanes[PassedPage].usualTime())
	if usual == 0 {
		usual = shortestHold
	}
	until := min(now+usual, t.since+g.holdFor(t.Lane, now))
	i := len(g.ghosts)
	for i > 0 && g.ghosts[i-1].until > until {
		i--
	}
	g.ghosts = slices.Insert(g.ghosts, i, ghost{t.Lane, until})
}

// IsWatched reports whether the search needs to see the answer even if the client hangs up. The
// request should then go on for up to [LongestHold].
func (t *Ticket) IsWatched() bool { return t.watched }

// The bounds of the time for which a request keeps its slot.
const (
	shortestHold = time.Second
	LongestHold  = 30 * time.Second
)

// holdFor returns how long a lane's requests keep their slots. Long-polls and slow uploads must
// starve nobody, and yet a flood of slow requests must not escape the count, least of all while pages stall.
func (g *Gate) holdFor(l Lane, now time.Duration) time.Duration {
	if l.isForPages() || g.havePagesStalledBeside(&g.lanes[l]) {
		return LongestHold
	}
	hold := max(shortestHold, 10*g.search.quietPage.mean)
	last, slowest := g.lanes[l].answerTimes(now)
	switch isOutsideVisit := l == Part || l == Program; {
	case isOutsideVisit && g.search.proved, g.lanes[l].isFlooded && (isOutsideVisit && !g.lanes[l].wasOvertaking || g.havePagesSlowed()):
		hold = max(hold, 3*slowest)
	case g.search.isMeasuring():
		hold = max(hold, 3*last) // only a request that others overtake is a long-poll
	}
	return min(hold, LongestHold)
}

func (g *Gate) takeBackSlots(now time.Duration) {
	for kind := range laneCount {
		l := &g.lanes[kind]
		if l.holders.first == nil || now-l.holders.first.since < shortestHold {
			continue
		}
		// A page must not wait until such requests have used up their time.
		if !kind.isForPages() {
			g.hasPolls[kind], l.lastPoll = true, now
		}
		for t := l.holders.first; t != nil && now-t.since >= g.holdFor(kind, now); t = l.holders.first {
			g.release(t)
			t.state = overdue
			l.overdue++
			l.outlasted++
			l.everOutlasted++
			g.noteOverdue(t, now)
		}
	}
}
