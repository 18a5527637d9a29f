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

// A top finds the most frequent names in bounded memory. Whenever it holds twice
// as many as it keeps, it drops the rarer half, so a count may be too low but is
// never too high.
type top struct {
	keep   int
	counts map[string]*uint64
}

func (t *top) add(name string, times uint64) {
	if n := t.counts[name]; n != nil {
		*n += times
		return
	}
	if t.counts == nil {
		t.counts = make(map[string]*uint64)
	}
	if len(t.counts) >= 2*t.keep {
		for _, c := range t.first(len(t.counts))[t.keep:] {
			delete(t.counts, c.Name)
		}
	}
	t.counts[strings.Clone(name)] = new(times)
}

// first returns up to n names, the most frequent first.
func (t *top) first(n int) []Count {
	all := make([]Count, 0, len(t.counts))
	for name, count := range t.counts {
		all = append(all, Count{name, *count})
	}
	slices.SortFunc(all, func(a, b Count) int { return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Name, b.Name)) })
	return all[:min(n, len(all))]
}
