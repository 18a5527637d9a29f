// Package source keeps the last good copy of what lives outside the config: a
// local file, which is polled for edits, or a document at a URL, which is renewed
// daily and kept in storage. A failure never replaces a good copy.
package source

import (
	"fmt"
	"io"
	"os"
)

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
