package gate

import (
	"time"
)

// A remembered latency drifts, and blames a crawl for a slow database. So it only raises a suspicion,
// and a trial decides. A trial holds the gate at k slots, at 2k, at k again and at k/4, and measures the
// answers at each of these levels. The application is full only if their time follows the slots both
// up and down, which no one change in its speed can mimic. Otherwise k is doubled, until nobody waits.
//
// Until that proof, lanes that are as quiet as usual do not wait at all, and only crawlers are turned away.
//
// After it, the levels go down until the answers stop getting faster. Little's law then gives the number:
// the answers a second of the full application, times the time of an answer that did not queue.
const (
	markedly   = 1.4                    // the factor by which times must differ
	noticeable = 100 * time.Millisecond // an application that answers faster is not overloaded
	outlier    = 500 * time.Millisecond // a page counts as no slower than this, or than twice the usual

	minCeiling = 32 // a trial begins when a lane has this many slots, or four times its usual number
	busy       = 8  // or when this many are in use, and the answers are slow,
	busyBeats  = 5  // for this many seconds

	// A trial ends, and lets everyone in, before it has held anyone this long or this many at once.
	trialPatience, maxOnTrial = 25 * time.Second, 32_768
	longestTrial              = 90 * time.Second // the same, while more slots give slower answers

	minSample = 24 // the answers that measure a level, at least

	growing = 1.3  // the arrivals for each answer, past which a queue is not being worked off
	idling  = 0.55 // the share of the full rate, below which no request queues in the application

	idleAfter        = 3 * time.Second  // a trial in which nobody has had to wait for this long ends
	unprovedPatience = 10 * time.Second // of a crawler

	restFor = 30 * time.Second // between trials of a number that was found
)

type phase uint8

const (
	watching phase = iota
	atK
	at2K
	atKAgain
	descending
	resting
)

// A search finds the number of slots. Its zero value watches.
type search struct {
	phase  phase
	slots  int
	proved bool
	level  int           // counts the levels, so that an answer is credited to its own
	found  int           // the last number that was, for reports
	since  time.Duration // when the phase began

	began time.Duration // a wait from before then is not its doing

	// What is usual.
	quiet, quietPage  average       // the time of an answer while few slots are in use
	costlyPage        average       // of those pages, the slower ones, which no cache has answered
	uncachedPage      average       // of those pages, all but the quickest, which a cache may have answered
	recent            time.Duration // the mean time of the last beat's answers
	sum               time.Duration
	count, usualCount int
	slowBeats         int
	nextSlowBeats     int // after which the application is tried again, if it stays slow

	trial
	floor float64 // the seconds of an answer that did not queue, when the number was last found
}

// A trial is the levels that are compared.
type trial struct {
	lane       Lane // only one is measured, since its requests are alike
	k          int
	sample     sample
	overdue    int // of this level
	lastWaiter time.Duration
	peak       int // the most slots in use at a second level

	first, doubled, previous sample
	rate                     float64 // the answers a second of the full application

	// What happened since the first level was measured.
	demand            int // at that time
	firstEnded        time.Duration
	arrivals, answers int
	output            float64 // those answers, scaled up by the slots of other lanes

	maxDemand int // past which the trial itself is the cause of the queue; 0 if it cannot be
}

func (s *search) isMeasuring() bool { return s.phase != watching && s.phase != resting }

func (g *Gate) demand() int { return g.inUse + g.waiting }

// share returns the slots that a lane may have whatever a trial does to another.
func (l *lane) share() int { return max(4, int(2*l.usual)) }

// patience returns how long a trial that has proved nothing may hold a request. A slow application takes
// a minute to prove full, and would be lost if all who had waited were let in halfway.
func (s *search) patience() time.Duration {
	var looksFull bool
	switch isYoung := s.sample.n < minSample; s.phase {
	case at2K:
		looksFull = s.sample.n >= 8 && s.sample.isSlowerThan(s.first)
	case atKAgain:
		looksFull = isYoung || s.doubled.isSlowerThan(s.sample)
	case descending:
		looksFull = isYoung || s.previous.isSlowerThan(s.sample)
	}
	if looksFull {
		return longestTrial
	}
	return trialPatience
}

func (g *Gate) hasRoomUnproved(kind Lane) bool {
	s, l := &g.search, &g.lanes[kind]
	switch {
	case s.phase == watching:
		return l.inUse < int(l.ceiling)
	case kind == s.lane:
		return g.inUseFor(kind) < s.slots || l.inUse < (s.slots+1)/2
	}
	return g.inUseFor(kind) < s.slots || l.inUse < l.share()
}

// measure takes in an answer for the trial.
func (g *Gate) measure(t *Ticket, took, now time.Duration) {
	s := &g.search
	if !s.isMeasuring() || t.Lane != s.lane {
		return
	}
	s.answers, s.output = s.answers+1, s.output+float64(t.company)/float64(t.alike)
	if t.level != s.level {
		return
	}
	s.sample.add(took, s.cached(), t.company)
	if t.Lane.isForPages() && s.isUsual(took) {
		s.sample.usual++
	}
	if hasRoom := s.sample.usual >= 3 && 8*s.sample.usual > s.sample.n; hasRoom && !s.proved && s.phase <= at2K {
		s.k = 2 * s.slots
		g.beginLevel(atK, s.k, now)
		return
	}
	// The first answers of a level are its fastest, so more slots need more of them.
	least, most := max(minSample, s.slots/2), 400
	if s.proved {
		least, most = max(32, s.slots), 80 // the number rests on these, but no proof does
	}
	if n := int(s.sample.n); n >= least && (n >= most || s.sample.isPrecise()) {
		g.judgeLevel(now)
	}
}

