package source

import (
	"crypto/sha256"
	"os"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// smallFile is the size up to which a file is read at every poll. A larger one
// is read only when its size, time or identity has changed.
const smallFile = 64 << 10

// A File is the content of a local file, parsed, which follows edits. Polling
// also sees a swapped symlink, which a watch on the file would miss.
type File[T any] struct {
	path  string
	limit int
	parse func(string) (T, error)

	copy    atomic.Pointer[Copy[T]]
	problem atomic.Pointer[error]

	// Only Poll uses these.
	sum     checksum // of the copy's text, which many files may share
	info    os.FileInfo
	pending *checksum // what the previous poll saw, if that was new
}

type checksum = [sha256.Size]byte

// OpenFile reads a file of at most limit bytes.
func OpenFile[T any](path string, limit int, parse func(string) (T, error)) (*File[T], error) {
	f := &File[T]{path: path, limit: limit, parse: parse}
	text, err := readFile(path, limit)
	if err == nil {
		err = f.accept(text)
	}
	return f, err
}

// Copy returns the last good copy.
func (f *File[T]) Copy() *Copy[T] { return f.copy.Load() }

// Poll looks for an edit. It takes one only when two polls in a row saw the
// same, so that a half-saved file is never in force. Only one goroutine may poll.
func (f *File[T]) Poll(log *zap.Logger) { f.look(log, smallFile) }

// Glance is Poll for a caller with many files. It reads one only if its size, time or
// identity has changed.
func (f *File[T]) Glance(log *zap.Logger) { f.look(log, -1) }

func (f *File[T]) look(log *zap.Logger, readUpTo int64) {
	if err := f.poll(readUpTo); err == nil {
		if f.pending == nil {
			f.problem.Store(nil)
		}
	} else if f.problem.Swap(&err) == nil {
		log.Warn("a file cannot be read; its last good copy stays in use", zap.String("file", f.path), zap.Error(err))
	}
}

func (f *File[T]) poll(readUpTo int64) error {
	info, err := os.Stat(f.path)
	if err == nil && f.info != nil && info.Size() > readUpTo &&
		os.SameFile(info, f.info) && info.Size() == f.info.Size() && info.ModTime().Equal(f.info.ModTime()) {
		return nil
	}
	pending := f.pending
	f.info, f.pending = nil, nil
	text, err := readFile(f.path, f.limit)
	switch sum := sha256.Sum256([]byte(text)); {
	case err != nil:
		return err
	case sum == f.sum:
		f.info = info
	case pending == nil || *pending != sum:
		f.pending = &sum
	default:
		return f.accept(text)
	}
	return nil
}

func (f *File[T]) accept(text string) error {
	value, err := f.parse(text)
	if err != nil {
		return &os.PathError{Op: "read", Path: f.path, Err: err}
	}
	f.sum = sha256.Sum256([]byte(text))
	f.copy.Store(&Copy[T]{value, time.Now()})
	return nil
}

// Health reports whether the file was readable at the last poll.
func (f *File[T]) Health() Health { return health(f.path, f.Copy(), f.problem.Load()) }
