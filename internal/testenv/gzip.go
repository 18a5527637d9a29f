package testenv

import (
	"compress/gzip"
	"strings"
)

// Gzip returns text, compressed.
func Gzip(text string) string {
	var b strings.Builder
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text)) // a Builder takes everything
	_ = w.Close()
	return b.String()
}
