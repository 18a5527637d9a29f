// Package snapshot compiles robots.txt files, and keeps one copy of each for all who use it.
package snapshot

import (
	"crypto/sha256"
	"encoding/hex"
	"runtime"
	"strings"
	"sync"
	"weak"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/robots"
)

// Rules are one version of a robots.txt, compiled. They are immutable.
type Rules struct {
	*robots.File
	Hash string

	tail         *Rules // is kept in use, so that others find it
	readable     func() *robots.File
	readableSize int
}

// Readable returns the part of the file that a search engine reads, as it reads it.
func (r *Rules) Readable() *robots.File {
	if r.readable == nil {
		return r.AsWritten()
	}
	return r.readable()
}

// Size estimates the bytes of memory that r holds and shares with no other file.
func (r *Rules) Size() int { return r.File.Size() + r.readableSize }

// compiled holds the snapshots that are in use, by the hash of their text.
var compiled sync.Map // of [sha256.Size]byte to weak.Pointer[Rules]

// Parse reads a robots.txt with the built-in catalogue's help.
func Parse(text string) *robots.File {
	return robots.ParseKnowing(text, func(name string) bool {
		b := bots.Default().Lookup(name)
		return b != nil && b.Category != bots.Browser && !b.Everyday
	})
}

// Compile returns the snapshot of a robots.txt. Sites with the same text share one.
func Compile(text string) *Rules {
	return intern(text, func() *Rules { return &Rules{File: Parse(text)} })
}

// Join returns the snapshot of one text followed by another. Where it can, it shares the second's
// compiled form with all other files that end in it.
func Join(head string, tail *Rules) *Rules {
	file := Compile(head) // it is often the owner's file, which is compiled already
	if tail == Empty {
		return file
	}
	joined := file.Join(tail.File)
	if joined == nil {
		return Compile(file.Before(tail.File))
	}
	return intern(joined.Text(), func() *Rules { return &Rules{File: joined, tail: tail} })
}

// intern returns the snapshot of a text, which compile makes if there is none.
func intern(text string, compile func() *Rules) *Rules {
	sum := sha256.Sum256([]byte(text))
	if held, ok := compiled.Load(sum); ok {
		if s := held.(weak.Pointer[Rules]).Value(); s != nil {
			return s
		}
	}
	s := compile()
	s.Hash = hex.EncodeToString(sum[:8])
	if length := len(s.Text()); length > robots.CrawlerLimit {
		s.readable = sync.OnceValue(func() *robots.File { return Parse(strings.Clone(s.Text()[:robots.CrawlerLimit])).AsWritten() })
		s.readableSize = s.File.Size()
		if s.tail != nil {
			s.readableSize += s.tail.File.Size()
		}
		s.readableSize /= length / robots.CrawlerLimit
	}
	pointer := weak.Make(s)
	compiled.Store(sum, pointer)
	runtime.AddCleanup(s, func(pointer weak.Pointer[Rules]) { compiled.CompareAndDelete(sum, pointer) }, pointer)
	return s
}

// Large is the size past which a robots.txt takes long enough to compile,
// and enough memory, that only a few may be worked on at once.
const Large = 256 << 10

// LargeWork lets one large file be compiled at a time, which leaves people's
// requests their share of the processor.
var LargeWork sync.Mutex

// Empty is the snapshot of an empty file.
var Empty = Compile("")
