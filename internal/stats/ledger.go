// Package stats counts what was decided.
package stats

import (
	"cmp"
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
	// Whenever twice this many kinds have a detail, the rarer half lose it. No count is lost by that.
	keptDetails = 500
)

// A Kind is a kind of decision. Only its detail is a client's to choose.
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

	Detail
}

// A Detail is what a client said of itself. It must not become a metric's label.
type Detail struct {
	Name string `json:"name,omitempty"` // of a bot outside the catalogue
	Host string `json:"-"`              // if the config does not spell it out
}

// A Series is how often one kind of decision was made.
type Series struct {
	Kind
	Total uint64 `json:"-"`     // since the process began, or in a sum, of its hours
	Hours []Hour `json:"hours"` // of the last week that had any, in order

	latest int64 // the Unix time of its last decision in this process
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
	mu       sync.Mutex
	series   map[Kind]*Series
	detailed []*Series
	recent   [32]*Series // a flood has few kinds, and a kind takes longer to hash than to compare
}

// Add counts a decision.
func (l *Ledger) Add(kind Kind, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.detailed) >= 2*keptDetails {
		l.dropRareDetails(now)
	}
	recent := &l.recent[uint(kind.Line+len(kind.Bot)+len(kind.Name))%uint(len(l.recent))]
	if *recent == nil || (*recent).Kind != kind {
		*recent = l.find(kind)
	}
	s := *recent
	s.latest = now.Unix()
	s.add(Hour{s.latest / 3600, 1})
}

// dropRareDetails moves the counts of the kinds with the rarest details to the same kinds without them.
func (l *Ledger) dropRareDetails(now time.Time) {
	start, ofWeek := WeekStart(now), make(map[*Series]uint64, len(l.detailed))
	for _, s := range l.detailed {
		for _, hour := range s.Hours {
			if !hour.Start().Before(start) {
				ofWeek[s] += hour.Count
			}
		}
	}
	slices.SortFunc(l.detailed, func(a, b *Series) int {
		return cmp.Or(cmp.Compare(ofWeek[b], ofWeek[a]), cmp.Compare(b.latest, a.latest))
	})
	rare := l.detailed[keptDetails:]
	l.detailed = slices.Clone(l.detailed[:keptDetails])
	clear(l.recent[:])
	for _, s := range rare {
		delete(l.series, s.Kind)
		s.Detail = Detail{}
		plain := l.find(s.Kind)
		total := plain.Total + s.Total // which counts more than the hours do
		for _, hour := range s.Hours {
			plain.add(hour)
		}
		plain.Total, plain.latest = total, max(plain.latest, s.latest)
	}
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
				sum.find(part.Kind).add(hour)
			}
		}
	}
	return sum.All()
}

// ForStorage returns counts without what a passing client chose. Only the names of bots that have
// come often stay.
func ForStorage(all []Series, now time.Time) []Series {
	const often = 10
	byName := make(map[string]uint64)
	for _, s := range all {
		byName[s.Name] += s.Total
	}
	all = slices.Clone(all)
	for i := range all {
		if all[i].Host = ""; byName[all[i].Name] < often {
			all[i].Name = ""
		}
	}
	return Sum(all, now)
}

func (l *Ledger) find(kind Kind) *Series {
	s := l.series[kind]
	if s == nil && kind.Detail == (Detail{}) && len(l.series)-len(l.detailed) >= maxKinds {
		kind.Site, kind.RuleKey, kind.RuleValue, kind.Line = Other, "", "", 0
		s = l.series[kind]
	}
	if s != nil {
		return s
	}
	if l.series == nil {
		l.series = make(map[Kind]*Series)
	}
	// Without copies they would hold a request and a file.
	kind.Site, kind.RuleValue = strings.Clone(kind.Site), strings.Clone(kind.RuleValue)
	kind.Name, kind.Host = strings.Clone(kind.Name), strings.Clone(kind.Host)
	s = &Series{Kind: kind}
	l.series[kind] = s
	if kind.Detail != (Detail{}) {
		l.detailed = append(l.detailed, s)
	}
	return s
}

func (s *Series) add(h Hour) {
	s.Total += h.Count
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
		all = append(all, Series{Kind: s.Kind, Total: s.Total, Hours: slices.Clone(s.Hours)})
	}
	return all
}

// Since returns the kinds of decision on a category that were made at or after a time.
func (l *Ledger) Since(start time.Time, category string) (kinds []Kind) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.series {
		if s.latest >= start.Unix() && s.Category == category {
			kinds = append(kinds, s.Kind)
		}
	}
	return kinds
}
