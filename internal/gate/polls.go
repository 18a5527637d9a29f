package gate

import (
	"math"
	"time"
)

// Long-polls and slow uploads cost the application nothing, but they look just like costly requests.
// Only answers can tell the two apart. So a quick page gives a lane of long requests an allowance:
// it may have many more of them unanswered than it had beside that page. Slow pages take that back, if the
// lane has grown. A lane that may hold a flood is treated with more care, in look.go. Where pages are few,
// the lane's own answers count too, in tabs.go.

// allowanceFades is the time in which an allowance falls to about a third, if the lane no longer needs it.
const allowanceFades = 5 * time.Minute

// polls is what is known of a lane's long requests.
type polls struct {
	lastPoll  time.Duration
	outlasted int // those that have lately outlasted their slots; each beat halves it

	allowance float64       // it may have this many requests unanswered, whatever the number is
	harmless  float64       // the most that a quick page has lately overtaken
	lastQuick time.Duration // when that was

	lastCalm        time.Duration // when no queue stood, and no page stalled
	isSuspect       bool          // since then, it has been flooded or pages have slowed
	hasStalledPages bool          // since then, pages have taken seconds
}

func (l *lane) unanswered() float64 { return float64(l.inUse + l.overdue) }

// weighPolls takes in the time of an answer.
func (g *Gate) weighPolls(t *Ticket, took, now time.Duration) {
	switch isPage := t.Lane.isForPages(); {
	case !isPage && took >= shortestHold:
		g.weighLongAnswer(t, took, now)
	case isPage && took >= g.search.cached():
		counted := min(took, max(8*g.pageTime, 2*outlier)) // one slow report must not outweigh the next thirty pages
		g.pageTime += (counted - g.pageTime) / 8
		g.lastPages = [...]time.Duration{g.lastPages[1], g.lastPages[2], now}
		for i, hasPolls := range g.hasPolls {
			if hasPolls {
				g.weighPage(&g.lanes[i], took, now)
			}
		}
	}
}

// weighPage takes in a page that no cache has answered.
func (g *Gate) weighPage(l *lane, took, now time.Duration) {
	isSlow := took > 2*g.usualPageTime()
	if isSlow {
		g.lastSlowPage = now
	}
	if isSlow || g.havePagesSlowed() {
		g.narrow(l, took, now)
		return
	}
	fading := math.Exp(-(now - l.lastQuick).Seconds() / allowanceFades.Seconds())
	l.lastQuick = now
	if l.isSuspect && !g.hasOnlyPolls(l) {
		g.look(l, took, now)
		return
	}
	l.harmless, l.allowance = max(float64(l.longRequests(now-took)), l.harmless*fading), l.allowance*fading
	g.widen(l, now)
}

func (g *Gate) hasManyOverdue(l *lane) bool { return l.overdue >= 8*g.slots() }

// hasOnlyPolls reports whether nearly all that a lane is given outlasts its slot, and seems to do no harm.
func (g *Gate) hasOnlyPolls(l *lane) bool {
	return g.hasManyOverdue(l) && 4*l.outlasted >= 3*l.admitted && !l.hasStalledPages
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
	// A crowd that waits for its answers leaves no queue once all of it has been let in.
	hasGrownMuch := float64(l.longRequests(now-g.usualPageTime())) > l.harmless+float64(4*g.slots())
	hasCrowdGotIn := hasGrownMuch && g.isProved() && g.pageTime > 2*g.stalledPageTime()
	switch hasLookFailed := isInLook && l.longRequests(now-took) < g.slots(); {
	case hasLookFailed || hasCrowdGotIn || l.stands(now) && g.havePagesSlowed():
		l.isSuspect = true
		l.hasStalledPages = l.hasStalledPages || g.pageTime > g.stalledPageTime()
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
		if now-g.lastSlowPage > LongestHold && !g.hasStuckPage(l, shortestHold, now) {
			l.hasStalledPages = false // no page may come to show that they have recovered
		}
		if !l.stands(now) && !g.havePagesStalledBeside(l) {
			l.lastCalm, l.isSuspect, l.hasStalledPages = now, false, false
			l.nextLook, l.lookWait = 0, 0
		}
		g.weighSilence(l, now)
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

// havePagesStalledBeside reports whether pages took seconds when a lane had grown, and the last one was still slow.
func (g *Gate) havePagesStalledBeside(l *lane) bool {
	return l.hasStalledPages && g.isProved() && g.lastSlowPage >= g.lastPages[2]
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

func (g *Gate) stalledPageTime() time.Duration { return max(5*g.usualPageTime(), outlier) }

func (g *Gate) havePagesSlowed() bool { return g.pageTime > 2*g.usualPageTime() }
