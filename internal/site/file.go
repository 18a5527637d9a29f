package site

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/ownfile"
)

// A fetch borrows the address of the client that set it off, and a site may treat
// that address differently from all others. Three things keep one client from
// changing the rules for the rest:
//
//   - A good copy outlasts refusals and failures.
//   - An answer without rules is tried again for clients at other addresses.
//   - An answer that changes the rules must be given twice, and the second time to
//     a witness, which is another client that came recently.
const (
	keepFor     = 24 * time.Hour // a good copy, while the site fails
	firstRetry  = time.Second
	witnessFor  = time.Hour
	maxRefusals = 16 // addresses that are tried at once; more are tried one a second
	maxFailures = 3  // addresses that are tried before the next retry is due
)

type fileKey struct {
	server string
	tls    bool
	host   string
}

// A file is what is known of one host's own robots.txt.
type file struct {
	key   fileKey
	named bool // the config spells out its host

	mu             sync.Mutex
	ownfile.Answer           // that is in force
	settled        bool      // it is a good copy, or two addresses got it
	since          time.Time // it became a good copy
	fetched        time.Time // it was last given
	used           time.Time // a client last asked
	uses           int       // how often

	latest   ownfile.Answer // of the last fetch, without its rules
	began    time.Time      // the last fetch
	checked  time.Time      // the last fetch ended
	failing  time.Time      // the fetches began to fail; zero if the last one worked
	retry    time.Duration  // after which to try again, if that is before the refresh
	tried    []netip.Prefix // the addresses that have got no good copy
	fetching chan struct{}  // closed at the end of the fetch under way

	witnesses [2]*visitor // the latest first, and at different addresses
	views     []routeView
}

type routeView struct {
	route string
	*view
}

// A visitor is a client in whose name a fetch can be made.
type visitor struct {
	network netip.Prefix
	seen    time.Time
	fetch   ownfile.Fetch
}

func (s *Site) newVisitor(q Query) *visitor {
	return &visitor{bans.Network(q.Client), q.Now, s.own.Prepare(q.HTTP, q.Host)}
}

// The methods below need f.mu to be held.

// view returns the view of the handler on a route, which is made if need be.
func (f *file) view(route string) *view {
	for _, v := range f.views {
		if v.route == route {
			return v.view
		}
	}
	f.views = append(f.views, routeView{route, new(view)})
	return f.views[len(f.views)-1].view
}

// wantsWitness reports whether a client is worth remembering as a witness. Most
// are not, which keeps their requests cheap.
func (f *file) wantsWitness(q Query) bool {
	newest, network := f.witnesses[0], bans.Network(q.Client)
	if f.checked.IsZero() && f.fetching == nil || slices.Contains(f.tried, network) {
		return false // the first client is noted once its fetch has worked
	}
	return newest == nil || q.Now.Sub(newest.seen) >= time.Minute || f.witnesses[1] == nil && newest.network != network
}

func (f *file) witnessOtherThan(client netip.Addr) *visitor {
	for _, w := range f.witnesses {
		if w != nil && w.network != bans.Network(client) && f.used.Sub(w.seen) < witnessFor {
			return w
		}
	}
	return nil
}

// distrust notes that the site did not give a network what it gives others.
func (f *file) distrust(network netip.Prefix) {
	if !slices.Contains(f.tried, network) {
		f.tried = append(f.tried[max(len(f.tried)+1-maxRefusals, 0):], network)
	}
	for i, w := range f.witnesses {
		if w != nil && w.network == network {
			f.witnesses[i] = nil
		}
	}
}

// isScheduled reports whether it is time for a fetch, whoever the client is.
func (f *file) isScheduled(now time.Time, refresh time.Duration) bool {
	if f.retry > 0 {
		refresh = min(refresh, f.retry)
	}
	return f.checked.IsZero() || now.Sub(f.checked) >= refresh
}

// isDue reports whether a client should set off a fetch.
func (f *file) isDue(q Query, refresh time.Duration) bool {
	tried := slices.Contains(f.tried, bans.Network(q.Client))
	switch {
	case tried && f.Kind == ownfile.Found:
		return q.Now.Sub(f.checked) >= refresh // an earlier retry is for other addresses
	case f.isScheduled(q.Now, refresh):
		return true
	case len(f.tried) == 0 || tried:
		return false
	case f.latest.Kind == ownfile.Refused || f.latest.Kind == ownfile.Moved:
		return len(f.tried) < maxRefusals || f.Kind != ownfile.Found && q.Now.Sub(f.checked) >= firstRetry
	case f.latest.Kind == ownfile.Failed || f.latest.Kind != f.Kind:
		return len(f.tried) < maxFailures
	}
	return !f.settled
}

// needsWitness reports whether an answer would change rules that are relied on.
func (f *file) needsWitness(a ownfile.Answer) bool {
	return f.settled && !a.Agrees(f.Answer) && (a.Kind == ownfile.Found || f.Kind == ownfile.Found && (a.Kind == ownfile.Absent || a.Kind == ownfile.Moved))
}

// learn applies the answer that a visitor got.
func (f *file) learn(a ownfile.Answer, by *visitor, now time.Time) {
	f.checked, f.latest = now, ownfile.Answer{Kind: a.Kind, Problem: a.Problem}
	if a.Kind == ownfile.Found || a.Kind == ownfile.Absent {
		f.failing = time.Time{}
	} else if f.failing.IsZero() {
		f.failing = now
	}
	outlasts := f.Kind == ownfile.Found && (a.Kind == ownfile.Failed || a.Kind == ownfile.Refused || a.Kind == ownfile.Page) ||
		f.Owner != nil && f.Kind != ownfile.Found && (a.Kind == ownfile.Failed || a.Kind == ownfile.Refused)
	if !outlasts || now.Sub(f.failing) >= keepFor {
		if a.Kind == ownfile.Found && f.Kind != ownfile.Found {
			f.since = now
		}
		secondOpinion := a.Kind == f.Kind && len(f.tried) > 0 && !slices.Contains(f.tried, by.network)
		f.settled = a.Kind == ownfile.Found || a.Owner != nil && a.Kind == f.Kind && (f.settled || secondOpinion)
		f.Answer, f.fetched = a, now
	}

	if f.Owner == nil {
		f.retry = min(max(2*f.retry, firstRetry), keepFor)
	} else {
		f.retry = 0
	}
	if a.Kind != ownfile.Found && (a.Kind != f.Kind || !f.settled) {
		f.distrust(by.network)
	} else if f.tried = nil; f.witnesses[0] == nil {
		f.witnesses[0] = by
	}
}

// size estimates the bytes that the file's rules take.
func (f *file) size() (size int) {
	if f.Owner != nil {
		size = f.Owner.Size()
	}
	for _, v := range f.views {
		if c := v.current.Load(); c != nil && c.Served != f.Owner {
			size += c.Served.Size()
		}
	}
	return size
}
