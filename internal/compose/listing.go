package compose

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A listing is the groups that disallow and include add. It depends on the owner's file only
// through the names in that, so most of a config's sites can share one.
type listing struct {
	listNotes
	blocks   []robots.Block         // that of disallow first
	compiled func() *snapshot.Rules // the blocks alone, with the traps
}

// listNotes are what the log should say of a listing.
type listNotes struct {
	kept      []string // names that were left out, since the owner has them
	sensitive []string // search and preview bots that a list names
	overruled []string // names in a list that the config disallows
	dropped   []string // the rest of what was left out of the lists
}

// listing returns the listing for an owner's file.
func (a *Additions) listing(owner *snapshot.Rules, v *Version) *listing {
	var names []string
	for _, block := range owner.Blocks() {
		names = append(names, block.Agents...)
	}
	key := v.id + strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), "\n")
	if a.Shared == nil {
		return a.newListing(owner, v)
	}
	l, ok := a.Shared.listings.Get(key)
	if !ok {
		l = a.newListing(owner, v)
		a.Shared.listings.Set(key, l, len(key))
	}
	return l
}

func (a *Additions) newListing(owner *snapshot.Rules, v *Version) *listing {
	l := new(listing)
	disallow := robots.Block{Comment: "Added by caddy-robots: disallow", Rules: []robots.Rule{{Value: "/"}}}
	disallowed := make(map[string]bool)
	for _, b := range a.Disallow {
		token := b.Tokens[0]
		if a.ownerNames(owner, token, b) {
			l.kept = append(l.kept, b.Name)
		} else if !disallowed[strings.ToLower(token)] {
			disallowed[strings.ToLower(token)] = true
			disallow.Agents = append(disallow.Agents, token)
		}
	}
	l.blocks = []robots.Block{disallow}
	for _, list := range v.lists {
		if list != nil {
			l.blocks = append(l.blocks, a.listBlocks(&l.listNotes, owner, list, disallowed)...)
		}
	}
	l.compiled = sync.OnceValue(func() *snapshot.Rules {
		var traps []robots.Rule
		for _, path := range a.Traps {
			traps = append(traps, robots.Rule{Value: path})
		}
		blocks := slices.Clone(l.blocks)
		for i := range blocks {
			blocks[i].Rules = slices.Concat(traps, blocks[i].Rules)
		}
		return snapshot.Compile(snapshot.Empty.Append(blocks))
	})
	return l
}

// listBlocks returns the groups that a list adds, and notes what it leaves out.
func (a *Additions) listBlocks(c *listNotes, owner, list *snapshot.Rules, disallowed map[string]bool) []robots.Block {
	blocks, comment := list.Blocks(), "Added by caddy-robots: include"
	for i, block := range blocks {
		blocks[i].Agents = nil
		for _, name := range block.Agents {
			b := cmp.Or(a.Catalogue.Lookup(name), a.Catalogue.Lookup(robots.Token(name)))
			switch {
			case name == "*":
				c.dropped = append(c.dropped, "the * group, since a list may only name bots")
			case disallowed[strings.ToLower(name)] || disallowed[strings.ToLower(robots.Token(name))]:
				c.overruled = append(c.overruled, name) // a list's Allow must not undo the config's disallow
			case a.ownerNames(owner, name, b):
				c.kept = append(c.kept, name)
			case b != nil && ranks(b) && list.AsWritten().Named(name) == nil:
				c.dropped = append(c.dropped, name+", whose name crawlers cannot read there")
			default:
				blocks[i].Agents = append(blocks[i].Agents, name)
				if b != nil && (b.Category == bots.Search || b.Category == bots.Preview) {
					c.sensitive = append(c.sensitive, b.Name)
				}
			}
		}
		if len(blocks[i].Agents) > 0 {
			blocks[i].Comment, comment = comment, ""
		}
	}
	c.dropped = append(c.dropped, list.OtherLines()...)
	return blocks
}

// ranks reports whether refusing a bot could cost the site its ranking or its ads.
func ranks(b *bots.Bot) bool { return b.Category == bots.Search || b.Category == bots.Ads }

// ownerNames reports whether adding a group for name, which is b's if b is not
// nil, would change the rules of a bot that the owner's file names. A family's
// token does not name its members: rules for Googlebot say nothing of the
// owner's wish for Google-CloudVertexBot.
func (a *Additions) ownerNames(owner *snapshot.Rules, name string, b *bots.Bot) bool {
	if owner.ForToken(name) != nil || owner.Named(robots.Token(name)) != nil {
		return true
	}
	return b != nil && slices.ContainsFunc(b.Tokens, func(token string) bool {
		return owner.ForToken(token) != nil && a.Catalogue.Lookup(token) == b
	})
}
