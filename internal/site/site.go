// Package site holds each directive's rules, now and earlier.
//
// The rules have two parts. The owner's robots.txt is text from the config, a local file, or
// whatever each host answers at /robots.txt. The config may add lines to it. A [Site] composes
// the two into the snapshot that is both served and enforced.
//
// A Site belongs to one config, and so does the [Set] of all its sites. What outlives a config
// is in the [Tables]: hosts' own files, the rules that crawlers may still hold, and the ages of
// traps.
package site

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A Source is where a directive's rules come from.
type Source struct {
	Additions *compose.Additions
	Mode      string // as the status shows it; empty for a directive with no options

	// The owner's robots.txt comes from exactly one of these.
	text *snapshot.Rules
	file *source.Document[*snapshot.Rules]
	own  *Own
}

// FromText returns the source for a robots.txt in the config.
func FromText(text string, additions *compose.Additions) (*Source, error) {
	if len(text) > robots.MaxSize {
		return nil, fmt.Errorf("text: %w", source.TooLarge(int64(len(text)), robots.MaxSize))
	}
	return &Source{text: snapshot.Compile(text), Additions: additions}, nil
}

// FromFile returns the source for a file, which must be readable now.
func FromFile(path string, additions *compose.Additions) (*Source, error) {
	file, err := source.OpenFile(path, robots.MaxSize, func(text string) (*snapshot.Rules, error) { return snapshot.Compile(text), nil })
	if err != nil {
		return nil, err
	}
	return &Source{file: file, Additions: additions}, nil
}

// FromHosts returns the source for what each host answers itself.
func FromHosts(own Own, additions *compose.Additions) *Source {
	return &Source{own: &own, Additions: additions}
}

// IsOwn reports whether the owner's robots.txt is what each host answers itself.
func (s *Source) IsOwn() bool { return s.own != nil }

// Serves reports whether the handler must answer /robots.txt, because the rules
// are not simply what the host would answer.
func (s *Source) Serves() bool { return s.own == nil || !s.Additions.Empty() }

func (s *Source) owner() *snapshot.Rules {
	if s.file != nil {
		return s.file.Copy().Value
	}
	return s.text
}

// A Site is the rules of one directive. Once it is in a set, it is safe for concurrent use.
type Site struct {
	*Source
	Place

	names string // for people to read
	set   *Set
	// rank tells the directives of one host apart, by their order. Most have rank 0.
	rank int

	// view is the composition of the text or the file. For hosts' own files, which
	// each have a view, it is that of the added lines alone.
	view   view
	recent atomic.Pointer[recent]
}

// New returns the site of a directive, for [Tables.NewSet].
func New(source *Source, place Place) *Site {
	return &Site{Source: source, Place: place, names: strings.Join(place.Names, ", ")}
}

// Alone returns a site that has the same rules on every host, and tables of its own. additions
// may be nil.
func Alone(owner *snapshot.Rules, additions *compose.Additions) *Site {
	s := New(&Source{text: owner, Additions: cmp.Or(additions, &compose.Additions{Catalogue: bots.Default()})}, Place{Names: []string{"*"}})
	NewTables(context.Background()).NewSet([]*Site{s}, time.Now())
	return s
}

// Label returns a host as the config names it, which no client can choose.
func (s *Site) Label(host string) string {
	if s.spellsOut(host) {
		return host
	}
	return s.names
}

// Patience is how long a request may wait for rules.
type Patience uint8

// The kinds of patience.
const (
	Never   Patience = iota
	Briefly          // 250 ms, and only for a host's first fetch
	Long             // 5 s, whenever there is no copy that is fit to use
)

// A Query asks for the rules that apply to one request.
type Query struct {
	Host     string
	HTTP     *http.Request // lends its connection's facts to a fetch
	Now      time.Time
	Patience Patience
	DryRun   bool // leave no trace
	Serving  bool // the rules are wanted as the answer to /robots.txt
}

// Found is the answer to a query.
type Found struct {
	*snapshot.Rules                 // nil if there are none to be had
	Owner           *snapshot.Rules // the part of them that is the owner's
	Waited          time.Duration
	// Provisional reports that the host's own file cannot be had for now, so that
	// these are the config's lines alone. They are not served.
	Provisional bool
}

// Find returns the rules for a request.
func (s *Site) Find(q Query) Found {
	if s.IsOwn() {
		return s.findOwn(q)
	}
	found := Found{Waited: s.awaitLists(q)}
	if c := s.compose(&s.view, s.owner(), nil, q); c != nil {
		found.Rules, found.Owner = c.Served, c.Owner
	}
	return found
}

// Poll applies an edit of the file, and logs new rules. Unless it is thorough, it trusts
// the file's size and time to show an edit. Only one goroutine may call it.
func (s *Site) Poll(log *zap.Logger, now time.Time, thorough bool) {
	if s.IsOwn() {
		return
	}
	if s.file != nil {
		s.file.Poll(source.Env{Log: log}, now, thorough)
	}
	c := s.compose(&s.view, s.owner(), nil, Query{Now: now, Patience: Long})
	if logged := s.view.logged.Swap(c.Served); logged == c.Served {
		return
	}
	logged, _ := s.set.tables.logged.Swap(AgeKey{Name: s.names, Rank: s.rank}, c.Served.Hash)
	if logged != c.Served.Hash { // a reload is no new version
		c.Announce(log, s.Additions, s.names)
	}
}
