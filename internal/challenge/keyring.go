package challenge

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/internal/source"
)

const (
	keySize = 32
	maxKeys = 4

	storageKey    = "robots/v1/keys.json"
	formatVersion = 1
	// Some storages keep a lock under the key of the same name.
	lockName = "robots_keys"

	syncTimeout = 5 * time.Second
	// The keys are compared with those that other instances share: soon after a
	// failure or a pass that no key opens, and otherwise seldom.
	syncSoon, syncSeldom = 5 * time.Second, time.Hour
)

func sign(key []byte, site string, pass [passSize]byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(slices.Concat([]byte(passVersion), pass[:passSize-macSize], []byte(site)))
	return mac.Sum(nil)[:macSize]
}

// A Keyring holds the key that signs passes, and a few earlier ones that still open
// them. It is safe for concurrent use.
type Keyring struct {
	keys    atomic.Pointer[[][]byte] // the one that signs first
	loaded  atomic.Bool
	misses  chan struct{}
	failure atomic.Pointer[error] // of the last sync
	opened  [1024]atomic.Uint64   // hashes of passes whose signatures were good
}

// NewKeyring returns a ring with a random key, which serves until Sync finds a better.
func NewKeyring() *Keyring {
	secret := make([]byte, keySize)
	rand.Read(secret)
	r := &Keyring{misses: make(chan struct{}, 1)}
	r.keys.Store(&[][]byte{secret})
	return r
}

// FixedKeyring returns a ring whose one key is the owner's secret. It needs no Sync.
func FixedKeyring(secret string) *Keyring {
	r := new(Keyring)
	r.keys.Store(&[][]byte{[]byte(secret)})
	r.loaded.Store(true)
	return r
}

func (r *Keyring) all() [][]byte { return *r.keys.Load() }

// missed notes a pass that no key opens. Another instance may have a newer one.
func (r *Keyring) missed() {
	select {
	case r.misses <- struct{}{}:
	default:
	}
}

// adopt puts secrets in front of those that the ring has.
func (r *Keyring) adopt(secrets [][]byte) {
	r.keys.Store(new(distinct(slices.Concat(secrets, r.all()), 2*maxKeys)))
}

func distinct(secrets [][]byte, limit int) (kept [][]byte) {
	for _, secret := range secrets {
		if len(kept) < limit && !slices.ContainsFunc(kept, func(k []byte) bool { return bytes.Equal(k, secret) }) {
			kept = append(kept, secret)
		}
	}
	return kept
}

// A Share offers a key to the other instances, and returns the one that they all
// use, which is the first that was offered.
type Share func(ctx context.Context, offer []byte) ([]byte, error)

// Sync keeps the ring's keys in storage and, unless share is nil, the same as the
// other instances', until ctx ends.
func (r *Keyring) Sync(ctx context.Context, storage source.Storage, share Share) {
	for {
		err := r.syncOnce(ctx, storage, share)
		if ctx.Err() != nil {
			return
		}
		r.loaded.Store(true)
		r.failure.Store(&err)
		wait := syncSeldom
		if err != nil {
			wait = 0
		}
		select {
		case <-ctx.Done():
		case <-time.After(syncSoon):
		}
		select {
		case <-ctx.Done():
		case <-r.misses:
		case <-time.After(wait):
		}
	}
}

// Problems returns the failure of the last sync, if it failed.
func (r *Keyring) Problems() []problem.Problem {
	failure := r.failure.Load()
	if failure == nil || *failure == nil {
		return nil
	}
	return []problem.Problem{{
		Kind: problem.KeyNotKept, Fix: "repair the cause, or set secret in the global robots block",
		Problem: fmt.Sprintf("the key that signs passes cannot be stored or shared (%v), so people may have to click again after a restart or on another instance", *failure),
	}}
}

func (r *Keyring) syncOnce(ctx context.Context, storage source.Storage, share Share) error {
	storageErr := r.syncStorage(ctx, storage, nil)
	if share == nil {
		return storageErr
	}
	shareCtx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	shared, err := share(shareCtx, r.all()[0])
	if err == nil && len(shared) != keySize {
		err = errors.New("what Redis holds is not a key")
	}
	if err != nil {
		return errors.Join(storageErr, err)
	}
	r.adopt([][]byte{shared})
	if storageErr != nil {
		return storageErr
	}
	return r.syncStorage(ctx, storage, shared) // for a start while Redis is down
}

// storedKeys is the format in storage.
type storedKeys struct {
	Version int      `json:"version"`
	Keys    [][]byte `json:"keys"`
}

// syncStorage adopts the stored keys. It stores this ring's if there are none, and
// puts first in front of them unless that is nil.
func (r *Keyring) syncStorage(ctx context.Context, storage source.Storage, first []byte) error {
	suffices := func(keys [][]byte) bool { return len(keys) > 0 && (first == nil || bytes.Equal(keys[0], first)) }
	keys, err := loadKeys(ctx, storage)
	if err == nil && !suffices(keys) {
		// Instances that start together must not each store a key of their own.
		if err := storage.Lock(ctx, lockName); err != nil {
			return err
		}
		defer func() { _ = storage.Unlock(context.WithoutCancel(ctx), lockName) }() // a lock that stays goes stale
		if keys, err = loadKeys(ctx, storage); err == nil && !suffices(keys) {
			keys = distinct(append([][]byte{r.all()[0]}, keys...), maxKeys)
			data, _ := json.Marshal(storedKeys{formatVersion, keys}) // it has only bytes and a number
			err = storage.Store(ctx, storageKey, data)
		}
	}
	if err == nil {
		r.adopt(keys)
	}
	return err
}

// loadKeys returns the stored keys. A damaged record has none, and so is replaced.
func loadKeys(ctx context.Context, storage source.Storage) ([][]byte, error) {
	data, err := storage.Load(ctx, storageKey)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var stored storedKeys
	if damaged := json.Unmarshal(data, &stored) != nil; !damaged && stored.Version > formatVersion {
		return nil, fmt.Errorf("%s has the format version %d, which is not known", storageKey, stored.Version)
	}
	return slices.DeleteFunc(stored.Keys, func(k []byte) bool { return len(k) != keySize }), nil
}
