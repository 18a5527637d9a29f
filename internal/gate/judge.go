package gate

import "time"

// judgeLevel goes on from a level that has been measured.
func (g *Gate) judgeLevel(now time.Duration) {
	s := &g.search
	this := s.sample
	switch s.phase {
	case atK:
		g.tryDouble(this, now)
	case at2K:
		if this.isSlowerThan(s.first) && this.mean() > noticeable.Seconds() {
			s.doubled = this
			g.beginLevel(atKAgain, s.k, now)
			return
		}
		if isUnmoved := this.typical() < 1.1*s.first.typical(); isUnmoved && !s.proved {
			s.quiet.mean = max(s.quiet.mean, s.recent)
		}
		s.k *= 2
		g.tryDouble(this, now)
	case atKAgain:
		g.judgeReturn(this, now)
	default:
		g.judgeDescent(this, now)
	}
}

// tryDouble takes a sample as the first level's, and goes on to the second.
func (g *Gate) tryDouble(first sample, now time.Duration) {
	s := &g.search
	s.first, s.firstEnded, s.demand, s.arrivals, s.answers, s.output = first, now, g.demand(), 0, 0, 0
	g.beginLevel(at2K, 2*s.k, now)
}

// judgeReturn goes on from the third level.
func (g *Gate) judgeReturn(this sample, now time.Duration) {
	s := &g.search
	s.rate = s.output / (now - s.firstEnded).Seconds()
	isGrowing := float64(s.arrivals) > growing*float64(s.answers) || 2*g.demand() > 3*s.demand
	switch {
	case !s.doubled.isSlowerThan(this):
		s.k *= 2
		g.beginLevel(atK, s.k, now)
	case s.proved && this.mean() < markedly*s.floor:
		g.rest(min(s.floor, (this.mean()+s.first.mean())/2), now)
	case s.proved:
		s.previous = this
		g.beginLevel(descending, s.k/2, now)
	case !isGrowing && (s.slowBeats < busyBeats || 5*g.demand() < 4*s.demand):
		g.tryDouble(this, now) // it may be a burst that is being worked off
	default:
		// A steady crowd that grows when it is held back is one that the application was keeping up with.
		if s.maxDemand = 0; !isGrowing && g.longestWait(now) < Page.patience() {
			s.maxDemand = g.demand() * 3 / 2
		}
		s.previous = this
		g.beginLevel(descending, (s.k+2)/4, now)
	}
}

// judgeDescent goes on from a level below k.
func (g *Gate) judgeDescent(this sample, now time.Duration) {
	s := &g.search
	if !s.proved && !s.previous.isSlowerThan(this) {
		s.k *= 2
		g.tryDouble(s.doubled, now)
		return
	}
	s.proved = true
	// While requests queue in the application, fewer slots give as many answers.
	if stillQueues := this.slots()/this.mean() > idling*s.rate; stillQueues && s.slots > 1 {
		g.beginLevel(descending, max(s.slots/4, min(s.slots/2, 2)), now)
		return
	}
	g.rest(this.mean(), now)
}

// rest holds the gate at the number that follows from the seconds of an answer that did not queue.
func (g *Gate) rest(floor float64, now time.Duration) {
	s := &g.search
	g.beginLevel(resting, int(s.rate*floor+0.25), now)
	s.floor, s.found = floor, s.slots
}
