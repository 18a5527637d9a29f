package site

import (
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/ownfile"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/robots"
)

const (
	maxSavedText    = 16 << 20 // bytes
	maxSavedUnnamed = 1000
	// Earlier rules and ages are stored for as long as anyone might set grace to.
	keptFor = 30 * 24 * time.Hour

	addedMark = "# Added by caddy-robots"
)

// Saved is the tables as they are stored.
type Saved struct {
	// Parts are the pieces that the texts are made of. Sites share the lines that a config adds.
	Parts    [][]byte       `json:"parts"`
	Files    []SavedFile    `json:"files"`
	Versions []SavedVersion `json:"versions"`
	Ages     []Age          `json:"ages"`

	index map[string]int // of the parts
	size  int
}

// A SavedFile is a copy of a host's own file. Its text is empty if the host has it no more.
type SavedFile struct {
	Host    string    `json:"host"`
	TLS     bool      `json:"tls"`
	Server  string    `json:"server,omitempty"` // only if several answer for the host
	Text    []int     `json:"text"`             // indexes of parts
	Fetched time.Time `json:"fetched"`
}

// A SavedVersion is rules that were in force.
type SavedVersion struct {
	Host  string    `json:"host"` // or a pattern
	Rank  int       `json:"rank,omitempty"`
	Text  []int     `json:"text"`
	Until time.Time `json:"until"`
}

// add returns the parts of a text, or nil if there is no more room.
func (s *Saved) add(text string) []int {
	numbers := []int{}
	for part := range strings.SplitAfterSeq(text, addedMark) {
		n, ok := s.index[part]
		if !ok {
			if s.size+len(part) > maxSavedText {
				return nil
			}
			n, s.size = len(s.Parts), s.size+len(part)
			s.Parts, s.index[part] = append(s.Parts, []byte(part)), n
		}
		numbers = append(numbers, n)
	}
	return numbers
}

// text joins parts again. It reports false for numbers that a damaged record has.
func (s *Saved) text(numbers []int) (string, bool) {
	var b strings.Builder
	for _, n := range numbers {
		if n < 0 || n >= len(s.Parts) || b.Len() > maxSavedText {
			return "", false
		}
		b.Write(s.Parts[n])
	}
	return b.String(), true
}

// compileInParts is Compile for rules that may end in a listing which other sites have too.
// listings holds those that it has compiled, by their text.
func compileInParts(text string, listings map[string]*robots.File) *snapshot.Rules {
	return snapshot.Intern(text, func(text string) *robots.File {
		if head, rest, ok := strings.Cut(text, "\n"+addedMark); ok {
			if listings[rest] == nil {
				listings[rest] = snapshot.Compile(addedMark + rest).File
			}
			if joined := snapshot.Parse(head).Join(listings[rest]); joined != nil && joined.Text() == text {
				return joined
			}
		}
		return snapshot.Parse(text)
	})
}

// An Inventory is what is worth storing of the tables. It is cheap to take, since it copies no text.
type Inventory struct {
	copies           []fileCopy
	inForce, earlier []version
	ages             []Age
}

type fileCopy struct {
	*host
	rules   *snapshot.Rules
	fetched time.Time
}

// Inventory returns what is worth storing. That includes what this config has no use for, since
// it may come from a record that is about to be deleted.
func (set *Set) Inventory(now time.Time) *Inventory {
	var named, unnamed []fileCopy
	for _, h := range set.tables.hosts.all() {
		state := h.file.State()
		isKnown := state.Copy.Rules != nil || state.Copy.Kind == ownfile.Moved
		if !h.isReal() || !state.WasGood || !isKnown || now.Sub(state.Fetched) >= ownfile.KeepFor {
			continue
		}
		c := fileCopy{h, snapshot.Empty, state.Fetched}
		if state.Copy.Kind == ownfile.Found {
			c.rules = state.Copy.Rules
		}
		if h.named.Load() {
			named = append(named, c)
		} else {
			unnamed = append(unnamed, c)
		}
	}
	slices.SortFunc(unnamed, func(a, b fileCopy) int { return b.fetched.Compare(a.fetched) })
	inv := &Inventory{copies: append(named, unnamed[:min(len(unnamed), maxSavedUnnamed)]...), ages: set.tables.ages.all()}

	hosts := make([]*host, len(inv.copies))
	for i, c := range inv.copies {
		hosts[i] = c.host
	}
	inv.inForce = set.inForce(hosts, now)
	inv.earlier = slices.DeleteFunc(set.tables.history.all(), func(v version) bool { return v.fleeting || now.Sub(v.until) > keptFor })
	slices.SortFunc(inv.earlier, func(a, b version) int { return b.until.Compare(a.until) })
	return inv
}

var sumSeed = maphash.MakeSeed()

// Sum returns a number that changes when rules or traps do, and not with the time alone.
func (inv *Inventory) Sum() (sum uint64) {
	type item struct {
		list, name, content string
		number              int64
	}
	for _, c := range inv.copies {
		sum += maphash.Comparable(sumSeed, item{"copies", c.name, c.rules.Hash, 0})
	}
	for list, versions := range map[string][]version{"in force": inv.inForce, "earlier": inv.earlier} {
		for _, v := range versions {
			sum += maphash.Comparable(sumSeed, item{list, v.name, v.Hash, int64(v.rank)})
		}
	}
	for _, a := range inv.ages {
		sum += maphash.Comparable(sumSeed, item{"ages", a.Name, a.Trap, later(a.Since, a.Removed).UnixNano()})
	}
	return sum
}

// Saved returns the inventory as it is stored. The rules in force are saved as lasting until
// some time, since the next start may have others.
func (inv *Inventory) Saved(inForceUntil time.Time) *Saved {
	s := &Saved{Ages: inv.ages, index: make(map[string]int)}
	for _, c := range inv.copies {
		if text := s.add(c.rules.Text()); text != nil {
			s.Files = append(s.Files, SavedFile{c.name, c.tls, c.origin, text, c.fetched})
		}
	}
	for i, v := range slices.Concat(inv.inForce, inv.earlier) {
		if i < len(inv.inForce) {
			v.until = inForceUntil
		}
		if text := s.add(v.Text()); text != nil {
			s.Versions = append(s.Versions, SavedVersion{v.name, v.rank, text, v.until})
		}
	}
	return s
}

// Merge takes in what a process has saved. Doing that twice, or in another order, changes
// nothing. Call [Set.UpdateAges] afterwards.
func (set *Set) Merge(s *Saved, now time.Time) {
	t := set.tables
	for _, a := range s.Ages {
		t.ages.merge(a)
	}
	listings := make(map[string]*robots.File)
	for _, v := range s.Versions {
		if v.Until.After(now) {
			v.Until = now
		}
		if text, ok := s.text(v.Text); ok && now.Sub(v.Until) < keptFor {
			t.history.note(version{Rules: compileInParts(text, listings), name: v.Host, rank: v.Rank, until: v.Until})
		}
	}
	for _, f := range s.Files {
		text, ok := s.text(f.Text)
		if !ok || now.Sub(f.Fetched) >= ownfile.KeepFor {
			continue
		}
		h := t.hosts.get(hostKey{f.Host, f.TLS, f.Server}, set.byName[f.Host] != nil)
		h.uses.Store(minUses)
		if !f.Fetched.After(h.file.State().Fetched) && h.file.State().Copy.Rules != nil {
			continue // there is no need to compile it
		}
		h.file.Restore(ownfile.ReadBody(text), f.Fetched)
		t.hosts.resize(h)
	}
}
