package site

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/ownfile"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
)

const (
	maxSavedText    = 16 << 20 // bytes
	maxSavedUnnamed = 1000
	// Earlier rules and ages are stored for as long as anyone might set grace to.
	keptFor = 30 * 24 * time.Hour
)

// Saved is the tables as they are stored.
type Saved struct {
	// Parts are the pieces that the texts are made of. Sites share the lines that a config adds.
	Parts    [][]byte       `json:"parts"`
	Files    []SavedFile    `json:"files"`
	Versions []SavedVersion `json:"versions"`
	Ages     []Age          `json:"ages"`
	Readings []SavedReading `json:"readings,omitempty"`

	index map[string]int // of the parts
	size  int
}

// A SavedFile is a copy of a host's own file. Its text is empty if the host has it no more.
type SavedFile struct {
	Host    string    `json:"host"`
	TLS     bool      `json:"tls"`
	Server  string    `json:"server"`
	Text    []int     `json:"text"` // indexes of parts
	Fetched time.Time `json:"fetched"`

	rules *snapshot.Rules
}

// A SavedVersion is rules that were in force.
type SavedVersion struct {
	Host  string    `json:"host"` // or a pattern
	Rank  int       `json:"rank,omitempty"`
	Text  []int     `json:"text"`
	Until time.Time `json:"until"`

	rules *snapshot.Rules
}

// A SavedReading is a file that a search engine was served.
type SavedReading struct {
	Reading
	Host   string `json:"host"`
	TLS    bool   `json:"tls"`
	Server string `json:"server"`
	Text   []int  `json:"text"`
}

// add returns the parts of a text, or nil if there is no more room.
func (s *Saved) add(text string) []int {
	numbers := []int{}
	for part := range strings.SplitAfterSeq(text, compose.Mark) {
		n, ok := s.index[part]
		if !ok {
			if s.size+len(part) > maxSavedText {
				return nil
			}
			n, s.size = len(s.Parts), s.size+len(part)
			s.Parts, s.index[strings.Clone(part)] = append(s.Parts, []byte(part)), n // or the key would hold all of the text
		}
		numbers = append(numbers, n)
	}
	return numbers
}

// text joins parts again. It reports false if they were left out, or the record is damaged.
func (s *Saved) text(numbers []int) (string, bool) {
	var b strings.Builder
	for _, n := range numbers {
		if n < 0 || n >= len(s.Parts) || b.Len() > maxSavedText {
			return "", false
		}
		b.Write(s.Parts[n])
	}
	return b.String(), numbers != nil
}

// Save returns what is worth storing. That includes what this config has no use for, since it may
// come from a record that is about to be deleted. The rules in force are saved as lasting until
// some time, since the next start may have others.
//
// It is cheap, because it leaves the texts to [Saved.Pack]. sum changes when rules or traps do,
// and not with the time alone.
func (set *Set) Save(now, inForceUntil time.Time) (s *Saved, sum uint64) {
	s = &Saved{index: make(map[string]int)}
	var stored []*host
	unnamed := 0
	for _, h := range slices.Backward(set.tables.hosts.all()) { // the most used first
		state := h.file.State()
		hasCopy := state.WasGood && state.Copy.Rules != nil && now.Sub(state.Fetched) < ownfile.KeepFor
		if !h.named.Load() {
			if !hasCopy || !h.isReal() || unnamed == maxSavedUnnamed {
				continue
			}
			unnamed++
		}
		stored = append(stored, h)
		if hasCopy {
			f := SavedFile{h.name, h.tls, h.server, nil, state.Fetched, state.Copy.Rules}
			s.Files, sum = append(s.Files, f), sum+hash(f.Host+" copy "+f.rules.Hash, 0)
		}
	}
	for _, v := range set.inForce(stored, now) {
		s.Versions, sum = append(s.Versions, SavedVersion{v.name, v.rank, nil, inForceUntil, v.Rules}), sum+hash(v.name+" now "+v.Hash, int64(v.rank))
	}
	for _, v := range set.tables.history.all() {
		if !v.fleeting && now.Sub(v.until) < keptFor {
			s.Versions, sum = append(s.Versions, SavedVersion{v.name, v.rank, nil, v.until, v.Rules}), sum+hash(v.name+" before "+v.Hash, int64(v.rank))
		}
	}
	for _, h := range set.tables.readings.allReal() {
		for _, r := range h.all {
			if r.differing != nil && now.Sub(r.At) < keptFor {
				// Each reading begins a new grace, but an hour more or less of it is not worth a save.
				s.Readings, sum = append(s.Readings, SavedReading{r, h.name, h.tls, h.server, nil}), sum+hash(h.name+r.Bot+r.differing.Hash, r.At.Unix()/3600)
			}
		}
	}
	set.tables.mu.Lock()
	defer set.tables.mu.Unlock()
	for _, a := range set.tables.ages {
		s.Ages, sum = append(s.Ages, a), sum+hash(a.Name+" "+a.Trap, later(a.Since, a.Removed).UnixNano())
	}
	return s, sum
}

var sumSeed = maphash.MakeSeed()

func hash(text string, n int64) uint64 {
	return maphash.String(sumSeed, text) ^ maphash.Comparable(sumSeed, n)
}

// Pack adds the texts. Those that it has no room for, the oldest, stay nil.
func (s *Saved) Pack() *Saved {
	for i, f := range s.Files {
		s.Files[i].Text = s.add(f.rules.Text())
	}
	slices.SortFunc(s.Versions, func(a, b SavedVersion) int { return b.Until.Compare(a.Until) })
	for i, v := range s.Versions {
		s.Versions[i].Text = s.add(v.rules.Text())
	}
	for i, r := range s.Readings {
		s.Readings[i].Text = s.add(r.differing.Text())
	}
	return s
}

// Merge takes in what a process has saved. Rules that it had in force count as lasting until
// now at the latest. Call [Set.Update] afterwards.
func (set *Set) Merge(s *Saved, now time.Time) {
	t := set.tables
	t.mu.Lock()
	for _, a := range s.Ages {
		t.ages[a.AgeKey] = cmp.Or(t.ages[a.AgeKey], a).merge(a)
	}
	t.mu.Unlock()
	for _, v := range s.Versions {
		if v.Until.After(now) {
			v.Until = now
		}
		if text, ok := s.text(v.Text); ok && now.Sub(v.Until) < keptFor {
			t.history.note(version{Rules: compose.Recompile(text), name: v.Host, rank: v.Rank, until: v.Until})
		}
	}
	for _, r := range s.Readings {
		if r.At.After(now) {
			r.At = now
		}
		if text, ok := s.text(r.Text); ok {
			r.differing = compose.Recompile(text)
			t.readings.note(hostKey{r.Host, r.TLS, r.Server}, r.Reading, true)
		}
	}
	for _, f := range s.Files {
		text, ok := s.text(f.Text)
		if !ok || now.Sub(f.Fetched) >= ownfile.KeepFor {
			continue
		}
		h := t.hosts.get(hostKey{f.Host, f.TLS, f.Server}, set.byName[f.Host] != nil)
		h.uses.Store(minUses)
		if held := h.file.State(); held.Copy.Rules != nil && !f.Fetched.After(held.Fetched) {
			continue // there is no need to compile it
		}
		h.file.Restore(ownfile.ReadBody(text), f.Fetched)
		t.hosts.resize(h)
	}
}
