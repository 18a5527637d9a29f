package challenge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A Notice says that the crawl of a line has begun, or if the line is not crawled, that it has ended.
type Notice struct {
	Host string
	LineStatus
	Problem problem.Problem
}

func (s *State) notify(n Notice) {
	if len(s.notices) < maxUnreadNotice {
		s.notices = append(s.notices, n)
	}
}

// Poll ends the crawls that are over, and returns the news since the last call.
// Requests leave their news here, so that none waits for a log or an event.
func (s *State) Poll(now time.Time) []Notice {
	s.mu.Lock()
	defer s.mu.Unlock()
	for l := range s.crawled {
		s.setCrawled(l, l.exceeds(l.limit, now.Sub(s.epoch)))
	}
	notices := s.notices
	s.notices = nil
	return notices
}

// Problems returns the crawls, and the lines whose button people have seen in this hour or the last.
func (s *State) Problems(now time.Time) (all []problem.Problem) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for l := range s.crawled {
		all = append(all, l.total.crawl())
	}
	for _, t := range s.totals {
		if t.advance(now); t.thisHour.plus(t.before).hitsPeople() {
			all = append(all, problem.Problem{
				Site: t.site, Kind: problem.PeopleSeeButton, Subject: t.pattern, Fix: t.except(),
				Problem: fmt.Sprintf("most pages on %s are clicked, so those who see the button are people", t.describe()),
			})
		}
	}
	return all
}

func (t *total) crawl() problem.Problem {
	p := problem.Problem{
		Site: t.site, Kind: problem.Crawl, Subject: t.pattern, LoggedByFinder: true,
		Problem: "a crawl has begun on " + t.describe() + ", so browsers must press the button there",
		Fix:     "nothing, if these are scrapers; if they are your visitors, " + t.except(),
	}
	if t.isReport {
		p.Problem, p.Fix = "a crawl has begun on "+t.describe()+", and under mode report nothing stops it", "remove mode report"
	}
	return p
}

func (t *total) rule() string     { return robots.Rule{Value: t.pattern}.String() }
func (t *total) describe() string { return fmt.Sprintf("line %d (%s)", t.line, t.rule()) }
func (t *total) except() string   { return `add "except ` + t.pattern + `" to the challenge block` }

// A LineStatus is what has happened on one Disallow line.
type LineStatus struct {
	Site      string `json:"site"`
	Rule      string `json:"rule"`
	Line      int    `json:"line"`
	Crawled   bool   `json:"crawled"`
	Shown     uint64 `json:"shown"`      // pages, with those of WouldShow
	WouldShow uint64 `json:"would_show"` // pages that were only reported
	Clicks    uint64 `json:"clicks"`
	Advice    string `json:"advice,omitempty"`
}

// ReallyShown returns the number of pages that someone got.
func (l LineStatus) ReallyShown() uint64 { return l.Shown - l.WouldShow }

func (t *total) status(crawled bool) LineStatus {
	s := LineStatus{Site: t.site, Rule: t.rule(), Line: t.line, Crawled: crawled, Shown: t.shown, WouldShow: t.wouldShow, Clicks: t.clicks}
	if t.hitsPeople() {
		s.Advice = t.except()
	}
	return s
}

// Status returns the lines on which this process has shown pages or had clicks.
func (s *State) Status() []LineStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	crawled := make(map[*total]bool)
	for l := range s.crawled {
		for _, t := range l.totals {
			crawled[t] = true
		}
	}
	all := []LineStatus{}
	for _, t := range s.totals {
		if t.shown+t.clicks > 0 {
			all = append(all, t.status(crawled[t]))
		}
	}
	return all
}

// SumLines adds the counts of other processes, the latest first, to this one's. It returns the
// busiest line first. Only this process knows whether a line is being crawled.
func SumLines(own, others []LineStatus) []LineStatus {
	sums, crawled := make(map[totalKey]*total), make(map[*total]bool)
	for i, l := range slices.Concat(own, others) {
		key := totalKey{l.Site, strings.TrimPrefix(l.Rule, robots.Rule{}.String())}
		if sums[key] == nil {
			sums[key] = &total{totalKey: key, line: l.Line}
		}
		t := sums[key]
		t.counts, t.wouldShow = t.plus(counts{l.Shown, l.Clicks}), t.wouldShow+l.WouldShow
		if l.Crawled && i < len(own) {
			crawled[t] = true
		}
	}
	all := []LineStatus{}
	for _, t := range sums {
		if t.shown > 0 {
			all = append(all, t.status(crawled[t]))
		}
	}
	slices.SortFunc(all, func(a, b LineStatus) int {
		return cmp.Or(cmp.Compare(b.Shown, a.Shown), cmp.Compare(a.Site, b.Site), cmp.Compare(a.Rule, b.Rule))
	})
	return all
}
