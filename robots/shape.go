package robots

import (
	"slices"
	"strings"
)

// A shape is a rule as it competes with others.
type shape struct {
	Rule
	glob   string // compiled, and to match all of a URL
	length int

	start, end string // of glob, outside its stars
}

func shapeOf(r Rule) shape {
	pattern, length := compilePattern(r.Value)
	return newShape(r, pattern, length)
}

func newShape(r Rule, pattern string, length int) shape {
	glob, isAnchored := strings.CutSuffix(pattern, "$")
	if !isAnchored {
		glob += "*"
	}
	start, _, _ := strings.Cut(glob, "*")
	return shape{r, glob, length, start, glob[strings.LastIndexByte(glob, '*')+1:]}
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
	return s.start == s.glob
}

// overlaps reports whether some URL matches both.
func (s shape) overlaps(other shape) bool {
	if s.isExact() || other.isExact() {
		return s.covers(other) || other.covers(s)
	}
	// A star in each can take up all that lies between the other's two ends.
	return (strings.HasPrefix(s.start, other.start) || strings.HasPrefix(other.start, s.start)) &&
		(strings.HasSuffix(s.end, other.end) || strings.HasSuffix(other.end, s.end))
}

// covers reports whether s matches the very text of another pattern, and so all that this matches.
func (s shape) covers(other shape) bool { return matchesAll(s.glob, other.glob) }

// opensDirectory reports whether s is like Allow: /a/.
func (s shape) opensDirectory() bool {
	return s.Allow && strings.HasSuffix(s.Value, "/") && !strings.ContainsAny(s.Value, "*$?")
}

// within returns rules that together match the URLs of s in a directory. An Allow may match a few more there.
func (s shape) within(dir shape) (parts []shape) {
	if s.covers(dir) {
		return []shape{shapeOf(Rule{Allow: s.Allow, Value: dir.Value})}
	}
	for i := range len(s.Value) {
		// The directory's path takes up the pattern before i. A star may go on past it.
		read, rest := s.Value[:i], s.Value[i:]
		if rest[0] == '*' {
			read += "*"
		}
		if !strings.HasSuffix(s.Value[:i], "*") && matchesAll(shapeOf(Rule{Value: read + "$"}).glob, strings.TrimSuffix(dir.glob, "*")) {
			if needsStar := s.Allow && strings.HasSuffix(rest, "$") && !strings.Contains(rest, "*"); needsStar {
				rest = "*" + rest // or it could not be lengthened
			}
			parts = append(parts, shapeOf(Rule{Allow: s.Allow, Value: dir.Value + rest}))
		}
	}
	all := slices.Clone(parts)
	return slices.DeleteFunc(parts, func(part shape) bool {
		return slices.ContainsFunc(all, func(other shape) bool { return other.covers(part) && !part.covers(other) })
	})
}

// matchesAll reports whether a pattern with stars matches all of a text.
func matchesAll(glob, text string) bool {
	literal, rest, isStarred := strings.Cut(glob, "*")
	text, ok := strings.CutPrefix(text, literal)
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
