package gate

import "time"

// A site can have many open tabs that poll, and hardly a page to show that this costs nothing. But a poll
// either overtakes older ones, or takes no longer for having many ahead of it.
// Costly requests do neither, since they queue for the workers.

// If a lane has many long requests and none is answered for this long, they hold no worker.
const silence = 8 * time.Second

// tabs is what a lane's own answers have shown. A long answer is one that took the shortest hold or more.
type tabs struct {
	quickest        time.Duration // of the long answers
	aheadOfQuickest int
	lastAsQuick     time.Duration // when one last took about as long
	lastLong        time.Duration
	wasOvertaking   bool // pages were few, and the last one under 10 s overtook more than the workers hold
	everOutlasted   int  // the requests that have outlasted their slots
}

// weighLongAnswer gives a lane more room if an answer shows that those ahead of it hold no worker.
func (g *Gate) weighLongAnswer(t *Ticket, took, now time.Duration) {
	l, slots := &g.lanes[t.Lane], max(g.slots(), 1)
	l.lastLong = now
	if l.hasStalledPages {
		l.lastAsQuick, l.wasOvertaking = 0, false // the answers of a flood are no measure for later polls
		return
	}
	if !isWithin(l.lastAsQuick, allowanceFades, now) || markedly*float64(took) < float64(l.quickest) {
		l.quickest, l.aheadOfQuickest = took, t.ahead
	}
	isAsQuick := float64(took) < markedly*float64(l.quickest)
	if isAsQuick {
		l.lastAsQuick = now
	}
	overtaken := l.overdue - (l.everOutlasted - t.outlasted)
	if took < longPoll {
		l.wasOvertaking = overtaken >= slots && !g.arePagesMany(now)
	}
	if g.arePagesMany(now) || !g.mayBeTabs(l, now) {
		return
	}
	if overtaken >= 3*slots {
		l.allowance = max(l.allowance, float64(2*overtaken))
	}
	hasStopped := l.arrived <= 2*l.admitted // a tab sends no poll while its last one waits
	if hasStopped && isAsQuick && t.ahead >= 2*max(slots, l.aheadOfQuickest) {
		// Among few, a costly request can be as quick by chance, so the step is then small.
		ahead, wanted := float64(t.ahead), l.unanswered()+float64(l.waiting)
		l.allowance = max(l.allowance, min(ahead*ahead/float64(slots), 2*wanted))
	}
}

// weighSilence gives more room to a lane whose polls are so long that their answers would come too late.
func (g *Gate) weighSilence(l *lane, now time.Duration) {
	if now-l.lastLong > silence && g.hasManyOverdue(l) && g.mayBeTabs(l, now) {
		g.widen(l, now)
	}
}

// mayBeTabs reports whether a lane's queue waits for long requests that harm no page.
func (g *Gate) mayBeTabs(l *lane, now time.Duration) bool {
	areLong := 4*l.outlasted >= min(l.admitted, 2*g.slots())
	arePagesSlow := l.hasStalledPages || g.havePagesSlowed() && isWithin(g.lastSlowPage, silence, now)
	return l.stands(now) && areLong && !arePagesSlow && !g.hasStuckPage(l, shortestHold, now)
}

// arePagesMany reports whether there are enough pages to judge a lane by. They are the surer sign.
func (g *Gate) arePagesMany(now time.Duration) bool {
	return isWithin(g.lastPages[0], 15*time.Second, now)
}

// pollPatience returns how long a lane of long requests waits. Answers must have time to show what those cost.
func (g *Gate) pollPatience(l *lane, now time.Duration) time.Duration {
	if l.hasStalledPages || g.arePagesMany(now) {
		return LongestHold
	}
	return 2 * LongestHold
}
