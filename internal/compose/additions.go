package compose

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/cache"
	"github.com/caddyrobots/caddy-robots/internal/preset"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/robots"
)

// Additions are the lines that a config adds to the owner's robots.txt. Its
// fields must not change once it is in use, and it is safe for concurrent use.
type Additions struct {
	Catalogue *bots.Catalogue
	Disallow  []*bots.Bot
	Named     []*bots.Bot // those of Disallow that the config names one by one
	Traps     []string
	For       []ForBlock
	Presets   []*preset.Preset
	Includes  []*List
	// WildcardBinds are the categories that * binds besides those that crawl.
	WildcardBinds []bots.Category
	// Signals says that usage preferences are enforced, which only the log needs to know.
	Signals bool

	Shared *Shared // may be nil if no list is included

	latest atomic.Pointer[Version]
}

// Empty reports whether the config adds nothing.
func (a *Additions) Empty() bool {
	return len(a.Disallow)+len(a.Traps)+len(a.For)+len(a.Presets)+len(a.Includes) == 0
}

// A Version is one version of the additions.
type Version struct {
	lists []*snapshot.Rules // one for each include; nil until it has loaded
	id    string            // the same for the same lines, across reloads
	Size  int               // of the lists' text
}

// Current returns the additions with the lists as they are now.
func (a *Additions) Current() *Version {
	if v := a.latest.Load(); v != nil &&
		slices.EqualFunc(v.lists, a.Includes, func(rules *snapshot.Rules, inc *List) bool { return rules == rulesOf(inc) }) {
		return v
	}
	v := new(Version)
	parts := slices.Clone(a.Traps)
	for _, b := range a.Disallow {
		parts = append(parts, b.Tokens...)
	}
	for _, b := range a.Named {
		parts = append(parts, "named "+b.Name)
	}
	parts = append(parts, fmt.Sprint(a.WildcardBinds))
	for _, g := range a.For {
		parts = append(parts, fmt.Sprint("for ", g.Wildcard, g.Rules, g.Delay, g.Verified))
		for _, b := range g.Bots {
			parts = append(parts, b.Tokens...)
		}
	}
	for _, p := range a.Presets {
		parts = append(parts, fmt.Sprint("preset ", p.Name, p.Rules))
	}
	for _, inc := range a.Includes {
		list := rulesOf(inc)
		if v.lists = append(v.lists, list); list != nil {
			parts = append(parts, fmt.Sprint(list.Hash, inc.IsURL()))
			v.Size += len(list.Text())
		}
	}
	v.id = fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, "\n"))))
	a.latest.Store(v)
	return v
}

// A List is an included list in robots.txt form.
type List = source.Document[*snapshot.Rules]

// Lists holds the lists at URLs, across reloads.
type Lists = source.Set[*snapshot.Rules]

func rulesOf(l *List) *snapshot.Rules { return l.Value(math.MaxInt64, time.Time{}) }

// Open returns a list. A file is read at once, and a URL is not fetched unless it is used.
func (s *Shared) Open(location source.Location) (_ *List, err error) {
	if s.opened[location] == nil {
		s.opened[location], err = s.urls.Open(location, robots.MaxSize, parseList)
	}
	return s.opened[location], err
}

// Use has [Shared.Poll] keep some lists up to date. It must not be called after that.
func (s *Shared) Use(lists []*List) {
	for _, l := range lists {
		s.used[l] = true
	}
}

// parseList refuses an error page, even one that quotes a robots.txt.
func parseList(text string) (*snapshot.Rules, error) {
	list := snapshot.Compile(text)
	if groups, _ := list.Counts(); groups == 0 || strings.HasPrefix(strings.TrimLeft(list.Text(), " \t\r\n"), "<") {
		return nil, errors.New("not a list in robots.txt form: it is a web page, or has no User-agent line")
	}
	return list, list.Check()
}

// Await waits for lists that are on their way, until patience after the config's start.
func (a *Additions) Await(ctx context.Context, now time.Time, patience time.Duration) (waited time.Duration) {
	for _, l := range a.Includes {
		if l.Copy() != nil {
			continue
		}
		if deadline := cmp.Or(a.Shared.started.Load(), new(now)).Add(patience); now.Before(deadline) {
			select {
			case <-l.Ready():
			case <-ctx.Done():
			case <-time.After(time.Until(deadline)):
			}
			waited = time.Since(now)
		}
	}
	return waited
}

// Shared is the work that one config's sites need do only once. When the config is provisioned,
// it is safe for concurrent use.
type Shared struct {
	urls    *Lists
	opened  map[source.Location]*List
	used    map[*List]bool
	started atomic.Pointer[time.Time]
	tails   *cache.Locked[string, *sharedTail]
}

// NewShared returns the shared work of a config that includes nothing yet.
func NewShared(urls *Lists) *Shared {
	const maxTails = 16
	return &Shared{urls: urls, opened: make(map[source.Location]*List), used: make(map[*List]bool), tails: cache.NewLocked[string, *sharedTail](maxTails, 1<<20)}
}

// Poll keeps the included lists up to date.
func (s *Shared) Poll(env source.Env, now time.Time) {
	s.started.CompareAndSwap(nil, &now)
	for l := range s.used {
		l.Renew(env, now)
		l.Poll(env, now, true)
	}
}

// Health returns the state of each list. If it may wait, each has been tried by then.
func (s *Shared) Health(wait bool) (health []source.Health) {
	for l := range s.used {
		if wait {
			<-l.Ready()
		}
		health = append(health, l.Health())
	}
	return health
}
