// Package ownfile keeps a copy of what a site itself answers at /robots.txt.
//
// A fetch borrows the address of the client whose request set it off, and a site may treat
// that address differently from all others. Suppose that it has blocked a scraper, and
// answers 404 to whatever the scraper asks. Three things keep that from dropping the rules
// for everyone:
//
//   - A good copy outlasts failures.
//   - An answer without rules is tried again for clients at other addresses.
//   - An answer that would change the rules is pending until a second fetch also differs
//     from the copy. That fetch borrows another address, if one has come lately.
package ownfile

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/bans"
)

const (
	// KeepFor is how long a good copy lasts while the site fails.
	KeepFor = 24 * time.Hour

	// pauseFor is the pause after a 500. A health check further on may count our fetches, and
	// take a backend that fails at this one path from its visitors.
	pauseFor = time.Hour

	firstRetry  = time.Second
	recentFor   = time.Hour // how long after its request a client's address may be borrowed
	maxRefusals = 16        // addresses that are tried at once; more are tried one a second
	maxFailures = 3         // addresses that are tried before the next retry is due
)

// A File is what is known of one host's own robots.txt. The zero value knows nothing, and it
// is safe for concurrent use.
type File struct {
	mu        sync.Mutex
	state     State
	confirmed bool           // the copy is good, or two addresses got it
	failing   time.Time      // when the fetches began to fail; zero if the last one worked
	retry     time.Duration  // after which to try again, if that is before the refresh
	oddPause  bool           // the pause is for a 500 that may be due to its client's port
	resumed   bool           // the last pause after a 500 was cut short
	tried     []netip.Prefix // the addresses that have got no good copy
	recent    [2]Client      // the latest first, and at different addresses
}

// A State is a file at one moment.
type State struct {
	Copy    Answer    // that is in force
	Fetched time.Time // when the site last gave it
	WasGood bool      // the copy, or an earlier one, had rules
	Lost    time.Time // when a copy with rules gave way to one without
	Doubted bool      // a fetch got no file, and a second has yet to confirm or refute that

	Latest      Answer        // of the last fetch, without its rules
	Began       time.Time     // when the last fetch began
	Checked     time.Time     // when the last fetch ended
	PausedUntil time.Time     // after a 500
	Done        chan struct{} // closed at the end of the fetch under way; nil if there is none
}

// A Client is what a fetch borrows from a request.
type Client struct {
	Addr       netip.Addr // as Caddy sees the client
	RemoteAddr string     // of the connection
	Trusted    bool       // the connection is a trusted proxy's
	Port       string     // of the Host header; it may be empty
	HasOddPort bool       // the server does not listen on it
	Proto      string     // what a trusted proxy said in X-Forwarded-Proto
	UserAgent  string     // empty unless the answer is wanted for this client alone
	Unlogged   bool       // the access log must not show the fetch

	seen time.Time
}

func (c Client) network() netip.Prefix { return bans.Network(c.Addr) }

// State returns what is known now.
func (f *File) State() State {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state
}

// Visit notes a request from addr, and starts a fetch in the background if one is due. Most
// visits need no job, so prepare is called only for those that do.
func (f *File) Visit(addr netip.Addr, now time.Time, refresh time.Duration, prepare func() Job) State {
	network := bans.Network(addr)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.oddPause && !prepare().Client.HasOddPort {
		f.endPause()
	}
	isDue := f.state.Done == nil && !now.Before(f.state.PausedUntil) && f.isDue(network, now, refresh)
	isNew := f.isNewClient(network, now)
	if !isDue && !isNew {
		return f.state
	}
	job := prepare()
	job.Client.seen = now
	if isNew {
		f.recent = [2]Client{job.Client, f.otherClient(network, now)}
	}
	if isDue {
		f.start(job, now, refresh)
	}
	return f.state
}

// Restore takes a copy that another process got, unless this one knows better.
func (f *File) Restore(stored Answer, fetched time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := &f.state
	isLater := s.Checked.IsZero() && fetched.After(s.Fetched)
	if s.Copy.Kind != Failed && !isLater {
		return
	}
	s.Copy, s.Fetched, s.WasGood = stored, fetched, true
	f.confirmed, f.retry = stored.Kind == Found, 0
	if s.Checked.IsZero() {
		s.Latest = stored.withoutRules() // until the first request has it fetched again
	}
}

// Resume ends the pause after a 500, since the site has given a client an answer. That works only
// once, in case the site fails for our fetch alone.
func (f *File) Resume(now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now.Before(f.state.PausedUntil) && !f.resumed {
		f.endPause()
		f.resumed = true
	}
}

