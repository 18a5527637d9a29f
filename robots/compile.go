package robots

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
)

// A group's patterns are compiled into a radix trie in which '*' and '$' are
// nodes of their own. The rules /a/, /a/*.pdf$ and /b give
//
//	"/" ─┬─ "a/" ── "*" ── ".pdf" ── "$"
//	     └─ "b"
//
// so that matching costs by the length of the target, not the number of rules. A run
// of stars that does not branch, such as *a*b*, is one node. So a rule adds only a
// few nodes, however many stars it has.

// A node is a node of a trie. Its children lie side by side in File.nodes, in
// the order of their first bytes, which the encoding keeps below 128.
type node struct {
	label string
	edges [2]uint64 // the first bytes of the children
	score score     // of the best rule that ends here
	best  score     // of the best rule here or below
	first uint32    // index of the first child
}

func (n *node) has(c byte) bool { return n.edges[c>>6&1]&(1<<(c&63)) != 0 }

// child returns the index of the child that starts with c.
func (n *node) child(c byte) uint32 {
	below := uint64(1)<<(c&63) - 1
	if c < 64 {
		return n.first + uint32(bits.OnesCount64(n.edges[0]&below))
	}
	return n.first + uint32(bits.OnesCount64(n.edges[0])+bits.OnesCount64(n.edges[1]&below))
}

// A score orders rules: the longer wins, then Allow, then the earlier line.
// Zero is no rule.
type score uint64

func newScore(length int, allow bool, rule int) score {
	s := score(length)<<33 | score(^uint32(rule))
	if allow {
		s |= 1 << 32
	}
	return s
}

func (s score) rule() uint32 { return ^uint32(s) }
func (s score) length() int  { return int(s >> 33) }
func (s score) allows() bool { return s&(1<<32) != 0 }

// repeating returns s with the earlier line of two rules for the same URLs, if the two agree. A later
// line may only repeat the first with more stars; see [Beside].
func (s score) repeating(weaker score) score {
	if s.allows() != weaker.allows() {
		return s
	}
	return newScore(s.length(), s.allows(), int(min(s.rule(), weaker.rule())))
}

type pattern struct {
	text  string
	score score
}

// compile builds the tries and the index of names.
//
// A trie for each name would be quadratic where many names share many rules,
// and a trie for each section would be slow where a file repeats
// "User-agent: *" before every rule. So sections with the same agents share one.
func (f *File) compile() {
	type bundle struct {
		agents   []agent
		patterns []pattern
		delay    Delay
		sections []*section
	}
	var bundles []bundle
	var names []byte
	index := make(map[string]int, len(f.sections))
	for n := range f.sections {
		s := &f.sections[n]
		names = names[:0]
		for _, a := range s.agents {
			names = append(appendLower(names, a.name), '\n')
		}
		i, ok := index[string(names)]
		if !ok {
			i = len(bundles)
			index[string(names)] = i
			bundles = append(bundles, bundle{agents: s.agents})
		}
		bundles[i].patterns = s.appendPatterns(bundles[i].patterns)
		bundles[i].sections = append(bundles[i].sections, s)
		bundles[i].delay = bundles[i].delay.shorter(s.delay)
	}

	// Growing a slice of nodes would take several times its memory for a while.
	nodes := len(bundles) + len(f.rules)*3/2
	for _, r := range f.rules {
		nodes += 2*min(strings.Count(r.Value, "*"), 1) + min(strings.Count(r.Value, "$"), 1)
	}
	f.nodes = make([]node, 0, min(nodes, len(f.text)/4))
	f.byName = make(map[string]*Group, len(bundles))
	f.byToken = make(map[string]*Group)
	for _, b := range bundles {
		for _, a := range b.agents {
			if token := Token(a.name); token != a.name && token != "" {
				f.byToken[lower(token)] = nil
			}
		}
	}
	queue := make([]span, 0, cap(f.nodes))
	for _, b := range bundles {
		root := uint32(len(f.nodes))
		for _, s := range b.sections {
			s.root = root
		}
		queue = f.buildTrie(b.patterns, queue[:0])
		for _, a := range b.agents {
			if a.name == "*" {
				f.wildcard = f.extend(f.wildcard, a, root, b.delay)
			} else if name := lower(a.name); name != "" {
				f.byName[name] = f.extend(f.byName[name], a, root, b.delay)
				if g, ok := f.byToken[Token(name)]; ok {
					f.byToken[Token(name)] = f.extend(g, a, root, b.delay)
				}
			}
		}
	}
	if isSmall := len(f.text) < CrawlerLimit; isSmall {
		f.nodes = slices.Clone(f.nodes) // the guess is generous, and a server may hold thousands of files
	}
}

