package site

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A composition is the owner's file with one version of the additions.
type composition struct {
	owner, served *Snapshot
	addedID       string
	kept          []string // names that were left out, since the owner has them
	sensitive     []string // search and preview bots that a list names
	overruled     []string // names in a list that the config disallows
	dropped       []string // the rest of what was left out of the lists
	unreached     []string // crawlers that the owner's groups keep out of the lines for *
	void          []string // added lines that the owner's overrule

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
	disallow := robots.Block{Comment: "Added by caddy-robots: disallow", Rules: []robots.Rule{{Value: "/"}}}
	disallowed := make(map[string]bool)
	for _, b := range a.Disallow {
		token := b.Tokens[0]
		if a.ownerNames(owner, token, b) {
			c.kept = append(c.kept, b.Name)
		} else if !disallowed[strings.ToLower(token)] {
			disallowed[strings.ToLower(token)] = true
			disallow.Agents = append(disallow.Agents, token)
		}
	}
	blocks := []robots.Block{disallow}
	var listed []string
	for _, list := range v.lists {
		if list != nil {
			blocks = append(blocks, a.listBlocks(c, list, disallowed)...)
		}
	}
	for _, block := range blocks[1:] {
		listed = append(listed, block.Agents...)
	}
	text := a.grantToBots(c, a.grantToWildcard(c, owner.Append(blocks), listed))
	if len(a.Traps) > 0 {
		text = parse(text).DisallowEverywhere(a.Traps)
	}
	c.served = Compile(text)
	return c
}

// listBlocks returns the groups that a list adds, and notes what it leaves out.
func (a *Additions) listBlocks(c *composition, list *Snapshot, disallowed map[string]bool) []robots.Block {
	blocks, comment := list.Blocks(), "Added by caddy-robots: include"
	for i, block := range blocks {
		blocks[i].Agents = nil
		for _, name := range block.Agents {
			b := cmp.Or(a.catalogue().Lookup(name), a.catalogue().Lookup(robots.Token(name)))
			switch {
			case name == "*":
				c.dropped = append(c.dropped, "the * group, since a list may only name bots")
			case disallowed[strings.ToLower(name)] || disallowed[strings.ToLower(robots.Token(name))]:
				c.overruled = append(c.overruled, name) // a list's Allow must not undo the config's disallow
			case a.ownerNames(c.owner, name, b):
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
func (a *Additions) ownerNames(owner *Snapshot, name string, b *bots.Bot) bool {
	if owner.ForToken(name) != nil || owner.Named(robots.Token(name)) != nil {
		return true
	}
	return b != nil && slices.ContainsFunc(b.Tokens, func(token string) bool {
		return owner.ForToken(token) != nil && a.catalogue().Lookup(token) == b
	})
}
