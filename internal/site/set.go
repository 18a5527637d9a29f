package site

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/cache"
	"github.com/caddyrobots/caddy-robots/internal/ownfile"
)

// Tables hold what a process knows of its sites. They outlive its configs, and are safe for
// concurrent use.
type Tables struct {
	hosts   *hosts
	history *history
	ages    ages
	fetcher *ownfile.Fetcher
	logged  *cache.Locked[logKey, string] // the hash of the text or file that was last logged
}

type logKey struct {
	names string
	rank  int
}

// NewTables returns empty tables, whose fetches end with ctx.
func NewTables(ctx context.Context) *Tables {
	return &Tables{hosts: newHosts(), history: newHistory(), fetcher: ownfile.NewFetcher(ctx), logged: cache.NewLocked[logKey, string](maxHistories, 0)}
}

// A Set is the sites of one config. It is safe for concurrent use.
type Set struct {
	tables *Tables
	sites  []*Site
	made   time.Time

	byName  map[string][]*Site
	dynamic []*Site // with a placeholder in a name, which may stand for any host
	unusual []*Site // with a pattern that wider does not return, such as a.*.test
}

// NewSet returns a config's sites, which are given in an order that a reload keeps. It
// changes no table, since the config may yet be rejected.
func (t *Tables) NewSet(sites []*Site, now time.Time) *Set {
	set := &Set{tables: t, sites: sites, made: now.Round(0), byName: make(map[string][]*Site)}
	for _, s := range sites {
		s.set = set
		for _, name := range s.Names {
			set.byName[name] = append(set.byName[name], s)
			if strings.Contains(name, "{") {
				set.dynamic = append(set.dynamic, s)
			} else if name != "*" && strings.Contains(strings.TrimPrefix(name, "*."), "*") {
				set.unusual = append(set.unusual, s)
			}
		}
	}
	siblings := make(map[*Site][]*Site) // the sites that share a host with each
	for _, s := range sites {
		for _, name := range s.Names {
			for _, other := range set.at(name) {
				siblings[s], siblings[other] = append(siblings[s], other), append(siblings[other], s)
			}
		}
	}
	ranked := make(map[*Site]bool)
	for _, s := range sites {
		for _, other := range siblings[s] {
			if ranked[other] {
				s.rank = max(s.rank, other.rank+1)
			}
			if s.IsOwn() && other.IsOwn() && s.TLS == other.TLS && s.Server != other.Server {
				s.origin = s.Server
			}
		}
		ranked[s] = true
	}
	return set
}

// All returns the sites. The caller must not change the slice.
func (set *Set) All() []*Site { return set.sites }

// at returns the sites that serve a host or a name. On each server, the narrowest name wins.
func (set *Set) at(host string) (sites []*Site) {
	add := func(candidates []*Site) {
		narrower := sites
		for _, s := range candidates {
			if s.Covers(host) && !slices.ContainsFunc(narrower, func(other *Site) bool { return other.Server == s.Server }) {
				sites = append(sites, s)
			}
		}
	}
	add(set.byName[host])
	add(set.unusual)
	for _, name := range wider(host) {
		add(set.byName[name])
	}
	if sites == nil {
		return slices.Clone(set.dynamic)
	}
	return sites
}

// Start brings the tables up to date with a config that has begun to run.
func (set *Set) Start(now time.Time) {
	set.tables.hosts.sort(set)
	set.UpdateAges(now)
}

// Remember notes in the history which rules are in force, before another config starts. That
// stays true if the other is rejected.
func (set *Set) Remember(now time.Time) {
	for _, v := range set.inForce(set.tables.hosts.all(), now) {
		set.tables.history.note(v)
	}
}

// inForce returns the rules of each text and file, and of some hosts' own files.
func (set *Set) inForce(hosts []*host, now time.Time) (all []version) {
	for _, s := range set.sites {
		if c := s.view.current.Load(); !s.IsOwn() && c.mayBeKnown(now) {
			for _, name := range s.Names {
				all = append(all, version{Rules: c.Served, name: name, rank: s.rank, until: now})
			}
		}
	}
	for _, h := range hosts {
		for _, s := range set.users(h) {
			isIdle := now.Sub(h.file.State().Checked)-s.own.Refresh >= ownfile.KeepFor // no crawler has come for a day
			if c := h.composition(s.rank); !isIdle && c.mayBeKnown(now) {
				all = append(all, version{Rules: c.Served, name: h.name, rank: s.rank, until: now, fleeting: !h.isReal()})
			}
		}
	}
	return all
}

// users returns the sites that take their rules from a host's own file.
func (set *Set) users(h *host) []*Site {
	return slices.DeleteFunc(set.at(h.name), func(s *Site) bool { return !s.IsOwn() || s.origin != h.origin })
}
