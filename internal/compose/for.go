package compose

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A ForBlock is the lines that some bots get on top of what they had.
//
// That takes care, because a group in robots.txt replaces the one that a bot fell
// back on. A bot that gains a group is given a copy of its old one. So is a bot that
// was not selected, but would fall back on the new lines: Applebot obeys Googlebot's
// group, and a for block for Googlebot must not change its rules.
type ForBlock struct {
	Wildcard bool
	Bots     []*bots.Bot
	Rules    []robots.Rule
	Delay    time.Duration // zero for none
	Verified bool          // it opens nothing to a claim that is not verified
}

const forComment = Mark + "for"

// withoutVerified returns the additions as they hold for a claim that is not verified, or nil if that
// changes nothing. A block's Disallow lines still hold, so only its Allow lines and its delay go.
func (a *Additions) withoutVerified() *Additions {
	if !slices.ContainsFunc(a.For, func(f ForBlock) bool { return f.Verified }) {
		return nil
	}
	rest := &Additions{
		Catalogue: a.Catalogue, Disallow: a.Disallow, Named: a.Named, Traps: a.Traps, Presets: a.Presets, Includes: a.Includes,
		WildcardBinds: a.WildcardBinds, Shared: a.Shared,
	}
	for _, f := range a.For {
		if f.Verified {
			f.Rules, f.Delay, f.Verified = slices.DeleteFunc(slices.Clone(f.Rules), func(r robots.Rule) bool { return r.Allow }), 0, false
		}
		rest.For = append(rest.For, f)
	}
	return rest
}

// block returns the lines of some for blocks. Of several delays the last applies.
func block(forBlocks []ForBlock) (b robots.Block) {
	for _, f := range forBlocks {
		b.Rules = append(b.Rules, f.Rules...)
		if f.Delay > 0 {
			b.Delay = robots.Delay{Line: 1, Duration: f.Delay, Value: strconv.FormatFloat(f.Delay.Seconds(), 'f', -1, 64)}
		}
	}
	return b
}

// forWildcard returns the lines of the for * blocks.
func (a *Additions) forWildcard() robots.Block {
	return block(slices.DeleteFunc(slices.Clone(a.For), func(f ForBlock) bool { return !f.Wildcard }))
}

// groupForWildcard returns the group of the for * blocks.
func (a *Additions) groupForWildcard(c *Composition) []robots.Block {
	lines := a.forWildcard()
	if len(lines.Rules) == 0 && lines.Delay.Line == 0 {
		return nil
	}
	lines.Comment, lines.Agents = forComment, []string{"*"}
	for _, b := range a.Catalogue.All() {
		if g := c.Owner.ForTokens(b.Tokens); g != nil && a.underWildcard(b) && !b.Control && g.Match(home).Allowed() && !slices.Contains(a.Named, b) {
			c.unreached = append(c.unreached, b.Name)
		}
	}
	c.noteOutranked(c.Owner.Wildcard(), lines)
	return []robots.Block{lines}
}

// groupForListed returns a group that closes the paths of the for * blocks to the crawlers in
// some lists' groups. A list that only slows a crawler must not open them to it.
func (a *Additions) groupForListed(listed []robots.Block) robots.Block {
	rest := robots.Block{Comment: forComment + " *, on the crawlers that include names", Rules: a.forWildcard().Rules}
	if rest.Rules = slices.DeleteFunc(rest.Rules, func(r robots.Rule) bool { return r.Allow }); len(rest.Rules) == 0 {
		return rest
	}
	file := snapshot.Parse(snapshot.Empty.Append(listed))
	for _, block := range listed {
		for _, name := range block.Agents {
			if b := a.Catalogue.Lookup(name); (b == nil || a.underWildcard(b)) && file.Named(name).Match(home).Allowed() {
				rest.Agents = append(rest.Agents, name)
			}
		}
	}
	return rest
}

var home = robots.NewTarget("/", nil)

func (a *Additions) underWildcard(b *bots.Bot) bool {
	return b.FollowsWildcard() || !b.IgnoresWildcard && slices.Contains(a.WildcardBinds, b.Category)
}

