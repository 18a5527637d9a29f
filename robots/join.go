package robots

import (
	"slices"
	"strings"
	"sync"
)

// A thousand sites may each add the same long list to a short file of their own. Compiling
// the list for each would take a gigabyte, so a file can end in a tail that it shares.
// Only the tail's line numbers differ between files, and those are shifted on first use.
type tail struct {
	*File
	offset int // the number of lines before it

	mu      sync.Mutex
	shifted *File // the tail with rules of the right line numbers
	groups  map[*Group]*Group
}

// Join returns the file that f's text followed by other's would be, without compiling either
// again. It returns nil if the two have a bearing on each other, as when they share a name.
func (f *File) Join(other *File) *File {
	if f.tail != nil || other.tail != nil || f.asWritten != nil || other.asWritten != nil || other.wildcard != nil || len(other.signals) > 0 || len(other.sections) == 0 {
		return nil
	}
	for name := range f.byName {
		if other.ForToken(name) != nil || other.ForToken(Token(name)) != nil {
			return nil
		}
	}
	var b strings.Builder
	b.Grow(len(f.text) + len("\nDisallow:\n\n") + len(other.text))
	b.WriteString(f.text)
	startBlock(&b, f.endsOpen())
	head := b.String()
	b.WriteString(other.text)
	joined := *f
	joined.text = b.String()
	joined.tail = &tail{File: other, offset: strings.Count(head, "\n") + strings.Count(head, "\r") - strings.Count(head, "\r\n")}
	return &joined
}

// shift returns one of the tail's groups with the line numbers of the whole file.
func (t *tail) shift(g *Group) *Group {
	if g == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.shifted == nil {
		t.shifted, t.groups = &File{nodes: t.nodes, rules: slices.Clone(t.rules)}, make(map[*Group]*Group)
		for i := range t.shifted.rules {
			t.shifted.rules[i].Line += t.offset
		}
	}
	if t.groups[g] == nil {
		shifted := *g
		shifted.file, shifted.Line = t.shifted, g.Line+t.offset
		if g.Delay.Line != 0 {
			shifted.Delay.Line += t.offset
		}
		t.groups[g] = &shifted
	}
	return t.groups[g]
}

// whole returns the file with no tail, for the methods that read all of it.
func (f *File) whole() *File {
	if f.tail == nil {
		return f
	}
	return Parse(f.text)
}

// section returns a group as it is written, counting on into the tail.
func (f *File) section(i int) *section {
	if i < len(f.sections) {
		return &f.sections[i]
	}
	return &f.tail.sections[i-len(f.sections)]
}
