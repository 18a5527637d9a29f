package site

import (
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
	case s.Up && s.Groups == 0 && s.Problem != "":
		return "no rules: " + s.Problem
	case s.Up && s.Groups == 0:
		return "no rules"
	case s.Up && s.Problem != "":
		return "added lines only: " + s.Problem
	}
	return source.State(s.Health)
}

func (s *Status) describe(c *composition) {
	if c != nil {
		s.Hash = c.Served.Hash
		s.Groups, s.Rules = c.Served.Counts()
	}
}

// Status returns the state of the text's or the file's rules.
func (s *Site) Status() Status {
	status := Status{Site: s.past.Key().Names(), Health: source.Health{Source: "text", Up: true}}
	if s.file != nil {
		status.Health = s.file.Health()
	}
	status.describe(s.view.current.Load())
	return status
}

// Status returns the state of each host's own file. A host that has none is up,
// and its problem says that it has none.
func (fs *Files) Status() []Status {
	var all []Status
	fs.each(func(f *file) {
		s := Status{Site: f.key.host, Health: source.Health{Source: OwnSource, Up: f.latest.Kind == ownfile.Found || f.latest.Kind == ownfile.Absent}}
		if f.latest.Problem != nil {
			s.Problem, s.Advice = f.latest.Problem.Error(), f.latest.Advice()
		}
		if f.Owner != nil {
			s.Updated = f.fetched
			for _, v := range f.views {
				if c := v.current.Load(); c != nil && (s.Hash == "" || c.Served != f.Owner) {
					s.describe(c)
				}
			}
		}
		all = append(all, s)
	})
	return all
}
