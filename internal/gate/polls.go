package gate

import "time"

// Long-polls and slow uploads cost the application nothing, but they look just like costly requests.
// Only other answers can tell the two apart. So a quick page gives a lane of long requests an allowance:
// it may have somewhat more of them unanswered than it had beside that page.
//
// A flooded lane has no allowance, and leaves a worker free, so pages are quick beside it whatever it
// costs. Now and then it is therefore given a look, which is a small allowance. That grows only if the
// requests that it lets in turn out to be long, and pages overtake them.
const (
	lookPatience    = 10 * time.Second // of a page, which a look may have slowed
	longestLookWait = 2 * time.Minute
	pageCounts      = 5 * time.Minute // for this long after a page, no write stands in for one
)

// polls is what is known of a lane's long requests.
type polls struct {
	lastPoll  time.Duration
	allowance int // it may have this many requests unanswered, whatever the number is

	// What it had beside the last quick page that found no queue, or began a look.
	harmless, harmlessLong int

	lastCalm, lastQuick time.Duration // when no queue stood, and when a page was quick
	nextLook            time.Duration
}

func (l *lane) unanswered() int { return l.inUse + l.overdue }

// weighPolls takes in the time of an answer.
func (g *Gate) weighPolls(kind Lane, took, now time.Duration) {
	if kind.isForPages() {
		g.pageTime, g.pageCountsUntil = g.pageTime+(took-g.pageTime)/8, now+pageCounts
	}
	standsIn := kind == Write && took < noticeable && now > g.pageCountsUntil
	for i, hasPolls := range g.hasPolls {
		switch l := &g.lanes[i]; {
		case !hasPolls:
		case standsIn:
			g.weighWrite(l, now)
		case !kind.isForPages():
		case !g.arePagesQuick(took, now):
			g.narrow(l, now)
		case took >= g.search.cached():
			g.widen(l, took, now)
		}
	}
}

// widen takes in a quick page.
func (g *Gate) widen(l *lane, took, now time.Duration) {
	long := l.longRequests(now - max(shortestHold, took))
	isAsUsual := float64(max(took, g.pageTime)) < markedly*float64(g.search.quietPage.mean)
	l.lastQuick = now
	switch {
	case l.waiting == 0:
		l.harmless, l.harmlessLong = l.unanswered(), long
		l.allowance = l.harmless + long/4 + min(long, g.slots())
	case !l.isFlooded, isAsUsual && l.allowance > 0 && long >= g.slots():
		g.grow(l, long)
	case isAsUsual && l.allowance == 0 && now >= l.nextLook:
		g.beginLook(l, long, now)
	}
}

// grow gives a lane room for several times the long requests that it has gained.
func (g *Gate) grow(l *lane, long int) {
	factor := 6
	if l.isFlooded {
		factor = 3
	}
	l.allowance = max(l.allowance, g.leastAllowance(l)+factor*(long-l.harmlessLong))
}

// leastAllowance is that of a look. It is just enough to fill the application.
func (g *Gate) leastAllowance(l *lane) int { return max(l.harmless+g.slots()/4, g.slots()) + 1 }

// narrow takes in a slow page. A lane that has not grown is not the cause.
func (g *Gate) narrow(l *lane, now time.Duration) {
	switch {
	case l.unanswered() <= l.harmless+g.slots() && l.harmless > 2*g.slots() && !l.stands(now):
	case l.isFlooded && (g.havePagesSlowed() || l.allowance <= g.leastAllowance(l)):
		l.endAllowance()
	default:
		l.allowance /= 2
	}
}

func (l *lane) endAllowance() { l.allowance, l.harmless, l.harmlessLong = 0, 0, 0 }

// weighWrite takes in a quick write. That may not have needed a worker, so it counts only for
// a lane whose requests stop coming while they wait, as long-polls do.
func (g *Gate) weighWrite(l *lane, now time.Duration) {
	if l.isFlooded {
		l.allowance /= 2
	} else if l.stands(now) && l.arrived <= l.admitted {
		g.grow(l, l.longRequests(now-shortestHold))
	}
}

// beginLook lets a flooded lane fill the application. The longer its queue has stood, the later is the next look.
func (g *Gate) beginLook(l *lane, long int, now time.Duration) {
	l.harmless, l.harmlessLong = l.unanswered(), long
	g.grow(l, long)
	l.nextLook = now + min(lookPatience+3*(now-l.lastCalm), longestLookWait)
	if !g.lanes[Page].stands(now) {
		g.lookEnds, g.pagesAtLook = now+lookPatience, g.lanes[Page].arrived
	}
}

// hasLookHeldPages reports whether pages wait because of a look, and not because they are a flood too.
func (g *Gate) hasLookHeldPages(now time.Duration) bool {
	return now < g.lookEnds && g.lanes[Page].arrived <= 3*g.pagesAtLook+busy
}

// beatPolls ends the allowances that no longer hold.
func (g *Gate) beatPolls(now time.Duration) {
	for i := range g.lanes {
		l := &g.lanes[i]
		if !l.stands(now) {
			l.lastCalm, l.nextLook = now, 0
		}
		g.hasPolls[i] = g.hasPolls[i] && now-l.lastPoll <= LongestHold
		// A flood would take the place of each poll that ends.
		if isNewFlood := l.isFlooded && l.lastQuick < l.lastCalm; isNewFlood || !g.hasPolls[i] {
			l.endAllowance()
		}
		// The search takes costly requests for long-polls, and lets them all in.
		if hasGrown := l.unanswered() > l.allowance+minCeiling; g.hasPolls[i] && hasGrown && g.hasPageStuckSince(l.lastQuick, now) {
			g.news.lastGaveUp = now
		}
	}
}

// hasPageStuckSince reports whether a page that began after a time has long gone unanswered.
func (g *Gate) hasPageStuckSince(after, now time.Duration) bool {
	for l := range laneCount {
		if oldest := g.lanes[l].holders.first; oldest != nil && l.isForPages() && oldest.since > after && now-oldest.since > longPoll {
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
	isAmongTheFirst := g.search.quietPage.n < 8 // nothing can be judged without those
	for i, hasPolls := range g.hasPolls {
		if l := &g.lanes[i]; hasPolls && l.stands(now) && (l.inUse > g.slots() || l.isFlooded && !isAmongTheFirst) {
			return false
		}
	}
	return true
}

// arePagesQuick reports whether a page that has just been answered was as quick as usual, and those
// before it too. If it may have come from a cache, none that is unanswered may be slow.
func (g *Gate) arePagesQuick(took, now time.Duration) bool {
	usual := g.search.quietPage.mean
	if took > 2*usual || g.havePagesSlowed() {
		return false
	}
	if g.search.isUsual(took) {
		return true
	}
	for l := range laneCount {
		if oldest := g.lanes[l].holders.first; oldest != nil && l.isForPages() && now-oldest.since > 4*usual {
			return false
		}
	}
	return true
}

func (g *Gate) havePagesSlowed() bool { return g.pageTime > 2*g.search.quietPage.mean }
