package robots

import (
	"bytes"
	"strings"
)

// maxWork caps the bytes that one Match may look at. Both the file and the
// target are foreign: each star that is reached scans the rest of the target
// once, so thousands of them and a long target could take seconds.
const maxWork = 1 << 22

// A Match is a group's verdict on a target.
type Match struct {
	// Rule is the rule that won, or nil. The caller must not change it.
	Rule *Rule
	// Abandoned reports that matching hit the work cap. Rule is then nil.
	Abandoned bool
}

// Allowed reports whether the target may be fetched.
func (m Match) Allowed() bool { return m.Rule == nil || m.Rule.Allow }

// Match finds the longest rule that matches either spelling of t. It allocates
// only for a match in a tail. A nil group allows everything.
func (g *Group) Match(t Target) Match {
	if g == nil {
		return Match{}
	}
	return g.verdict(g.run(t))
}

func (g *Group) verdict(m matcher) Match {
	switch {
	case m.work > maxWork:
		return Match{Abandoned: true}
	case m.score == 0:
		return Match{}
	}
	rule := &g.file.rules[m.score.rule()]
	if g.offset != 0 {
		rule = &Rule{rule.Line + g.offset, rule.Allow, rule.Value}
	}
	return Match{Rule: rule}
}

// A matcher is the progress of one Match.
type matcher struct {
	score score
	work  int
}

func (g *Group) run(t Target) matcher {
	var m matcher
	nodes := g.file.nodes
	for _, root := range g.roots {
		m.walk(nodes, &nodes[root], t.resolved, 0, 0)
		if t.sent != nil {
			m.walk(nodes, &nodes[root], t.sent, 0, 0)
		}
	}
	return m
}

// walk follows literal edges from n along target[start:]. n is the root, or a
// star that was reached at from.
func (m *matcher) walk(nodes []node, n *node, target []byte, from, start int) {
	for at := start; n.best > m.score; {
		m.score = max(m.score, n.score)
		if n.has('*') && m.earliest(target[from:at], start-from) {
			m.scan(nodes, &nodes[n.child('*')], target, at)
		}
		if at == len(target) {
			if n.has('$') {
				m.score = max(m.score, nodes[n.child('$')].score)
			}
			return
		}
		if !n.has(target[at]) {
			return
		}
		n = &nodes[n.child(target[at])]
		end := at + len(n.label)
		m.work += 4 + len(n.label)/16 // a step costs about four scanned bytes
		if end > len(target) || len(n.label) > 1 && string(target[at:end]) != n.label {
			return
		}
		at = end
	}
}

// scan lets the last star of a run take each possible length.
func (m *matcher) scan(nodes []node, star *node, target []byte, from int) {
	if star.best <= m.score {
		return
	}
	m.work += len(target) - from
	// Between two stars, a literal's first occurrence leaves the most for the rest to match.
	for run := star.label[1:]; run != ""; {
		var literal string
		literal, run, _ = strings.Cut(run, "*")
		i := bytes.Index(target[from:], []byte(literal))
		if i < 0 {
			return
		}
		from += i + len(literal)
	}
	for at := from; at < len(target) && m.work <= maxWork; at++ {
		if star.has(target[at]) {
			m.walk(nodes, star, target, from, at)
		}
	}
}

// earliest reports whether text[start:] occurs nowhere before in text. A star
// after a later occurrence could match nothing new, so each star is scanned
// once and there is no backtracking.
func (m *matcher) earliest(text []byte, start int) bool {
	if start == 0 {
		return true
	}
	i := bytes.Index(text, text[start:])
	m.work += i/8 + (len(text)-start)/16
	return i == start
}
