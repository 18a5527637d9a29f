package robots

import (
	"cmp"
	"slices"
)

// The longest pattern wins, and a star counts towards its length. So more stars make
// a rule win more often, though it matches the same URLs.

// maxRestated bounds the lines that [Beside] adds, or they would swamp the file.
const maxRestated = 500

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

// Beside fits added rules to a group that has rules of its own, so that they open nothing which those
// close. It returns the further rules that this takes. Most are the group's own, written again with enough
// stars to outrank an added Allow. An Allow is left out where that cannot be done, or where the group
// closes all that it matches but for some directories. It is then written for those alone.
func Beside(own, added []Rule) (further, leftOut []Rule) {
	f := fitting{ranked: rank(own), added: rank(added)}
	var allows []floored
	for _, r := range added {
		if r.Allow {
			allows = append(allows, f.narrowed(shapeOf(r))...)
		}
	}
	kept := allows
	restated, ok := f.restate(allows)
	if !ok {
		kept = nil
		for _, a := range allows {
			if rules, ok := f.restate(append(kept, a)); ok {
				kept, restated = append(kept, a), rules
			}
		}
	}
	leftOut = slices.DeleteFunc(slices.Clone(added), func(r Rule) bool {
		return !r.Allow || slices.ContainsFunc(kept, func(a floored) bool { return a.Rule == r })
	})
	for _, a := range kept {
		if !slices.Contains(added, a.Rule) {
			further = append(further, a.Rule)
		}
	}
	return append(further, restated...), leftOut
}

// rank returns some rules, the weakest first.
func rank(rules []Rule) (ranked []shape) {
	patterns := (&section{rules: rules}).appendPatterns(nil)
	slices.SortFunc(patterns, func(a, b pattern) int { return cmp.Compare(a.score, b.score) })
	for _, p := range patterns {
		ranked = append(ranked, newShape(rules[p.score.rule()], p.text, p.score.length()))
	}
	return ranked
}

// A fitting is the two sets of rules of one [Beside], each ranked.
type fitting struct{ ranked, added []shape }

// A floored is an added Allow, with the number of the group's rules that have no say in its URLs.
type floored struct {
	shape
	floor int
}

// floored finds the strongest of the group's rules that matches all that an Allow does, and reports whether that closes it.
func (f *fitting) floored(a shape) (_ floored, isClosed bool) {
	n := len(f.ranked)
	for n > 0 && !f.ranked[n-1].covers(a) {
		n--
	}
	return floored{a, n}, n > 0 && !f.ranked[n-1].Allow
}

// narrowed returns an added Allow as it is, or else its parts in the first few directories that the group opens.
func (f *fitting) narrowed(a shape) (parts []floored) {
	const maxParts = 12
	whole, isClosed := f.floored(a)
	if !isClosed {
		return []floored{whole}
	}
	weaker := f.added[:slices.IndexFunc(f.added, func(s shape) bool { return s.length >= a.length })]
	for _, dir := range f.ranked[whole.floor:] {
		if !dir.opensDirectory() || len(parts) >= maxParts {
			continue
		}
		for _, s := range a.within(dir) {
			s, _ = s.above(weaker)
			if part, isClosed := f.floored(s); !isClosed {
				parts = append(parts, part)
			}
		}
	}
	return parts
}

// restate lengthens the group's rules, weakest first, so that they outrank some Allow rules and keep
// their order among themselves.
func (f *fitting) restate(allows []floored) (restated []Rule, ok bool) {
	var rivals []shape
	for i, s := range f.ranked {
		for _, a := range allows {
			if a.floor == i {
				rivals = append(rivals, a.shape)
			}
		}
		longer, ok := s.above(rivals)
		if !ok || len(restated) > maxRestated {
			return nil, false
		}
		if longer.length == s.length {
			continue
		}
		rivals, restated = append(rivals, longer), append(restated, longer.Rule)
		// The longer Allow must not switch the added rules off in its directory.
		for _, part := range f.overruled(s, longer.length) {
			part, _ = part.above(rivals)
			rivals, restated = append(rivals, part), append(restated, part.Rule)
		}
	}
	return restated, true
}

// overruled returns, for one directory, the added rules that outranked its Allow until that grew.
func (f *fitting) overruled(dir shape, grown int) (parts []shape) {
	first := slices.IndexFunc(f.added, func(s shape) bool { return !s.Allow && s.length > dir.length })
	if !dir.opensDirectory() || first < 0 || f.added[first].length > grown {
		return nil
	}
	for _, s := range f.added[first:] {
		parts = append(parts, s.within(dir)...)
	}
	return parts
}

// ClosesAll reports whether some rules allow nothing.
func ClosesAll(rules []Rule) bool {
	return slices.ContainsFunc(rules, Rule.coversAll) && !slices.ContainsFunc(rules, func(r Rule) bool { return r.Allow })
}
