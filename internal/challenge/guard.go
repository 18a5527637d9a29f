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
	referers *cache.Cache[PassID, string]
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
		passes: cache.New[PassID, *time.Duration](maxPasses, 0), referers: cache.New[PassID, string](maxReferers, 0),
		programs: cache.New[uint64, *window](maxPrograms, 0), crawling: cache.New[uint64, time.Duration](maxCrawlers, 0),
	}
	s.lines.OnEvict = func(_ uint64, l *line) { s.setCrawled(l, false) }
	return s
}
