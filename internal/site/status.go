package site

import (
	"slices"
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/ownfile"
	"github.com/caddyrobots/caddy-robots/internal/source"
)

// OwnSource is the source that a status names for a host's own file.
const OwnSource = "site"

// A Status is the state of one site's rules.
type Status struct {
	Site string `json:"site"`
	source.Health
	Hash     string `json:"hash,omitempty"`
	Groups   int    `json:"groups"`
	Rules    int    `json:"rules"`
	Mode     string `json:"mode,omitempty"`
	Requests uint64 `json:"requests"` // that had a decision; zero for a host that the config does not name
	// Advice says what to do about a site whose own file is missing or failing.
	Advice string `json:"advice,omitempty"`
}

// State says in a few words whether the site has rules.
func (s Status) State() string {
	switch {
	case s.Source == "":
		return "off"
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
// none is up, and its problem says that it has none.
func (set *Set) Status() []Status {
	all := []Status{}
	for _, s := range set.sites {
		if s.IsOwn() {
			continue
		}
		status := Status{Site: s.names, Mode: s.Describe(s.Mode), Health: source.Health{Source: "text", Up: true}}
		if s.File != nil {
			status.Health = s.File.Health()
		}
		status.describe(s.view.current.Load())
		all = append(all, status)
	}
	for _, h := range set.tables.hosts.all() {
		users, state := set.users(h), h.file.State()
		if len(users) == 0 {
			continue // it is another config's
		}
		status := Status{Site: h.name, Health: source.Health{Source: OwnSource, Up: state.Latest.IsClear()}}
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
		status.Mode = strings.Join(slices.Compact(modes), "; ")
		all = append(all, status)
	}
	return all
}
