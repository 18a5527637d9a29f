package testenv

import (
	"context"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Storage keeps values in memory, in place of Caddy's storage. The zero value
// is empty.
type Storage struct {
	mu     sync.Mutex
	locked sync.Mutex // one lock stands for all names
	values map[string][]byte
}

// Load returns the value at key.
func (s *Storage) Load(_ context.Context, key string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values[key] == nil {
		return nil, fs.ErrNotExist
	}
	return s.values[key], nil
}

// Store sets the value at key.
func (s *Storage) Store(_ context.Context, key string, value []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = make(map[string][]byte)
	}
	s.values[key] = value
	return nil
}

// List returns the keys below a directory.
func (s *Storage) List(_ context.Context, dir string, _ bool) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.values)), func(key string) bool { return !strings.HasPrefix(key, dir+"/") }), nil
}

// Delete removes the value at key.
func (s *Storage) Delete(_ context.Context, key string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.values, key)
	return nil
}

// Lock waits for a lock.
func (s *Storage) Lock(context.Context, string) error {
	s.locked.Lock()
	return nil
}

// Unlock releases a lock.
func (s *Storage) Unlock(context.Context, string) error {
	s.locked.Unlock()
	return nil
}
