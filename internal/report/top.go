package report

import (
	"cmp"
	"slices"
	"strings"
)

// A Count is how often something was seen.
type Count struct {
	Name     string `json:"name"`
	Requests uint64 `json:"requests"`
}

// A Top finds the most frequent names in bounded memory. Whenever it holds twice
// as many as it keeps, it drops the rarer half, so a count may be too low but is
// never too high.
type Top struct {
	Keep   int
	counts map[string]*uint64
}

// Add counts a name.
func (t *Top) Add(name string, times uint64) {
	if n := t.counts[name]; n != nil {
		*n += times
		return
	}
	if t.counts == nil {
		t.counts = make(map[string]*uint64)
	}
	if len(t.counts) >= 2*t.Keep {
		for _, c := range t.First(len(t.counts))[t.Keep:] {
			delete(t.counts, c.Name)
		}
	}
	t.counts[strings.Clone(name)] = new(times)
}

// First returns up to n names, the most frequent first.
func (t *Top) First(n int) []Count {
	all := make([]Count, 0, len(t.counts))
	for name, count := range t.counts {
		all = append(all, Count{name, *count})
	}
	slices.SortFunc(all, func(a, b Count) int { return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Name, b.Name)) })
	return all[:min(n, len(all))]
}

// Merge adds another's counts.
func (t *Top) Merge(other *Top) {
	for _, c := range other.First(len(other.counts)) {
		t.Add(c.Name, c.Requests)
	}
}
