// Package source keeps the last good copy of what lives outside the config: a
// local file, which is polled for edits, or a document at a URL, which is renewed
// at least daily and kept in storage. A failure never replaces a good copy.
package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/safely"
)

const (
	formatVersion = 1
	renewAfter    = 24 * time.Hour
	firstRetry    = 10 * time.Second
	longestRetry  = time.Hour
	storeEvery    = time.Hour // if the copy has not changed

	// A copy that lacks something is fetched early this often at most, and not if it is new.
	recheckEvery, justFetched = 5 * time.Minute, 2 * time.Second
)

// An Env is what a fetch borrows from the running config. A document outlives
// configs, so it keeps none of this.
type Env struct {
	Context context.Context // ends background work
	Storage Storage         // see [WithTimeout]; nil keeps nothing across restarts
	Log     *zap.Logger
}

// stored is a copy as it is kept in storage.
type stored struct {
	Version      int       `json:"version"`
	URL          string    `json:"url"`
	Fetched      time.Time `json:"fetched"`
	ETag         string    `json:"etag,omitempty"`
	LastModified string    `json:"last_modified,omitempty"`
	Body         []byte    `json:"body"`

	lifetime time.Duration // by Cache-Control, or 0
}

// A Copy is the last good content of a document.
type Copy[T any] struct {
	Value   T
	Fetched time.Time // when the publisher last confirmed it
}

// A Document is the content of a URL or a local file, parsed. It is safe for concurrent use.
type Document[T any] struct {
	location Location
	limit    int
	parse    func(string) (T, error)
	client   *http.Client // nil for a file

	copy      atomic.Pointer[Copy[T]]
	due       atomic.Pointer[time.Time] // of the next fetch; nil before the first
	problem   atomic.Pointer[error]
	ready     chan struct{}
	markReady func() // closes ready, once

	mu        sync.Mutex // guards the next three, and is held during a poll
	edits     edits
	fetching  chan struct{} // is closed when the fetch that is under way ends; nil if there is none
	rechecked time.Time

	// These belong to the fetch that is under way.
	stored stored
	saved  time.Time
	retry  time.Duration
}

// newDocument returns a document of at most limit bytes. It does no I/O. A body
// that parse refuses, or panics on, counts as a failed fetch.
func newDocument[T any](location Location, limit int, parse func(string) (T, error)) *Document[T] {
	d := &Document[T]{location: location, limit: limit, client: following, ready: make(chan struct{})}
	d.parse = func(text string) (T, error) {
		return safely.Get(func() (T, error) { return parse(text) })
	}
	d.markReady = sync.OnceFunc(func() { close(d.ready) })
	return d
}

// Copy returns the last good copy, or nil.
func (d *Document[T]) Copy() *Copy[T] { return d.copy.Load() }

// Ready is closed once there is a recent copy, or the first fetch has failed.
func (d *Document[T]) Ready() <-chan struct{} { return d.ready }

// Value returns the last good content, unless it is from a URL and older than maxAge. Then, or
// if there is none, it returns the zero value.
func (d *Document[T]) Value(maxAge time.Duration, now time.Time) (value T) {
	if c := d.Copy(); c != nil && (!d.IsURL() || now.Sub(c.Fetched) < maxAge) {
		value = c.Value
	}
	return value
}

// IsURL reports whether the document is at a URL, and not in a file.
func (d *Document[T]) IsURL() bool { return d.client != nil }

// Needed reports whether the document is a file, or Renew was ever called.
func (d *Document[T]) Needed() bool { return !d.IsURL() || d.due.Load() != nil }

// Renew starts the fetch of a URL in the background if one is due. The first call also
// reads the stored copy.
func (d *Document[T]) Renew(env Env, now time.Time) {
	if due := d.due.Load(); d.IsURL() && (due == nil || !now.Before(*due)) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.start(env, now)
	}
}

// start begins a fetch, unless one is under way. d.mu must be held.
func (d *Document[T]) start(env Env, now time.Time) {
	if d.fetching != nil {
		return
	}
	d.fetching = make(chan struct{})
	first := d.due.Swap(new(now.Add(fetchTimeout))) == nil
	go func() {
		safely.Run(env.Log, func() {
			if first && env.Storage != nil {
				d.load(env)
			}
			d.fetch(env)
		})
		d.markReady()
		d.mu.Lock()
		defer d.mu.Unlock()
		close(d.fetching)
		d.fetching = nil
	}()
}

