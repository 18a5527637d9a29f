package compose

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/preset"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/robots"
)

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
	polled   []*source.File[*snapshot.Rules] // the included files that no other site polls
	started  atomic.Pointer[time.Time]
	latest   atomic.Pointer[Version]
}

// An include is a list from a file or a URL.
type include interface {
	Copy() *source.Copy[*snapshot.Rules]
	Health() source.Health
}

// Lists holds the lists at URLs, across reloads. The zero value is empty.
type Lists struct{ set source.Set[*snapshot.Rules] }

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
func parseList(text string) (*snapshot.Rules, error) {
	list := snapshot.Compile(text)
	if groups, _ := list.Counts(); groups == 0 || strings.HasPrefix(strings.TrimLeft(list.Text(), " \t\r\n"), "<") {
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
		if d, ok := inc.(*source.Document[*snapshot.Rules]); ok {
			d.Renew(env, now)
		}
	}
}

// Load fetches the lists and waits for them. It returns those that could not be had.
func (a *Additions) Load(env source.Env) (failed []source.Health) {
	a.Poll(env, time.Now())
	for _, inc := range a.includes {
		if d, ok := inc.(*source.Document[*snapshot.Rules]); ok {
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

// Await waits for lists that are on their way, until patience after the server's start.
func (a *Additions) Await(ctx context.Context, now time.Time, patience time.Duration) (waited time.Duration) {
	deadline := now.Add(patience)
	if started := a.started.Load(); started != nil {
		deadline = started.Add(patience)
	}
	for _, inc := range a.includes {
		if d, ok := inc.(*source.Document[*snapshot.Rules]); ok && now.Before(deadline) && d.Copy() == nil {
			select {
			case <-d.Ready():
			case <-ctx.Done():
			case <-time.After(time.Until(deadline)):
			}
			waited = time.Since(now)
		}
	}
	return waited
}

// A Version is one version of the additions.
type Version struct {
	lists []*snapshot.Rules // one for each include; nil until it has loaded
	id    string            // the same for the same lines, across reloads
	Size  int               // of the lists' text
}

func listOf(inc include) *snapshot.Rules {
	if c := inc.Copy(); c != nil {
		return c.Value
	}
	return nil
}

// Current returns the additions with the lists as they are now.
func (a *Additions) Current() *Version {
	if v := a.latest.Load(); v != nil &&
		slices.EqualFunc(v.lists, a.includes, func(list *snapshot.Rules, inc include) bool { return list == listOf(inc) }) {
		return v
	}
	v := new(Version)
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
			v.Size += len(list.Text())
		}
	}
	v.id = fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, "\n"))))
	a.latest.Store(v)
	return v
}
