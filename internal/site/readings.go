package site

import (
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/cache"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
)

const (
	maxReadHosts = 10_000
	maxReadBytes = 64 << 20
)

// A Reading is the file that one search engine was last served on one host.
type Reading struct {
	Bot      string    `json:"bot"`
	Operator string    `json:"operator,omitempty"`
	Verified bool      `json:"verified,omitempty"`
	At       time.Time `json:"at"`

	rules *snapshot.Rules
	// isOdd says that the file had other rules than the one in force. Only such a reading holds
	// memory of its own, and only it is stored: the history has the others' rules.
	isOdd bool
}

// readings is the table of readings. Anyone can claim to be a search engine on a made-up host, so
// such readings have a cache of their own, and push out no others. It is safe for concurrent use.
type readings struct {
	mu           sync.Mutex
	sure, unsure *cache.Cache[hostKey, hostReadings]
}

type hostReadings struct {
	hostKey
	all []Reading // is never changed
}

func newReadings() *readings {
	return &readings{
		sure:   cache.New[hostKey, hostReadings](maxReadHosts, maxReadBytes),
		unsure: cache.New[hostKey, hostReadings](maxReadHosts, maxReadBytes),
	}
}

// note keeps a reading, unless there is a later one. One that is not verified never replaces one
// that is.
func (t *readings) note(key hostKey, r Reading, named bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	table := t.unsure
	if named || r.Verified {
		table = t.sure
	}
	held, _ := table.Get(key)
	isSame := func(old Reading) bool { return old.Bot == r.Bot && old.Verified == r.Verified }
	if i := slices.IndexFunc(held.all, isSame); i >= 0 && held.all[i].At.After(r.At) {
		return
	}
	key.name = strings.Clone(key.name)
	all, size := append(slices.DeleteFunc(slices.Clone(held.all), isSame), r), 0
	for _, r := range all {
		if size += int(unsafe.Sizeof(r)); r.isOdd {
			size += r.rules.Size()
		}
	}
	table.Set(key, hostReadings{key, all}, size)
}

func (t *readings) of(key hostKey) []Reading {
	t.mu.Lock()
	defer t.mu.Unlock()
	sure, _ := t.sure.Get(key)
	unsure, _ := t.unsure.Get(key)
	return slices.Concat(sure.all, unsure.all)
}

func (t *readings) allSure() []hostReadings {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sure.Values()
}

func (s *Site) keyOf(q Query) hostKey { return hostKey{q.Host, q.HTTP.TLS != nil, s.Server} }

// NoteReading notes that a search engine was served a file.
func (s *Site) NoteReading(q Query, bot *bots.Bot, verified bool, served *snapshot.Rules) {
	c := s.view.current.Load()
	if h := s.set.tables.hosts.peek(s.keyOf(q)); s.IsOwn() && h != nil {
		c = h.composition(s.rank)
	}
	isOdd := c == nil || s.known(c) != served
	s.set.tables.readings.note(s.keyOf(q), Reading{bot.Name, bot.Operator, verified, q.Now.Round(0), served, isOdd}, s.spellsOut(q.Host))
}

// LastRead returns the files that a search engine may be going by: what it was last served, if
// that was after start. One that has read nothing shares what its operator's others have read,
// as Googlebot-Image does with Googlebot.
func (s *Site) LastRead(q Query, bot *bots.Bot, start time.Time) (files []*snapshot.Rules) {
	all := slices.DeleteFunc(s.set.tables.readings.of(s.keyOf(q)), func(r Reading) bool { return !r.At.After(start) })
	hasRead := slices.ContainsFunc(all, func(r Reading) bool { return r.Bot == bot.Name })
	for _, r := range all {
		isItsOwn := r.Bot == bot.Name || !hasRead && r.Operator != "" && r.Operator == bot.Operator
		isOutdated := slices.ContainsFunc(all, func(later Reading) bool { return later.Bot == r.Bot && later.Verified && later.At.After(r.At) })
		if isItsOwn && !isOutdated {
			files = append(files, r.rules)
		}
	}
	return files
}