// Recheck is for a copy that lacks something which may be new. It fetches the URL early, at a
// bounded rate. If a newer copy may be on its way, it returns a channel that is closed when that
// is known, and otherwise nil.
func (d *Document[T]) Recheck(env Env, now time.Time) <-chan struct{} {
	c := d.Copy()
	if !d.IsURL() || c == nil || now.Sub(c.Fetched) < justFetched || d.Failing() {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fetching == nil && now.Sub(d.rechecked) >= recheckEvery {
		d.rechecked = now
		d.start(env, now)
	}
	return d.fetching
}

// Failing reports whether the last fetch or poll failed.
func (d *Document[T]) Failing() bool { return d.problem.Load() != nil }

func (d *Document[T]) key() string {
	return fmt.Sprintf("robots/v%d/lists/%x.json", formatVersion, sha256.Sum256([]byte(d.location.Filled)))
}

func (d *Document[T]) load(env Env) {
	var s stored
	data, err := env.Storage.Load(env.Context, d.key())
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	if err == nil && s.Version != formatVersion {
		err = fmt.Errorf("format version %d is not known", s.Version)
	}
	if err == nil {
		err = d.accept(s)
	}
	if err == nil && time.Since(s.Fetched) < 2*renewAfter {
		d.markReady()
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		env.Log.Warn("the stored copy of a list cannot be read; fetching it anew", zap.Stringer("url", d.location), zap.Error(err))
	}
}

func (d *Document[T]) accept(s stored) (err error) {
	next := Copy[T]{Fetched: s.Fetched}
	if c := d.Copy(); c != nil && bytes.Equal(s.Body, d.stored.Body) {
		next.Value = c.Value
	} else {
		next.Value, err = d.parse(string(s.Body))
		d.saved = time.Time{}
	}
	if err == nil {
		d.stored = s
		d.copy.Store(&next)
	}
	return err
}

func (d *Document[T]) fetch(env Env) {
	s, err := fetch(env.Context, d.client, d.stored, d.location.Filled, d.limit)
	if err == nil {
		err = d.accept(s)
	}
	if err != nil {
		err = d.location.hide(err)
		d.problem.Store(&err)
		d.retry = min(max(2*d.retry, firstRetry), longestRetry)
		d.due.Store(new(time.Now().Add(d.retry)))
		return
	}
	d.retry = 0
	d.problem.Store(nil)
	d.due.Store(new(time.Now().Add(cmp.Or(s.lifetime, renewAfter))))
	d.markReady() // nobody should wait for the storage
	if env.Storage != nil && time.Since(d.saved) >= storeEvery {
		d.save(env, s)
	}
}

func (d *Document[T]) save(env Env, s stored) {
	s.URL, d.saved = d.location.String(), time.Now()
	data, err := json.Marshal(s)
	if err == nil {
		err = env.Storage.Store(env.Context, d.key(), data)
	}
	if err != nil {
		env.Log.Warn("a list cannot be stored; a restart will have to fetch it", zap.Stringer("url", d.location), zap.Error(err))
	}
}

// Health is the state of a document or a file.
type Health struct {
	Source  string    `json:"source"`
	Up      bool      `json:"up"`
	Updated time.Time `json:"updated,omitzero"`
	Problem string    `json:"problem,omitempty"`
}

// Health reports whether there is a copy, and the last fetch or poll worked.
func (d *Document[T]) Health() Health {
	h := Health{Source: d.location.String()}
	if c := d.Copy(); c != nil {
		h.Up, h.Updated = true, c.Fetched
	}
	if problem := d.problem.Load(); problem != nil {
		h.Up, h.Problem = false, (*problem).Error()
	}
	return h
}

// State says in a few words how a source is.
func (h Health) State() string {
	switch {
	case h.Up:
		return "ok"
	case h.Problem == "":
		return "loading"
	}
	return "failing: " + h.Problem
}

// A Set holds documents by URL, so that a reload finds those of the config
// before it. The zero value is empty, and it is safe for concurrent use.
type Set[T any] struct {
	// NoRedirects makes a redirect a failed fetch.
	NoRedirects bool

	documents sync.Map // of Location to *Document[T]
}

// Open returns the document at a URL, which is not fetched yet, or else that of [OpenFile].
func (s *Set[T]) Open(location Location, limit int, parse func(string) (T, error)) (*Document[T], error) {
	if !IsURL(location.Filled) {
		return OpenFile(location, limit, parse)
	}
	d := newDocument(location, limit, parse)
	if s.NoRedirects {
		d.client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	}
	held, _ := s.documents.LoadOrStore(location, d)
	return held.(*Document[T]), CheckURL(location.Filled)
}
