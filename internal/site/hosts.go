package site

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/caddyrobots/caddy-robots/internal/cache"
	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/ownfile"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
)

// A client can make up any number of hosts. So those that the config spells out are held in a
// map, and the rest share a cache. A host that the cache drops has its file fetched again.
const (
	maxCachedHosts = 10_000
	maxCachedBytes = 128 << 20

	// A host that the config does not spell out counts as real after this many requests.
	minUses = 3
)

type hostKey struct {
	name   string
	tls    bool
	server string // two that answer for one host may each have their own file
}

// A host is one host's own file, and what each directive makes of it.
type host struct {
	hostKey
	file  ownfile.File
	named atomic.Bool  // the config spells it out
	uses  atomic.Int32 // up to minUses

	mu    sync.Mutex
	views []*view // by rank
}

func (h *host) isReal() bool { return h.named.Load() || h.uses.Load() >= minUses }

// view returns the view of the directive with a rank, which is made if need be.
func (h *host) view(rank int) *view {
	h.mu.Lock()
	defer h.mu.Unlock()
	for len(h.views) <= rank {
		h.views = append(h.views, new(view))
	}
	return h.views[rank]
}

// composition returns the rules that the directive with a rank last had, or nil.
func (h *host) composition(rank int) *compose.Composition { return h.view(rank).current.Load() }

// hosts is the table of hosts' own files. It is safe for concurrent use.
type hosts struct {
	logs *rate.Limiter // of the hosts that the config does not spell out

	mu     sync.Mutex
	named  map[hostKey]*host
	cached *cache.Cache[hostKey, *host]
}

func newHosts() *hosts {
	return &hosts{logs: rate.NewLimiter(1, 1000), named: make(map[hostKey]*host), cached: cache.New[hostKey, *host](maxCachedHosts, maxCachedBytes)}
}

// peek returns a host, or nil, and leaves no trace.
func (t *hosts) peek(key hostKey) *host {
	t.mu.Lock()
	defer t.mu.Unlock()
	cached, _ := t.cached.Peek(key)
	return cmp.Or(t.named[key], cached)
}

// get returns a host, which is made if need be.
func (t *hosts) get(key hostKey, named bool) *host {
	t.mu.Lock()
	defer t.mu.Unlock()
	if h := t.named[key]; h != nil {
		return h
	}
	if h, ok := t.cached.Get(key); ok {
		return h
	}
	key.name = strings.Clone(key.name)
	h := &host{hostKey: key}
	h.named.Store(named)
	if named {
		t.named[key] = h
	} else {
		t.cached.Set(key, h, 0)
	}
	return h
}

// resize accounts for what a host now holds. The config's length bounds the map only while its
// files are small, so a large one goes to the cache.
func (t *hosts) resize(h *host) {
	owner := cmp.Or(h.file.State().Copy.Rules, snapshot.Empty)
	size := owner.Size()
	h.mu.Lock()
	for _, v := range h.views {
		if c := v.current.Load(); c != nil && c.Served != owner {
			size += c.Served.Size()
			if c.Unverified != nil {
				size += c.Unverified.Size()
			}
		}
	}
	h.mu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	if cached, _ := t.cached.Peek(h.hostKey); cached != h && t.named[h.hostKey] != h {
		return // it was dropped meanwhile
	}
	if h.named.Load() && len(owner.Text()) <= snapshot.Large {
		t.cached.Delete(h.hostKey)
		t.named[h.hostKey] = h
	} else {
		delete(t.named, h.hostKey)
		t.cached.Set(h.hostKey, h, size)
	}
}

func (t *hosts) all() []*host {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.AppendSeq(t.cached.Values(), maps.Values(t.named))
}
