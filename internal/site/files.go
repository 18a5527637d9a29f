package site

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/caddyrobots/caddy-robots/internal/cache"
	"github.com/caddyrobots/caddy-robots/internal/ownfile"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
)

// A client can name any number of hosts, so files are held in two places. A host
// that the config names, or that has given a good copy, takes a seat if one is
// free, and no other host can take it away. The rest are strangers, which share a
// cache.
const (
	maxSeats          = 2000
	maxSeatsBytes     = 96 << 20
	maxStrangers      = 8000
	maxStrangersBytes = 32 << 20

	// A seat is lost after as long without a request as it was held before that,
	// within these bounds.
	minIdle, maxIdle = 10 * time.Minute, 24 * time.Hour
)

// Files holds hosts' own files, across reloads. It is safe for concurrent use.
type Files struct {
	ctx                              context.Context
	logs                             *rate.Limiter // of the hosts that the config does not name
	trustedLane, knownLane, openLane *lane

	mu         sync.RWMutex
	seats      map[fileKey]seat
	seatsBytes int
	swept      time.Time
	strangers  *cache.Cache[fileKey, *file]
}

type seat struct {
	*file
	bytes int
}

// NewFiles returns an empty set, whose fetches end with ctx.
func NewFiles(ctx context.Context) *Files {
	return &Files{
		ctx: ctx, logs: rate.NewLimiter(1, 1000), trustedLane: newLane(), knownLane: newLane(), openLane: newLane(),
		seats: make(map[fileKey]seat), strangers: cache.New[fileKey, *file](maxStrangers, maxStrangersBytes),
	}
}

func (fs *Files) mayLog(f *file) bool { return f.named || fs.logs.Allow() }

// laneOf returns the lane for a file's fetches. f.mu must be held.
func (fs *Files) laneOf(f *file, now time.Time) *lane {
	switch {
	case f.named || f.Kind == ownfile.Found && now.Sub(f.since) >= minIdle:
		return fs.trustedLane
	case f.Kind == ownfile.Found:
		return fs.knownLane
	}
	return fs.openLane
}

// peek returns a file, or nil, and leaves no trace.
func (fs *Files) peek(key fileKey) *file {
	fs.mu.RLock()
	defer fs.mu.RUnlock()
	if s, ok := fs.seats[key]; ok {
		return s.file
	}
	f, _ := fs.strangers.Peek(key)
	return f
}

// get returns the file for a request to a handler, which is made if need be.
func (fs *Files) get(key fileKey, handler *Key) *file {
	fs.mu.RLock()
	s, ok := fs.seats[key]
	fs.mu.RUnlock()
	if ok {
		return s.file
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if s, ok := fs.seats[key]; ok {
		return s.file
	}
	if f, ok := fs.strangers.Get(key); ok {
		return f
	}
	key.host = strings.Clone(key.host)
	f := &file{key: key, named: handler.names(key.host)}
	if f.named {
		fs.seats[key] = seat{file: f}
	} else {
		fs.strangers.Set(key, f, 0)
	}
	return f
}

// resize accounts for what f now holds, which may win it a seat or lose it one.
func (fs *Files) resize(f *file) {
	f.mu.Lock()
	size, good, small := f.size(), f.Kind == ownfile.Found, f.Owner == nil || len(f.Owner.Text()) <= snapshot.Large
	f.mu.Unlock()
	if f.named && small {
		size = 0 // the config's length bounds these
	}

	fs.mu.Lock()
	defer fs.mu.Unlock()
	old, seated := fs.seats[f.key]
	if stranger, _ := fs.strangers.Peek(f.key); old.file != f && stranger != f {
		return // it was forgotten meanwhile
	}
	fs.unseat(f.key)
	fits := size == 0 || fs.seatsBytes+size <= maxSeatsBytes
	if fits && (seated || f.named || good && len(fs.seats) < maxSeats) {
		fs.strangers.Delete(f.key)
		fs.seats[f.key] = seat{f, size}
		fs.seatsBytes += size
	} else {
		fs.strangers.Set(f.key, f, size)
	}
}

// unseat frees a file's seat, if it has one. fs.mu must be held.
func (fs *Files) unseat(key fileKey) {
	fs.seatsBytes -= fs.seats[key].bytes
	delete(fs.seats, key)
}

// Sweep frees the seats of hosts that nobody asks for. It does its work once a
// minute, however often it is called.
func (fs *Files) Sweep(now time.Time) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if now.Sub(fs.swept) < time.Minute {
		return
	}
	fs.swept = now
	for key, s := range fs.seats {
		s.mu.Lock()
		idle, earned := now.Sub(s.used), min(max(s.used.Sub(s.since), minIdle), maxIdle)
		s.mu.Unlock()
		if idle > earned {
			fs.unseat(key)
			fs.strangers.Set(key, s.file, s.bytes)
		}
	}
}

// each calls do for each file, with its lock held.
func (fs *Files) each(do func(*file)) {
	fs.mu.RLock()
	all := fs.strangers.Values()
	for _, s := range fs.seats {
		all = append(all, s.file)
	}
	fs.mu.RUnlock()
	for _, f := range all {
		f.mu.Lock()
		do(f)
		f.mu.Unlock()
	}
}

// Remember records each host's rules in a history, for a config that takes them
// from elsewhere.
func (fs *Files) Remember(history *History) { fs.remember(history, func(*file) bool { return true }) }

func (fs *Files) remember(history *History, wanted func(*file) bool) {
	fs.each(func(f *file) {
		for _, v := range f.views {
			if c := v.current.Load(); c != nil && wanted(f) && c.mayBeKnown(f.used) {
				history.record(historyKey{f.key.server, f.key.host}, version{c.Served, v.route, f.used})
			}
		}
	})
}

// Retain forgets what belongs to an earlier config: its witnesses, whose fetches
// would take its routes, and the views of handlers that are not among these.
func (fs *Files) Retain(handlers []*Key) {
	routes := make(map[[2]string]bool)
	for _, key := range handlers {
		routes[[2]string{key.Server, key.Route}] = true
	}
	fs.each(func(f *file) {
		f.witnesses = [2]*visitor{}
		f.views = slices.DeleteFunc(f.views, func(v routeView) bool { return !routes[[2]string{f.key.server, v.route}] })
	})
}
