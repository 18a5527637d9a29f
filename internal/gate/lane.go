package gate

import (
	"slices"
	"time"
)

// A Lane is a kind of request.
type Lane uint8

// The lanes. docs/overload.md says who is in each.
const (
	None       Lane = iota // takes no slot, and never meets a gate
	PassedPage             // takes a slot at once, free or not
	PassedPart
	Page
	Write
	Visit // the parts of pages, for a visit in progress
	Part
	Engine
	Program
	Crawler
	laneCount
)

var laneNames = [laneCount]string{Page: "page", Write: "write", Visit: "visit", Part: "part", Engine: "search_engine", Program: "program", Crawler: "crawler"}

func (l Lane) passes() bool { return l == PassedPage || l == PassedPart }

func (l Lane) isForPages() bool { return l == PassedPage || l == Page || l == Engine || l == Crawler }

// patience returns how long a request waits at a gate whose number is proved.
func (l Lane) patience() time.Duration {
	switch l {
	case Page, Crawler:
		return 2 * time.Second
	case Write:
		return 30 * time.Second // a refusal loses someone's work
	}
	return 10 * time.Second
}

// A Request is what a gate knows of one.
type Request struct {
	Lane   Lane
	Name   string // requests of one lane take turns by it; no client may choose it
	Ranks  bool   // it is a search engine's, and no impostor's
	Excuse Excuse // why it passes at once, if it does
}

// An Excuse is a reason not to wait.
type Excuse uint8

// The excuses.
const (
	HasPass     Excuse = iota
	NoChallenge        // there is no button to give a browser
	Reporting          // the mode is report
)

// Passing returns r as it is when it does not wait.
func (r Request) Passing(why Excuse) Request {
	if r.Lane.isForPages() {
		return Request{Lane: PassedPage, Excuse: why}
	}
	return Request{Lane: PassedPart, Excuse: why}
}

const (
	// These bound a lane at a gate whose number is proved. After a restart, every open tab polls at once.
	maxWaiting, maxWaitingPolls = 1024, 8192
	// A queue stands once it has been longer than the slots are many for this long.
	standsAfter = time.Second
	// An answer that took longer says nothing of the application's speed.
	longPoll = 10 * time.Second
)

// A lane is the requests of one kind.
type lane struct {
	holders list
	inUse   int // with its ghosts
	overdue int // those that have outlasted their slots, and are still unanswered

	queues  []*queue // in the order of their turns; none is empty
	waiting int

	latest     [8]time.Duration // the times of its last answers
	answers    int
	lastAnswer time.Duration

	arrived, admitted int // lately; each beat halves them
	isFlooded         bool

	polls
	looks
	tabs

	// See watch.go.
	usual, ceiling float64 // of the slots in use

	waited, turnedAway uint64
	waitedFor          time.Duration
}

// A queue is the waiting requests of one name.
type queue struct {
	list
	name      string
	length    int
	lastShort time.Duration
}

func (q *queue) stands(now time.Duration) bool { return now-q.lastShort > standsAfter }

func (l *lane) stands(now time.Duration) bool {
	return slices.ContainsFunc(l.queues, func(q *queue) bool { return q.stands(now) })
}

// beat finds whether far more is asked of the lane than it is given.
func (l *lane) beat(now time.Duration) {
	l.isFlooded = l.stands(now) && l.arrived > 2*l.admitted
	l.arrived, l.admitted = l.arrived/2, l.admitted/2
}

func (l *lane) note(took, now time.Duration) {
	if took < longPoll {
		l.latest[l.answers%len(l.latest)], l.lastAnswer = took, now
		l.answers++
	}
}

// usualTime returns the mean time of the last answers, or 0 if there were none.
func (l *lane) usualTime() (sum time.Duration) {
	for _, took := range l.latest {
		sum += took
	}
	return sum / time.Duration(min(max(l.answers, 1), len(l.latest)))
}

// answerTimes returns the times of the last answer and of the slowest of late, or zeros if there were none.
func (l *lane) answerTimes(now time.Duration) (last, slowest time.Duration) {
	if l.answers == 0 || now-l.lastAnswer > LongestHold {
		return 0, 0
	}
	return l.latest[(l.answers-1)%len(l.latest)], slices.Max(l.latest[:])
}

func (l *lane) queueOf(name string) int {
	return slices.IndexFunc(l.queues, func(q *queue) bool { return q.name == name })
}

