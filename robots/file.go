// Package robots parses, matches, extends and lints robots.txt files.
//
// It reads RFC 9309 as Google's parser does, with the differences that
// docs/rules.md lists. Parsing never fails, and every verdict names its line.
package robots

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the size of the largest robots.txt that callers should accept.
const MaxSize = 4 << 20

// CrawlerLimit is the size at which Google and others stop reading a robots.txt.
const CrawlerLimit = 500 << 10

// A File is a parsed and compiled robots.txt. It is immutable, and so safe for
// concurrent use.
type File struct {
	text     string // without that of its tail
	wasUTF16 bool
	sections []section
	rules    []Rule
	nodes    []node
	wildcard *Group
	byName   map[string]*Group
	byToken  map[string]*Group // only where a leading run adds to byName

	tail      *tail       // see Join
	asWritten *File       // see AsWritten
	signals   []Signal    // all, in the order of their lines
	leading   []Signal    // those before any group
	said      [uses]*File // see compileSignals
}

// A Rule is an Allow or Disallow line with a value.
type Rule struct {
	Line  int
	Allow bool
	Value string // as written
}

// String returns the rule as a line of robots.txt.
func (r Rule) String() string {
	if r.Allow {
		return "Allow: " + r.Value
	}
	return "Disallow: " + r.Value
}

// A Delay is a valid Crawl-delay line. The zero value stands for none.
type Delay struct {
	Line     int
	Duration time.Duration
	Value    string // as written
}

// String returns the delay as a line of robots.txt.
func (d Delay) String() string { return "Crawl-delay: " + d.Value }

// shorter returns the shorter of two delays, either of which may be none.
func (d Delay) shorter(other Delay) Delay {
	if d.Line == 0 || other.Line != 0 && other.Duration < d.Duration {
		return other
	}
	return d
}

// A Group is all that a file says to one name: its groups, merged.
type Group struct {
	Name  string // as first written, or "*"
	Line  int    // of the first User-agent line
	Delay Delay

	file   *File
	offset int      // is added to the lines of its rules; see tail
	roots  []uint32 // a trie for each set of agents that includes the name
}

// A section is a group as it is written: User-agent lines and what follows.
type section struct {
	agents  []agent
	rules   []Rule
	first   int // index of rules[0] in File.rules
	delay   Delay
	body    int  // offset of the line after the last User-agent
	hasRule bool // an Allow or Disallow line, even an empty one
	ended   bool // by a line that ends the list of agents here, but not for Google
	signals []Signal
	root    uint32 // of its trie
}

type agent struct {
	name  string // "*" for the wildcard, empty if the line names nobody
	line  int
	meant bool // the line does not say it in a way that crawlers can read
}

// Parse reads and compiles a robots.txt. Memory grows in proportion to the size
// of data, and so does time, but for a sort of each group's rules.
func Parse(data string) *File { return ParseKnowing(data, nil) }

