package enforce

import (
	"context"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/lint"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/robots"
)

// This file holds the names that were released before the state behind them moved
// to internal packages. They keep working, but the module does not use those that
// are deprecated.

// A Snapshot is one version of a robots.txt: what is served, and what is enforced.
// It is immutable. As a [Source], it is the rules of every site.
type Snapshot site.Snapshot

// Compile returns the snapshot of a robots.txt. Sites with the same text share one.
func Compile(text string) *Snapshot { return (*Snapshot)(site.Compile(text)) }

// Rules implements [Source].
func (s *Snapshot) Rules(*http.Request, string, time.Time) (*Snapshot, time.Duration) { return s, 0 }

// Lint returns all findings on a file, near misses of bots' names included.
func Lint(f *robots.File, catalogue *bots.Catalogue) []robots.Finding { return lint.All(f, catalogue) }

// A Ban keeps an address from a site, or if Lifted, ends that.
type Ban bans.Ban

// Bans are the bans in force. It is safe for concurrent use.
type Bans bans.Bans

// NewBans returns an empty set.
func NewBans() *Bans { return (*Bans)(bans.New()) }

// Find returns the ban on an address, or nil. The caller must not change it.
func (b *Bans) Find(site string, addr netip.Addr, now time.Time) *Ban {
	return (*Ban)((*bans.Bans)(b).Find(site, addr, now))
}

// Apply adds or lifts a ban, and reports whether the address was free and is now
// banned, or the reverse.
func (b *Bans) Apply(ban Ban, now time.Time) bool { return (*bans.Bans)(b).Apply(bans.Ban(ban), now) }

// Count returns the number of bans in force.
func (b *Bans) Count(now time.Time) int { return (*bans.Bans)(b).Count(now) }

// All returns the bans in force, the latest first.
func (b *Bans) All(now time.Time) []Ban {
	all := []Ban{}
	for _, ban := range (*bans.Bans)(b).All(now) {
		all = append(all, Ban(ban))
	}
	return all
}

// Additions are the lines that a config adds to the owner's robots.txt.
//
// Deprecated: It is the module's own wiring. Give a [Policy] a [Snapshot], or a
// [Source] of your own.
type Additions site.Additions

// Include adds a list in robots.txt form. A file is read at once, and a URL is not
// fetched before Poll.
func (a *Additions) Include(location string, lists *Lists) error {
	return (*site.Additions)(a).Include(location, (*site.Lists)(lists))
}

// Empty reports whether the config adds nothing.
func (a *Additions) Empty() bool { return (*site.Additions)(a).Empty() }

// Poll keeps the lists up to date. Only one goroutine may call it.
func (a *Additions) Poll(env source.Env, now time.Time) { (*site.Additions)(a).Poll(env, now) }

// Health returns the state of each list.
func (a *Additions) Health() []source.Health { return (*site.Additions)(a).Health() }

// Lists holds the lists at URLs, across reloads. The zero value is empty.
//
// Deprecated: See [Additions].
type Lists site.Lists

// A SiteStatus is the state of one site's rules.
//
// Deprecated: See [Additions].
type SiteStatus site.Status

// SiteSource is the source that a status names for a site's own file.
//
// Deprecated: See [Additions].
const SiteSource = site.OwnSource

// History remembers the rules that sites had before.
//
// Deprecated: See [Additions].
type History struct{ history *site.History }

// NewHistory returns an empty history.
//
// Deprecated: See [Additions].
func NewHistory() *History { return &History{site.NewHistory()} }

// For returns the view for a handler on a listener, at first for any host.
func (h *History) For(listener string) *SiteHistory { return &SiteHistory{h.history.For(listener)} }

// A SiteHistory is one handler's view of a history.
//
// Deprecated: See [Additions].
type SiteHistory struct{ past *site.Past }

// SetHosts narrows the view to these hosts, which may have stars.
func (s *SiteHistory) SetHosts(hosts []string) {
	s.past.SetKey(site.Key{Server: s.past.Key().Server, Hosts: hosts})
}

// Hosts returns the handler's hosts, for people to read.
func (s *SiteHistory) Hosts() string { return s.past.Key().Names() }

// Name tells the handler from those of other sites.
func (s *SiteHistory) Name() string { return s.Hosts() + " on " + s.past.Key().Server }

