package robots

import (
	"slices"
	"strings"
)

// A Block is a group to be written into a file.
type Block struct {
	Comment string // written above the group; one line, or empty
	Agents  []string
	Rules   []Rule
	Delay   Delay
	Signals []Signal

	Joined []Rule // that only Google gives the agents; see writeJoined
}

// Blocks returns the file's groups as they are written.
func (f *File) Blocks() []Block {
	f = f.whole()
	blocks := make([]Block, len(f.sections))
	for i, s := range f.sections {
		blocks[i] = Block{Rules: slices.Clone(s.rules), Delay: s.delay, Signals: slices.Clone(s.signals)}
		for _, a := range s.agents {
			if a.name != "" {
				blocks[i].Agents = append(blocks[i].Agents, a.name)
			}
		}
	}
	return blocks
}

// Append returns the file's text followed by the blocks that have agents. No
// group of the file is joined to a block, in our reading or in Google's.
func (f *File) Append(blocks []Block) string {
	if len(blocks) == 0 {
		return f.Text()
	}
	var b strings.Builder
	b.WriteString(f.Text())
	writeBlocks(&b, blocks, f.whole().endsOpen())
	return b.String()
}

// endsOpen reports whether Google would join the file's last group to one that followed.
func (f *File) endsOpen() bool { return len(f.sections) > 0 && !f.sections[len(f.sections)-1].hasRule }

// startBlock ends the text so far. If it is open, an empty rule closes its list of agents
// without changing a verdict.
func startBlock(b *strings.Builder, open bool) {
	endLine(b)
	if open {
		b.WriteString("Disallow:\n")
	}
	if b.Len() > 0 {
		b.WriteString("\n")
	}
}

// DisallowEverywhere returns the file's text with the paths disallowed for
// every agent, the wildcard included, and all other verdicts as they were.
//
// The rules go first in each group, because simple crawlers read one group and
// stop at the first match. The exception is a group that Google joins to the
// next: a rule would part them, so its agents get a second group at the end.
func (f *File) DisallowEverywhere(paths []string) string {
	f = f.whole()
	var rest Block
	for _, path := range paths {
		rest.Rules = append(rest.Rules, Rule{Value: path})
	}
	var b strings.Builder
	copied := 0
	for i, s := range f.sections {
		if f.joinsNext(i) {
			for _, a := range s.agents {
				if a.name != "" && !a.meant {
					rest.Agents = append(rest.Agents, a.name)
				}
			}
			continue
		}
		b.WriteString(f.text[copied:s.body])
		copied = s.body
		endLine(&b)
		writeRules(&b, rest.Rules)
	}
	b.WriteString(f.text[copied:])
	if f.wildcard == nil {
		rest.Agents = append(rest.Agents, "*")
	}
	writeBlocks(&b, []Block{rest}, false)
	return b.String()
}

// Disallowing returns a group that disallows the patterns, and nothing else.
func Disallowing(patterns []string) *Group {
	return Parse(Parse("").DisallowEverywhere(patterns)).Wildcard()
}

// joinsNext reports whether Google, for whom only a rule ends a list of agents,
// reads section i and the next as one group.
func (f *File) joinsNext(i int) bool { return !f.sections[i].hasRule && i+1 < len(f.sections) }

// JoinedRules returns, for each of [File.Blocks], the rules of a later group that Google gives it.
func (f *File) JoinedRules() [][]Rule {
	f = f.whole()
	joined := make([][]Rule, len(f.sections))
	for i := range slices.Backward(f.sections) {
		if f.joinsNext(i) && f.joinsNext(i+1) {
			joined[i] = joined[i+1]
		} else if f.joinsNext(i) {
			joined[i] = f.sections[i+1].rules
		}
	}
	return joined
}

// writeBlocks writes the blocks that have agents.
func writeBlocks(b *strings.Builder, blocks []Block, open bool) {
	for _, block := range blocks {
		if len(block.Agents) == 0 {
			continue
		}
		startBlock(b, open)
		open = false
		if block.Comment != "" {
			b.WriteString("# " + block.Comment + "\n")
		}
		writeAgents(b, block.Agents)
		writeRules(b, block.Rules)
		if len(block.Rules) == 0 {
			b.WriteString("Disallow:\n")
		}
		if block.Delay.Line != 0 {
			b.WriteString(block.Delay.String() + "\n")
		}
		for _, s := range block.Signals {
			b.WriteString(s.String() + "\n")
		}
		if len(block.Joined) > 0 {
			writeJoined(b, block)
		}
	}
}

