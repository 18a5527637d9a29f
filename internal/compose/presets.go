package compose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/robots"
)

// These bound the work and the served file's size, since each of a file's names can share a long group
// and have a short one too. Past them, a group gets no Allow lines, and at last no preset. No real file comes near.
const (
	maxFitted   = 10_000  // rules of groups that differ
	maxFurther  = 2000    // lines that fitting adds
	maxCompared = 1 << 20 // rules of all names
)

// withPresets returns a text with the presets added to each of its crawlers' groups, and to * if
// that is asked for. They come after all other lines, so that they can open nothing which those close.
func (a *Additions) withPresets(notes *tailNotes, text string, toWildcard bool) string {
	if len(a.Presets) == 0 {
		return text
	}
	file := snapshot.Parse(text)
	groups := a.crawlersGroups(file)
	if toWildcard {
		wildcard := file.Inheritance(file.Wildcard())
		wildcard.Agents = []string{"*"}
		groups = slices.Insert(groups, 0, wildcard)
	}
	names, rules := a.presetLines()
	allows := slices.DeleteFunc(slices.Clone(rules), func(r robots.Rule) bool { return !r.Allow })
	var blocks, again []robots.Block
	fitted, further := 0, 0
	index := make(map[string]int) // groups that leave out the same lines share a block
	for _, g := range groups {
		more, leftOut := robots.Block{}, allows
		if fitted += 1 + len(g.Rules) + len(g.Joined); fitted <= maxFitted && further <= maxFurther {
			more, leftOut = fit(g, rules)
			further += len(more.Rules) + len(more.Joined)
		}
		notes.noteLeftOut(g.Agents[0], leftOut)
		key := fmt.Sprint(leftOut)
		if _, ok := index[key]; !ok {
			index[key], blocks = len(blocks), append(blocks, robots.Block{Comment: Mark + names, Rules: without(rules, leftOut)})
		}
		blocks[index[key]].Agents = append(blocks[index[key]].Agents, g.Agents...)
		if len(more.Rules)+len(more.Joined) > 0 {
			again = append(again, more)
		}
	}
	return file.Append(append(blocks, again...))
}

// fit returns the further lines that a group needs beside the presets' rules, and those of the rules that it
// cannot have. That goes for Google's reading of the group too.
func fit(g robots.Block, rules []robots.Rule) (more robots.Block, leftOut []robots.Rule) {
	more = robots.Block{Comment: Mark + "lines that keep a preset from opening what is closed above", Agents: g.Agents}
	if robots.ClosesAll(g.Joined) && !slices.ContainsFunc(g.Rules, func(r robots.Rule) bool { return r.Allow }) {
		// Only Google reads the group as closed, so others keep the Allow lines.
		more.Joined = robots.InOrder(append(slices.Clip(rules), robots.Rule{Value: "/"}))[len(rules):]
	} else if len(g.Joined) > 0 {
		more.Joined, leftOut = robots.Beside(slices.Concat(g.Rules, g.Joined), rules)
		rules = without(rules, leftOut)
	}
	further, unfit := robots.Beside(g.Rules, rules)
	more.Rules = further
	return more, append(leftOut, unfit...)
}

func without(rules, others []robots.Rule) []robots.Rule {
	return slices.DeleteFunc(slices.Clone(rules), func(r robots.Rule) bool { return slices.Contains(others, r) })
}

// presetLines returns the names and the rules of the presets, without repeats. The allow lines of for *
// go with them, since that is how an owner opens what a preset closes.
func (a *Additions) presetLines() (string, []robots.Rule) {
	var names []string
	var rules []robots.Rule
	for _, p := range a.Presets {
		names = append(names, "preset "+p.Name)
		rules = append(rules, without(p.Rules, rules)...)
	}
	for _, r := range a.forWildcard().Rules {
		if r.Allow && !slices.Contains(rules, r) {
			rules = append(rules, r)
		}
	}
	return strings.Join(slices.Compact(names), ", "), rules
}

func (n *tailNotes) noteLeftOut(group string, rules []robots.Rule) {
	if len(rules) == 0 || len(n.leftOut) >= maxLogged {
		return
	}
	note := fmt.Sprintf("%d in the group %s, such as %q", len(rules), group, rules[0])
	if !slices.Contains(n.leftOut, note) {
		n.leftOut = append(slices.Clip(n.leftOut), note) // other sites share a tail's notes
	}
}

// crawlersGroups returns the rules of each crawler that a file names, and does not close out.
func (a *Additions) crawlersGroups(file *robots.File) (groups []robots.Block) {
	written, joined := file.Blocks(), file.JoinedRules()
	var names []string
	mentions := make(map[string][]int)
	tokenOf := func(name string) string {
		// "Foo/1.0" addresses Foo, but Listed1Bot and Listed2Bot are two.
		if token := robots.Token(name); file.Named(token) != nil || a.Catalogue.Lookup(token) != nil {
			name = token
		}
		return strings.ToLower(name)
	}
	for i, block := range written {
		for _, name := range block.Agents {
			names, mentions[tokenOf(name)] = append(names, name), append(mentions[tokenOf(name)], i)
		}
	}
	index, compared := make(map[string]int), 0
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if !a.isCrawler(file, name) || compared > maxCompared {
			continue
		}
		var g robots.Block
		for _, i := range slices.Compact(slices.Clone(mentions[tokenOf(name)])) {
			g.Rules, g.Joined = append(g.Rules, written[i].Rules...), append(g.Joined, joined[i]...)
		}
		compared += len(mentions[tokenOf(name)]) + len(g.Rules) + len(g.Joined)
		key := fmt.Sprint(g.Rules, g.Joined)
		if _, ok := index[key]; !ok {
			index[key], groups = len(groups), append(groups, g)
		}
		groups[index[key]].Agents = append(groups[index[key]].Agents, name)
	}
	return slices.DeleteFunc(groups, func(g robots.Block) bool { return robots.ClosesAll(g.Rules) })
}

// isCrawler reports whether a name in a file is that of a bot which would follow * if it had no group.
// A name that crawlers cannot read must not be written again, or they would stop following *.
func (a *Additions) isCrawler(file *robots.File, name string) bool {
	b := a.botNamed(name)
	return file.AsWritten().Named(name) != nil && !strings.EqualFold(name, robots.TrainingGroup) && (b == nil || a.underWildcard(b))
}
