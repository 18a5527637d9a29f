// Package compose adds a config's lines to the owner's robots.txt.
//
// The result has two parts. The head is the owner's file, and the groups that depend on what it
// says. The tail is the groups of disallow and include, which may be long. They depend only on
// the names in the owner's file, so a thousand sites can share one compiled copy.
package compose

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A Composition is the owner's file with one version of the additions.
type Composition struct {
	Owner, Served *snapshot.Rules
	// Unverified is what binds a claim that is not verified, besides Served. It is never served, and is nil
	// unless a for block says verified.
	Unverified *snapshot.Rules

	addedID string
	tailNotes
	unreached []string // crawlers that the owner's groups keep out of the lines for *
	outranked []string // the first of the added lines that the owner's overrule

	lintErrors atomic.Pointer[[]string] // nil until they are needed
}

// IsOf reports whether c was made of these two.
func (c *Composition) IsOf(owner *snapshot.Rules, v *Version) bool {
	return c.Owner == owner && c.addedID == v.id
}

// Mark begins the comment above each part that is added.
const Mark = "Added by caddy-robots: "

// Compose adds the lines to the owner's file.
func (a *Additions) Compose(owner *snapshot.Rules, v *Version) *Composition {
	c := &Composition{Owner: owner, Served: owner, addedID: v.id}
	if a.Empty() {
		return c
	}
	if rest := a.withoutVerified(); rest != nil {
		c.Unverified = rest.Compose(owner, &Version{lists: v.lists, id: v.id + " unverified"}).Served
	}
	l := a.tailFor(owner, v)
	c.tailNotes = l.tailNotes
	head := slices.Concat(a.overrule(owner), a.groupForWildcard(c))
	tail := l.compiled
	if slices.ContainsFunc(a.For, func(f ForBlock) bool { return len(f.Bots) > 0 }) {
		own, listed := a.groupsForBots(c, snapshot.Join(owner.Append(head), tail).File, tail.File)
		head = append(head, own...)
		if len(listed) > 0 {
			tail = a.compileTail(&c.tailNotes, slices.Concat(l.blocks, listed))
		}
	}
	text := owner.Append(head)
	if len(a.Traps) > 0 {
		text = snapshot.Parse(text).DisallowEverywhere(a.Traps)
	}
	c.Served = snapshot.Join(a.withPresets(&c.tailNotes, text, true), tail)
	return c
}

// compileTail returns some groups, with the traps and the presets in each.
func (a *Additions) compileTail(notes *tailNotes, blocks []robots.Block) *snapshot.Rules {
	var traps []robots.Rule
	for _, path := range a.Traps {
		traps = append(traps, robots.Rule{Value: path})
	}
	blocks = slices.Clone(blocks)
	for i := range blocks {
		blocks[i].Rules = slices.Concat(traps, blocks[i].Rules)
	}
	return snapshot.Compile(a.withPresets(notes, snapshot.Empty.Append(blocks), false))
}

// overrule returns the groups that close the site to the bots which disallow names, and the
// owner's file names too.
func (a *Additions) overrule(owner *snapshot.Rules) (blocks []robots.Block) {
	for _, b := range a.Named {
		token := b.Tokens[0]
		if !a.ownerNames(owner, token, b) {
			continue
		}
		ownLines := block(slices.DeleteFunc(slices.Clone(a.For), func(g ForBlock) bool { return !slices.Contains(g.Bots, b) }))
		closing := robots.Block{Comment: Mark + "closed by disallow", Agents: []string{token}}
		had, replaces := owner.ForTokens(b.Tokens), owner.ForToken(token) == nil
		closing.Rules = owner.Closing(had, replaces, ownLines.Rules)
		if replaces && had != nil {
			closing.Delay = had.Delay
		}
		blocks = append(blocks, closing)
	}
	return blocks
}

// Recompile is [snapshot.Compile] for the text of a composition, which shares its tail again.
func Recompile(text string) *snapshot.Rules {
	for _, comment := range []string{disallowComment, includeComment} {
		if at := strings.Index(text, "\n# "+comment); at >= 0 {
			if joined := snapshot.Join(text[:at], snapshot.Compile(text[at+1:])); joined.Text() == text {
				return joined
			}
		}
	}
	return snapshot.Compile(text)
}
