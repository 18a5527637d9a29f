package site

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// unseenAfter is how long an age may go unseen before no running process is taken to have it.
const unseenAfter = 10 * time.Minute

// An Age says since when a trap has been on a name. Without a trap, it says since when configs
// have had the name.
type Age struct {
	Name    string    `json:"name"`
	Trap    string    `json:"trap,omitempty"`
	Since   time.Time `json:"since"`
	Removed time.Time `json:"removed,omitzero"` // the last time; if Since is later, it is back
	Seen    time.Time `json:"seen"`             // in a running config

	ours bool // a config of this process had it
}

func (a Age) holds() bool { return a.Since.After(a.Removed) }

// merge returns the age that knows of the later removal, or else the older of the two.
func (a Age) merge(b Age) Age {
	bWins := b.Since.Before(a.Since)
	if !a.Removed.Equal(b.Removed) {
		bWins = b.Removed.After(a.Removed)
	} else if a.holds() != b.holds() {
		bWins = b.holds()
	}
	if bWins {
		a.Since, a.Removed = b.Since, b.Removed
	}
	a.Seen = later(a.Seen, b.Seen)
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

type ageKey struct{ name, trap string }

// ages is the table of ages. Only configs add to it, and what none has had for a month leaves.
// The zero value is empty, and it is safe for concurrent use.
type ages struct {
	mu    sync.Mutex
	byKey map[ageKey]Age
}

func (t *ages) merge(a Age) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if held, ok := t.byKey[ageKey{a.Name, a.Trap}]; ok {
		a = held.merge(a)
	}
	t.set(a)
}

// set needs t.mu to be held.
func (t *ages) set(a Age) {
	if t.byKey == nil {
		t.byKey = make(map[ageKey]Age)
	}
	t.byKey[ageKey{a.Name, a.Trap}] = a
}

func (t *ages) all() []Age {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.byKey))
}

// TrapAge returns for how long a host's robots.txt has had a trap, or zero if that is not known.
func (s *Site) TrapAge(host, trap string, now time.Time) (age time.Duration) {
	t := &s.set.tables.ages
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range s.namesFor(host) {
		if a := t.byKey[ageKey{name, trap}]; a.holds() {
			age = max(age, now.Sub(a.Since))
		}
	}
	return age
}

// UpdateAges notes the running config's names and traps, and those that it has removed. It is
// called again after each merge, which may bring news of both.
func (set *Set) UpdateAges(now time.Time) {
	now = now.Round(0)
	t := &set.tables.ages
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, sites := range set.byName {
		set.noteAge(ageKey{name, ""})
		for _, s := range sites {
			for _, trap := range s.Additions.Traps {
				set.noteAge(ageKey{name, trap})
			}
		}
	}
	for name := range set.byName {
		set.inherit(name)
	}
	for key, a := range t.byKey {
		// Another process on this storage may have a different config, and what it has stays.
		isAbandoned := set.byName[key.name] != nil && a.Seen.Before(later(set.made, now.Add(-unseenAfter)))
		switch {
		case set.has(key):
			a.Seen, a.ours = now, true
		case a.holds() && (a.ours || isAbandoned):
			a.Removed, a.ours = later(now, a.Since), false
		case now.Sub(a.Seen) > keptFor:
			delete(t.byKey, key)
			continue
		}
		t.set(a)
	}
}

// has reports whether the config has a name, or serves a trap to the hosts of a name.
func (set *Set) has(key ageKey) bool {
	if key.trap == "" {
		return set.byName[key.name] != nil
	}
	return slices.ContainsFunc(set.at(key.name), func(s *Site) bool { return slices.Contains(s.Additions.Traps, key.trap) })
}

// noteAge starts an age, unless it has begun. The table's lock must be held.
func (set *Set) noteAge(key ageKey) {
	t := &set.tables.ages
	if a := t.byKey[key]; !a.holds() {
		t.set(Age{Name: key.name, Trap: key.trap, Since: later(set.made, a.Removed.Add(time.Nanosecond)), Removed: a.Removed})
	}
}

// inherit gives a name that is new in this config the past of the wider name that has served
// its hosts so far, as when a.test gets a block of its own beside *.test. The table's lock must
// be held.
func (set *Set) inherit(name string) {
	t := &set.tables.ages
	isNew := t.byKey[ageKey{name, ""}].Since.Equal(set.made)
	candidates := wider(name)
	i := slices.IndexFunc(candidates, func(name string) bool {
		a := t.byKey[ageKey{name, ""}]
		return a.holds() && a.Since.Before(set.made)
	})
	if !isNew || i < 0 {
		return
	}
	for _, s := range set.byName[name] {
		for _, trap := range s.Additions.Traps {
			own, old := t.byKey[ageKey{name, trap}], t.byKey[ageKey{candidates[i], trap}]
			if old.holds() && old.Since.Before(own.Since) && old.Since.After(own.Removed) {
				own.Since = old.Since
				t.set(own)
			}
		}
	}
	for _, v := range set.tables.history.of(candidates[i]) {
		if v.name, v.rank = name, noRank; v.until.After(set.made) {
			v.until = set.made
		}
		set.tables.history.note(v)
	}
}
