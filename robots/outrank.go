package robots

import (
	"cmp"
	"slices"
	"strings"
)

// The longest pattern wins, and a star counts towards its length. So more stars make
// a rule win more often, though it matches the same URLs.

// maxRestated bounds the lines that [Beside] writes again, or they would swamp the file.
const maxRestated = 500

// A shape is a rule as it competes with others.
type shape struct {
	Rule
	pattern string // compiled
	length  int
}

func shapeOf(r Rule) shape {
	pattern, length := compilePattern(r.Value)
	return shape{r, pattern, length}
}

// InOrder returns some rules, each with the stars that it needs to outrank those before it.
// A rule for one exact URL has no place for a star, and stays as it is.
func InOrder(rules []Rule) (ordered []Rule) {
	var before []shape
	for _, r := range rules {
		s, _ := shapeOf(r).above(before)
		before, ordered = append(before, s), append(ordered, s.Rule)
	}
	return ordered
}

// Beside fits Allow rules to a group that has rules of its own, so that they open nothing which
// those close. It returns those of the group's rules that must be written again to outrank them.
// An Allow rule is left out where that cannot be done, or where the group closes all that it matches.
func Beside(own, allows []Rule) (restated, leftOut []Rule) {
	var ranked []shape
	patterns := (&section{rules: own}).appendPatterns(nil)
	slices.SortFunc(patterns, func(a, b pattern) int { return cmp.Compare(a.score, b.score) })
	for _, p := range patterns {
		ranked = append(ranked, shape{own[p.score.rule()], p.text, p.score.length()})
	}
	var kept []shape
	for _, r := range allows {
		with := append(kept, shapeOf(r))
		if rules, ok := restate(ranked, with); ok {
			kept, restated = with, rules
		} else {
			leftOut = append(leftOut, r)
		}
	}
	return restated, leftOut
}

// restate lengthens a group's rules, weakest first, so that they outrank some Allow rules and keep
// their order among themselves.
func restate(ranked, allows []shape) (restated []Rule, ok bool) {
	// Below the strongest rule that covers an Allow, nothing decides its URLs.
	over := make(map[int][]shape)
	for _, a := range allows {
		i := len(ranked) - 1
		for i >= 0 && !ranked[i].covers(a) {
			i--
		}
		if i >= 0 && !ranked[i].Allow {
			return nil, false
		}
		over[i+1] = append(over[i+1], a)
	}
	var rivals []shape
	for i, s := range ranked {
		rivals = append(rivals, over[i]...)
		longer, ok := s.above(rivals)
		if !ok || len(restated) > maxRestated {
			return nil, false
		}
		if longer.length > s.length {
			rivals, restated = append(rivals, longer), append(restated, longer.Rule)
		}
	}
	return restated, true
}

// above returns s with the stars that it needs to outrank its rivals, if it has a place for them.
func (s shape) above(rivals []shape) (_ shape, ok bool) {
	length := s.length
	for _, rival := range rivals {
		if rival.length >= length && rival.Allow != s.Allow && rival.overlaps(s) {
			length = rival.length + 1
		}
	}
	if length == s.length {
		return s, true
	}
	at := len(s.Value)
	if s.isExact() {
		return s, false
	} else if strings.HasSuffix(s.Value, "$") {
		at = strings.IndexByte(s.Value, '*')
	}
	s.Value, s.length = s.Value[:at]+strings.Repeat("*", length-s.length)+s.Value[at:], length
	return s, true
}

func (s shape) isExact() bool {
	return strings.HasSuffix(s.pattern, "$") && !strings.Contains(s.pattern, "*")
}

// overlaps reports whether some URL matches both.
func (s shape) overlaps(other shape) bool {
	if s.isExact() || other.isExact() {
		return s.covers(other) || other.covers(s)
	}
	// A star in each can take up all that lies between the other's two ends.
	a, b := strings.Split(s.whole(), "*"), strings.Split(other.whole(), "*")
	endA, endB := a[len(a)-1], b[len(b)-1]
	return (strings.HasPrefix(a[0], b[0]) || strings.HasPrefix(b[0], a[0])) && (strings.HasSuffix(endA, endB) || strings.HasSuffix(endB, endA))
}

// covers reports whether s matches the very text of another pattern, and so all that this matches.
func (s shape) covers(other shape) bool {
	literal, rest, isStarred := strings.Cut(s.whole(), "*")
	text, ok := strings.CutPrefix(other.whole(), literal)
	if !ok || !isStarred {
		return ok && text == ""
	}
	for {
		if literal, rest, isStarred = strings.Cut(rest, "*"); !isStarred {
			return strings.HasSuffix(text, literal)
		}
		if _, text, ok = strings.Cut(text, literal); !ok {
			return false
		}
	}
}

// whole returns the pattern as one that must match all of a URL.
func (s shape) whole() string {
	if body, isAnchored := strings.CutSuffix(s.pattern, "$"); isAnchored {
		return body
	}
	return s.pattern + "*"
}

// ClosesAll reports whether some rules allow nothing.
func ClosesAll(rules []Rule) bool {
	return slices.ContainsFunc(rules, Rule.coversAll) && !slices.ContainsFunc(rules, func(r Rule) bool { return r.Allow })
}
