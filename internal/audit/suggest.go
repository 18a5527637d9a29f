package audit

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/axiomhq/hyperloglog"

	"github.com/caddyrobots/caddy-robots/internal/report"
)

const (
	keptShapes, keptMixes = 500, 5000
	maxProtected          = 200_000
	maxSuggestions        = 20

	// A shape looks crawled if it has this many different targets, and few repeats.
	minTargets, maxRepeats = 20, 5
	minShare               = 0.01
	// With this many arrivals from search engines, a log shows where the content is.
	minArrivals = 10
)

// A cost is some requests and the time that they took.
type cost struct {
	requests uint64
	seconds  float64
}

func (c *cost) add(other cost) {
	c.requests, c.seconds = c.requests+other.requests, c.seconds+other.seconds
}
func (c cost) mean() float64 { return c.seconds / float64(max(c.requests, 1)) }

func (c cost) compare(other cost) int {
	return cmp.Or(cmp.Compare(c.seconds, other.seconds), cmp.Compare(c.requests, other.requests))
}

// shapes gathers the open requests by their shapes, in bounded memory. The zero value is empty.
type shapes struct {
	tallies   map[uint64]*tally // by the hash of the shape
	mixes     map[uint64]*mix
	protected map[uint64]bool // the shapes of assets, and of arrivals from search engines
	arrivals  cost
}

// A tally is what is known of one shape.
type tally struct {
	shape
	cost
	alone   uint64 // requests in which it was a script's only parameter, and so named the content
	targets *hyperloglog.Sketch
}

// A mix is the requests that have the same shapes. From mixes it can be told what a shape
// adds to those that were chosen before it.
type mix struct {
	cost
	shapes []uint64
}

var seed = maphash.MakeSeed()

func (s *shapes) add(e *entry) {
	if e.method != http.MethodGet && e.method != http.MethodHead {
		return
	}
	if s.tallies == nil {
		s.tallies, s.mixes, s.protected = make(map[uint64]*tally), make(map[uint64]*mix), make(map[uint64]bool)
	}
	spent, arrived := cost{1, e.Took.Seconds()}, isFromSearch(e.referer)
	if arrived && e.Target != "/" {
		s.arrivals.add(spent)
	}
	if arrived || e.isAsset() {
		for shape := range shapesOf(e.Target) {
			if len(s.protected) < maxProtected {
				s.protected[maphash.Comparable(seed, shape)] = true
			}
		}
		return
	}

	path, query, _ := strings.Cut(e.Target, "?")
	isAlone := !strings.Contains(query, "&") && (path == "/" || strings.Contains(path[strings.LastIndexByte(path, '/')+1:], "."))
	hashes, sum := make([]uint64, 0, maxShapes), uint64(0)
	for shape := range shapesOf(e.Target) {
		hash := maphash.Comparable(seed, shape)
		if slices.Contains(hashes, hash) {
			continue
		}
		t := s.tally(hash, shape)
		t.add(spent)
		t.targets.InsertHash(maphash.String(seed, e.Target))
		if isAlone && shape.isParameter() {
			t.alone++
		}
		hashes, sum = append(hashes, hash), sum+hash
	}
	if s.mixes[sum] == nil {
		prune(s.mixes, keptMixes, func(m *mix) cost { return m.cost })
		s.mixes[sum] = &mix{shapes: slices.Clone(hashes)}
	}
	s.mixes[sum].add(spent)
}

func (s *shapes) tally(hash uint64, shape shape) *tally {
	if s.tallies[hash] == nil {
		prune(s.tallies, keptShapes, func(t *tally) cost { return t.cost })
		shape.word = strings.Clone(shape.word)
		s.tallies[hash] = &tally{shape: shape, targets: hyperloglog.New()}
	}
	return s.tallies[hash]
}

// prune drops all but the costliest entries, once there are twice as many as it keeps.
func prune[V any](table map[uint64]V, keep int, costOf func(V) cost) {
	if len(table) >= 2*keep {
		for _, key := range slices.SortedFunc(maps.Keys(table), func(a, b uint64) int { return costOf(table[b]).compare(costOf(table[a])) })[keep:] {
			delete(table, key)
		}
	}
}

// maySuggest reports whether a shape looks crawled, and surely is not the site's content.
func (s *shapes) maySuggest(hash uint64, t *tally) bool {
	switch targets := t.targets.Estimate(); {
	case s.protected[hash] || len(s.protected) >= maxProtected || targets < minTargets || t.requests > maxRepeats*targets:
		return false
	case t.isView():
		return true
	case t.isParameter():
		return !contentWords[strings.ToLower(t.word)] && t.alone == 0
	}
	return s.arrivals.requests >= minArrivals && t.mean() >= s.arrivals.mean()
}

// suggest chooses the shape that saves most, again and again.
func (s *shapes) suggest(seconds float64, requests uint64) []report.Suggestion {
	maps.DeleteFunc(s.tallies, func(hash uint64, t *tally) bool { return !s.maySuggest(hash, t) })
	chosen := []report.Suggestion{}
	for len(chosen) < maxSuggestions {
		best, saved := s.costliest()
		next := report.Suggestion{Requests: saved.requests, Seconds: saved.seconds, Share: float64(saved.requests) / float64(max(requests, 1))}
		if seconds > 0 {
			next.Share = saved.seconds / seconds
		}
		if next.Share < minShare {
			break
		}
		next.Pattern, next.Targets = s.tallies[best].pattern(), min(s.tallies[best].targets.Estimate(), saved.requests)
		chosen = append(chosen, next)
		maps.DeleteFunc(s.mixes, func(_ uint64, m *mix) bool { return slices.Contains(m.shapes, best) })
	}
	return chosen
}

// costliest returns the shape that the remaining requests spend most on. Of equals it
// prefers a known view, and then the narrower pattern.
func (s *shapes) costliest() (best uint64, saved cost) {
	costs := make(map[uint64]*cost)
	for _, key := range slices.Sorted(maps.Keys(s.mixes)) { // in one order, so that equal sums are equal
		for _, hash := range s.mixes[key].shapes {
			if s.tallies[hash] != nil {
				costs[hash] = cmp.Or(costs[hash], new(cost))
				costs[hash].add(s.mixes[key].cost)
			}
		}
	}
	rank := func(hash uint64) string {
		t := s.tallies[hash]
		return fmt.Sprintf("%t %03d %s", t.isView(), len(t.pattern()), t.pattern())
	}
	for hash, c := range costs {
		if order := c.compare(saved); order > 0 || order == 0 && rank(hash) > rank(best) {
			best, saved = hash, *c
		}
	}
	return best, saved
}
