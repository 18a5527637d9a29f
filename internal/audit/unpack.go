package audit

import (
	"bufio"
	"cmp"
	"compress/bzip2"
	"compress/gzip"
	"io"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

const (
	// usualWindow is how much of its past a zstd or xz stream refers back to, unless it says otherwise.
	usualWindow = 8 << 20
	// maxWindow is the most that the zstd command itself accepts.
	maxWindow = 128 << 20
	// bzip2Memory is what a block of bzip2 takes to unpack.
	bzip2Memory = 4 << 20
)

// unpack returns the content of a log that may be compressed, and about how much memory reading that takes.
func unpack(in *bufio.Reader) (_ io.Reader, memory int, err error) {
	head, _ := in.Peek(zstd.HeaderMaxSize) // the next read meets the same error
	var header zstd.Header
	switch magic := string(head); {
	case strings.HasPrefix(magic, "\x1f\x8b"):
		out, err := gzip.NewReader(in)
		return out, 0, err
	case strings.HasPrefix(magic, "\xfd7zXZ\x00"):
		out, err := xz.NewReader(in)
		return out, usualWindow, err
	case strings.HasPrefix(magic, "BZh"):
		return bzip2.NewReader(in), bzip2Memory, nil
	}
	if isZstd := header.Decode(head) == nil; !isZstd {
		return in, 0, nil
	}
	// pzstd begins with a frame that says nothing, and a small file's window is its content.
	memory = int(min(cmp.Or(header.WindowSize, header.FrameContentSize, usualWindow), maxWindow))
	// With one decoder it starts no goroutine, and so needs no Close.
	out, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(maxWindow))
	return out, memory, err
}