// ParseKnowing is Parse for a caller that knows bots' tokens. A User-agent value
// whose words are all tokens is then read as a list of them.
func ParseKnowing(data string, isToken func(name string) bool) *File {
	f := new(File)
	f.text, _, _ = transform.String(unicode.BOMOverride(transform.Nop), data) // it replaces what it cannot decode
	f.wasUTF16 = !strings.HasSuffix(data, f.text)
	var s *section
	for l := range lines(f.text) {
		switch {
		case l.key == keyAgent:
			if s == nil || s.hasRule || s.ended {
				f.sections = append(f.sections, section{first: len(f.rules)})
				s = &f.sections[len(f.sections)-1]
			}
			meant := meantNames(l.value, isToken)
			for _, name := range meant {
				s.agents = append(s.agents, agent{name, l.number, true})
			}
			if meant == nil {
				s.agents = append(s.agents, agent{name: agentName(l.value), line: l.number})
			}
			s.body = l.end
		case l.key == keySignal || l.key == keyUsage:
			signal := Signal{l.number, l.key.String(), l.value}
			if f.signals = append(f.signals, signal); s == nil {
				f.leading = append(f.leading, signal)
			} else {
				s.signals, s.ended = append(s.signals, signal), true
			}
		case s == nil:
		case l.key == keyAllow || l.key == keyDisallow:
			s.hasRule = true
			if l.value != "" {
				f.rules = append(f.rules, Rule{l.number, l.key == keyAllow, l.value})
			}
		case l.key == keyTraining:
			s.hasRule = true
		case l.key == keyHint:
			s.ended = true
		case l.key == keyDelay:
			s.ended = true
			if d, ok := parseDelay(l.value); ok {
				s.delay = s.delay.shorter(Delay{l.number, d, l.value})
			}
		}
	}
	end := len(f.rules)
	for i := range slices.Backward(f.sections) {
		s := &f.sections[i]
		s.rules, end = f.rules[s.first:end], s.first
	}
	f.compile()
	f.asWritten, f.said = f.withoutMeantNames(), [uses]*File{f.compileSignals(Training), f.compileSignals(AIInput)}
	return f
}

// Wildcard returns the group for "*", or nil.
func (f *File) Wildcard() *Group { return f.wildcard }

// Named returns the group that has exactly this name, in any letter case, or nil.
func (f *File) Named(name string) *Group {
	var buf [64]byte
	g := f.byName[string(appendLower(buf[:0], name))]
	if g == nil && f.tail != nil {
		return f.tail.shift(f.tail.Named(name))
	}
	return g
}

// ForToken returns the group for a crawler's product token, or nil. Unlike
// Named it also accepts a name whose [Token] is token, so that "Foo Bar"
// addresses Foo.
func (f *File) ForToken(token string) *Group {
	var buf [64]byte
	lower := appendLower(buf[:0], token)
	if g := f.byToken[string(lower)]; g != nil {
		return g
	}
	g := f.byName[string(lower)]
	if g == nil && f.tail != nil {
		return f.tail.shift(f.tail.ForToken(token))
	}
	return g
}

// ForTokens returns the group of the first token that has one, or nil.
func (f *File) ForTokens(tokens []string) *Group {
	for _, token := range tokens {
		if g := f.ForToken(token); g != nil {
			return g
		}
	}
	return nil
}

// ForCrawler is ForTokens for a bot that falls back on the wildcard group.
func (f *File) ForCrawler(tokens []string) *Group {
	if g := f.ForTokens(tokens); g != nil {
		return g
	}
	return f.wildcard
}

// Text returns the file as it should be served: in UTF-8, without a byte order mark.
func (f *File) Text() string {
	if f.tail != nil {
		return f.text + f.tail.text
	}
	return f.text
}

// Counts returns the number of groups, as written, and of rules.
func (f *File) Counts() (groups, rules int) {
	if f.tail != nil {
		groups, rules = f.tail.Counts()
	}
	return groups + len(f.sections), rules + len(f.rules)
}

// IsPage reports whether the file is a web page that was sent in its place. A page may quote
// a User-Agent header, so only a rule or a delay makes it a robots.txt.
func (f *File) IsPage() bool {
	binds := slices.ContainsFunc(f.sections, func(s section) bool { return s.hasRule || s.ended })
	return !binds && f.tail == nil && strings.HasPrefix(strings.TrimLeft(f.text, " \t\r\n"), "<")
}

// BinaryLine returns the first line that is not text, or 0. Compressed data is not, nor are the
// zeros that a crash leaves, nor is UTF-16 without a byte order mark.
func (f *File) BinaryLine() int {
	at := strings.IndexByte(f.text, 0)
	if at < 0 && len(f.sections) == 0 {
		at = strings.IndexFunc(f.text, func(r rune) bool { return r < '\t' })
	}
	if at < 0 {
		return 0
	}
	return 1 + countLines(f.text[:at])
}

