package site

import (
	"slices"
	"time"
)

// unseenAfter is how long an age may go unseen before no running process is taken to have it.
const unseenAfter = 10 * time.Minute

// An Age says since when a directive has had a trap on a name. Without a trap, it says since
// when configs have had the directive.
type Age struct {
	AgeKey
	Since   time.Time `json:"since"`
	Removed time.Time `json:"removed,omitzero"` // the last time; if Since is later, it is back
	Seen    time.Time `json:"seen"`             // in a running config

	ours bool // a config of this process had it
}

// An AgeKey says what an age is of.
type AgeKey struct {
	Name string `json:"name"`
	Rank int    `json:"rank,omitempty"`
	Trap string `json:"trap,omitempty"`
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

// TrapAge returns for how long a host's robots.txt has had a trap, or zero if that is not known.
func (s *Site) TrapAge(host, trap string, now time.Time) (age time.Duration) {
	t := s.set.tables
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range s.namesFor(host) {
		if a := t.ages[AgeKey{name, s.rank, trap}]; a.holds() {
			age = max(age, now.Sub(a.Since))
		}
	}
	return age
}

// updateAges notes the running config's names and traps, and those that it has removed.
func (set *Set) updateAges(now time.Time) {
	t := set.tables
	t.mu.Lock()
	defer t.mu.Unlock()
	older := make(map[string][]Age) // than this config, by name
	for _, a := range t.ages {
		if a.holds() && a.Since.Before(set.made) {
			older[a.Name] = append(older[a.Name], a)
		}
	}
	for _, s := range set.sites {
		for _, name := range s.Names {
			s.beginAges(name, older)
		}
	}
	for key, a := range t.ages {
		// Other processes may have other configs. If one of those still has a trap that is taken
		// for removed here, its age starts again, which can only delay a ban.
		isAbandoned := set.byName[key.Name] != nil && a.Seen.Before(later(set.made, now.Add(-unseenAfter)))
		switch {
		case slices.ContainsFunc(set.at(key.Name), key.isAt):
			a.Seen, a.ours = now.Round(0), true
		case a.holds() && (a.ours || isAbandoned):
			a.Removed, a.ours = later(now.Round(0), a.Since), false
		}
		t.ages[key] = a
		if now.Sub(a.Seen) > keptFor {
			delete(t.ages, key)
		}
	}
}

// isAt reports whether a site that serves the key's name still has what the key is of.
func (key AgeKey) isAt(s *Site) bool {
	if key.Trap == "" {
		return s.rank == key.Rank && s.spellsOut(key.Name)
	}
	return s.rank == key.Rank && slices.Contains(s.servedTraps(), key.Trap)
}

// servedTraps returns the traps that crawlers can learn of. The others do not age.
func (s *Site) servedTraps() []string {
	if s.Unserved {
		return nil
	}
	return s.Additions.Traps
}

// beginAges starts a directive's ages on a name, unless they have begun. A directive that is
// new gets the past of those that served its hosts so far, as when a.test gets another port, or
// a block of its own beside *.test. The tables' lock must be held.
func (s *Site) beginAges(name string, older map[string][]Age) {
	t, made := s.set.tables, s.set.made
	begin := func(trap string) Age {
		key := AgeKey{name, s.rank, trap}
		a := t.ages[key]
		if !a.holds() {
			a.AgeKey, a.Since = key, later(made, a.Removed.Add(time.Nanosecond))
		}
		t.ages[key] = a
		return a
	}
	isNew := begin("").Since.Equal(made)
	for _, trap := range s.servedTraps() {
		begin(trap)
	}
	names := append([]string{name}, wider(name)...)
	i := slices.IndexFunc(names, func(name string) bool { return older[name] != nil })
	if !isNew || i < 0 {
		return
	}
	for _, old := range older[names[i]] {
		if own := t.ages[AgeKey{name, s.rank, old.Trap}]; old.Trap != "" && own.holds() && old.Since.After(own.Removed) {
			t.ages[own.AgeKey] = own.merge(Age{Since: old.Since, Removed: own.Removed})
		}
	}
	for _, v := range t.history.of(names[i]) {
		v.name, v.rank = name, noRank
		if v.until.After(made) {
			v.until = made
		}
		t.history.note(v)
	}
}