// ResumeIfBefore ends a pause that began before a time, such as that of a reload.
func (f *File) ResumeIfBefore(t time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.state.Checked.Before(t) && f.state.PausedUntil.After(t) {
		f.endPause()
	}
}

// The methods below need f.mu to be held.

// isNewClient reports whether a client is worth remembering for a second fetch. Most are not,
// which keeps their requests cheap.
func (f *File) isNewClient(network netip.Prefix, now time.Time) bool {
	if slices.Contains(f.tried, network) {
		return false
	}
	latest, other := f.recent[0], f.recent[1]
	if other.seen.IsZero() && latest.network() != network {
		return true
	}
	return now.Sub(latest.seen) >= time.Minute
}

// otherClient returns a recent client from another network, or the zero value.
func (f *File) otherClient(network netip.Prefix, now time.Time) Client {
	for _, c := range f.recent {
		if c.network() != network && now.Sub(c.seen) < recentFor {
			return c
		}
	}
	return Client{}
}

// exclude notes that the site did not give a client what it gives others.
func (f *File) exclude(c Client) {
	if !slices.Contains(f.tried, c.network()) {
		f.tried = append(f.tried[max(len(f.tried)+1-maxRefusals, 0):], c.network())
	}
	for i, other := range f.recent {
		if other.network() == c.network() {
			f.recent[i] = Client{}
		}
	}
}

// isScheduled reports whether it is time for a fetch, whoever the client is.
func (f *File) isScheduled(now time.Time, refresh time.Duration) bool {
	if f.retry > 0 {
		refresh = min(refresh, f.retry)
	}
	return f.state.Checked.IsZero() || now.Sub(f.state.Checked) >= refresh
}

// isDue reports whether a client should set off a fetch.
func (f *File) isDue(network netip.Prefix, now time.Time, refresh time.Duration) bool {
	held, latest, age := f.state.Copy.Kind, f.state.Latest, now.Sub(f.state.Checked)
	tried := slices.Contains(f.tried, network)
	switch {
	case tried && held == Found:
		return age >= refresh // an earlier retry is for other addresses
	case f.isScheduled(now, refresh):
		return true
	case tried || len(f.tried) == 0:
		return false
	case !latest.MayBeForOne() && latest.Kind != Failed && latest.Kind == held:
		return !f.confirmed
	case !latest.MayBeForOne():
		return len(f.tried) < maxFailures
	case len(f.tried) < maxRefusals:
		return true
	}
	return held != Found && age >= firstRetry
}

// isChangedBy reports whether an answer would change rules that are relied on.
func (f *File) isChangedBy(a Answer) bool {
	if !f.confirmed || a.agrees(f.state.Copy) {
		return false
	}
	return a.Kind == Found || f.state.Copy.Kind == Found && a.isWithoutFile()
}

// learn applies the answer that a client got.
func (f *File) learn(a Answer, by Client, now time.Time) {
	s := &f.state
	s.Checked, s.Latest = now, a.withoutRules()
	f.pause(a, by, now)
	if a.Kind != Failed {
		f.failing = time.Time{}
	} else if f.failing.IsZero() {
		f.failing = now
	}
	if outlasts := a.Kind == Failed && s.Copy.Kind != Failed && now.Sub(f.failing) < KeepFor; !outlasts {
		repeated := a.Kind == s.Copy.Kind && a.isWithoutFile() && !a.MayBeForOne()
		fromAnother := len(f.tried) > 0 && !slices.Contains(f.tried, by.network())
		f.confirmed = a.Kind == Found || repeated && (f.confirmed || fromAnother)
		if s.Copy.Kind == Found && a.Kind != Found {
			s.Lost = now
		}
		s.Copy, s.Fetched, s.WasGood, s.Doubted = a, now, s.WasGood || a.Kind == Found, false
	}

	if s.Copy.Kind == Failed || s.Copy.MayBeForOne() {
		f.backOff()
	} else {
		f.retry = 0
	}
	if a.Kind == s.Copy.Kind && f.confirmed {
		f.tried = nil
	} else {
		f.exclude(by)
	}
}

// pause begins the pause after a 500.
func (f *File) pause(a Answer, by Client, now time.Time) {
	f.oddPause = a.isBroken && by.HasOddPort
	if a.isBroken {
		f.state.PausedUntil = now.Add(pauseFor)
	} else {
		f.resumed = false
	}
}

func (f *File) endPause() {
	f.state.PausedUntil, f.oddPause, f.retry = time.Time{}, false, time.Nanosecond
}

func (f *File) backOff() { f.retry = min(max(2*f.retry, firstRetry), KeepFor) }