// orNew returns the past behind s, or if s is nil, one that nobody else sees.
func (s *SiteHistory) orNew() *site.Past {
	if s == nil {
		return site.NewHistory().For("")
	}
	return s.past
}

// Static is a [Source] with the same rules for every site: a file, or text.
//
// Deprecated: See [Additions].
type Static struct{ site *site.Site }

// NewText returns a source for text.
//
// Deprecated: See [Additions].
func NewText(text string, additions *Additions, history *SiteHistory) (*Static, error) {
	return newStatic(site.NewText(text, (*site.Additions)(additions), history.orNew()))
}

// NewFile returns a source for a file, which must be readable now.
//
// Deprecated: See [Additions].
func NewFile(path string, additions *Additions, history *SiteHistory) (*Static, error) {
	return newStatic(site.NewFile(path, (*site.Additions)(additions), history.orNew()))
}

func newStatic(s *site.Site, err error) (*Static, error) {
	if err != nil {
		return nil, err
	}
	return &Static{s}, nil
}

// Rules implements [Source].
func (s *Static) Rules(r *http.Request, host string, now time.Time) (*Snapshot, time.Duration) {
	return rulesForCrawler(s.site, r, host, now)
}

// Remember records in the history that the current rules were in force at now.
func (s *Static) Remember(now time.Time) { s.site.Remember(now) }

// Poll applies an edit of the file, and logs new rules. Only one goroutine may call it.
func (s *Static) Poll(log *zap.Logger, now time.Time) { s.site.Poll(log, now, true) }

// Announced returns the hash of the rules that were last logged.
func (s *Static) Announced() string { return s.site.Legacy().Announced }

// SetAnnounced keeps rules that an earlier config logged from being logged again.
func (s *Static) SetAnnounced(hash string) { s.site.Inherit(site.Legacy{Announced: hash}, time.Now()) }

// Status returns the state of the rules.
func (s *Static) Status() SiteStatus { return SiteStatus(s.site.Status()) }

// Hosts holds sites' own files, across reloads.
//
// Deprecated: See [Additions].
type Hosts struct{ files *site.Files }

// NewHosts returns an empty set, whose fetches end with ctx.
//
// Deprecated: See [Additions].
func NewHosts(ctx context.Context) *Hosts { return &Hosts{site.NewFiles(ctx)} }

// Remember records each site's rules in history.
func (hs *Hosts) Remember(history *History) { hs.files.Remember(history.history) }

// Status returns the state of each site's file.
func (hs *Hosts) Status() (all []SiteStatus) {
	for _, s := range hs.files.Status() {
		all = append(all, SiteStatus(s))
	}
	return all
}

// A Fetch asks a site for its /robots.txt. It follows redirects on the same
// host, and returns the status of any other.
//
// Deprecated: See [Additions].
type Fetch func(ctx context.Context) (status int, body string, err error)

// Origin is a [Source] that takes each site's rules from the site itself. Its
// fields must not change once it is in use.
//
// Deprecated: See [Additions].
type Origin struct {
	Hosts     *Hosts
	Additions *Additions
	History   *SiteHistory
	Refresh   time.Duration
	Log       *zap.Logger
	// Prepare takes from r all that a fetch needs, which may run after r has ended.
	Prepare func(r *http.Request, site string) Fetch

	once sync.Once
	site *site.Site
}

// Rules implements [Source].
func (o *Origin) Rules(r *http.Request, host string, now time.Time) (_ *Snapshot, waited time.Duration) {
	o.once.Do(func() {
		prepare := func(r *http.Request, host string) site.Fetch { return site.Fetch(o.Prepare(r, host)) }
		o.site = site.NewOwn(site.Own{Files: o.Hosts.files, Refresh: o.Refresh, Log: o.Log, Prepare: prepare}, (*site.Additions)(o.Additions), o.History.orNew())
	})
	o.Hosts.files.Sweep(now)
	return rulesForCrawler(o.site, r, host, now)
}

func rulesForCrawler(s *site.Site, r *http.Request, host string, now time.Time) (*Snapshot, time.Duration) {
	rules := s.Find(site.Query{Host: host, HTTP: r, Now: now, Patience: site.Long, Serving: true})
	if rules.Provisional {
		return nil, rules.Waited
	}
	return (*Snapshot)(rules.Snapshot), rules.Waited
}