// Check reports why the file is no robots.txt, with the line that shows it.
func (f *File) Check() error {
	if line := f.BinaryLine(); line != 0 {
		return fmt.Errorf("line %d is not text: the file is compressed, damaged, or UTF-16 without a byte order mark; save it as UTF-8", line)
	}
	if f.IsPage() {
		return errors.New("line 1 begins a web page, not a robots.txt")
	}
	return nil
}

// Has reports whether a line of the file is a Disallow, a Crawl-delay or a signal with this value.
func (f *File) Has(line int, value string) bool {
	if f.tail != nil && line > f.tail.offset {
		return f.tail.Has(line-f.tail.offset, value)
	}
	if i, found := slices.BinarySearchFunc(f.rules, line, func(r Rule, line int) int { return r.Line - line }); found {
		return f.rules[i] == Rule{Line: line, Value: value}
	}
	return slices.ContainsFunc(f.sections, func(s section) bool { return s.delay.Line == line && s.delay.Value == value }) ||
		slices.ContainsFunc(f.signals, func(s Signal) bool { return s.Line == line && s.Value == value })
}

// SameRules reports whether f and other have the same agents and rules in the
// same order, whatever their comments and other lines.
func (f *File) SameRules(other *File) bool {
	groups, rules := f.Counts()
	if otherGroups, otherRules := other.Counts(); groups != otherGroups || rules != otherRules {
		return false
	}
	for i := range groups {
		a, b := f.section(i), other.section(i)
		if a == b {
			continue
		}
		sameAgents := slices.EqualFunc(a.agents, b.agents, func(a, b agent) bool { return a.name == b.name })
		if !sameAgents || !slices.EqualFunc(a.rules, b.rules, func(a, b Rule) bool { return a.Allow == b.Allow && a.Value == b.Value }) {
			return false
		}
	}
	return true
}

// Size estimates the bytes of memory that f holds.
func (f *File) Size() int {
	const perName = int(unsafe.Sizeof(Group{})+unsafe.Sizeof(agent{})) + 64 // a map slot and its key
	size := 0
	for _, part := range append(f.said[:], f.asWritten) {
		if part != nil {
			size += part.Size()
		}
	}
	return size + int(unsafe.Sizeof(*f)) + len(f.text) +
		cap(f.sections)*int(unsafe.Sizeof(section{})) +
		cap(f.rules)*int(unsafe.Sizeof(Rule{})) +
		cap(f.nodes)*int(unsafe.Sizeof(node{})) +
		(len(f.byName)+len(f.byToken))*perName
}

func isLetter(c byte) bool { return c|0x20-'a' < 26 }
func isDigit(c byte) bool  { return c-'0' < 10 }

// appendLower folds ASCII letters only: other bytes match as they are.
func appendLower(dst []byte, s string) []byte {
	for i := range len(s) {
		c := s[i]
		if c-'A' < 26 {
			c |= 0x20
		}
		dst = append(dst, c)
	}
	return dst
}

func lower(s string) string {
	var buf [64]byte
	return string(appendLower(buf[:0], s))
}

// WildcardRule returns the first rule of the wildcard group that says the same as another, or nil.
func (f *File) WildcardRule(other *Rule) *Rule {
	for _, s := range f.sections {
		if !slices.ContainsFunc(s.agents, func(a agent) bool { return a.name == "*" }) {
			continue
		}
		if i := slices.IndexFunc(s.rules, other.saysTheSame); i >= 0 {
			return &s.rules[i]
		}
	}
	return nil
}

// LineOf returns the first line of the group that says the same as a rule of another file, or 0.
func (g *Group) LineOf(other *Rule) int {
	for i := 0; g != nil && i < len(g.file.sections); i++ {
		s := g.file.sections[i]
		if at := slices.IndexFunc(s.rules, other.saysTheSame); at >= 0 && g.has(s) {
			return s.rules[at].Line + g.offset
		}
	}
	return 0
}

func (r *Rule) saysTheSame(other Rule) bool { return r.Allow == other.Allow && r.Value == other.Value }
