package site

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/cache"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
)

const (
	maxVersions     = 16 // for one host
	maxHistories    = 10_000
	maxHistoryBytes = 128 << 20
)

// History remembers the rules that hosts had before, which crawlers may still
// hold. It is safe for concurrent use.
type History struct {
	mu    sync.Mutex
	hosts *cache.Cache[historyKey, []version]
}

type historyKey struct{ server, host string }

// A version is rules that were in force as late as until. That stays true
// whatever becomes of the config that recorded it.
type version struct {
	*snapshot.Rules
	route string // of the handler that had them
	until time.Time
}

// NewHistory returns an empty history.
func NewHistory() *History {
	return &History{hosts: cache.New[historyKey, []version](maxHistories, maxHistoryBytes)}
}

func (h *History) record(key historyKey, latest version) {
	h.mu.Lock()
	defer h.mu.Unlock()
	old, _ := h.hosts.Get(key)
	versions := slices.DeleteFunc(slices.Clone(old), func(v version) bool {
		same := v.route == latest.route && v.SameRules(latest.File)
		if same && v.until.After(latest.until) {
			latest.until = v.until
		}
		return same
	})
	versions = append(versions, latest)
	slices.SortStableFunc(versions, func(a, b version) int { return a.until.Compare(b.until) })
	if len(versions) > maxVersions {
		// In a run of quick edits, drop the one that was in force most briefly:
		// the fewest crawlers can have read it.
		briefest := 1
		for i := 2; i < len(versions)-1; i++ {
			if versions[i].until.Sub(versions[i-1].until) < versions[briefest].until.Sub(versions[briefest-1].until) {
				briefest = i
			}
		}
		versions = slices.Delete(versions, briefest, briefest+1)
	}
	size := len(key.host)
	for _, v := range versions {
		size += v.Size()
	}
	h.hosts.Set(key, versions, size)
}

// A Past is one handler's part of a history. It is safe for concurrent use.
type Past struct {
	history *History
	key     atomic.Pointer[Key]
}

// For returns the past of a handler on a server, at first for any host.
func (h *History) For(server string) *Past {
	p := &Past{history: h}
	p.SetKey(Key{Server: server})
	return p
}

// SetKey says where the handler stands, which is not known when it is made.
func (p *Past) SetKey(key Key) {
	if len(key.Hosts) == 0 {
		key.Hosts = []string{"*"}
	}
	p.key.Store(&key)
}

// Key returns where the handler stands. The caller must not change it.
func (p *Past) Key() *Key { return p.key.Load() }

// record notes that rules were in force on a host, or if that is empty, on all
// of the handler's.
func (p *Past) record(host string, rules *snapshot.Rules, until time.Time) {
	key := p.Key()
	hosts := key.Hosts
	if host != "" {
		hosts = []string{host}
	}
	for _, host := range hosts {
		p.history.record(historyKey{key.Server, host}, version{rules, key.Route, until})
	}
}

// Since returns the rules that were in force on a host at some time after start.
// Those of a handler that has since left the config count too, because this one
// may have taken its place.
func (p *Past) Since(host string, start time.Time) []*snapshot.Rules {
	key := p.Key()
	hosts := append(key.patterns(), host)
	p.history.mu.Lock()
	defer p.history.mu.Unlock()
	var rules []*snapshot.Rules
	for _, host := range hosts {
		versions, _ := p.history.hosts.Get(historyKey{key.Server, host})
		for _, v := range versions {
			if v.until.After(start) && !slices.Contains(key.Siblings, v.route) {
				rules = append(rules, v.Rules)
			}
		}
	}
	return rules
}
