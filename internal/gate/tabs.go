package gate

import "time"

// A site can have many open tabs that poll, and hardly a page to show that this costs nothing. But a tab
// sends no poll while its last one waits, and a poll takes no longer for the many that are ahead of it.
// Costly requests do take longer, since they queue for the workers.

// silence is the time without a long answer after which many long requests are taken to hold no worker.
const silence = 8 * time.Second

// tabs is what a lane's own answers have shown.
type tabs struct {
	quickest    longAnswer
	lastAsQuick time.Duration
	lastLong    time.Duration
}

// A longAnswer is one that took longer than the shortest hold.
type longAnswer struct {
	took  time.Duration
	ahead int
}

// weighLongAnswer gives a lane more room if an answer was as quick as one that had far fewer ahead of it.
func (g *Gate) weighLongAnswer(l *lane, a longAnswer, now time.Duration) {
	l.lastLong = now
	isFirst := l.quickest.took == 0 || now-l.lastAsQuick > allowanceFades
	if isFirst || markedly*float64(a.took) < float64(l.quickest.took) {
		l.quickest = a
	} else if float64(a.took) >= markedly*float64(l.quickest.took) {
		return
	}
	l.lastAsQuick = now
	if slots := max(g.slots(), 1); a.ahead >= 2*max(slots, l.quickest.ahead) && g.mayBeTabs(l, now) {
		// With few ahead of it, a costly request can be as quick by chance. The step is then small.
		wanted := l.unanswered() + float64(l.waiting)
		l.allowance = max(l.allowance, min(float64(a.ahead)*float64(a.ahead)/float64(slots), 2*wanted))
	}
}

// weighSilence gives more room to a lane whose polls are so long that their answers would come too late.
func (g *Gate) weighSilence(l *lane, now time.Duration) {
	if now-l.lastLong > silence && g.hasOnlyPolls(l) && g.mayBeTabs(l, now) {
		g.widen(l, now)
	}
}

// mayBeTabs reports whether a lane's queue is of long requests that stop coming while they wait, and harm no page.
func (g *Gate) mayBeTabs(l *lane, now time.Duration) bool {
	hasStopped, areLong := l.stands(now) && l.arrived <= 2*l.admitted, 4*l.outlasted >= l.admitted
	return hasStopped && areLong && !l.hasStalledPages && !g.hasStuckPage(l, shortestHold, now)
}