// join has a request wait.
func (g *Gate) join(t *Ticket, now time.Duration) {
	l := &g.lanes[t.Lane]
	i := l.queueOf(t.Name)
	if i < 0 {
		i, l.queues = len(l.queues), append(l.queues, &queue{name: t.Name})
	}
	q := l.queues[i]
	if q.length <= g.slots() {
		q.lastShort = now
	}
	t.state, t.since, t.decided = waiting, now, make(chan struct{})
	q.push(t)
	q.length++
	l.arrived++
	l.waiting++
	g.waiting++
	g.noteWaiter(t, now)
	mayTrim := g.isProved() || g.waiting > maxOnTrial && t.Lane == Crawler
	limit := maxWaiting
	if g.hasPolls[t.Lane] && !l.hasStalledPages {
		limit = maxWaitingPolls
	}
	for mayTrim && l.waiting > limit {
		g.turnAway(slices.MaxFunc(l.queues, func(a, b *queue) int { return a.length - b.length }).first, now)
	}
}

func (g *Gate) leaveLane(t *Ticket, now time.Duration) {
	l := &g.lanes[t.Lane]
	i := l.queueOf(t.Name)
	q := l.queues[i]
	q.remove(t)
	if q.length--; q.length == 0 {
		l.queues = slices.Delete(l.queues, i, i+1)
	} else if q.length <= g.slots() {
		q.lastShort = now
	}
	l.waiting--
	g.waiting--
	t.state = out
	close(t.decided)
}

func (g *Gate) turnAway(t *Ticket, now time.Duration) {
	g.leaveLane(t, now)
	g.lanes[t.Lane].turnedAway++
	g.news.noteRefusal(t.Request, now)
}

// oldest returns the request that has waited longest in a lane, or nil.
func (l *lane) oldest() (oldest *Ticket) {
	for _, q := range l.queues {
		if oldest == nil || q.first.since < oldest.since {
			oldest = q.first
		}
	}
	return oldest
}

// longestWait returns how long the oldest request in any lane has waited.
func (g *Gate) longestWait(now time.Duration) (longest time.Duration) {
	for l := range g.lanes {
		if t := g.lanes[l].oldest(); t != nil {
			longest = max(longest, now-t.since)
		}
	}
	return longest
}

// endWaits turns away those who have waited in vain.
func (g *Gate) endWaits(now time.Duration) {
	for kind := Page; kind < laneCount && g.waiting > 0; kind++ {
		l, patience := &g.lanes[kind], kind.patience()
		if !g.isProved() && kind != Crawler {
			continue
		} else if !g.isProved() {
			patience = unprovedPatience
		} else if g.hasPolls[kind] {
			patience = g.pollPatience(l, now)
		} else if kind == Page && g.hasLookHeldPages(now) {
			patience = lookPatience
		}
		for t := l.oldest(); t != nil && now-t.since >= patience; t = l.oldest() {
			g.turnAway(t, now)
		}
	}
}

// dispatch gives the free slots to waiting requests.
func (g *Gate) dispatch(now time.Duration) {
	for g.waiting > 0 {
		kind := g.nextLane()
		if kind == None {
			return
		}
		if g.pageHadTurn = kind == Page; kind != Page && kind != Crawler {
			g.lastTurn = kind
		}
		l := &g.lanes[kind]
		q := l.queues[0]
		copy(l.queues, l.queues[1:])
		l.queues[len(l.queues)-1] = q
		t := q.first
		if g.isProved() && q.stands(now) {
			t = q.last // most will not be served, and the oldest may have gone
		}
		l.waited, l.waitedFor = l.waited+1, l.waitedFor+now-t.since
		g.leaveLane(t, now)
		g.admit(t, now)
	}
}

// nextLane returns the lane whose turn it is among those that want a slot and may have one, or None.
// Pages get every second turn, and crawlers only those that nobody else wants.
func (g *Gate) nextLane() Lane {
	wants := func(l Lane) bool { return g.lanes[l].waiting > 0 && g.hasRoom(l) }
	if !g.pageHadTurn && wants(Page) {
		return Page
	}
	const sharing = Program - Write + 1
	for i := range sharing {
		if l := Write + (g.lastTurn-Write+1+i)%sharing; wants(l) {
			return l
		}
	}
	switch {
	case wants(Page):
		return Page
	case wants(Crawler) && (g.waiting == g.lanes[Crawler].waiting || !g.isProved()):
		return Crawler
	}
	return None
}

// A list is tickets in the order in which they were pushed. A ticket is in at most one.
type list struct{ first, last *Ticket }

func (l *list) push(t *Ticket) {
	if t.prev = l.last; l.last == nil {
		l.first = t
	} else {
		l.last.next = t
	}
	l.last = t
}

func (l *list) remove(t *Ticket) {
	if t.prev == nil {
		l.first = t.next
	} else {
		t.prev.next = t.next
	}
	if t.next == nil {
		l.last = t.prev
	} else {
		t.next.prev = t.prev
	}
	t.prev, t.next = nil, nil
}
