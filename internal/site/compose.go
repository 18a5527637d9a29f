package site

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/caddyrobots/caddy-robots/robots"
)

// A composition is the owner's file with one version of the additions.
type composition struct {
	owner, served *Snapshot
	addedID       string
	listNotes
	unreached []string // crawlers that the owner's groups keep out of the lines for *
	void      []string // added lines that the owner's overrule

	made      time.Time
	partial   bool // a list has yet to load
	wasServed atomic.Bool
}

// mayBeKnown reports whether a crawler may hold these rules. Those that stood for a
// moment while a list loaded, and that nobody was given, earn nobody any grace.
func (c *composition) mayBeKnown(now time.Time) bool {
	return !c.partial || c.wasServed.Load() || now.Sub(c.made) > time.Minute
}

func (c *composition) isOf(owner *Snapshot, v *added) bool {
	return c != nil && c.owner == owner && c.addedID == v.id
}

// compose adds the lines to the owner's file.
func (a *Additions) compose(owner *Snapshot, v *added) *composition {
	c := &composition{owner: owner, served: owner, addedID: v.id, partial: slices.Contains(v.lists, nil)}
	if a.Empty() {
		return c
	}
	l := a.listing(owner, v)
	c.listNotes = l.listNotes
	if joined := a.join(owner, l); joined != nil {
		c.served = intern(joined.Text(), func(string) *robots.File { return joined })
		return c
	}
	var listed []string
	for _, block := range l.blocks[1:] {
		listed = append(listed, block.Agents...)
	}
	text := a.grantToBots(c, a.grantToWildcard(c, owner.Append(l.blocks), listed))
	if len(a.Traps) > 0 {
		text = parse(text).DisallowEverywhere(a.Traps)
	}
	c.served = Compile(text)
	return c
}

// join returns the owner's file with a listing that other sites share, or nil if the two
// must be compiled together.
func (a *Additions) join(owner *Snapshot, l *listing) *robots.File {
	if len(a.Grants)+len(a.Presets) > 0 {
		return nil
	}
	head := owner.File
	if len(a.Traps) > 0 {
		head = parse(owner.DisallowEverywhere(a.Traps))
	}
	return head.Join(l.compiled().File)
}
