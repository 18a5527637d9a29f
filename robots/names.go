package robots

import (
	"slices"
	"strings"
)

// agentName returns the name in the value of a User-agent line.
func agentName(value string) string {
	if rest, ok := strings.CutPrefix(value, "*"); ok && (rest == "" || trim(rest) != rest) {
		return "*"
	}
	if i := strings.IndexAny(value, "/*("); i >= 0 {
		value = trim(value[:i])
	}
	return value
}

// Token returns the part of an agent's name that Google reads: its leading
// letters, hyphens and underscores.
func Token(name string) string {
	for i := range len(name) {
		if c := name[i]; !isLetter(c) && c != '-' && c != '_' {
			return name[:i]
		}
	}
	return name
}

const quotes = "\"'`“”„‘’«»"

var plainHyphens = strings.NewReplacer("\u2010", "-", "\u2011", "-", "\u2012", "-", "\u2013", "-", "\u2014", "-", "\u2212", "-")

// meantNames returns the names that a User-agent value was meant to be, if crawlers
// will not read it so: it is in quotes, has a typographic hyphen or a doubled key,
// or is a list. Otherwise it returns nil. isToken may be nil.
func meantNames(value string, isToken func(string) bool) (names []string) {
	if Token(value) == value || agentName(value) == "*" {
		return nil
	}
	mended := plainHyphens.Replace(value)
	if key, rest, ok := strings.Cut(mended, ":"); ok && keyOf(trim(key)) == keyAgent {
		mended = trim(rest)
	}
	if strings.ContainsAny(mended, "(;") { // a whole User-Agent, whose commas part no names
		mended, _, _ = strings.Cut(mended, ",")
	}
	for part := range strings.SplitSeq(mended, ",") {
		part = trim(strings.Trim(trim(part), quotes))
		words := strings.Fields(part)
		if isToken == nil || isToken(agentName(part)) && !strings.Contains(part, "/") ||
			slices.ContainsFunc(words, func(word string) bool { return !isToken(agentName(word)) }) {
			words = []string{part}
		}
		for _, word := range words {
			// A star would bind bots that the line does not name.
			if name := agentName(word); name != "" && name != "*" {
				names = append(names, name)
			}
		}
	}
	if len(names) == 1 && names[0] == agentName(value) {
		return nil
	}
	return names
}

// AsWritten returns the file without the names that were read as they were meant,
// which is f itself if it has none. A search engine must not be refused for a line
// that it cannot read.
func (f *File) AsWritten() *File {
	if f.asWritten != nil {
		return f.asWritten
	}
	return f
}

// withoutMeantNames returns the value for asWritten.
func (f *File) withoutMeantNames() *File {
	isMeant := func(a agent) bool { return a.meant }
	if !slices.ContainsFunc(f.sections, func(s section) bool { return slices.ContainsFunc(s.agents, isMeant) }) {
		return nil
	}
	written := &File{text: f.text, rules: f.rules, sections: slices.Clone(f.sections)}
	for i, s := range written.sections {
		written.sections[i].agents = slices.DeleteFunc(slices.Clone(s.agents), isMeant)
	}
	written.compile()
	return written
}
