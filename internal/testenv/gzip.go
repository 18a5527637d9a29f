package testenv

import (
	"compress/gzip"
	"io"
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

// Gunzip returns what Gzip was given, or as much of it as can be read.
func Gunzip(packed string) string {
	r, err := gzip.NewReader(strings.NewReader(packed))
	if err != nil {
		return ""
	}
	text, _ := io.ReadAll(r)
	return string(text)
}
