package gate

import (
	"time"
)

const (
	// An overload is over when nothing has pressed on the gate for this long.
	calmAfter = 30 * time.Second
	// A search engine is being turned away for as long as its refusals are closer than this.
	engineGap, engineLimit = 10 * time.Minute, time.Hour
	// For this long a click may be the answer to the gate's button, and a trial that gave up is reported.
	recallFor = 10 * time.Minute
)

// A Trouble is something that a site's owner should hear of.
type Trouble uint8

// The troubles.
const (
	Overload       Trouble = iota // the application is full, and requests are being held back
	EnginesRefused                // search engines have been turned away for an hour
	FullOfBrowsers                // browsers fill the application, and there is no button to give them
	FullInReport                  // the application is full, and the mode is report
	NumberUnknown                 // the search had to let everyone in
	troubleCount
)

// news is what a gate has to report. Its times are 0 for never.
type news struct {
	lastPressed, lastButton, lastGaveUp time.Duration
	lastFilled                          time.Duration
	engineSince, lastEngine             time.Duration
	excuse                              Excuse // of the latest request that passed
	fullBeats                           int
	peak                                int
	clicks                              uint64

	since [troubleCount]time.Duration // of those that last
	told  [troubleCount]bool
}

func isWithin(then, limit, now time.Duration) bool { return then > 0 && now-then < limit }

func (n *news) noteRefusal(r Request, now time.Duration) {
	n.lastPressed = now
	if r.Lane == Page {
		n.lastButton = now
	}
	if r.Ranks {
		if !isWithin(n.lastEngine, engineGap, now) {
			n.engineSince = now
		}
		n.lastEngine = now
	}
}

// CountClick counts a press of the button, if the gate may have been the cause.
func (g *Gate) CountClick() {
	now := g.lock()
	defer g.unlock(now)
	if isWithin(g.news.lastButton, recallFor, now) {
		g.news.clicks++
	}
}

// gatherNews finds which troubles there are.
func (g *Gate) gatherNews(now time.Duration) {
	n := &g.news
	for l := range g.lanes {
		if lane := &g.lanes[l]; lane.isFlooded && !g.hasPolls[l] && g.isProved() {
			n.lastPressed = now
		}
	}
	isFull := g.passed() > g.given
	if g.given == 0 {
		isFull = g.search.slowBeats > 0 && g.passed() > int(g.lanes[PassedPage].ceiling)
	}
	if n.fullBeats++; !isFull {
		n.fullBeats = 0
	} else if n.fullBeats >= busyBeats {
		n.lastFilled = now
	}
	isFilled := isWithin(n.lastFilled, calmAfter, now)
	for trouble, lasts := range [troubleCount]bool{
		Overload:       isWithin(n.lastPressed, calmAfter, now) || g.search.proved,
		EnginesRefused: isWithin(n.lastEngine, engineGap, now) && n.lastEngine-n.engineSince >= engineLimit,
		FullOfBrowsers: isFilled && n.excuse == NoChallenge,
		FullInReport:   isFilled && n.excuse == Reporting,
		NumberUnknown:  isWithin(n.lastGaveUp, recallFor, now) && !g.isProved(),
	} {
		if !lasts {
			n.since[trouble] = 0
		} else if n.since[trouble] == 0 {
			n.since[trouble] = now
		}
	}
}

// A Notice says that a trouble has begun or ended.
type Notice struct {
	Trouble Trouble
	Began   bool
	Status  Status
}

// Poll returns the notices since the last call. Requests leave their news here, so that none
// waits for a log or an event.
func (g *Gate) Poll() (notices []Notice) {
	now := g.lock()
	defer g.unlock(now)
	for trouble := range troubleCount {
		if lasts := g.news.since[trouble] > 0; lasts != g.news.told[trouble] {
			g.news.told[trouble] = lasts
			notices = append(notices, Notice{trouble, lasts, g.status(now)})
		}
	}
	return notices
}

// Status is what a gate is doing, and what it has done since the process began.
type Status struct {
	Site       string    `json:"site"`  // or zone
	Slots      int       `json:"slots"` // the number that was given, or last found; 0 if there is neither
	Given      bool      `json:"given"`
	InUse      int       `json:"in_use"`
	Peak       int       `json:"peak"` // the most that were in use
	Waiting    int       `json:"waiting"`
	Wait       float64   `json:"wait"`        // the seconds for which the oldest has waited
	AnswerTime float64   `json:"answer_time"` // the mean seconds of the latest answers
	Overloaded bool      `json:"overloaded"`
	Searching  bool      `json:"searching"`      // a trial is under way, and has proved nothing yet
	GaveUp     bool      `json:"gave_up"`        // the last search let everyone in
	Full       bool      `json:"full"`           // with requests that cannot be held back
	Since      time.Time `json:"since,omitzero"` // of the overload
	TurnedAway uint64    `json:"turned_away"`
	Clicks     uint64    `json:"clicks"`

	Lanes    []LaneStatus `json:"lanes"`
	Troubles []Trouble    `json:"-"`
}

// A LaneStatus is the part of a status that is about one lane.
type LaneStatus struct {
	Lane       string  `json:"lane"`
	Waiting    int     `json:"waiting"`
	Waited     uint64  `json:"waited"`         // requests that then got a slot
	WaitedFor  float64 `json:"waited_seconds"` // in all
	TurnedAway uint64  `json:"turned_away"`
}

// Status returns the gate's status.
func (g *Gate) Status() Status {
	now := g.lock()
	defer g.unlock(now)
	return g.status(now)
}

func (g *Gate) status(now time.Duration) Status {
	s := Status{
		Site: g.name, Slots: max(g.given, g.search.found), Given: g.given > 0, InUse: g.inUse, Peak: g.news.peak,
		Waiting: g.waiting, Wait: g.longestWait(now).Seconds(), AnswerTime: g.search.recent.Seconds(), Clicks: g.news.clicks,
	}
	for kind := Page; kind < laneCount; kind++ {
		l := &g.lanes[kind]
		s.Lanes = append(s.Lanes, LaneStatus{laneNames[kind], l.waiting, l.waited, l.waitedFor.Seconds(), l.turnedAway})
		s.TurnedAway += l.turnedAway
	}
	for trouble := range troubleCount {
		if g.news.since[trouble] > 0 {
			s.Troubles = append(s.Troubles, trouble)
		}
	}
	s.Searching = g.search.isMeasuring() && !g.isProved()
	s.GaveUp = g.news.since[NumberUnknown] > 0
	s.Full = g.news.since[FullOfBrowsers] > 0 || g.news.since[FullInReport] > 0
	if since := g.news.since[Overload]; since > 0 {
		s.Overloaded, s.Since = true, g.epoch.Add(since).UTC().Truncate(time.Second)
	}
	return s
}

// MeanWait returns the mean seconds of those that waited and then got a slot.
func (l LaneStatus) MeanWait() float64 { return l.WaitedFor / float64(max(l.Waited, 1)) }
