package problem

import (
	"slices"
	"sync"
	"time"
)

// maxNews bounds the changes that wait to be announced.
const maxNews = 10_000

// A Change is the beginning or the end of a problem.
type Change struct {
	Problem
	Ended bool
}

// A Table holds the problems that last, across reloads. The zero value is empty, and it is safe
// for concurrent use.
type Table struct {
	mu      sync.Mutex
	lasting []Problem
	news    []Change
}

type key struct {
	site, where, subject string
	kind                 Kind
}

func keyOf(p Problem) key { return key{p.Site, p.Where, p.Subject, p.Kind} }

// Update replaces the problems with those that find returns, and returns them in order, each
// once and with the time when it began. Calls take turns, so that an older finding never replaces a newer.
func (t *Table) Update(now time.Time, find func() []Problem) []Problem {
	t.mu.Lock()
	defer t.mu.Unlock()
	since := make(map[key]time.Time)
	for _, p := range t.lasting {
		since[keyOf(p)] = p.Since
	}
	found, isFound := []Problem{}, make(map[key]bool)
	for _, p := range find() {
		if isFound[keyOf(p)] {
			continue
		}
		isFound[keyOf(p)] = true
		if p.Since = since[keyOf(p)]; p.Since.IsZero() {
			p.Since = now.UTC().Truncate(time.Second)
			t.note(Change{Problem: p})
		}
		found = append(found, p)
	}
	for _, p := range t.lasting {
		if !isFound[keyOf(p)] {
			t.note(Change{p, true})
		}
	}
	Sort(found)
	t.lasting = found
	return slices.Clone(found)
}

func (t *Table) note(c Change) {
	if len(t.news) < maxNews {
		t.news = append(t.news, c)
	}
}

// News returns the changes since the last call.
func (t *Table) News() []Change {
	t.mu.Lock()
	defer t.mu.Unlock()
	news := t.news
	t.news = nil
	return news
}
