// Package record keeps what a process has learnt in Caddy's storage, for the next one.
//
// Instances may share a storage, and may come and go. So each process writes a record of its
// own, under a random name. At its start it reads the others. It adopts those of processes
// that have ended: their content becomes its own, and they are deleted.
package record

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"syscall"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/source"
)

const (
	directory     = "robots/v1/state"
	formatVersion = 1

	// SaveEvery is how often a process must save. One that has not for a while has ended.
	SaveEvery   = 30 * time.Second
	endedAfter  = 10 * SaveEvery
	deleteAfter = 8 * 24 * time.Hour

	maxSize = 256 << 20 // unpacked
)

// Storage is the part of Caddy's storage that records need.
type Storage interface {
	source.Storage
	List(ctx context.Context, prefix string, recursive bool) ([]string, error)
	Delete(ctx context.Context, key string) error
	Lock(ctx context.Context, name string) error
	Unlock(ctx context.Context, name string) error
}

// A record is the stored format, as gzipped JSON.
type record[T any] struct {
	Version int       `json:"version"`
	Machine string    `json:"machine"` // its host name
	Process int       `json:"process"`
	Saved   time.Time `json:"saved"`
	Closed  bool      `json:"closed"` // at a shutdown
	State   *T        `json:"state"`
}

// hasEnded reports whether the process that wrote the record is gone.
func (r *record[T]) hasEnded(now time.Time) bool {
	if machine, _ := os.Hostname(); r.Closed || r.Machine != machine {
		return r.Closed || now.Sub(r.Saved) > endedAfter
	}
	// In a container, each start has the same process id.
	return r.Process == os.Getpid() || !isRunning(r.Process) || now.Sub(r.Saved) > endedAfter
}

func isRunning(pid int) bool {
	p, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = p.Release() }() // it only frees a handle
	return runtime.GOOS == "windows" || !errors.Is(p.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// A Keeper writes one process's record of a state of type T.
type Keeper[T any] struct {
	key     string
	adopted []string // the keys to delete, once their content is in this record
}

// NewKeeper returns a keeper with a name of its own. Only one goroutine may use it at a time.
func NewKeeper[T any]() *Keeper[T] {
	return &Keeper[T]{key: path.Join(directory, rand.Text()+".json.gz")}
}

// Adopt calls restore for each other record, and says whether its process has ended. It then
// saves the current state, and deletes the records of those that have. The error is about
// records that were skipped.
func (k *Keeper[T]) Adopt(ctx context.Context, storage Storage, restore func(state *T, ended bool), current func() *T) error {
	keys, err := storage.List(ctx, directory, false)
	if len(keys) == 0 {
		return withoutNotExist(err)
	}
	// Instances that start together must not both adopt a record. A lock that a killed
	// process has left is not worth more than a short wait.
	lockCtx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	if err := storage.Lock(lockCtx, directory); err == nil {
		defer func() { _ = storage.Unlock(context.WithoutCancel(ctx), directory) }() // a lock that stays goes stale
	}
	var problems []error
	for _, key := range keys {
		r, err := k.load(ctx, storage, key)
		if r != nil {
			ended := r.hasEnded(time.Now())
			restore(r.State, ended)
			if ended {
				k.adopted = append(k.adopted, key)
			}
		}
		problems = append(problems, err)
	}
	if len(k.adopted) > 0 {
		problems = append(problems, k.Save(ctx, storage, current(), false))
	}
	return errors.Join(problems...)
}

// Sweep deletes the records that have expired with nobody to adopt them.
func (k *Keeper[T]) Sweep(ctx context.Context, storage Storage) {
	keys, _ := storage.List(ctx, directory, false) // Save reports a storage that fails
	for _, key := range keys {
		_, _ = k.load(ctx, storage, key) // Adopt has reported what it skips
	}
}

// load returns another process's record, or nil. It deletes one that has expired or is damaged.
// One of a later format is left to the release that wrote it.
func (k *Keeper[T]) load(ctx context.Context, storage Storage, key string) (*record[T], error) {
	if key == k.key || path.Ext(key) != ".gz" { // a storage may list a file that is being written
		return nil, nil
	}
	data, err := storage.Load(ctx, key)
	if err != nil {
		return nil, withoutNotExist(err)
	}
	var r record[T]
	unpacked, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(unpacked, maxSize))
	}
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	switch expired := time.Since(r.Saved) > deleteAfter; {
	case r.Version > formatVersion && (!expired || r.Saved.IsZero()):
		return nil, fmt.Errorf("%s has the format version %d, which is not known", key, r.Version)
	case err != nil || r.Version != formatVersion || r.State == nil:
		return nil, errors.Join(fmt.Errorf("%s is damaged or is no record, and is deleted", key), storage.Delete(ctx, key))
	case expired:
		return nil, storage.Delete(ctx, key)
	}
	return &r, nil
}

// Save writes the record. closed says that the process is about to end.
func (k *Keeper[T]) Save(ctx context.Context, storage Storage, state *T, closed bool) error {
	machine, _ := os.Hostname() // without a name, all machines count as one
	var data bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&data, gzip.BestSpeed) // the level is valid
	err := errors.Join(json.NewEncoder(packer).Encode(record[T]{formatVersion, machine, os.Getpid(), time.Now(), closed, state}), packer.Close())
	if err == nil {
		err = storage.Store(ctx, k.key, data.Bytes())
	}
	for err == nil && len(k.adopted) > 0 {
		if err = withoutNotExist(storage.Delete(ctx, k.adopted[0])); err == nil {
			k.adopted = k.adopted[1:]
		}
	}
	return err
}

func withoutNotExist(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
