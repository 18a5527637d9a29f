package robots

import "strings"

// A thousand sites may each add the same long list to a short file of their own. Compiling
// the list for each would take a gigabyte, so a file can end in a tail that it shares.
// Only the tail's line numbers differ between files, and those are shifted at each use.
type tail struct {
	*File
	offset int // the number of lines before it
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
	joined := *f
	joined.text = f.Before(new(File))
	joined.tail = &tail{File: other, offset: countLines(joined.text)}
	return &joined
}

// Before returns f's text followed by other's, so that no group of one is joined to the other's.
func (f *File) Before(other *File) string {
	var b strings.Builder
	b.Grow(len(f.text) + len("\nDisallow:\n\n") + len(other.text))
	b.WriteString(f.text)
	startBlock(&b, f.endsOpen())
	b.WriteString(other.text)
	return b.String()
}

// shift returns one of the tail's groups with the line numbers of the whole file.
func (t *tail) shift(g *Group) *Group {
	if g == nil {
		return nil
	}
	shifted := *g
	shifted.offset, shifted.Line = t.offset, g.Line+t.offset
	if g.Delay.Line != 0 {
		shifted.Delay.Line += t.offset
	}
	return &shifted
}

// whole returns the file with no tail, for the methods that read all of it.
func (f *File) whole() *File {
	if f.tail == nil {
		return f
	}
	return Parse(f.Text())
}

// section returns a group as it is written, counting on into the tail.
func (f *File) section(i int) *section {
	if i < len(f.sections) {
		return &f.sections[i]
	}
	return &f.tail.sections[i-len(f.sections)]
}
