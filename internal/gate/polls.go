package gate

import "time"

// Long-polls and slow uploads cost the application nothing, but they look just like costly requests.
// Only other answers can tell the two apart. While those stay quick, a lane of long requests gets spare slots.
//
// A flooded lane leaves a worker free, so pages are quick beside it whatever it costs. Now and then it is
// therefore given a look, which is a few slots more than the number. If a page then overtakes as many
// requests as there are workers, those cannot all be holding one.
const (
	lookPatience    = 10 * time.Second // of a page, which a look may have slowed
	longestLookWait = 2 * time.Minute
	pageCounts      = 5 * time.Minute // for this long after a page, no write stands in for one
)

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
			l.weighWrite(now)
		case !kind.isForPages():
		case g.arePagesQuick(took, now):
			g.widen(l, took, now)
		default:
			g.narrow(l, now)
		}
	}
}

// widen gives a lane more slots, after a quick page.
func (g *Gate) widen(l *lane, took, now time.Duration) {
	if mayBeCached := took < g.search.cached(); mayBeCached && l.stands(now) {
		return
	}
	isAsUsual := float64(max(took, g.pageTime)) < markedly*float64(g.search.quietPage.mean)
	l.harmless = l.inUse + l.overdue
	switch long := l.longRequests(now - max(shortestHold, took)); {
	case !l.isFlooded, isAsUsual && long >= g.slots():
		l.spare = max(l.spare, 2*long)
	case isAsUsual && now >= l.nextLook:
		g.beginLook(l, now)
	}
}

// narrow takes slots from a lane, after a slow page. One that has not grown is not the cause.
func (g *Gate) narrow(l *lane, now time.Duration) {
	switch {
	case l.inUse+l.overdue <= l.harmless+g.slots() && l.harmless > 2*g.slots() && !l.stands(now):
	case l.isFlooded && l.spare <= g.slots()+1: // a look has failed
		l.spare, l.harmless = 0, 0
	default:
		l.spare, l.harmless = l.spare/2, 0
	}
}

// weighWrite takes in a quick write. That may not have needed a worker, so it counts only for
// a lane whose requests stop coming while they wait, as long-polls do.
func (l *lane) weighWrite(now time.Duration) {
	if l.isFlooded {
		l.spare /= 2
	} else if l.stands(now) && l.arrived <= l.admitted {
		l.spare = max(l.spare, 2*l.longRequests(now-shortestHold))
	}
}

// beginLook lets a flooded lane fill the application. The longer its queue has stood, the later is the next look.
func (g *Gate) beginLook(l *lane, now time.Duration) {
	l.spare = max(l.spare, 2*l.overdue, g.slots()/2+1)
	l.nextLook = now + min(lookPatience+3*(now-l.lastCalm), longestLookWait)
	if !g.lanes[Page].stands(now) {
		g.lookEnds = now + lookPatience
	}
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