// extend adds a trie and a delay to g, which is created if it is nil.
func (f *File) extend(g *Group, a agent, root uint32, delay Delay) *Group {
	if g == nil {
		g = &Group{Name: a.name, Line: a.line, file: f}
	}
	if n := len(g.roots); n == 0 || g.roots[n-1] != root {
		g.roots = append(g.roots, root)
	}
	g.Delay = g.Delay.shorter(delay)
	return g
}

func (s *section) appendPatterns(dst []pattern) []pattern {
	dst = slices.Grow(dst, len(s.rules))
	for i, r := range s.rules {
		text, length := compilePattern(r.Value)
		dst = append(dst, pattern{text, newScore(length, r.Allow, s.first+i)})
		// Google lets an allowed index page stand for its directory.
		if slash := strings.LastIndexByte(r.Value, '/'); r.Allow && slash >= 0 && strings.HasPrefix(r.Value[slash:], "/index.htm") {
			text, length = compilePattern(r.Value[:slash] + "/$")
			dst = append(dst, pattern{text, newScore(length, true, s.first+i)})
		}
	}
	return dst
}

// A span is the sorted patterns below a node, which agree in depth bytes.
type span struct{ start, end, depth int32 }

// buildTrie appends a trie to f.nodes, root first. It works breadth first, so
// that siblings are adjacent and no pattern can exhaust the stack. It returns
// queue for reuse.
func (f *File) buildTrie(patterns []pattern, queue []span) []span {
	slices.SortFunc(patterns, func(a, b pattern) int { return cmp.Or(cmp.Compare(a.text, b.text), cmp.Compare(b.score, a.score)) })
	root := len(f.nodes)
	f.nodes = append(f.nodes, node{})
	queue = append(queue, span{end: int32(len(patterns))})
	for i := 0; i < len(queue); i++ {
		s, n := queue[i], f.nodes[root+i]
		for ; s.start < s.end && len(patterns[s.start].text) == int(s.depth); s.start++ {
			n.score = cmp.Or(n.score, patterns[s.start].score).repeating(patterns[s.start].score)
		}
		n.first, n.best = uint32(len(f.nodes)), n.score
		for s.start < s.end {
			rest := patterns[s.start].text[s.depth:]
			end := s.start
			for ; end < s.end && patterns[end].text[s.depth] == rest[0]; end++ {
				n.best = max(n.best, patterns[end].score)
			}
			label := sharedLabel(rest, patterns[end-1].text[s.depth:])
			n.edges[rest[0]>>6] |= 1 << (rest[0] & 63)
			f.nodes = append(f.nodes, node{label: label})
			queue = append(queue, span{s.start, end, s.depth + int32(len(label))})
			s.start = end
		}
		f.nodes[root+i] = n
	}
	return queue
}

// sharedLabel returns the run of stars, the '$' or the literal that a and b start with.
func sharedLabel(a, b string) string {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	shared := a[:n]
	if shared[0] == '*' {
		return shared[:strings.LastIndexByte(shared, '*')+1]
	}
	if special := strings.IndexAny(shared, "*$"); special >= 0 {
		return shared[:max(special, 1)]
	}
	return shared
}
