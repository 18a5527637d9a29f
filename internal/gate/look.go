package gate

import "time"

// A flooded lane has no allowance, and leaves a worker free, so pages are quick beside it whatever it costs.
// But it may hold only long-polls by now. So now and then it is given a look, which is a small allowance.
// That grows only if pages overtake the requests that it lets in, which therefore hold no worker.
const (
	lookPatience    = 10 * time.Second // of a page, which a look may have slowed
	longestLookWait = 2 * time.Minute
)

// looks is what a lane had when it was last given more room.
type looks struct {
	longAtLook, arrivedAtLook int
	nextLook, lookWait        time.Duration
}

// look takes in a quick page beside a lane that may hold a flood.
func (g *Gate) look(l *lane, took, now time.Duration) {
	isAsUsual := float64(max(took, g.pageTime)) < markedly*float64(g.usualPageTime())
	if !isAsUsual || l.longRequests(now-shortestHold) == 0 {
		return
	}
	overtaken, hasEbbed := l.longRequests(now-took), 3*l.arrived < l.arrivedAtLook
	switch {
	case l.allowance > 0 && overtaken >= g.slots():
		l.longAtLook = min(l.longAtLook, overtaken)
		l.allowance = max(l.allowance, g.leastAllowance(l)+3*float64(overtaken-l.longAtLook))
	case l.allowance == 0 && (now >= l.nextLook || hasEbbed):
		wait := min(max(3*l.lookWait, lookPatience), longestLookWait)
		l.looks = looks{overtaken, l.arrived, now + wait, wait}
		l.harmless = l.unanswered()
		l.allowance = g.leastAllowance(l)
		if pages := &g.lanes[Page]; pages.waiting == 0 {
			g.lookEnds, g.pagesAtLook = now+lookPatience, pages.arrived
		}
	}
}

// leastAllowance is that of a look. It is just enough to fill the application.
func (g *Gate) leastAllowance(l *lane) float64 {
	return max(l.harmless+float64(g.slots()/4), float64(g.slots())) + 1
}

// hasLookHeldPages reports whether pages wait because of a look, and not because they are a flood too.
func (g *Gate) hasLookHeldPages(now time.Duration) bool {
	return now < g.lookEnds && g.lanes[Page].arrived <= 3*g.pagesAtLook+busy
}
