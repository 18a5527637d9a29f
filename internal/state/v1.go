package state

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/stats"
)

// contentsV1 is what a record of version 1 holds. Its writer may still run.
type contentsV1 struct {
	Since  time.Time                       `json:"since"`
	Counts []stats.Series                  `json:"counts"`
	Lines  []challenge.LineStatus          `json:"lines"`
	Bans   []*bans.Ban                     `json:"bans"`
	Traps  map[string]map[string]time.Time `json:"traps"` // by "a.test, b.test on :443", then by path
	Sites  *site.Saved                     `json:"sites"`
}

// mergeV1 merges a record of version 1 as one of version 2.
func (s *State) mergeV1(old *contentsV1, saved time.Time) {
	c := &contents{Bans: old.Bans, Sites: cmp.Or(old.Sites, new(site.Saved))}
	// A process of version 1 takes over the counts and bans of the one before it, and with them
	// the time of its start. So that time says whose they are.
	r := &run{Process: "v1 " + old.Since.UTC().Format(time.RFC3339Nano), Started: old.Since, Saved: saved, Counts: old.Counts, Lines: old.Lines}
	for _, ban := range old.Bans {
		if ban != nil {
			// It has no date. Seconds in place of milliseconds put it before any that has one.
			ban.Changed, r.BanEnds = ban.Until.Unix(), append(r.BanEnds, ban.Until.UnixNano())
		}
	}
	slices.Sort(r.BanEnds)
	for handler, traps := range old.Traps {
		names, _, _ := strings.Cut(handler, " on ")
		for name := range strings.SplitSeq(names, ", ") {
			for trap, laid := range traps {
				c.Sites.Ages = append(c.Sites.Ages, site.Age{AgeKey: site.AgeKey{Name: name, Trap: trap}, Since: laid, Seen: saved})
			}
		}
	}
	s.merge(c, saved)

	// A ban that was lifted is just left out of the next save.
	earlier, later := s.runs.merge(r)
	for _, ban := range s.Bans.Changes(time.Now()) {
		if ban.Changed == ban.Until.Unix() && earlier.has(ban) && !later.has(ban) {
			lifted := *ban
			lifted.Lifted = true
			s.Bans.Merge(lifted, time.Now())
		}
	}
}

func (r *run) has(ban *bans.Ban) bool {
	_, found := slices.BinarySearch(r.BanEnds, ban.Until.UnixNano())
	return found
}
