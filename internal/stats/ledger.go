// Package stats counts what was decided.
package stats

import (
	"slices"
	"strings"
	"sync"
	"time"
)

// Other stands for the bots outside the catalogue, and for sites past the limit.
const Other = "other"

const (
	keptHours = 7 * 24
	// KeptFor is how long the count of an hour is kept.
	KeptFor = keptHours * time.Hour

	// Past maxKinds, decisions are counted without their site and rule. The kinds that
	// are left are bounded by the catalogue.
	maxKinds = 10_000
)

// A Kind is a kind of decision. No part of it is a client's to choose.
type Kind struct {
	Site     string `json:"site"` // as the config names it
	Bot      string `json:"bot"`
	Category string `json:"category"`
	Identity string `json:"identity"`
	Verdict  string `json:"verdict"`
	Reason   string `json:"reason"`
	Enforced bool   `json:"enforced"`

	// The line that caused a refusal.
	RuleKey   string `json:"rule_key,omitempty"`
	RuleValue string `json:"rule_value,omitempty"`
	Line      int    `json:"line,omitempty"`
}

// A Series is how often one kind of decision was made.
type Series struct {
	Kind
	Total uint64 `json:"-"`     // since the process began, or in a sum, of its hours
	Hours []Hour `json:"hours"` // of the last week that had any, in order
}

// An Hour is a count for one hour.
type Hour struct {
	Number int64  `json:"hour"` // since 1970
	Count  uint64 `json:"count"`
}

// Start returns the time at which the hour began.
func (h Hour) Start() time.Time { return time.Unix(h.Number*3600, 0).UTC() }

// A Ledger counts decisions, in all and for each hour of the last week. The zero value
// is empty, and it is safe for concurrent use.
type Ledger struct {
	mu     sync.Mutex
	series map[Kind]*Series
	recent [32]*Series // a flood has few kinds, and a kind takes longer to hash than to compare
}

// Add counts a decision.
func (l *Ledger) Add(kind Kind, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	recent := &l.recent[uint(kind.Line+len(kind.Bot))%uint(len(l.recent))]
	if *recent == nil || (*recent).Kind != kind {
		*recent = l.find(kind)
	}
	s := *recent
	s.Total++
	s.add(Hour{now.Unix() / 3600, 1})
}

// WeekStart returns the start of the earliest hour that is kept.
func WeekStart(now time.Time) time.Time { return Hour{Number: now.Unix()/3600 - keptHours + 1}.Start() }

// Sum adds up the last week of several processes' counts.
func Sum(all []Series, now time.Time) []Series {
	var sum Ledger
	start := WeekStart(now)
	for _, part := range all {
		for _, hour := range part.Hours {
			if !hour.Start().Before(start) {
				s := sum.find(part.Kind)
				s.Total += hour.Count
				s.add(hour)
			}
		}
	}
	return sum.All()
}

func (l *Ledger) find(kind Kind) *Series {
	s := l.series[kind]
	if s == nil && len(l.series) >= maxKinds {
		kind.Site, kind.RuleKey, kind.RuleValue, kind.Line = Other, "", "", 0
		s = l.series[kind]
	}
	if s != nil {
		return s
	}
	if l.series == nil {
		l.series = make(map[Kind]*Series)
	}
	kind.Site, kind.RuleValue = strings.Clone(kind.Site), strings.Clone(kind.RuleValue) // or they would hold a request and a file
	s = &Series{Kind: kind}
	l.series[kind] = s
	return s
}

func (s *Series) add(h Hour) {
	i := len(s.Hours)
	for i > 0 && s.Hours[i-1].Number > h.Number {
		i--
	}
	if i > 0 && s.Hours[i-1].Number == h.Number {
		s.Hours[i-1].Count += h.Count
		return
	}
	s.Hours = slices.Insert(s.Hours, i, h)
	latest := s.Hours[len(s.Hours)-1].Number
	s.Hours = slices.DeleteFunc(s.Hours, func(h Hour) bool { return h.Number <= latest-keptHours })
}

// All returns a copy of the counts.
func (l *Ledger) All() []Series {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := make([]Series, 0, len(l.series))
	for _, s := range l.series {
		all = append(all, Series{s.Kind, s.Total, slices.Clone(s.Hours)})
	}
	return all
}
