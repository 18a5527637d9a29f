package site

import (
	"crypto/sha256"
	"encoding/hex"
	"runtime"
	"sync"
	"weak"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A Snapshot is one version of a robots.txt: what is served, and what is
// enforced. It is immutable.
type Snapshot struct {
	*robots.File
	Hash string
}

// compiled holds the snapshots that are in use, by the hash of their text.
var compiled sync.Map // of [sha256.Size]byte to weak.Pointer[Snapshot]

// parse reads a robots.txt with the built-in catalogue's help.
func parse(text string) *robots.File {
	return robots.ParseKnowing(text, func(name string) bool {
		b := bots.Default().Lookup(name)
		return b != nil && b.Category != bots.Browser && !b.Everyday
	})
}

// Compile returns the snapshot of a robots.txt. Sites with the same text share one.
func Compile(text string) *Snapshot { return intern(text, parse) }

// intern returns the snapshot of a text, which compile makes if there is none.
func intern(text string, compile func(string) *robots.File) *Snapshot {
	sum := sha256.Sum256([]byte(text))
	if held, ok := compiled.Load(sum); ok {
		if s := held.(weak.Pointer[Snapshot]).Value(); s != nil {
			return s
		}
	}
	s := &Snapshot{compile(text), hex.EncodeToString(sum[:8])}
	pointer := weak.Make(s)
	compiled.Store(sum, pointer)
	runtime.AddCleanup(s, func(pointer weak.Pointer[Snapshot]) { compiled.CompareAndDelete(sum, pointer) }, pointer)
	return s
}
