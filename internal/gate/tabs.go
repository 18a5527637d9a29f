package gate

import "time"

// A site can have many open tabs that poll, and hardly a page to show that this costs nothing. But a tab
// sends no poll while its last one waits. And a poll either overtakes older ones, or takes no longer for
// having many ahead of it. Costly requests do neither, since they queue for the workers.
const (
	manyPagesWithin = 15 * time.Second // three pages in this time are the surer sign
	silence         = 8 * time.Second  // if a lane has many long requests and none is answered for this long, they hold no worker
)

// tabs is what a lane's own answers have shown. A long answer is one that took the shortest hold or more.
type tabs struct {
	quickest        time.Duration // of the long answers
	aheadOfQuickest int
	lastAsQuick     time.Duration // when one last took about as long
	lastLong        time.Duration
	everOutlasted   int // the requests that have outlasted their slots
}

// weighLongAnswer gives a lane more room if an answer shows that those ahead of it hold no worker.
func (g *Gate) weighLongAnswer(t *Ticket, took, now time.Duration) {
	l, slots := &g.lanes[t.Lane], max(g.slots(), 1)
	if !isWithin(l.lastAsQuick, allowanceFades, now) || markedly*float64(took) < float64(l.quickest) {
		l.quickest, l.aheadOfQuickest = took, t.ahead
	}
	isAsQuick := float64(took) < markedly*float64(l.quickest)
	if l.lastLong = now; isAsQuick {
		l.lastAsQuick = now
	}
	if isWithin(g.lastPages[0], manyPagesWithin, now) || !g.mayBeTabs(l, now) {
		return
	}
	if overtaken := l.overdue - (l.everOutlasted - t.outlasted); overtaken >= 3*slots {
		l.allowance = max(l.allowance, float64(2*overtaken))
	}
	if isAsQuick && t.ahead >= 2*max(slots, l.aheadOfQuickest) {
		// Among few, a costly request can be as quick by chance, so the step is then small.
		ahead, wanted := float64(t.ahead), l.unanswered()+float64(l.waiting)
		l.allowance = max(l.allowance, min(ahead*ahead/float64(slots), 2*wanted))
	}
}

// weighSilence gives more room to a lane whose polls are so long that their answers would come too late.
func (g *Gate) weighSilence(l *lane, now time.Duration) {
	if now-l.lastLong > silence && l.overdue >= 8*g.slots() && g.mayBeTabs(l, now) {
		g.widen(l, now)
	}
}

// mayBeTabs reports whether a lane's queue is of long requests that stop coming while they wait, and harm no page.
func (g *Gate) mayBeTabs(l *lane, now time.Duration) bool {
	hasStopped, areLong := l.stands(now) && l.arrived <= 2*l.admitted, 4*l.outlasted >= min(l.admitted, 2*g.slots())
	return hasStopped && areLong && !l.hasStalledPages && !g.hasStuckPage(l, shortestHold, now)
}
