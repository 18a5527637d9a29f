package gate

import "time"

// Between trials, the search learns what is usual for the application, and so when to suspect an overload.

func (s *search) isSlow() bool { return s.recent > max(2*s.quiet.mean, noticeable) }

// cached returns the time below which an answer may have come from a cache.
func (s *search) cached() time.Duration { return min(s.costlyPage.mean, noticeable) / 2 }

// isUsual reports whether a page took as long as on the quiet site. That shows that the application
// had room, however many slow pages it had. A much quicker one may have come from a cache.
func (s *search) isUsual(took time.Duration) bool {
	return took > max(s.quietPage.mean/3, s.cached(), 10*time.Millisecond) && float64(took) < markedly*float64(s.quietPage.mean)
}

// learn takes in an answer for what is usual. held says that its request still had its slot.
func (g *Gate) learn(t *Ticket, took, now time.Duration, held bool) {
	s := &g.search
	if held {
		s.sum, s.count = s.sum+took, s.count+1
	}
	if held && t.company < busy && s.phase == watching {
		s.quiet.add(took)
	}
	// A gate that was made during a flood has seen no quiet page until it has found the number.
	isUnqueued := s.phase == watching || s.phase == resting && t.company <= s.slots
	if held && t.company < busy && isUnqueued && t.Lane.isForPages() && g.mayLearnFromPages(now) {
		s.noteQuietPage(took)
	}
	if s.phase == watching && t.Lane.isForPages() && s.isUsual(took) {
		s.usualCount++
		if page := &g.lanes[Page]; !g.havePagesSlowed() {
			page.ceiling = max(page.ceiling, 2*float64(min(t.company, page.inUse)))
		}
	}
}

// noteQuietPage takes in the time of a page. A few very slow ones must not move the averages much.
func (s *search) noteQuietPage(took time.Duration) {
	if took >= s.quietPage.mean {
		s.costlyPage.add(min(took, max(2*s.costlyPage.mean, noticeable)))
	}
	if took > max(s.cached(), 10*time.Millisecond) {
		s.uncachedPage.add(min(took, max(2*s.uncachedPage.mean, outlier)))
	}
	s.quietPage.add(min(took, max(2*s.quietPage.mean, outlier)))
}

// watch keeps up with what is usual, and begins a trial if the application has long been slow and busy.
// A crowd that waits for its answers never reaches a ceiling.
func (g *Gate) watch(now time.Duration) {
	s := &g.search
	hadRoom := 8*s.usualCount > s.count
	if s.count > 0 {
		s.recent, s.sum, s.count, s.usualCount = s.sum/time.Duration(s.count), 0, 0, 0
		if s.recent < s.quiet.mean {
			s.quiet.add(s.recent)
		}
	}
	if s.slowBeats++; g.demand() < busy || !s.isSlow() || hadRoom {
		s.slowBeats, s.nextSlowBeats = 0, 0
	}
	if g.given > 0 || s.phase != watching {
		return
	}
	for i := range g.lanes {
		l := &g.lanes[i]
		if s.slowBeats == 0 {
			l.usual += (float64(l.inUse) - l.usual) / 10
		}
		l.ceiling = max(minCeiling, 4*l.usual, min(l.ceiling, max(0.995*l.ceiling, 2*float64(l.inUse))))
	}
	if lane := g.busiestLane(now); s.slowBeats >= max(busyBeats, s.nextSlowBeats) && g.lanes[lane].inUse >= g.inUse/3 {
		s.nextSlowBeats = min(2*s.slowBeats, s.slowBeats+600)
		g.beginTrial(lane, g.inUse*2/5, now)
		s.maxDemand = g.inUse * 3 / 2
	}
}
