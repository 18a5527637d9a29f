// Package record keeps what processes have learnt in Caddy's storage, for each other.
//
// Processes may share a storage, and may come and go. None knows whether another still runs,
// and none needs to. Each writes records of its own, and merges those of all the others.
//
// A record is never changed. To save again, a process writes under a new key and then deletes
// the old one. So a listing shows what is new, and it is always safe to delete a record whose
// content one has merged and saved: whatever its writer learns later goes to another key.
package record

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	formatVersion = 2
	directory     = "robots/v2/state"
	// Version 1 had one record for each process, which was written over.
	directoryV1 = "robots/v1/state"

	// SpentAfter is the age at which others may delete a record. A process that runs writes
	// more often than that.
	SpentAfter = 10 * time.Minute
	// A process that starts leaves only this many records of others, so that a crash loop
	// cannot fill the storage within SpentAfter.
	keptAtStart = 8

	maxSize = 256 << 20 // unpacked
)

var (
	// A record's name is its time in milliseconds, its process and its kind.
	recordName = regexp.MustCompile(`^(\d{1,18})-\w+-\w+\.json\.gz$`)
	// Caddy's own storage writes to such a file first, and leaves it there if it is killed.
	temporaryName = regexp.MustCompile(`^\d+$`)
)

// A record is the stored format, as gzipped JSON.
type record[T any] struct {
	Version int       `json:"version"`
	Saved   time.Time `json:"saved"`
	State   *T        `json:"state"`
}

// A Keeper reads and writes one process's records, whose content is of type T. In version 1 it
// was of type V1. One goroutine may write while another reads.
type Keeper[T, V1 any] struct {
	// Process names the process. Merge and MergeV1 take in the content of another's record, and
	// must be safe for concurrent use. Skipped is told once of a record that cannot be read.
	Process string
	Merge   func(state *T)
	MergeV1 func(key string, state *V1, saved time.Time)
	Skipped func(error)

	// Only Write uses these.
	packer           *gzip.Writer
	written          int64             // the time in the latest name
	latest, replaced map[string]string // keys, by kind

	mu    sync.Mutex
	known map[string]known // by key
}

// known is what has been found out of a record.
type known struct {
	written time.Time
	sum     [sha256.Size]byte
	foreign bool // it is of a later format, and is left to the release that wrote it
}

// Write saves a record in place of this process's last one of that kind.
func (k *Keeper[T, V1]) Write(ctx context.Context, storage Storage, kind string, state *T) error {
	if k.packer == nil {
		k.packer, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
		k.latest, k.replaced = make(map[string]string), make(map[string]string)
	}
	now := time.Now()
	var data bytes.Buffer
	k.packer.Reset(&data)
	if err := errors.Join(json.NewEncoder(k.packer).Encode(record[T]{formatVersion, now, state}), k.packer.Close()); err != nil {
		return err
	}
	// A storage that deletes nothing must not fill up.
	if err := k.deleteReplaced(ctx, storage, kind); err != nil {
		return err
	}
	k.written = max(k.written+1, now.UnixMilli())
	key := fmt.Sprintf("%s/%d-%s-%s.json.gz", directory, k.written, k.Process, kind)
	if err := storage.Store(ctx, key, data.Bytes()); err != nil {
		return err
	}
	k.latest[kind], k.replaced[kind] = key, k.latest[kind]
	_ = k.deleteReplaced(ctx, storage, kind) // the next write tries again
	return nil
}

func (k *Keeper[T, V1]) deleteReplaced(ctx context.Context, storage Storage, kind string) error {
	if k.replaced[kind] == "" {
		return nil
	}
	err := Delete(ctx, storage, k.replaced[kind])
	if err == nil {
		delete(k.replaced, kind)
	}
	return err
}

