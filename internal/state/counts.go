package state

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/stats"
)

// maxRunsSize bounds the counts of other processes, in units of one hour's count. Past it, those
// that ran longest ago leave the report early.
const maxRunsSize = 1_000_000

// A run is what one process has counted. Only that process adds to it, so of two copies the
// later has the larger counts, and a merge takes that one. It is never changed.
type run struct {
	Process string                 `json:"process"`
	Started time.Time              `json:"started"`
	Saved   time.Time              `json:"saved"`
	Counts  []stats.Series         `json:"counts"`
	Lines   []challenge.LineStatus `json:"lines"`

	// BanEnds names the bans of a process of version 1, without keeping their addresses.
	BanEnds []int64 `json:"ban_ends,omitempty"`
}

func (r *run) size() int {
	const perKind = 10
	size := perKind*(len(r.Counts)+len(r.Lines)) + len(r.BanEnds)
	for _, series := range r.Counts {
		size += len(series.Hours)
	}
	return size
}

// runs is the table of other processes' counts. It is safe for concurrent use.
type runs struct {
	self    string // this process
	started time.Time

	mu        sync.Mutex
	saved     time.Time // of this process's latest copy
	byProcess map[string]*run
}

// merge takes in a copy of a run, and returns it and the one that was held, in order of time.
func (t *runs) merge(r *run) (earlier, later *run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	earlier, later = r, cmp.Or(t.byProcess[r.Process], r)
	if r.Saved.After(later.Saved) {
		earlier, later = later, r
	}
	if r.Process != t.self && earlier.size()+later.size() > 0 {
		t.byProcess[r.Process] = later
	}
	return earlier, later
}

// all returns the runs, the latest first, and forgets those that are too old or too many.
func (t *runs) all(now time.Time) (kept []*run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	latestFirst := func(a, b *run) int { return cmp.Or(b.Saved.Compare(a.Saved), cmp.Compare(a.Process, b.Process)) }
	size := 0
	for _, r := range slices.SortedFunc(maps.Values(t.byProcess), latestFirst) {
		if size += r.size(); size > maxRunsSize && kept != nil || now.Sub(r.Saved) > stats.KeptFor {
			delete(t.byProcess, r.Process)
		} else {
			kept = append(kept, r)
		}
	}
	return kept
}

// ownRun returns this process's counts, dated after their last copy even if the clock has gone back.
func (s *State) ownRun(now time.Time) *run {
	t := &s.runs
	t.mu.Lock()
	defer t.mu.Unlock()
	t.saved = t.saved.Add(time.Nanosecond)
	if now = now.Round(0); now.After(t.saved) {
		t.saved = now
	}
	return &run{Process: t.self, Started: t.started, Saved: t.saved, Counts: s.Ledger.All(), Lines: s.Challenges.Status()}
}

// Counts are what all the processes on a storage have counted in the last week.
type Counts struct {
	Since  time.Time
	Series []stats.Series
	Lines  []challenge.LineStatus
}

// Counts adds up the counts of this process and of the others.
func (s *State) Counts(now time.Time) Counts {
	own := s.ownRun(now)
	since, series, lines := own.Started, own.Counts, [][]challenge.LineStatus{}
	for _, r := range s.runs.all(now) {
		if r.Started.Before(since) {
			since = r.Started
		}
		series, lines = append(series, r.Counts...), append(lines, r.Lines)
	}
	if since.Before(stats.WeekStart(now)) {
		since = stats.WeekStart(now)
	}
	return Counts{since, stats.Sum(series, now), challenge.SumLines(own.Lines, slices.Concat(lines...))}
}