func writeAgents(b *strings.Builder, agents []string) {
	for _, name := range agents {
		b.WriteString("User-agent: " + name + "\n")
	}
}

func writeRules(b *strings.Builder, rules []Rule) {
	for _, r := range rules {
		b.WriteString(r.String() + "\n")
	}
}

func endLine(b *strings.Builder) {
	if s := b.String(); s != "" && s[len(s)-1] != '\n' && s[len(s)-1] != '\r' {
		b.WriteString("\n")
	}
}

// Inheritance returns a block that says all that a group says, for agents that are
// about to get a group of their own. g may be nil.
func (f *File) Inheritance(g *Group) Block {
	if g != nil && f.tail != nil && g.file == f.tail.File {
		return f.tail.Inheritance(g)
	}
	var b Block
	if g == nil || g == f.wildcard {
		b.Signals = slices.Clone(f.leading)
		b.Signals = append(b.Signals, f.trainingAsSignals()...)
	}
	if g == nil {
		return b
	}
	b.Delay = g.Delay
	joinedUpTo := 0
	for i, s := range f.sections {
		if !g.has(s) {
			continue
		}
		b.Rules, b.Signals = append(b.Rules, s.rules...), append(b.Signals, s.signals...)
		if i >= joinedUpTo && f.joinsNext(i) {
			for joinedUpTo = i; f.joinsNext(joinedUpTo); {
				joinedUpTo++
			}
			if last := f.sections[joinedUpTo]; !g.has(last) {
				b.Joined = append(b.Joined, last.rules...)
			}
		}
	}
	return b
}

// Closing returns the rules that close all to a group's agents, but the particular paths that it
// allows. If they are to replace the group, or if they must outrank it, they repeat its rules.
// more are the rules that the agents get besides.
//
// Allow wins a tie, so "Allow: /" yields only to a longer pattern, such as "/*".
func (f *File) Closing(g *Group, replaces bool, more []Rule) []Rule {
	had := f.Inheritance(g)
	closing := "/"
	for _, r := range slices.Concat(had.Rules, had.Joined) {
		if r.Allow && r.coversAll() && !replaces && len(r.Value) >= len(closing) {
			closing = "/" + strings.Repeat("*", len(r.Value))
		}
	}
	outranked := slices.ContainsFunc(slices.Concat(had.Rules, more), func(r Rule) bool { return r.Allow && !r.coversAll() && len(r.Value) < len(closing) })
	var rules []Rule
	if replaces || outranked {
		for _, r := range slices.Concat(had.Rules, more) {
			if r.coversAll() {
				continue
			}
			if !strings.HasSuffix(r.Value, "$") {
				r.Value += closing[1:] // each grows alike, so their order stays
			}
			rules = append(rules, r)
		}
	}
	return append(rules, Rule{Value: closing})
}

func (r Rule) coversAll() bool {
	pattern, _ := compilePattern(r.Value)
	return pattern == "" || pattern == "/" || pattern == "*/"
}

func (g *Group) has(s section) bool {
	_, ok := slices.BinarySearch(g.roots, s.root)
	return ok
}

// trainingAsSignals returns the rules of the training group as signals, since that
// group speaks only to crawlers which have none of their own.
func (f *File) trainingAsSignals() (signals []Signal) {
	g := f.Named(TrainingGroup)
	if g == nil {
		return nil
	}
	for _, r := range f.Inheritance(g).Rules {
		answer := " train-ai=n"
		if r.Allow {
			answer = " train-ai=y"
		}
		signals = append(signals, Signal{r.Line, keyUsage.String(), r.Value + answer})
	}
	return signals
}

// writeJoined writes the rules that Google gave a block's agents by joining their
// group to the next. It joins two groups in the same way, so that each reading of the
// file keeps its own verdicts.
func writeJoined(b *strings.Builder, block Block) {
	b.WriteString("\n")
	writeAgents(b, block.Agents)
	b.WriteString("Visit-time: # Some crawlers join this group to the next, as they do above.\nUser-agent: joined-group\n")
	writeRules(b, block.Joined)
}

// OtherLines returns the lines that [File.Blocks] leaves out, such as Sitemap lines.
func (f *File) OtherLines() (other []string) {
	inGroup := false
	for l := range lines(f.Text()) {
		inGroup = inGroup || l.key == keyAgent
		_, validDelay := parseDelay(l.value)
		if !inGroup || l.key == keyUnknown || l.key == keySitemap || l.key == keyHint || l.key == keyTraining || l.key == keyDelay && !validDelay {
			other = append(other, l.text)
		}
	}
	return other
}
