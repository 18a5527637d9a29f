package released

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/cache"
)

const maxVersions = 16 // for one site

// History remembers the rules that sites had before, which crawlers may still
// hold. It is safe for concurrent use.
type History struct {
	mu    sync.Mutex
	sites *cache.Cache[historyKey, []version]
}

type historyKey struct{ listener, host string }

// A version is rules that were in force as late as until. That stays true
// whatever becomes of the config that recorded it.
type version struct {
	*Snapshot
	until time.Time
}

// NewHistory returns an empty history.
func NewHistory() *History {
	return &History{sites: cache.New[historyKey, []version](maxHosts, maxHostsBytes)}
}

func (h *History) record(key historyKey, rules *Snapshot, until time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	old, _ := h.sites.Get(key)
	versions := slices.DeleteFunc(slices.Clone(old), func(v version) bool { return v.SameRules(rules.File) })
	if versions = append(versions, version{rules, until}); len(versions) > maxVersions {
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
	h.sites.Set(key, versions, size)
}

// A SiteHistory is one handler's view of a history. A handler has no identity
// across reloads, so rules are filed under its listener and its host names.
type SiteHistory struct {
	history  *History
	listener string
	hosts    atomic.Pointer[[]string]
}

// For returns the view for a handler on a listener, at first for any host.
func (h *History) For(listener string) *SiteHistory {
	s := &SiteHistory{history: h, listener: listener}
	s.SetHosts(nil)
	return s
}

// SetHosts narrows the view to these hosts, which may have stars.
func (s *SiteHistory) SetHosts(hosts []string) {
	if len(hosts) == 0 {
		hosts = []string{"*"}
	}
	s.hosts.Store(&hosts)
}

// Hosts returns the handler's hosts, for people to read.
func (s *SiteHistory) Hosts() string { return strings.Join(*s.hosts.Load(), ", ") }

// Name tells the handler from those of other sites.
func (s *SiteHistory) Name() string { return s.Hosts() + " on " + s.listener }

// recordAll notes that rules were in force on all of the handler's hosts.
func (s *SiteHistory) recordAll(rules *Snapshot, until time.Time) {
	for _, host := range *s.hosts.Load() {
		s.history.record(historyKey{s.listener, host}, rules, until)
	}
}

// since returns the rules that were in force on a site at some time after start.
func (s *SiteHistory) since(site string, start time.Time) []*Snapshot {
	if s == nil {
		return nil
	}
	hosts := []string{site}
	for _, host := range *s.hosts.Load() {
		if strings.ContainsAny(host, "*{") {
			hosts = append(hosts, host)
		}
	}
	s.history.mu.Lock()
	defer s.history.mu.Unlock()
	var rules []*Snapshot
	for _, host := range hosts {
		versions, _ := s.history.sites.Get(historyKey{s.listener, host})
		for _, v := range versions {
			if v.until.After(start) {
				rules = append(rules, v.Snapshot)
			}
		}
	}
	return rules
}