// groupsForBots returns the groups that the for blocks which select bots add to a file. Those for the
// bots that its tail names are returned apart.
func (a *Additions) groupsForBots(c *Composition, file, tail *robots.File) (own, listed []robots.Block) {
	selected := make(map[string][]int) // the for blocks, by the bot's own token
	for i, f := range a.For {
		for _, b := range f.Bots {
			token := strings.ToLower(b.Tokens[0])
			if numbers := selected[token]; numbers == nil || numbers[len(numbers)-1] != i {
				selected[token] = append(numbers, i)
			}
		}
	}
	a.selectFollowers(file, selected)

	// Bots that had the same group and get the same for blocks share a block.
	type share struct {
		inherits  *robots.Group
		gains     bool
		inTail    bool
		forBlocks string
	}
	index := make(map[share]int)
	for _, b := range a.Catalogue.All() {
		token := strings.ToLower(b.Tokens[0])
		numbers, ok := selected[token]
		if !ok {
			continue
		}
		delete(selected, token)
		var forBlocks []ForBlock
		for _, i := range numbers {
			forBlocks = append(forBlocks, a.For[i])
		}
		key, blocks := share{forBlocks: fmt.Sprint(numbers), inTail: tail.ForToken(token) != nil}, &own
		if key.inTail {
			blocks = &listed
		}
		if file.ForToken(token) != nil {
			c.noteOutranked(c.Owner.ForToken(token), block(forBlocks))
		} else if key.inherits = file.ForTokens(b.Tokens); key.inherits != nil || a.underWildcard(b) {
			key.inherits, key.gains = file.ForCrawler(b.Tokens), true
		}
		if _, ok := index[key]; !ok {
			index[key] = len(*blocks)
			*blocks = append(*blocks, c.groupWith(file, key.inherits, key.gains, forBlocks))
		}
		shared := &(*blocks)[index[key]]
		shared.Agents = append(shared.Agents, b.Tokens[0])
	}
	return own, listed
}

// selectFollowers selects, with no for blocks, each bot that would fall back on the group
// of one that is selected.
func (a *Additions) selectFollowers(file *robots.File, selected map[string][]int) {
	for size := 0; size < len(selected); {
		size = len(selected)
		for _, b := range a.Catalogue.All() {
			own := strings.ToLower(b.Tokens[0])
			for _, token := range b.Tokens {
				if _, changes := selected[strings.ToLower(token)]; changes && selected[own] == nil {
					selected[own] = []int{}
				}
				if file.ForToken(token) != nil {
					break
				}
			}
		}
	}
}

// groupWith returns the lines of some for blocks, after those of an old group if the
// bots gain a group by them.
func (c *Composition) groupWith(file *robots.File, old *robots.Group, gains bool, forBlocks []ForBlock) robots.Block {
	// A for block for one bot says more than one for its category, so its delay applies.
	slices.SortStableFunc(forBlocks, func(a, b ForBlock) int { return len(b.Bots) - len(a.Bots) })
	lines := block(forBlocks)
	lines.Comment = forComment
	if !gains {
		return lines
	}
	b := file.Inheritance(old)
	b.Comment, b.Rules = forComment, append(b.Rules, lines.Rules...)
	if len(forBlocks) == 0 {
		b.Comment = Mark + "these bots keep their rules"
	}
	if lines.Delay.Line != 0 {
		b.Delay = lines.Delay
	}
	if old != nil {
		c.noteOutranked(cmp.Or(c.Owner.Named(old.Name), c.Owner.Wildcard()), robots.Block{Rules: lines.Rules})
	}
	return b
}

// noteOutranked notes the added lines that a line of the owner's group overrules.
func (c *Composition) noteOutranked(owners *robots.Group, added robots.Block) {
	if owners == nil {
		return
	}
	note := func(added, owners fmt.Stringer, line int) {
		if text := fmt.Sprintf("%q loses to %q on line %d", added, owners, line); len(c.outranked) < maxLogged && !slices.Contains(c.outranked, text) {
			c.outranked = append(c.outranked, text)
		}
	}
	for _, r := range added.Rules {
		own := owners.Match(robots.ExampleOf(r.Value)).Rule
		if own != nil && own.Allow != r.Allow && (len(own.Value) > len(r.Value) || len(own.Value) == len(r.Value) && own.Allow) {
			note(r, own, own.Line)
		}
	}
	if owners.Delay.Line != 0 && owners.Delay.Duration < added.Delay.Duration {
		note(added.Delay, owners.Delay, owners.Delay.Line)
	}
}
