package compose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A sharedTail is the groups that disallow and include add. It depends on the owner's file only
// through the names in that, so most of a config's sites can share one.
type sharedTail struct {
	tailNotes
	blocks   []robots.Block
	compiled *snapshot.Rules // the blocks alone, with the traps
}

// tailNotes are what the log should say of a tail.
type tailNotes struct {
	kept      []string // names that were left out, since the owner has them
	sensitive []string // search and preview bots that a local list names
	spared    []string // such names that were left out of a list from a URL
	overruled []string // names in a list that the config disallows
	dropped   []string // the rest of what was left out of the lists
	leftOut   []string // the presets' Allow lines that would have opened what others close
}

// tailFor returns the tail for an owner's file.
func (a *Additions) tailFor(owner *snapshot.Rules, v *Version) *sharedTail {
	var names []string
	for _, block := range owner.Blocks() {
		names = append(names, block.Agents...)
	}
	key := v.id + strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), "\n")
	if a.Shared == nil {
		return a.newTail(owner, v)
	}
	l, ok := a.Shared.tails.Get(key)
	if !ok {
		l = a.newTail(owner, v)
		a.Shared.tails.Set(key, l, len(key))
	}
	return l
}

const (
	disallowComment = Mark + "disallow"
	includeComment  = Mark + "include"
)

func (a *Additions) newTail(owner *snapshot.Rules, v *Version) *sharedTail {
	l := new(sharedTail)
	disallow := robots.Block{Comment: disallowComment, Rules: []robots.Rule{{Value: "/"}}}
	disallowed := make(map[string]bool)
	for _, b := range a.Disallow {
		token := b.Tokens[0]
		isOwners := a.ownerNames(owner, token, b)
		if isOwners && !slices.Contains(a.Named, b) {
			l.kept = append(l.kept, b.Name)
			continue
		}
		if !isOwners && !disallowed[strings.ToLower(token)] {
			disallow.Agents = append(disallow.Agents, token)
		}
		disallowed[strings.ToLower(token)] = true
	}
	var listed []robots.Block
	for i, list := range v.lists {
		if list != nil {
			listed = append(listed, a.listBlocks(&l.tailNotes, owner, list, a.Includes[i].IsURL(), disallowed)...)
		}
	}
	l.blocks = slices.Concat([]robots.Block{disallow}, listed, []robots.Block{a.groupForListed(listed)})
	l.compiled = a.compileTail(&l.tailNotes, l.blocks)
	return l
}

// listBlocks returns the groups that a list adds, and notes what it leaves out. A foreign list
// changes without the owner, so it has no say over search engines and link previewers.
func (a *Additions) listBlocks(c *tailNotes, owner, list *snapshot.Rules, foreign bool, disallowed map[string]bool) []robots.Block {
	blocks, comment, sensitive := list.Blocks(), includeComment, a.sensitiveNames()
	for i, block := range blocks {
		blocks[i].Agents = nil
		for _, name := range block.Agents {
			b := a.botNamed(name)
			lower, token := strings.ToLower(name), strings.ToLower(robots.Token(name))
			isSensitive := sensitive[lower] || sensitive[token] || b == nil && a.Catalogue.Identify(name).Purpose == bots.Preview
			switch {
			case name == "*":
				c.dropped = append(c.dropped, "the * group, since a list may only name bots")
			case disallowed[lower] || disallowed[token]:
				c.overruled = append(c.overruled, name) // a list's Allow must not undo the config's disallow
			case a.ownerNames(owner, name, b):
				c.kept = append(c.kept, name)
			case isSensitive && foreign:
				c.spared = append(c.spared, name)
			case b != nil && b.Category.Ranks() && list.AsWritten().Named(name) == nil:
				c.dropped = append(c.dropped, name+", whose name crawlers cannot read there")
			default:
				blocks[i].Agents = append(blocks[i].Agents, name)
				if isSensitive {
					c.sensitive = append(c.sensitive, name)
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

// botNamed returns the catalogue's bot that a User-agent line addresses, or nil.
func (a *Additions) botNamed(name string) *bots.Bot {
	return cmp.Or(a.Catalogue.Lookup(name), a.Catalogue.Lookup(robots.Token(name)))
}

// sensitiveNames returns, in lower case, each name that binds a search engine or a link previewer.
func (a *Additions) sensitiveNames() map[string]bool {
	names := make(map[string]bool)
	for _, b := range a.Catalogue.All() {
		if !b.Control && (b.Category.Ranks() || b.Category == bots.Preview) {
			for _, name := range slices.Concat(b.Tokens, b.Agents) {
				names[strings.ToLower(name)] = true
			}
		}
	}
	return names
}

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
