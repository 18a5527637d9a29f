// Package site holds one handler's rules for the hosts that it serves.
//
// The rules have two parts. The owner's robots.txt is text from the config, a
// local file, or whatever each host answers at /robots.txt ([Files]). The config
// may add lines to it ([Additions]). A [Site] composes the two into the
// [Snapshot] that is both served and enforced, and records in a [History] the
// snapshots that it replaces, since crawlers may still hold those.
package site

import (
	"fmt"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A Site is the rules of one handler. It is safe for concurrent use.
type Site struct {
	Assets Assets

	additions *compose.Additions
	past      *Past

	// The owner's robots.txt comes from exactly one of these.
	text *snapshot.Rules
	file *source.File[*snapshot.Rules]
	own  *Own

	// view is the composition of the text or the file. For hosts' own files, which
	// each have a view, it is that of the added lines alone.
	view   view
	traps  atomic.Pointer[map[string]time.Time] // when each was laid
	recent atomic.Pointer[recent]
}

// NewText returns a site whose robots.txt is text.
func NewText(text string, additions *compose.Additions, past *Past) (*Site, error) {
	if len(text) > robots.MaxSize {
		return nil, fmt.Errorf("text: %w", source.TooLarge(int64(len(text)), robots.MaxSize))
	}
	return &Site{text: snapshot.Compile(text), additions: additions, past: past}, nil
}

// NewFile returns a site whose robots.txt is a file, which must be readable now.
func NewFile(path string, additions *compose.Additions, past *Past) (*Site, error) {
	file, err := source.OpenFile(path, robots.MaxSize, func(text string) (*snapshot.Rules, error) { return snapshot.Compile(text), nil })
	if err != nil {
		return nil, err
	}
	return &Site{file: file, additions: additions, past: past}, nil
}

// NewOwn returns a site whose robots.txt is what each host answers itself.
func NewOwn(own Own, additions *compose.Additions, past *Past) *Site {
	return &Site{own: &own, additions: additions, past: past}
}

// IsOwn reports whether the owner's robots.txt is what each host answers itself.
func (s *Site) IsOwn() bool { return s.own != nil }

// Serves reports whether the handler must answer /robots.txt, because the rules
// are not simply what the host would answer.
func (s *Site) Serves() bool { return s.own == nil || !s.additions.Empty() }

// Additions returns the lines that the config adds.
func (s *Site) Additions() *compose.Additions { return s.additions }

// Past returns the site's earlier rules.
func (s *Site) Past() *Past { return s.past }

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
	Client   netip.Addr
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
	if s.own != nil {
		return s.findOwn(q)
	}
	var rules Found
	if q.Patience != Never {
		rules.Waited = s.await(q)
	}
	if c := s.compose(&s.view, s.owner(), "", q); c != nil {
		rules.Rules, rules.Owner = c.Served, c.Owner
	}
	return rules
}

// A recent is the last answer that Find gave for a host's own file.
type recent struct {
	host  string
	tls   bool
	rules *snapshot.Rules
	at    time.Time
}

// recentFor is how long Settled repeats an answer. In that time people's requests set
// off no fetch, and may meet the rules from before an edit.
const recentFor = 20 * time.Millisecond

// Settled returns a host's rules if that takes no lock, and otherwise nil.
func (s *Site) Settled(host string, tls bool, now time.Time) *snapshot.Rules {
	if s.own == nil {
		return s.Find(Query{Now: now}).Rules
	}
	if r := s.recent.Load(); r != nil && r.host == host && r.tls == tls && now.Sub(r.at) < recentFor {
		return r.rules
	}
	return nil
}

func (s *Site) owner() *snapshot.Rules {
	if s.file != nil {
		return s.file.Copy().Value
	}
	return s.text
}

// Poll applies an edit of the file, and logs new rules. Unless it is thorough, it trusts
// the file's size and time to show an edit. Only one goroutine may call it.
func (s *Site) Poll(log *zap.Logger, now time.Time, thorough bool) {
	if s.own != nil {
		return
	}
	if s.file != nil && thorough {
		s.file.Poll(log)
	} else if s.file != nil {
		s.file.Glance(log)
	}
	if c := s.compose(&s.view, s.owner(), "", Query{Now: now, Patience: Long}); s.view.isNews(c) {
		c.Announce(log, s.additions, s.past.Key().Names())
	}
}

// Remember records in the history that the text's or the file's rules were in
// force at now.
func (s *Site) Remember(now time.Time) {
	if c := s.view.current.Load(); s.own == nil && c != nil && c.mayBeKnown(now) {
		s.past.record("", c.Served, now)
	}
}

// A Legacy is what a site leaves to its successor in the next config.
type Legacy struct {
	Announced string               // the hash of the rules that were last logged
	Traps     map[string]time.Time // when each was laid
}

// Legacy returns what the site's successor should inherit.
func (s *Site) Legacy() Legacy {
	var l Legacy
	if hash := s.view.announced.Load(); hash != nil {
		l.Announced = *hash
	}
	if traps := s.traps.Load(); traps != nil {
		l.Traps = *traps
	}
	return l
}

// Inherit takes over a predecessor's legacy. Traps that it lacks are laid now.
func (s *Site) Inherit(l Legacy, now time.Time) {
	s.view.announced.Store(&l.Announced)
	laid := make(map[string]time.Time)
	for _, path := range s.additions.Traps {
		if laid[path] = now; !l.Traps[path].IsZero() {
			laid[path] = l.Traps[path]
		}
	}
	s.traps.Store(&laid)
}

// Alone returns a site that has these rules on every host, and shares nothing.
func Alone(rules *snapshot.Rules) *Site {
	return &Site{text: rules, additions: new(compose.Additions), past: NewHistory().For("")}
}
