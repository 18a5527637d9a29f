// Package site holds each site's rules, now and earlier.
//
// The rules have two parts. The owner's robots.txt is text from the config, a local file, or
// whatever each host answers at /robots.txt. The config may add lines to it. A [Site] composes
// the two into the snapshot that is enforced. What crawlers can read of that is in public.go.
//
// A Site belongs to one config, and so does the [Set] of all its sites. What outlives a config
// is in the [Tables]: hosts' own files, the rules that crawlers may still hold, the file that each
// search engine last read, and the ages of traps.
package site

import (
	"cmp"
	"context"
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
	Mode      string // as the status shows it
	Strict    bool   // search engines have no leeway, which only the status needs to know

	// The owner's robots.txt comes from exactly one of these.
	Text *snapshot.Rules
	File *File
	Own  *Own

	Log *zap.Logger
}

// A File is a robots.txt on the disk.
type File = source.Document[*snapshot.Rules]

// OpenFile reads a robots.txt.
func OpenFile(path source.Location) (*File, error) {
	return source.OpenFile(path, robots.MaxSize, Compile)
}

// Compile returns the snapshot of the owner's robots.txt, or says why the text is none.
func Compile(text string) (*snapshot.Rules, error) {
	if len(text) > robots.MaxSize {
		return nil, source.TooLarge(int64(len(text)), robots.MaxSize)
	}
	rules := snapshot.Compile(text)
	if err := rules.Check(); err != nil {
		return nil, err
	}
	return rules, nil
}

func (s *Source) owner() *snapshot.Rules {
	if s.File != nil {
		return s.File.Copy().Value
	}
	return s.Text
}

// IsOwn reports whether the owner's robots.txt is what each host answers itself.
func (s *Source) IsOwn() bool { return s.Own != nil }

// Serves reports whether the rules are not simply what the host answers at /robots.txt.
func (s *Source) Serves() bool { return s.Own == nil || !s.Additions.Empty() }

// A Site is the rules of one chain of directives. Most chains are a single directive, and this
// package's comments call them that. Once it is in a set, it is safe for concurrent use.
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
	errors errorRun
}

// New returns the site of a directive, for [Tables.NewSet].
func New(source *Source, place Place) *Site {
	return &Site{Source: source, Place: place, names: strings.Join(place.Names, ", ")}
}

// Alone returns a site that has the same rules on every host, and tables of its own. additions
// may be nil.
func Alone(owner *snapshot.Rules, additions *compose.Additions) *Site {
	s := New(&Source{Text: owner, Additions: cmp.Or(additions, &compose.Additions{Catalogue: bots.Default()})}, Place{Names: []string{"*"}})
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
	Always           // 5 s, for any fetch under way
)

// A Query asks for the rules that apply to one request.
type Query struct {
	Host     string
	HTTP     *http.Request // lends its connection's facts to a fetch
	Now      time.Time
	Patience Patience
	DryRun   bool // leave no trace

	answered bool // the host has just answered a client's request for /robots.txt
}

// Found is the answer to a query.
type Found struct {
	*snapshot.Rules                 // nil if there are none to be had
	Owner           *snapshot.Rules // the part of them that is the owner's
	Unverified      *snapshot.Rules // see [compose.Composition]
	Waited          time.Duration
	// Provisional reports that the host's own file cannot be had for now, so that
	// these are the config's lines alone.
	Provisional bool
	// Withheld reports that the host may have a file which it did not give.
	Withheld bool
	// Hops are the targets that /robots.txt redirects to.
	Hops []string

	isCurrent bool // they have the lists as those are now
	doubted   bool // see [ownfile.State]
	fetching  bool // they may be about to change
}

// Find returns the rules for a request.
func (s *Site) Find(q Query) Found {
	if s.Follows {
		return cmp.Or(s.Publisher(q.HTTP), s).find(q)
	}
	return s.find(q)
}

func (s *Site) find(q Query) Found {
	if s.IsOwn() {
		return s.findOwn(q)
	}
	found := Found{Waited: s.awaitLists(q)}
	if c := s.compose(&s.view, s.owner(), nil, q); c != nil {
		found.Rules, found.Owner, found.Unverified = c.Served, c.Owner, c.Unverified
	}
	return found
}

// Poll applies an edit of the file, and logs new rules. Unless it is thorough, it trusts
// the file's size and time to show an edit. Only one goroutine may call it.
func (s *Site) Poll(log *zap.Logger, now time.Time, thorough bool) {
	if s.IsOwn() {
		return
	}
	if s.File != nil {
		s.File.Poll(source.Env{Log: log}, now, thorough)
	}
	c := s.compose(&s.view, s.owner(), nil, Query{Now: now, Patience: Long})
	before := s.view.logged.Swap(c)
	if before == c {
		return
	}
	if before != nil && !isBlank(before.Owner) && isBlank(c.Owner) {
		log.Warn("the robots.txt file has become empty, so none of its rules bind any more", zap.String("site", s.names), zap.String("file", s.File.Health().Source))
	}
	logged, _ := s.set.tables.logged.Swap(AgeKey{Name: s.names, Rank: s.rank}, c.Served.Hash)
	if logged != c.Served.Hash { // a reload is no new version
		c.Announce(log, s.Additions, s.names)
	}
}

func isBlank(rules *snapshot.Rules) bool {
	groups, _ := rules.Counts()
	return groups == 0
}
