package site

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/internal/preset"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/robots"
)

// listWait is how long after a start requests wait for included lists to load,
// so that the first robots.txt served is not without them.
const listWait = time.Second

// Additions are the lines that a config adds to the owner's robots.txt. Its
// fields must not change once it is in use, and it is safe for concurrent use.
type Additions struct {
	Catalogue *bots.Catalogue // nil is the built-in one
	Disallow  []*bots.Bot
	Traps     []string
	Grants    []Grant
	Presets   []*preset.Preset
	// WildcardBinds are the categories that * binds besides those that crawl.
	WildcardBinds []bots.Category
	// Signals says that usage preferences are enforced, which only the log needs to know.
	Signals bool

	Shared *Shared // may be nil

	includes []include
	polled   []*source.File[*Snapshot] // the included files that no other site polls
	started  atomic.Pointer[time.Time]
	latest   atomic.Pointer[added]
}

// An include is a list from a file or a URL.
type include interface {
	Copy() *source.Copy[*Snapshot]
	Health() source.Health
}

// Lists holds the lists at URLs, across reloads. The zero value is empty.
type Lists struct{ set source.Set[*Snapshot] }

// Include adds a list in robots.txt form. A file is read at once, and a URL is
// not fetched before Poll.
func (a *Additions) Include(location string, lists *Lists) error {
	if source.IsURL(location) {
		a.includes = append(a.includes, lists.set.Document(location, robots.MaxSize, parseList))
		return source.CheckURL(location)
	}
	file, first, err := cmp.Or(a.Shared, new(Shared)).open(location)
	if a.includes = append(a.includes, file); first {
		a.polled = append(a.polled, file)
	}
	return err
}

// parseList refuses an error page, even one that quotes a robots.txt.
func parseList(text string) (*Snapshot, error) {
	list := Compile(text)
	if groups, _ := list.Counts(); groups == 0 || strings.HasPrefix(strings.TrimLeft(list.Text(), "\ufeff \t\r\n"), "<") {
		return nil, errors.New("not a list in robots.txt form: it is a web page, or has no User-agent line")
	}
	return list, nil
}

func (a *Additions) catalogue() *bots.Catalogue {
	if a.Catalogue == nil {
		return bots.Default()
	}
	return a.Catalogue
}

// Empty reports whether the config adds nothing.
func (a *Additions) Empty() bool {
	return len(a.Disallow)+len(a.Traps)+len(a.Grants)+len(a.Presets)+len(a.includes) == 0
}

// Poll keeps the lists up to date. Only one goroutine may call it.
func (a *Additions) Poll(env source.Env, now time.Time) {
	a.started.CompareAndSwap(nil, &now)
	env = source.WithDefaults(env)
	for _, file := range a.polled {
		file.Poll(env.Log)
	}
	for _, inc := range a.includes {
		if d, ok := inc.(*source.Document[*Snapshot]); ok {
			d.Renew(env, now)
		}
	}
}

// Load fetches the lists and waits for them. It returns those that could not be had.
func (a *Additions) Load(env source.Env) (failed []source.Health) {
	a.Poll(env, time.Now())
	for _, inc := range a.includes {
		if d, ok := inc.(*source.Document[*Snapshot]); ok {
			if <-d.Ready(); d.Copy() == nil {
				failed = append(failed, d.Health())
			}
		}
	}
	return failed
}

// Health returns the state of each list.
func (a *Additions) Health() []source.Health {
	var health []source.Health
	for _, inc := range a.includes {
		health = append(health, inc.Health())
	}
	return health
}

// await waits for lists that are on their way, if the server has just started.
func (a *Additions) await(q Query) (waited time.Duration) {
	now, patience := q.Now, listWait
	if q.Patience == Briefly {
		patience = briefWait
	}
	deadline := now.Add(patience)
	if started := a.started.Load(); started != nil {
		deadline = started.Add(patience)
	}
	for _, inc := range a.includes {
		if d, ok := inc.(*source.Document[*Snapshot]); ok && now.Before(deadline) && d.Copy() == nil {
			wait(q, d.Ready(), deadline)
			waited = time.Since(now)
		}
	}
	return waited
}

// added is one version of the additions.
type added struct {
	lists []*Snapshot // one for each include; nil until it has loaded
	id    string      // the same for the same lines, across reloads
	size  int         // of the lists' text
}

func listOf(inc include) *Snapshot {
	if c := inc.Copy(); c != nil {
		return c.Value
	}
	return nil
}

func (a *Additions) current() *added {
	if v := a.latest.Load(); v != nil &&
		slices.EqualFunc(v.lists, a.includes, func(list *Snapshot, inc include) bool { return list == listOf(inc) }) {
		return v
	}
	v := new(added)
	parts := slices.Clone(a.Traps)
	for _, b := range a.Disallow {
		parts = append(parts, b.Tokens...)
	}
	for _, g := range a.Grants {
		parts = append(parts, fmt.Sprint("for ", g.Wildcard, g.Rules, g.Delay, a.WildcardBinds))
		for _, b := range g.Bots {
			parts = append(parts, b.Tokens...)
		}
	}
	for _, p := range a.Presets {
		parts = append(parts, "preset "+p.Name)
	}
	for _, inc := range a.includes {
		list := listOf(inc)
		if v.lists = append(v.lists, list); list != nil {
			parts = append(parts, list.Hash)
			v.size += len(list.Text())
		}
	}
	v.id = fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, "\n"))))
	a.latest.Store(v)
	return v
}
