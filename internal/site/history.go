package site

import (
	"slices"
	"sync"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/cache"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
)

const (
	maxVersions     = 16 // for one name and rank
	maxHistories    = 10_000
	maxHistoryBytes = 128 << 20
)

// noRank is the rank of a version that no directive can have in force.
const noRank = -1

// A version is rules that were in force as late as until. That stays true whatever becomes of
// the config or the process that noted it.
type version struct {
	*snapshot.Rules
	name     string
	rank     int // of the directive that had them
	until    time.Time
	fleeting bool // its host may be made up, so it is not stored
}

// history is the table of the rules that crawlers may still hold. It is safe for concurrent use.
type history struct {
	mu     sync.Mutex
	byName *cache.Cache[string, []version] // a slice is never changed
}

func newHistory() *history {
	return &history{byName: cache.New[string, []version](maxHistories, maxHistoryBytes)}
}

func (h *history) note(v version) {
	h.mu.Lock()
	defer h.mu.Unlock()
	all, _ := h.byName.Get(v.name)
	versions := slices.DeleteFunc(slices.Clone(all), func(held version) bool { return held.rank != v.rank })
	others := slices.DeleteFunc(slices.Clone(all), func(held version) bool { return held.rank == v.rank })
	i := slices.IndexFunc(versions, func(held version) bool { return held.SameRules(v.File) })
	if i < 0 {
		versions = append(versions, v)
	} else if held := &versions[i]; v.until.After(held.until) {
		held.until, held.fleeting = v.until, held.fleeting && v.fleeting
	}
	slices.SortStableFunc(versions, func(a, b version) int { return a.until.Compare(b.until) })
	if len(versions) > maxVersions {
		// In a run of quick edits, drop the one that was in force most briefly:
		// the fewest crawlers can have read it.
		briefest := 1
		for i := 2; i < len(versions)-1; i++ {
			if versions[i].until.Sub(versions[i-1].until) < versions[briefest].until.Sub(versions[briefest-1].until) {
				briefest = i
			}
		}
		versions = slices.Delete(versions, briefest, briefest+1)
	}
	versions = append(versions, others...)
	size := len(v.name)
	for _, v := range versions {
		size += v.Size()
	}
	h.byName.Set(v.name, versions, size)
}

func (h *history) of(name string) []version {
	h.mu.Lock()
	defer h.mu.Unlock()
	versions, _ := h.byName.Get(name)
	return versions
}

func (h *history) all() []version {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Concat(h.byName.Values()...)
}

// Earlier returns the rules that a host had at some time after start, and has no longer. It
// does not matter which of its directives had them, since this one may have taken that place.
func (s *Site) Earlier(host string, start time.Time) (earlier []*snapshot.Rules) {
	if s.set.tables.Restoring.Load() {
		return []*snapshot.Rules{snapshot.Empty}
	}
	for _, name := range s.namesFor(host) {
		for _, v := range s.set.tables.history.of(name) {
			if v.until.After(start) && !slices.ContainsFunc(s.set.at(name), v.isInForceAt) {
				earlier = append(earlier, v.Rules)
			}
		}
	}
	return earlier
}

func (v version) isInForceAt(s *Site) bool {
	if s.rank != v.rank {
		return false
	}
	c := s.view.current.Load()
	if s.IsOwn() {
		h := s.set.tables.hosts.peek(hostKey{v.name, s.TLS, s.Server})
		if h == nil {
			return false
		}
		c = h.composition(s.rank)
	}
	return s.readable(c) != nil && s.readable(c).SameRules(v.File)
}