// busiestLane returns the lane that a trial should measure. Crawlers get no turn beside another flood.
func (g *Gate) busiestLane(now time.Duration) Lane {
	busiest := Page
	for l := Page; l < laneCount; l++ {
		isStarved := l == Crawler && g.lanes[busiest].waiting >= busy && g.lanes[busiest].stands(now)
		if a, b := &g.lanes[l], &g.lanes[busiest]; a.inUse+a.waiting > b.inUse+b.waiting && !isStarved {
			busiest = l
		}
	}
	return busiest
}

// noteWaiter takes in a request that has found no slot.
func (g *Gate) noteWaiter(t *Ticket, now time.Duration) {
	s := &g.search
	if g.given == 0 && s.phase == watching {
		k := g.lanes[t.Lane].inUse
		for l := range laneCount {
			if l != t.Lane {
				k += min(g.lanes[l].inUse, g.lanes[l].share())
			}
		}
		g.beginTrial(t.Lane, k, now)
	}
	if t.Lane == s.lane {
		s.arrivals++
	}
}

// pickSample marks a request, if it meets the application at the level that is being measured.
func (g *Gate) pickSample(t *Ticket) {
	if s := &g.search; s.isMeasuring() && 100*t.company >= 85*s.slots {
		t.level = s.level
	}
}

// noteOverdue takes in a request that has given its slot back unanswered. Long-polls can prove nothing.
func (g *Gate) noteOverdue(t *Ticket, now time.Duration) {
	s := &g.search
	if !s.isMeasuring() || t.Lane != s.lane {
		return
	}
	s.overdue++
	switch {
	case s.overdue <= max(s.slots/2, 4), s.proved && s.overdue <= int(s.sample.n): // a flood has some slow requests too
	case s.proved:
		g.endTrial()
	default:
		s.k = 4 * max(s.k, s.slots)
		g.beginLevel(atK, s.k, now)
	}
}

func (g *Gate) beginTrial(lane Lane, k int, now time.Duration) {
	s := &g.search
	s.trial = trial{lane: lane, k: k, lastWaiter: now}
	g.beginLevel(atK, k, now)
}

func (g *Gate) beginLevel(p phase, slots int, now time.Duration) {
	s := &g.search
	s.phase, s.slots, s.since = p, min(max(slots, 1), MaxSlots), now
	s.level, s.sample, s.overdue = s.level+1, sample{}, 0
}

// checkTrial ends a trial or a rest that has no more use, or has lasted too long.
func (g *Gate) checkTrial(now time.Duration) {
	s := &g.search
	if s.phase == watching {
		return
	}
	// A crowd that is a little too large takes a while to fill the second level.
	isFilling := s.phase == at2K && g.inUse > s.peak
	if g.waiting > 0 || isFilling {
		s.lastWaiter = now
	}
	if isFilling {
		s.peak = g.inUse
	}
	switch idle := now - s.lastWaiter; {
	case s.maxDemand > 0 && g.demand() > s.maxDemand && s.lane != Crawler:
		g.endTrial()
	case !s.proved && (min(g.longestWait(now), now-s.began) > s.patience() || g.waiting > maxOnTrial):
		g.news.lastGaveUp = now
		g.raiseCeilings()
		g.endTrial()
	case s.phase == resting && idle < 10*time.Second:
		// A trial takes about a hundred answers, which is long for a slow application.
		if rested := now - s.since; rested > restFor && rested.Seconds()*s.rate > 500 {
			g.beginTrial(g.busiestLane(now), s.slots, now)
		}
	case idle > idleAfter:
		if !s.proved && s.phase <= at2K {
			g.raiseCeilings()
		}
		g.endTrial()
	case g.hasFloodMoved(now):
		g.beginTrial(g.busiestLane(now), min(s.k, s.slots), now)
	case s.proved && now-s.since > restFor && s.sample.n > 0:
		g.judgeLevel(now)
	}
}

// hasFloodMoved reports whether the lane that is being measured will give no more samples.
func (g *Gate) hasFloodMoved(now time.Duration) bool {
	s := &g.search
	if s.lane == Crawler && g.lanes[Crawler].waiting > 0 {
		return g.busiestLane(now) != Crawler
	}
	return g.waiting > 0 && g.lanes[s.lane].waiting == 0 && now-s.since > 5*time.Second
}

// raiseCeilings makes room for a demand that a trial has found harmless.
func (g *Gate) raiseCeilings() {
	s := &g.search
	g.lanes[s.lane].ceiling = max(g.lanes[s.lane].ceiling, float64(s.slots))
	for i := range g.lanes {
		l := &g.lanes[i]
		l.ceiling = max(l.ceiling, 1.5*float64(l.inUse+l.waiting))
	}
}

// endTrial goes back to watching.
func (g *Gate) endTrial() {
	s := &g.search
	s.phase, s.slots, s.proved, s.floor = watching, 0, false, 0
}
