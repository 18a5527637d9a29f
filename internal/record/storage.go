package record

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"
	"time"
)

const (
	callTimeout = 10 * time.Second
	// maxStuck is how many calls of one kind may go on after their timeout. Further ones fail at
	// once, so that a storage which never answers cannot fill the memory.
	maxStuck = 8
	// Each key's loads are a kind, so that a record which hangs keeps no other from being read.
	maxStuckKinds = 64
)

var errTimeout = errors.New("the storage gave no answer in 10 s")

// Storage is the part of Caddy's storage that the module needs.
type Storage interface {
	Load(ctx context.Context, key string) ([]byte, error)
	Store(ctx context.Context, key string, value []byte) error
	List(ctx context.Context, prefix string, recursive bool) ([]string, error)
	Delete(ctx context.Context, key string) error
	Lock(ctx context.Context, name string) error
	Unlock(ctx context.Context, name string) error
}

// WithTimeout returns a storage whose every call returns within ten seconds, or when its
// context ends. Caddy's own storage ignores contexts, and a plugin may have closed its client.
func WithTimeout(storage Storage) Storage { return &timed{inner: storage, stuck: make(map[string]int)} }

type timed struct {
	inner Storage

	mu    sync.Mutex
	stuck map[string]int // by the kind of call
}

// count adds to the number of stuck calls of a kind, and returns it.
func (t *timed) count(kind string, n int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stuck[kind] += n; t.stuck[kind] == 0 {
		delete(t.stuck, kind)
	}
	return t.stuck[kind]
}

// call runs do in the background, and stops waiting in time. If do succeeds after that, undo
// runs, unless it is nil.
func call[T any](ctx context.Context, t *timed, kind string, do func(context.Context) (T, error), undo func()) (value T, _ error) {
	if ctx.Err() != nil {
		return value, context.Cause(ctx)
	}
	if t.count(kind, 0) >= maxStuck {
		return value, errTimeout
	}
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, errTimeout)
	defer cancel()
	var result T
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("the storage failed: %v", cause)
			}
		}()
		var err error
		result, err = do(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
	}
	t.count(kind, 1)
	go func() {
		defer t.count(kind, -1)
		if err := <-done; err == nil && undo != nil {
			undo()
		}
	}()
	return value, context.Cause(ctx)
}

func (t *timed) run(ctx context.Context, kind string, do func(context.Context) error, undo func()) error {
	_, err := call(ctx, t, kind, func(ctx context.Context) (struct{}, error) { return struct{}{}, do(ctx) }, undo)
	return err
}

func (t *timed) Load(ctx context.Context, key string) ([]byte, error) {
	t.mu.Lock()
	kinds := len(t.stuck)
	t.mu.Unlock()
	if kinds >= maxStuckKinds {
		return nil, errTimeout
	}
	return call(ctx, t, "load "+key, func(ctx context.Context) ([]byte, error) { return t.inner.Load(ctx, key) }, nil)
}

func (t *timed) List(ctx context.Context, prefix string, recursive bool) ([]string, error) {
	return call(ctx, t, "list "+prefix, func(ctx context.Context) ([]string, error) { return t.inner.List(ctx, prefix, recursive) }, nil)
}

func (t *timed) Store(ctx context.Context, key string, value []byte) error {
	return t.run(ctx, "store "+path.Dir(key), func(ctx context.Context) error { return t.inner.Store(ctx, key, value) }, nil)
}

func (t *timed) Delete(ctx context.Context, key string) error {
	return t.run(ctx, "delete", func(ctx context.Context) error { return t.inner.Delete(ctx, key) }, nil)
}

func (t *timed) Lock(ctx context.Context, name string) error {
	unlock := func() { _ = t.Unlock(context.Background(), name) } // a lock that stays goes stale
	return t.run(ctx, "lock", func(ctx context.Context) error { return t.inner.Lock(ctx, name) }, unlock)
}

func (t *timed) Unlock(ctx context.Context, name string) error {
	return t.run(ctx, "unlock", func(ctx context.Context) error { return t.inner.Unlock(ctx, name) }, nil)
}
