// Package compose adds a config's lines to the owner's robots.txt.
package compose

import (
	"slices"

	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A Composition is the owner's file with one version of the additions.
type Composition struct {
	Owner, Served *snapshot.Rules
	addedID       string
	listNotes
	unreached []string // crawlers that the owner's groups keep out of the lines for *
	void      []string // added lines that the owner's overrule

	Partial bool // a list has yet to load
}

// IsOf reports whether c was made of these two.
func (c *Composition) IsOf(owner *snapshot.Rules, v *Version) bool {
	return c.Owner == owner && c.addedID == v.id
}

// Compose adds the lines to the owner's file.
func (a *Additions) Compose(owner *snapshot.Rules, v *Version) *Composition {
	c := &Composition{Owner: owner, Served: owner, addedID: v.id, Partial: slices.Contains(v.lists, nil)}
	if a.Empty() {
		return c
	}
	l := a.listing(owner, v)
	c.listNotes = l.listNotes
	if joined := a.join(owner, l); joined != nil {
		c.Served = snapshot.Intern(joined.Text(), func(string) *robots.File { return joined })
		return c
	}
	var listed []string
	for _, block := range l.blocks[1:] {
		listed = append(listed, block.Agents...)
	}
	text := a.grantToBots(c, a.grantToWildcard(c, owner.Append(l.blocks), listed))
	if len(a.Traps) > 0 {
		text = snapshot.Parse(text).DisallowEverywhere(a.Traps)
	}
	c.Served = snapshot.Compile(text)
	return c
}

// join returns the owner's file with a listing that other sites share, or nil if the two
// must be compiled together.
func (a *Additions) join(owner *snapshot.Rules, l *listing) *robots.File {
	if len(a.Grants)+len(a.Presets) > 0 {
		return nil
	}
	head := owner.File
	if len(a.Traps) > 0 {
		head = snapshot.Parse(owner.DisallowEverywhere(a.Traps))
	}
	return head.Join(l.compiled().File)
}
