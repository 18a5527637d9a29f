package site

import (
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
	for _, list := range v.lists {
		if list == nil {
			continue
		}
		comment := "Added by caddy-robots: include"
		for _, block := range list.Blocks() {
			block.Agents = slices.DeleteFunc(block.Agents, func(name string) bool {
				// A list's Allow must not undo the config's disallow.
				return name == "*" || disallowed[strings.ToLower(name)] || disallowed[strings.ToLower(robots.Token(name))] || !a.admit(c, name)
			})
			if len(block.Agents) > 0 {
				block.Comment, comment = comment, ""
			}
			blocks = append(blocks, block)
		}
	}
	text := owner.Append(blocks)
	if len(a.Traps) > 0 {
		text = robots.Parse(text).DisallowEverywhere(a.Traps)
	}
	c.served = Compile(text)
	return c
}

// admit reports whether a list's name may be added, and notes what to log of it.
func (a *Additions) admit(c *composition, name string) bool {
	b := a.catalogue().Lookup(name)
	if b == nil {
		b = a.catalogue().Lookup(robots.Token(name))
	}
	if a.ownerNames(c.owner, name, b) {
		c.kept = append(c.kept, name)
		return false
	}
	if b != nil && (b.Category == bots.Search || b.Category == bots.Preview) {
		c.sensitive = append(c.sensitive, b.Name)
	}
	return true
}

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
