package source

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"time"
)

// smallFile is the size up to which a file is read at every poll. A larger one
// is read only when its size, time or identity has changed.
const smallFile = 64 << 10

// edits is what polling knows of a file. Polling also sees a swapped symlink, which a watch
// on the file would miss.
type edits struct {
	sum     checksum // of the copy's text, which many files may share
	info    os.FileInfo
	polled  time.Time
	pending *checksum // what the previous poll saw, if that was new
}

type checksum = [sha256.Size]byte

// OpenFile reads a file of at most limit bytes.
func OpenFile[T any](location Location, limit int, parse func(string) (T, error)) (*Document[T], error) {
	if _, err := os.Stat(location.Filled); err != nil {
		return nil, location.NotOpened(err)
	}
	d := newDocument(At(location.Filled), limit, parse)
	d.client = nil
	d.markReady()
	text, err := readFile(location.Filled, limit)
	if err == nil {
		err = d.acceptEdit(text)
	}
	return d, err
}

// Poll looks for an edit of a file, or renews a URL that is needed. It takes an edit only when
// two polls in a row saw the same, so that a half-saved file is never in force. Unless it is
// thorough, it trusts the file's size, time and identity to show an edit.
func (d *Document[T]) Poll(env Env, now time.Time, thorough bool) {
	if d.IsURL() {
		if d.Needed() {
			d.Renew(env, now)
		}
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if now.Equal(d.edits.polled) {
		return // several sites share the file, and their polls must not count as two
	}
	d.edits.polled = now
	if err := d.poll(thorough); err == nil {
		if d.edits.pending == nil {
			d.problem.Store(nil)
		}
	} else {
		d.problem.Store(&err)
	}
}

func (d *Document[T]) poll(thorough bool) error {
	e := &d.edits
	info, err := os.Stat(d.location.Filled)
	looksSame := err == nil && e.info != nil && os.SameFile(info, e.info) && info.Size() == e.info.Size() && info.ModTime().Equal(e.info.ModTime())
	if looksSame && (!thorough || info.Size() > smallFile) {
		return nil
	}
	pending := e.pending
	e.info, e.pending = nil, nil
	text, err := readFile(d.location.Filled, d.limit)
	switch sum := sha256.Sum256([]byte(text)); {
	case err != nil:
		return err
	case sum == e.sum:
		e.info = info
	case pending == nil || *pending != sum:
		e.pending = &sum
	default:
		return d.acceptEdit(text)
	}
	return nil
}

func (d *Document[T]) acceptEdit(text string) error {
	value, err := d.parse(text)
	if err != nil {
		return &os.PathError{Op: "read", Path: d.location.Filled, Err: err}
	}
	d.edits.sum = sha256.Sum256([]byte(text))
	d.copy.Store(&Copy[T]{value, time.Now()})
	return nil
}

// readFile returns the content of a regular file of at most limit bytes.
func readFile(path string, limit int) (string, error) {
	// Opening a pipe would block.
	switch info, err := os.Stat(path); {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%s is not a regular file", path)
	case info.Size() > int64(limit):
		return "", fmt.Errorf("%s: %w", path, TooLarge(info.Size(), limit))
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return ReadAll(f, limit)
}

// ReadAll returns all of r, if that is at most limit bytes.
func ReadAll(r io.Reader, limit int) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err == nil && len(data) > limit {
		err = TooLarge(0, limit)
	}
	if err != nil {
		return "", err
	}
	return string(data), nil
}

// TooLarge returns the error for input past a limit. Its size is 0 if unknown.
func TooLarge(size int64, limit int) error {
	if size == 0 {
		return fmt.Errorf("too large: over the limit of %d MiB", limit>>20)
	}
	return fmt.Errorf("too large: %d bytes, and the limit is %d MiB", size, limit>>20)
}
