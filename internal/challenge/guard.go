// Package challenge holds what is needed to make a Disallow line bind scrapers that
// pose as browsers.
//
// People ask for the same few pages, and a crawler for ever new ones. So each line
// counts the different targets that were asked for in the last minute. Past a
// limit the line is crawled, and a page request needs a pass, which a person gets
// with one click. Programs cannot click, so they are counted by their address.
//
// Package enforce decides whom this concerns. Every table here is bounded.
package challenge

import (
	"hash/maphash"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/cache"
	"github.com/caddyrobots/caddy-robots/robots"
)

// The defaults and limits of the options.
const (
	DefaultAfter   = 30
	MaxAfter       = 10_000
	DefaultPassFor = 30 * 24 * time.Hour
)

// A Guard is the challenge of one handler. Its fields must not change once it is in
// use, and it is safe for concurrent use.
type Guard struct {
	After   int           // different targets a minute, past which a line is crawled
	Except  *robots.Group // disallows what is never challenged; may be nil
	PassFor time.Duration
	Report  bool // show no page, and refuse no program

	Keys  *Keyring
	State *State
}

// State is what all guards have seen. It outlives a config, and is safe for
// concurrent use.
type State struct {
	seed   maphash.Seed
	epoch  time.Time
	crawls atomic.Int32 // the length of crawled

	mu       sync.Mutex
	lines    *cache.Cache[uint64, *line]
	crawled  map[*line]bool
	totals   map[totalKey]*total
	notices  []Notice
	passes   *cache.Cache[PassID, *time.Duration] // when each holder's last page was due
	clicks   *cache.Cache[uint64, heldClick]
	programs *cache.Cache[uint64, *window]       // the pages that each address was served
	crawling *cache.Cache[uint64, time.Duration] // until when each program is bound
}

const (
	maxLines        = 4096
	maxLinesBytes   = 2 << 20
	maxPasses       = 8192
	maxPrograms     = 2048
	maxCrawlers     = 8192
	maxTotals       = 2000
	maxUnreadNotice = 1000
)

// NewState returns an empty state.
func NewState() *State {
	s := &State{
		seed: maphash.MakeSeed(), epoch: time.Now(),
		lines: cache.New[uint64, *line](maxLines, maxLinesBytes), crawled: make(map[*line]bool), totals: make(map[totalKey]*total),
		passes: cache.New[PassID, *time.Duration](maxPasses, 0), clicks: cache.New[uint64, heldClick](maxClicks, 0),
		programs: cache.New[uint64, *window](maxPrograms, 0), crawling: cache.New[uint64, time.Duration](maxCrawlers, 0),
	}
	s.lines.OnEvict = func(_ uint64, l *line) { s.setCrawled(l, false) }
	return s
}

const (
	// A program that is served more disallowed pages than this in a minute is crawling.
	maxProgramPages = 30
	boundFor        = 10 * time.Minute
)

// A Program is a client of one name at one address, on one site or zone. It holds hashes,
// so it keeps nothing of the request alive. The zero value is none.
type Program struct{ address, name uint64 }

// Program returns the program of a name at a network.
func (g *Guard) Program(host string, network netip.Prefix, name string) Program {
	type key struct {
		host    string
		address [16]byte
	}
	address := maphash.Comparable(g.State.seed, key{host, network.Addr().As16()})
	return Program{address, address ^ maphash.String(g.State.seed, name)}
}

// IsCrawling reports whether a program has crawled in the last ten minutes.
func (g *Guard) IsCrawling(p Program, now time.Time) bool {
	s := g.State
	s.mu.Lock()
	defer s.mu.Unlock()
	until, ok := s.crawling.Get(p.name)
	return ok && now.Sub(s.epoch) < until
}

// Bind notes that a program is crawling.
func (g *Guard) Bind(p Program, now time.Time) {
	s := g.State
	s.mu.Lock()
	defer s.mu.Unlock()
	s.crawling.Set(p.name, now.Sub(s.epoch)+boundFor, 0)
}

// Served counts a disallowed HTML page that a program was given. Pages are counted
// by address, so changing its name gains a program one page.
func (g *Guard) Served(p Program, target string, now time.Time) {
	s := g.State
	elapsed := now.Sub(s.epoch)
	s.mu.Lock()
	defer s.mu.Unlock()
	w, ok := s.programs.Get(p.address)
	if !ok {
		w = new(window)
		s.programs.Set(p.address, w, 0)
	}
	w.add(maphash.String(s.seed, target), elapsed, maxProgramPages)
	if w.exceeds(maxProgramPages, elapsed) {
		s.crawling.Set(p.name, elapsed+boundFor, 0)
	}
}
