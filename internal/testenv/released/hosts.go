package released

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/caddyrobots/caddy-robots/internal/cache"
	"github.com/caddyrobots/caddy-robots/internal/source"
)

const (
	maxHosts      = 10_000
	maxHostsBytes = 64 << 20
	maxFetches    = 64             // at one time
	keepFor       = 24 * time.Hour // a copy, while the site fails
)

// Hosts holds sites' own files, across reloads. It is safe for concurrent use.
type Hosts struct {
	ctx context.Context
	// logs bounds what is logged, since a client can name any number of hosts.
	logs *rate.Limiter

	mu      sync.Mutex
	hosts   *cache.Cache[hostKey, *host]
	fetches int
}

type hostKey struct {
	tls  bool
	port int
	site string
}

// A host is what is known of one site's file.
type host struct {
	key hostKey

	mu       sync.Mutex
	listener string
	owner    *Snapshot // nil if unknown; empty if the site has none
	absent   bool      // the site answered, but not with a file
	withheld bool      // it may have one, but not for us: nothing can be added
	used     time.Time // a bot last asked
	fetched  time.Time // owner
	checked  time.Time // the last fetch ended
	problem  error
	fetching chan struct{} // closed at the end of the fetch under way
	composed *composition
}

// NewHosts returns an empty set, whose fetches end with ctx.
func NewHosts(ctx context.Context) *Hosts {
	return &Hosts{ctx: ctx, logs: rate.NewLimiter(1, 1000), hosts: cache.New[hostKey, *host](maxHosts, maxHostsBytes)}
}

func (hs *Hosts) get(r *http.Request, site string) *host {
	key := hostKey{tls: r.TLS != nil, site: site}
	switch local := r.Context().Value(http.LocalAddrContextKey).(type) {
	case *net.TCPAddr:
		key.port = local.Port
	case *net.UDPAddr: // HTTP/3
		key.port = local.Port
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	h, ok := hs.hosts.Get(key)
	if !ok {
		key.site = strings.Clone(site)
		h = &host{key: key}
		hs.hosts.Set(key, h, 0)
	}
	return h
}

// resize tells the cache what h now holds.
func (hs *Hosts) resize(h *host, c *composition) {
	size := c.owner.Size()
	if c.served != c.owner {
		size += c.served.Size()
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if held, _ := hs.hosts.Peek(h.key); held == h {
		hs.hosts.Set(h.key, h, size)
	}
}

// count adds to the number of fetches, unless that would pass the limit.
func (hs *Hosts) count(n int) bool {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if hs.fetches+n > maxFetches {
		return false
	}
	hs.fetches += n
	return true
}

// each calls f for each host, with its lock held.
func (hs *Hosts) each(f func(*host)) {
	var all []*host
	hs.mu.Lock()
	for _, h := range hs.hosts.All() {
		all = append(all, h)
	}
	hs.mu.Unlock()
	for _, h := range all {
		h.mu.Lock()
		f(h)
		h.mu.Unlock()
	}
}

// Remember records each site's rules in history, for a config that takes them
// from elsewhere.
func (hs *Hosts) Remember(history *History) {
	hs.each(func(h *host) {
		if h.composed != nil {
			history.record(historyKey{h.listener, h.key.site}, h.composed.served, h.used)
		}
	})
}

// SiteSource is the source that a status names for a site's own file.
const SiteSource = "site"

// Status returns the state of each site's file.
func (hs *Hosts) Status() []SiteStatus {
	var all []SiteStatus
	hs.each(func(h *host) {
		s := SiteStatus{Site: h.key.site, Health: source.Health{Source: SiteSource, Up: h.problem == nil, Updated: h.fetched}}
		if h.problem != nil {
			s.Problem = h.problem.Error()
		}
		s.describe(h.composed)
		all = append(all, s)
	})
	return all
}

// learn applies the outcome of a fetch. No outcome means "disallow all": that
// would turn an outage into 403s for search engines.
func (h *host) learn(status int, answer *Snapshot, err error, now time.Time) {
	h.checked, h.problem = now, err
	if err == nil && answer == nil {
		h.problem = fmt.Errorf("the site answered %d", status)
	}
	hasCopy := h.owner != nil && now.Sub(h.fetched) < keepFor
	set := func(owner *Snapshot, absent, withheld bool) {
		h.owner, h.absent, h.withheld, h.fetched = owner, absent, withheld, now
	}
	switch {
	case answer != nil && !answer.IsPage():
		set(answer, false, false)
	case answer != nil:
		h.problem = errors.New("the site answered with a web page")
		if !hasCopy || h.absent {
			set(Compile(""), true, false)
		}
	case err != nil || status >= http.StatusInternalServerError || status == http.StatusTooManyRequests:
		if !hasCopy {
			h.owner, h.absent, h.withheld = nil, false, false
		}
	case status == http.StatusNotFound || status == http.StatusGone:
		h.problem = nil
		set(Compile(""), true, false)
	default:
		set(Compile(""), true, true)
	}
}
