package site

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/ownfile"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/stats"
)

// OwnSource is the source that a status names for a host's own file.
const OwnSource = "site"

// NotHeld is the state of a row that has only requests.
const NotHeld = "fetched when needed"

// A Status is the state of one site's rules.
type Status struct {
	Site string `json:"site"`
	source.Health
	Hash     string `json:"hash,omitempty"`
	Groups   int    `json:"groups"`
	Rules    int    `json:"rules"`
	Mode     string `json:"mode,omitempty"`
	Requests uint64 `json:"requests"` // that had a decision
	State    string `json:"state"`    // in a few words
	// Advice says what to do about a site whose own file is missing or failing.
	Advice string `json:"advice,omitempty"`
}

func (s Status) state() string {
	switch {
	case s.Up && s.Groups == 0 && s.Problem != "":
		return "no rules: " + s.Problem
	case s.Up && s.Groups == 0:
		return "no rules"
	case s.Up && s.Problem != "":
		return "added lines only: " + s.Problem
	}
	return s.Health.State()
}

func (s *Status) describe(c *compose.Composition) {
	if c != nil {
		s.Hash = c.Served.Hash
		s.Groups, s.Rules = c.Served.Counts()
	}
}

// Status returns the state of each text and file, and of each host's own file. A host that has
// none is up, and its problem says that it has none. The rows share out the requests in counts.
func (set *Set) Status(counts []stats.Series, now time.Time) []Status {
	byLabel, byHost := make(map[string]uint64), make(map[[2]string]uint64)
	for _, s := range counts {
		byLabel[s.Site] += s.Total
		byHost[[2]string{s.Site, cmp.Or(s.Host, s.Site)}] += s.Total
	}
	rest := maps.Clone(byLabel) // the requests that no row has
	all := []Status{}
	for _, s := range set.sites {
		if s.IsOwn() {
			continue
		}
		status := Status{Site: s.names, Mode: s.Describe(s.Mode), Health: source.Health{Source: "text", Up: true}}
		for _, label := range s.labels() {
			status.Requests, rest[label] = status.Requests+byLabel[label], 0
		}
		if s.File != nil {
			status.Health = s.File.Health()
		}
		status.describe(s.view.current.Load())
		status.State = status.state()
		all = append(all, status)
	}
	for _, h := range set.tables.hosts.all() {
		users, state := set.users(h), h.file.State()
		if len(users) == 0 {
			continue // it is another config's
		}
		status := Status{Site: h.name, Health: source.Health{Source: OwnSource, Up: state.Latest.Kind != ownfile.Failed && !users[0].isInTrouble(state, now)}}
		label := users[0].Label(h.name)
		status.Requests = byHost[[2]string{label, h.name}]
		rest[label] -= min(status.Requests, rest[label])
		if state.Latest.Problem != nil {
			status.Problem, status.Advice = state.Latest.Problem.Error(), state.Latest.Advice()
		}
		if state.Copy.Rules != nil {
			status.Updated = state.Fetched
		}
		var modes []string
		for _, s := range users {
			modes = append(modes, s.Describe(s.Mode))
			if state.Copy.Rules != nil && (status.Hash == "" || !s.Unserved) {
				status.describe(h.composition(s.rank))
			}
		}
		if kind := state.Latest.Kind; status.Groups > 0 && (kind == ownfile.Absent || kind == ownfile.Page) {
			status.Advice = "" // the config gives it rules
		}
		status.Mode, status.State = strings.Join(slices.Compact(modes), "; "), status.state()
		all = append(all, status)
	}
	// These went to hosts whose files this process does not hold, or that are too rare to be counted by name.
	for _, s := range set.sites {
		for _, label := range s.labels() {
			if rest[label] > 0 {
				health := source.Health{Source: OwnSource, Up: true}
				all = append(all, Status{Site: label, Health: health, Mode: s.Describe(s.Mode), Requests: rest[label], State: NotHeld})
				rest[label] = 0
			}
		}
	}
	return all
}

// labels returns all that [Site.Label] can return.
func (s *Site) labels() []string { return slices.Compact(append([]string{s.names}, s.Names...)) }
