package gate

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// A Table holds a process's gates by name, so that they outlast a reload. The zero value is empty,
// and it is safe for concurrent use.
type Table struct {
	mu    sync.Mutex
	gates map[string]*Gate
}

// Get returns the gate of a name. If there is none, it is made with a number of slots.
func (t *Table) Get(name string, slots int) *Gate {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.gates == nil {
		t.gates = make(map[string]*Gate)
	}
	if t.gates[name] == nil {
		t.gates[name] = New(name, slots)
	}
	return t.gates[name]
}

// Keep makes these the table's gates, each with its number. One that is dropped still serves those who wait at it.
// It will not be polled again, so the notice that ends its overload is returned.
func (t *Table) Keep(numbers map[*Gate]int) (ended []Notice) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, g := range t.gates {
		if _, isKept := numbers[g]; !isKept && g.Status().Overloaded {
			ended = append(ended, Notice{Trouble: Overload, Status: g.Status()})
		}
	}
	t.gates = make(map[string]*Gate)
	for g, slots := range numbers {
		g.SetSlots(slots)
		t.gates[g.name] = g
	}
	return ended
}

// All returns the gates in the order of their names.
func (t *Table) All() []*Gate {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(maps.Values(t.gates), func(a, b *Gate) int { return strings.Compare(a.name, b.name) })
}
