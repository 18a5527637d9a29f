package site

import (
	"cmp"
	"maps"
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
	// A host that the config does not name is saved once it has been asked for this often.
	minUses = 3
	// Earlier rules are saved for as long as anyone might set grace to.
	historyKeptFor = 30 * 24 * time.Hour

	addedMark = "# Added by caddy-robots"
)

// Saved is the sites' files and earlier rules, as they are kept across restarts.
type Saved struct {
	// Parts are the pieces that the texts are made of. Sites share the lines that a config adds.
	Parts    [][]byte       `json:"parts"`
	Files    []SavedFile    `json:"files"`
	Versions []SavedVersion `json:"versions"`

	index map[string]int // of the parts
	size  int
}

// A SavedFile is a good copy of a host's own file.
type SavedFile struct {
	Server  string    `json:"server"`
	TLS     bool      `json:"tls"`
	Host    string    `json:"host"`
	Named   bool      `json:"named"`
	Text    []int     `json:"text"` // indexes of parts
	Since   time.Time `json:"since"`
	Fetched time.Time `json:"fetched"`
}

// A SavedVersion is rules that were in force.
type SavedVersion struct {
	Server string    `json:"server"`
	Host   string    `json:"host"`
	Route  string    `json:"route"`
	Text   []int     `json:"text"`
	Until  time.Time `json:"until"`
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

// Save returns what is worth keeping of some sites. The rules in force are saved as earlier
// ones, since the next start may have others.
func Save(sites []*Site, files *Files, history *History, now time.Time) *Saved {
	s := &Saved{index: make(map[string]int)}
	kept := s.addFiles(files, now)
	for _, site := range sites {
		site.Remember(now)
		for _, host := range site.past.Key().Hosts {
			kept[historyKey{site.past.Key().Server, host}] = true
		}
	}
	inForce := NewHistory() // apart, so that hosts which come and go do not fill the history
	files.remember(inForce, func(f *file) bool { return kept[historyKey{f.key.server, f.key.host}] })
	for _, key := range slices.SortedFunc(maps.Keys(kept), func(a, b historyKey) int { return cmp.Or(cmp.Compare(a.server, b.server), cmp.Compare(a.host, b.host)) }) {
		history.mu.Lock()
		versions, _ := history.hosts.Peek(key)
		history.mu.Unlock()
		latest, _ := inForce.hosts.Peek(key)
		for _, v := range slices.Concat(versions, latest) {
			if now.Sub(v.until) > historyKeptFor {
				continue
			}
			if text := s.add(v.Text()); text != nil {
				s.Versions = append(s.Versions, SavedVersion{key.server, key.host, v.route, text, v.until})
			}
		}
	}
	return s
}

// addFiles saves the good copies of real hosts, and returns those hosts.
func (s *Saved) addFiles(files *Files, now time.Time) map[historyKey]bool {
	type candidate struct {
		SavedFile
		text string
	}
	var all []candidate
	files.each(func(f *file) {
		if f.Kind == ownfile.Found && now.Sub(f.fetched) < keepFor && (f.named || f.uses >= minUses) {
			all = append(all, candidate{SavedFile{f.key.server, f.key.tls, f.key.host, f.named, nil, f.since, f.fetched}, f.Owner.Text()})
		}
	})
	slices.SortFunc(all, func(a, b candidate) int { return a.Since.Compare(b.Since) })
	kept, unnamed := make(map[historyKey]bool), 0
	for _, c := range all {
		if !c.Named {
			if unnamed++; unnamed > maxSavedUnnamed {
				continue
			}
		}
		if c.Text = s.add(c.text); c.Text != nil {
			s.Files, kept[historyKey{c.Server, c.Host}] = append(s.Files, c.SavedFile), true
		}
	}
	return kept
}

// Restore takes in what was saved. Whatever has been learnt since stays.
func (s *Saved) Restore(files *Files, history *History, now time.Time) {
	listings := make(map[string]*robots.File)
	for _, v := range s.Versions {
		if text, ok := s.text(v.Text); ok && now.Sub(v.Until) < historyKeptFor {
			history.record(historyKey{v.Server, v.Host}, version{compileInParts(text, listings), v.Route, v.Until})
		}
	}
	for _, saved := range s.Files {
		text, ok := s.text(saved.Text)
		if !ok || now.Sub(saved.Fetched) >= keepFor {
			continue
		}
		handler := new(Key)
		if saved.Named {
			handler.Hosts = []string{saved.Host}
		}
		f, copy := files.get(fileKey{saved.Server, saved.TLS, saved.Host}, handler), ownfile.ReadBody(text)
		f.mu.Lock()
		if f.Owner == nil && copy.Kind == ownfile.Found {
			f.Answer, f.settled, f.since, f.fetched, f.used, f.uses, f.retry = copy, true, saved.Since, saved.Fetched, now, minUses, 0
			if f.checked.IsZero() {
				f.latest.Kind = ownfile.Found // until the first request has it fetched again
			}
		}
		f.mu.Unlock()
		files.resize(f)
	}
}