// Delete deletes records, which others may have done already.
func Delete(ctx context.Context, storage Storage, keys ...string) error {
	for _, key := range keys {
		if err := storage.Delete(ctx, key); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Read merges the records that are new. It returns the keys of those that may be deleted once
// this process has saved what it now knows. atStart says that the process has just begun.
func (k *Keeper[T, V1]) Read(ctx context.Context, storage Storage, atStart bool) (spent []string, err error) {
	// A record may be replaced between the listing and its reading.
	const tries = 3
	for range tries {
		var vanished bool
		if vanished, err = k.readOnce(ctx, storage); !vanished {
			break
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	left := 0
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(k.known))) {
		// Version 1 writes over its record, so deleting one in use could lose its last save.
		isFinal := recordName.MatchString(path.Base(key))
		switch r := k.known[key]; {
		case r.foreign:
		case time.Since(r.written) >= SpentAfter, atStart && isFinal && left == keptAtStart:
			spent = append(spent, key)
		case isFinal:
			left++
		}
	}
	return spent, err
}

func (k *Keeper[T, V1]) readOnce(ctx context.Context, storage Storage) (vanished bool, _ error) {
	// The two are apart, so that one which hangs does not keep the other from being merged.
	var vanishedV1 bool
	var errV1 error
	var wg sync.WaitGroup
	wg.Go(func() { vanishedV1, errV1 = k.readDirectory(ctx, storage, directoryV1) })
	vanished, err := k.readDirectory(ctx, storage, directory)
	wg.Wait()
	return vanished || vanishedV1, errors.Join(err, errV1)
}

func (k *Keeper[T, V1]) readDirectory(ctx context.Context, storage Storage, dir string) (_ bool, listErr error) {
	// Some plugins list nothing unless asked to recurse, and some put a prefix before each key.
	listed, listErr := storage.List(ctx, dir, true)
	var vanished atomic.Bool
	if errors.Is(listErr, fs.ErrNotExist) {
		// Caddy's own storage gives up on a listing if a file goes meanwhile.
		vanished.Store(dir == directory || len(listed) > 0)
		listErr = nil
	}
	keys := make([]string, len(listed))
	for i, key := range listed {
		keys[i] = path.Join(dir, path.Base(key))
	}
	slices.Sort(keys)
	k.mu.Lock()
	maps.DeleteFunc(k.known, func(key string, _ known) bool { return path.Dir(key) == dir && !slices.Contains(keys, key) })
	k.mu.Unlock()

	var loads errgroup.Group
	loads.SetLimit(4) // one that hangs must not hold up the rest
	for _, key := range slices.Backward(keys) {
		loads.Go(func() error {
			err := k.read(ctx, storage, key)
			if errors.Is(err, fs.ErrNotExist) {
				vanished.Store(true)
				return nil
			}
			return err
		})
	}
	err := errors.Join(listErr, loads.Wait())
	return vanished.Load(), err
}

// read merges one record, unless that has been done.
func (k *Keeper[T, V1]) read(ctx context.Context, storage Storage, key string) error {
	name, isV1 := path.Base(key), path.Dir(key) == directoryV1
	k.mu.Lock()
	before, isKnown := k.known[key]
	k.mu.Unlock()
	// A write that seemed to fail may have left a record of our own.
	hasNoNews := temporaryName.MatchString(name) || strings.Contains(name, k.Process)
	switch {
	case isKnown && (!isV1 || hasNoNews):
		return nil
	case hasNoNews:
		k.note(key, known{written: time.Now()})
		return nil
	case !strings.HasSuffix(name, ".json.gz"):
		return nil
	}
	data, err := storage.Load(ctx, key)
	if err != nil {
		k.forget(key)
		return fmt.Errorf("%s: %w", key, err)
	}
	found := known{sum: sha256.Sum256(data)}
	if found.sum == before.sum {
		return nil
	}
	var saved time.Time
	if isV1 {
		saved, err = decode(data, 1, func(r *record[V1]) { k.MergeV1(key, r.State, r.Saved) })
	} else {
		saved, err = decode(data, formatVersion, func(r *record[T]) { k.Merge(r.State) })
	}
	if err != nil {
		k.Skipped(fmt.Errorf("%s: %w", key, err))
	}
	// A clock that is ahead must not keep its records for ever.
	found.written, found.foreign = slices.MinFunc([]time.Time{saved, time.Now()}, time.Time.Compare), errors.Is(err, errForeign)
	k.note(key, found)
	return nil
}

func (k *Keeper[T, V1]) note(key string, r known) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.known == nil {
		k.known = make(map[string]known)
	}
	k.known[key] = r
}

// forget keeps a record from being deleted while what it now holds is not known.
func (k *Keeper[T, V1]) forget(key string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.known, key)
}

var errForeign = errors.New("it is left alone")

// decode unpacks a record of a version, passes it to merge, and returns when it was saved. For
// one that is damaged that is the zero time, so that it is spent at once.
func decode[T any](data []byte, version int, merge func(*record[T])) (saved time.Time, _ error) {
	var r record[T]
	unpacked, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(unpacked, maxSize))
	}
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	switch {
	case r.Version > version:
		return saved, fmt.Errorf("it has the format version %d, which is not known, so %w", r.Version, errForeign)
	case err != nil || r.Version != version || r.State == nil:
		return saved, errors.New("it is damaged or is no record, and is deleted")
	}
	merge(&r)
	return r.Saved, nil
}
