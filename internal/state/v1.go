package state

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/stats"
)

// contentsV1 is what a record of version 1 holds. Its writer may still run.
type contentsV1 struct {
	Since  time.Time                       `json:"since"`
	Counts []stats.Series                  `json:"counts"`
	Lines  []challenge.LineStatus          `json:"lines"`
	Bans   []*bans.Ban                     `json:"bans"`
	Traps  map[string]map[string]time.Time `json:"traps"` // by "a.test, b.test on :443", then by path
	Sites  *site.Saved                     `json:"sites"`
}

// mergeV1 merges a record of version 1 as one of version 2.
func (s *State) mergeV1(key string, old *contentsV1, saved time.Time) {
	// A process of version 1 takes over the counts of the one before it, and with them the
	// time of its start. So that time, and not the key, says whose they are.
	process := "v1 " + old.Since.UTC().Format(time.RFC3339Nano)
	if old.Since.IsZero() {
		process, old.Since = key, saved
	}
	sites := cmp.Or(old.Sites, new(site.Saved))
	sites.Files = append(sites.Files, onlyCopies(sites.Files)...)
	for handler, traps := range old.Traps {
		names, _, _ := strings.Cut(handler, " on ")
		for name := range strings.SplitSeq(names, ", ") {
			for trap, laid := range traps {
				sites.Ages = append(sites.Ages, site.Age{Name: name, Trap: trap, Since: laid, Seen: saved})
			}
		}
	}
	s.merge(&contents{
		Bans: s.records.v1.changes(key, old.Bans), Sites: sites,
		Runs: []*run{{process, old.Since, saved, old.Counts, old.Lines}},
	})
}

// onlyCopies returns, without their servers, the files of hosts that have one server. Version 1
// named the server of every file.
func onlyCopies(files []site.SavedFile) (only []site.SavedFile) {
	type key struct {
		host string
		tls  bool
	}
	servers := make(map[key]int)
	for _, f := range files {
		servers[key{f.Host, f.TLS}]++
	}
	for _, f := range files {
		if f.Server = ""; servers[key{f.Host, f.TLS}] == 1 {
			only = append(only, f)
		}
	}
	return only
}

// bansV1 remembers the bans in records of version 1, which has no lifts: a lifted ban is just
// left out of the next save. The zero value is empty, and it is safe for concurrent use.
type bansV1 struct {
	mu    sync.Mutex
	byKey map[string][]*bans.Ban
}

// changes returns a record's bans, and a lift for each that it had before and has no more.
func (t *bansV1) changes(key string, held []*bans.Ban) (changes []*bans.Ban) {
	held = slices.DeleteFunc(held, func(ban *bans.Ban) bool { return ban == nil })
	type address struct {
		site    string
		network netip.Prefix
	}
	stays := make(map[address]bool)
	for _, ban := range held {
		// It has no date. Seconds in place of milliseconds put it before any that has, and
		// after an earlier ban of its own kind.
		ban.Changed, stays[address{ban.Site, ban.Network}] = ban.Until.Unix(), true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, ban := range t.byKey[key] {
		if !stays[address{ban.Site, ban.Network}] {
			lifted := *ban
			lifted.Lifted = true
			changes = append(changes, &lifted)
		}
	}
	if t.byKey == nil {
		t.byKey = make(map[string][]*bans.Ban)
	}
	t.byKey[key] = held
	return append(changes, held...)
}

// forget frees what is known of records that are deleted.
func (t *bansV1) forget(keys []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range keys {
		delete(t.byKey, key)
	}
}
