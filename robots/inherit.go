package robots

import (
	"slices"
	"strings"
)

// Inheritance returns a block that says all that a group says, for agents that are
// about to get a group of their own. g may be nil.
func (f *File) Inheritance(g *Group) Block {
	if g != nil && f.tail != nil && g != f.wildcard {
		whole := f.whole()
		return whole.Inheritance(whole.Named(g.Name))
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
				b.joined = append(b.joined, last.rules...)
			}
		}
	}
	return b
}

func (g *Group) has(s section) bool {
	_, ok := slices.BinarySearch(g.roots, s.root)
	return ok
}

// trainingAsSignals returns the rules of the training group as signals, since that
// group speaks only to crawlers which have none of their own.
func (f *File) trainingAsSignals() (signals []Signal) {
	g := f.Named(trainingGroup)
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
	writeRules(b, block.joined)
}

// OtherLines returns the lines that [File.Blocks] leaves out, such as Sitemap lines.
func (f *File) OtherLines() (other []string) {
	inGroup := false
	for l := range lines(f.text) {
		inGroup = inGroup || l.key == keyAgent
		_, validDelay := parseDelay(l.value)
		if !inGroup || l.key == keyUnknown || l.key == keySitemap || l.key == keyHint || l.key == keyTraining || l.key == keyDelay && !validDelay {
			other = append(other, l.text)
		}
	}
	return other
}
