package gate

import (
	"math"
	"time"
)

// Long-polls and slow uploads cost the application nothing, but they look just like costly requests.
// Only other answers can tell the two apart. So a quick page gives a lane of long requests an allowance:
// it may have many more of them unanswered than it had beside that page. Slow pages take that back, if the
// lane has grown. A lane that may hold a flood is treated with more care, in look.go.
const (
	allowanceFades = 5 * time.Minute  // to about a third, if the lane no longer needs it
	pageCounts     = 10 * time.Second // for this long after a page, no other answer stands in for one
)

// polls is what is known of a lane's long requests.
type polls struct {
	lastPoll  time.Duration
	outlasted int // those that have lately outlasted their slots; each beat halves it

	allowance float64       // it may have this many requests unanswered, whatever the number is
	harmless  float64       // the most that it has lately had beside a quick page
	lastQuick time.Duration // when that was

	lastCalm        time.Duration // when no queue stood
	isSuspect       bool          // since then, it has been flooded or pages have slowed
	hasStalledPages bool          // since then, pages have taken seconds
}

func (l *lane) unanswered() float64 { return float64(l.inUse + l.overdue) }

// weighPolls takes in the time of an answer.
func (g *Gate) weighPolls(kind Lane, took, now time.Duration) {
	isPage := kind.isForPages() && took >= g.search.cached()
	if isPage {
		counted := min(took, max(8*g.pageTime, 2*outlier)) // one slow report must not outweigh the next thirty pages
		g.pageTime, g.pageCountsUntil = g.pageTime+(counted-g.pageTime)/8, now+pageCounts
	}
	standsIn := !isPage && (kind.isForPages() || kind == Write && took < noticeable) && now > g.pageCountsUntil
	for i, hasPolls := range g.hasPolls {
		switch l := &g.lanes[i]; {
		case hasPolls && isPage:
			g.weighPage(l, took, now)
		case hasPolls && standsIn:
			g.weighStandIn(l, kind, now)
		}
	}
}

// weighPage takes in a page that no cache has answered.
func (g *Gate) weighPage(l *lane, took, now time.Duration) {
	if took > 2*g.usualPageTime() || g.havePagesSlowed() {
		g.narrow(l, took, now)
		return
	}
	fading := math.Exp(-(now - l.lastQuick).Seconds() / allowanceFades.Seconds())
	l.lastQuick = now
	if l.isSuspect && !g.hasOnlyPolls(l) {
		g.look(l, took, now)
		return
	}
	l.harmless, l.allowance = max(l.unanswered(), l.harmless*fading), l.allowance*fading
	g.widen(l, now)
}

// weighStandIn takes in a cached page or a quick write. That may not have needed a worker, so beside a
// queue it counts only if the requests act as long-polls do, which stop coming while they wait.
func (g *Gate) weighStandIn(l *lane, kind Lane, now time.Duration) {
	hasStopped := l.stands(now) && !l.isFlooded && l.arrived <= l.admitted
	switch {
	case l.hasStalledPages || g.hasStuckPage(l, shortestHold, now):
	case hasStopped, kind != Write && (!l.stands(now) || g.hasOnlyPolls(l)):
		g.widen(l, now)
	case kind == Write && l.isFlooded: // no page may come to show the harm
		l.allowance /= 2
	}
}

// hasOnlyPolls reports whether nearly all that a lane is given outlasts its slot, and seems to do no harm.
func (g *Gate) hasOnlyPolls(l *lane) bool {
	return l.overdue >= 8*g.slots() && 4*l.outlasted >= 3*l.admitted && !l.hasStalledPages
}

// widen gives a lane room to grow. A flood can fill that room, so it is less while nobody waits.
func (g *Gate) widen(l *lane, now time.Duration) {
	long := l.longRequests(now - shortestHold)
	if long < 2 {
		return // one slow request is no sign of long-polls
	}
	room := min(2*long, long/2+8*g.slots())
	if l.waiting > 0 {
		room = 4 * long
	}
	l.allowance, l.longAtLook = max(l.allowance, l.unanswered()+float64(room)), long
}

// narrow takes in a slow page.
func (g *Gate) narrow(l *lane, took, now time.Duration) {
	isInLook := l.isSuspect && l.allowance <= g.leastAllowance(l)
	switch hasLookFailed := isInLook && l.longRequests(now-took) < g.slots(); {
	case hasLookFailed || l.stands(now) && g.havePagesSlowed():
		l.isSuspect = true
		l.hasStalledPages = l.hasStalledPages || g.pageTime > max(5*g.usualPageTime(), outlier)
		l.endAllowance()
	case l.stands(now):
		l.allowance /= 2
		l.harmless = min(l.harmless, l.allowance)
	case l.unanswered() > l.harmless+float64(g.slots()):
		l.allowance = min(l.allowance, l.unanswered())
	}
}

func (l *lane) endAllowance() { l.allowance, l.harmless = 0, 0 }

// beatPolls ends the allowances that no longer hold.
func (g *Gate) beatPolls(now time.Duration) {
	for i := range g.lanes {
		l := &g.lanes[i]
		if !l.stands(now) {
			l.lastCalm, l.isSuspect, l.hasStalledPages = now, false, false
			l.nextLook, l.lookWait = 0, 0
		}
		l.isSuspect, l.outlasted = l.isSuspect || l.isFlooded, l.outlasted/2
		g.hasPolls[i] = g.hasPolls[i] && now-l.lastPoll <= LongestHold
		// A flood would take the place of each poll that ends.
		isNewFlood := l.isFlooded && l.lastQuick < l.lastCalm && float64(l.waiting) > l.allowance
		if isNewFlood || !g.hasPolls[i] {
			l.endAllowance()
		} else if g.hasStuckPage(l, shortestHold, now) {
			g.narrow(l, LongestHold, now)
		}
		// The search takes costly requests for long-polls, and lets them all in.
		if hasGrown := l.unanswered() > l.allowance+minCeiling; g.hasPolls[i] && hasGrown && g.hasStuckPage(l, longPoll, now) {
			g.news.lastGaveUp = now
		}
	}
}

// hasStuckPage reports whether a page has gone unanswered for a time, and for far longer than usual, with no
// quick one since. Behind a flood, its answer may not come for minutes.
func (g *Gate) hasStuckPage(l *lane, least, now time.Duration) bool {
	for kind := range laneCount {
		oldest := g.lanes[kind].holders.first
		if oldest != nil && kind.isForPages() && oldest.since > l.lastQuick && now-oldest.since > max(least, 4*g.usualPageTime()) {
			return true
		}
	}
	return false
}

// longRequests counts the unanswered requests that had begun by a time, or have outlasted their slots.
func (l *lane) longRequests(begunBy time.Duration) int {
	long := l.overdue
	for t := l.holders.first; t != nil && t.since <= begunBy; t = t.next {
		long++
	}
	return long
}

// mayLearnFromPages reports whether pages show their usual time. A flood of long requests does not count
// against them, and would gain ever more slots if the time that it added became usual.
func (g *Gate) mayLearnFromPages(now time.Duration) bool {
	for i, hasPolls := range g.hasPolls {
		if l := &g.lanes[i]; hasPolls && l.stands(now) && l.inUse > g.slots() {
			return false
		}
	}
	return true
}

// usualPageTime returns the time of a page that no cache has answered.
func (g *Gate) usualPageTime() time.Duration {
	return max(g.search.quietPage.mean, g.search.uncachedPage.mean)
}

func (g *Gate) havePagesSlowed() bool { return g.pageTime > 2*g.usualPageTime() }
