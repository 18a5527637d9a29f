package state

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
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
	Bans   []bans.Ban                      `json:"bans"`
	Traps  map[string]map[string]time.Time `json:"traps"` // by "a.test, b.test on :443", then by path
	Sites  *site.Saved                     `json:"sites"`
}

// mergeV1 merges a record of version 1 as one of version 2. before is its content at the last merge.
func (s *State) mergeV1(old, before *contentsV1, saved time.Time) {
	c := &contents{Sites: cmp.Or(old.Sites, new(site.Saved))}
	// A process of version 1 takes over the counts of the one before it, and with them the
	// time of its start. So that time says whose they are.
	c.Runs = []*run{{"v1 " + old.Since.UTC().Format(time.RFC3339Nano), old.Since, saved, old.Counts, old.Lines}}

	// A ban has no date. Seconds in place of milliseconds put it before any that has, and after an
	// earlier one of its own kind. One that was lifted is just left out of the next save.
	type address struct {
		site    string
		network netip.Prefix
	}
	stays := make(map[address]bool)
	for _, ban := range old.Bans {
		ban.Changed, stays[address{ban.Site, ban.Network}] = ban.Until.Unix(), true
		c.Bans = append(c.Bans, &ban)
	}
	for _, ban := range cmp.Or(before, old).Bans {
		if !stays[address{ban.Site, ban.Network}] {
			ban.Changed, ban.Lifted = ban.Until.Unix(), true
			c.Bans = append(c.Bans, &ban)
		}
	}

	// Each file names its server. Now that is done only if a host has several.
	files := c.Sites.Files
	for _, f := range files {
		hasRival := slices.ContainsFunc(files, func(g site.SavedFile) bool { return g.Host == f.Host && g.TLS == f.TLS && g.Server != f.Server })
		if !hasRival {
			f.Server = ""
			c.Sites.Files = append(c.Sites.Files, f)
		}
	}
	for handler, traps := range old.Traps {
		names, _, _ := strings.Cut(handler, " on ")
		for name := range strings.SplitSeq(names, ", ") {
			for trap, laid := range traps {
				c.Sites.Ages = append(c.Sites.Ages, site.Age{Name: name, Trap: trap, Since: laid, Seen: saved})
			}
		}
	}
	s.merge(c, nil, saved)
}
