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

// A Grant is a for block: lines that some bots get on top of what they had.
//
// That takes care, because a group in robots.txt replaces the one that a bot fell
// back on. A bot that gains a group is given a copy of its old one. So is a bot that
// was not selected, but would fall back on the new lines: Applebot obeys Googlebot's
// group, and a grant to Googlebot must not change its rules.
type Grant struct {
	Wildcard bool
	Bots     []*bots.Bot
	Rules    []robots.Rule
	Delay    time.Duration // zero for none
}

const forComment = Mark + "for"

// block returns the lines of some grants. Of several delays the last applies.
func block(grants []Grant) (b robots.Block) {
	for _, g := range grants {
		b.Rules = append(b.Rules, g.Rules...)
		if g.Delay > 0 {
			b.Delay = robots.Delay{Line: 1, Duration: g.Delay, Value: strconv.FormatFloat(g.Delay.Seconds(), 'f', -1, 64)}
		}
	}
	return b
}

// forWildcard returns the lines of the grants for *.
func (a *Additions) forWildcard() robots.Block {
	return block(slices.DeleteFunc(slices.Clone(a.Grants), func(g Grant) bool { return !g.Wildcard }))
}

// grantToWildcard returns the group of the grants for *.
func (a *Additions) grantToWildcard(c *Composition) []robots.Block {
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
	c.noteVoid(c.Owner.Wildcard(), lines)
	return []robots.Block{lines}
}

// grantToListed returns a group that closes the paths of the grants for * to the crawlers in
// some lists' groups. A list that only slows a crawler must not open them to it.
func (a *Additions) grantToListed(listed []robots.Block) robots.Block {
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

// grantToBots returns the groups that the grants which select bots add to a file. Those for the
// bots that its tail names are returned apart.
func (a *Additions) grantToBots(c *Composition, file, tail *robots.File) (own, listed []robots.Block) {
	selected := make(map[string][]int) // the grants, by the bot's own token
	for i, g := range a.Grants {
		for _, b := range g.Bots {
			token := strings.ToLower(b.Tokens[0])
			if numbers := selected[token]; numbers == nil || numbers[len(numbers)-1] != i {
				selected[token] = append(numbers, i)
			}
		}
	}
	a.selectFollowers(file, selected)

	// Bots that had the same group and get the same grants share a block.
	type share struct {
		inherits *robots.Group
		gains    bool
		inTail   bool
		grants   string
	}
	index := make(map[share]int)
	for _, b := range a.Catalogue.All() {
		token := strings.ToLower(b.Tokens[0])
		numbers, ok := selected[token]
		if !ok {
			continue
		}
		delete(selected, token)
		var grants []Grant
		for _, i := range numbers {
			grants = append(grants, a.Grants[i])
		}
		key, blocks := share{grants: fmt.Sprint(numbers), inTail: tail.ForToken(token) != nil}, &own
		if key.inTail {
			blocks = &listed
		}
		if file.ForToken(token) != nil {
			c.noteVoid(c.Owner.ForToken(token), block(grants))
		} else if key.inherits = file.ForTokens(b.Tokens); key.inherits != nil || a.underWildcard(b) {
			key.inherits, key.gains = file.ForCrawler(b.Tokens), true
		}
		if _, ok := index[key]; !ok {
			index[key] = len(*blocks)
			*blocks = append(*blocks, c.grantBlock(file, key.inherits, key.gains, grants))
		}
		shared := &(*blocks)[index[key]]
		shared.Agents = append(shared.Agents, b.Tokens[0])
	}
	return own, listed
}

// selectFollowers selects, with no grants, each bot that would fall back on the group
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

// grantBlock returns the lines of some grants, after those of an old group if the
// bots gain a group by them.
func (c *Composition) grantBlock(file *robots.File, old *robots.Group, gains bool, grants []Grant) robots.Block {
	// A grant to one bot says more than one to its category, so its delay applies.
	slices.SortStableFunc(grants, func(a, b Grant) int { return len(b.Bots) - len(a.Bots) })
	lines := block(grants)
	lines.Comment = forComment
	if !gains {
		return lines
	}
	b := file.Inheritance(old)
	b.Comment, b.Rules = forComment, append(b.Rules, lines.Rules...)
	if len(grants) == 0 {
		b.Comment = Mark + "these bots keep their rules"
	}
	if lines.Delay.Line != 0 {
		b.Delay = lines.Delay
	}
	if old != nil {
		c.noteVoid(cmp.Or(c.Owner.Named(old.Name), c.Owner.Wildcard()), robots.Block{Rules: lines.Rules})
	}
	return b
}

// noteVoid notes the added lines that a line of the owner's group overrules.
func (c *Composition) noteVoid(owners *robots.Group, added robots.Block) {
	if owners == nil {
		return
	}
	note := func(added, owners fmt.Stringer, line int) {
		if text := fmt.Sprintf("%q loses to %q on line %d", added, owners, line); len(c.void) < maxLogged && !slices.Contains(c.void, text) {
			c.void = append(c.void, text)
		}
	}
	for _, r := range added.Rules {
		example := robots.NewTarget(strings.ReplaceAll(strings.TrimSuffix(r.Value, "$"), "*", "x"), nil)
		own := owners.Match(example).Rule
		if own != nil && own.Allow != r.Allow && (len(own.Value) > len(r.Value) || len(own.Value) == len(r.Value) && own.Allow) {
			note(r, own, own.Line)
		}
	}
	if owners.Delay.Line != 0 && owners.Delay.Duration < added.Delay.Duration {
		note(added.Delay, owners.Delay, owners.Delay.Line)
	}
}
