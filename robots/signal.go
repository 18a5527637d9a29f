package robots

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// A Use is something that a site may not want done with its pages.
type Use uint8

// The uses.
const (
	Training Use = iota // of an AI model
	AIInput             // as input to an AI's answer
	uses
)

// TrainingGroup is the name of a group whose rules say what may be used for training.
const TrainingGroup = "__usage_ai-training"

// A Signal is a line that states usage preferences.
type Signal struct {
	Line       int
	Key, Value string // the value is as written
}

// String returns the signal as a line of robots.txt.
func (s Signal) String() string { return s.Key + ": " + s.Value }

// A vocabulary is how one kind of signal names the uses, and says yes and no.
type vocabulary struct {
	names   [uses]string
	yes, no string
}

var vocabularies = map[string]vocabulary{
	keySignal.String(): {[uses]string{"ai-train", "ai-input"}, "yes", "no"},
	keyUsage.String():  {[uses]string{"train-ai", "ai-use"}, "y", "n"},
}

// parameter matches what Content-Usage, as a structured field, must ignore. A string may hold a comma.
var parameter = regexp.MustCompile(`;("(\\.|[^"\\])*"|[^,])*`)

// split returns the pattern that a signal is for, and its name=value pairs in lower case.
func (s Signal) split() (pattern string, pairs [][2]string) {
	pattern, rest := "/", s.Value
	if words := strings.Fields(rest); len(words) > 0 && strings.ContainsAny(words[0][:1], "/*") {
		pattern, rest = words[0], strings.TrimPrefix(rest, words[0])
	}
	if s.Key == keyUsage.String() {
		rest = parameter.ReplaceAllString(rest, "")
	}
	for pair := range strings.SplitSeq(lower(rest), ",") {
		if name, value, _ := strings.Cut(pair, "="); trim(pair) != "" {
			pairs = append(pairs, [2]string{trim(name), trim(value)})
		}
	}
	return pattern, pairs
}

// rule returns what a signal says of a use, if anything. "No" is an Allow rule,
// because it wins a tie as Allow does.
func (s Signal) rule(use Use) (r Rule, ok bool) {
	pattern, pairs := s.split()
	v := vocabularies[s.Key]
	for _, pair := range pairs { // the last wins
		if pair[0] == v.names[use] {
			r, ok = Rule{s.Line, pair[1] == v.no, pattern}, pair[1] == v.no || pair[1] == v.yes
		}
	}
	return r, ok
}

// compileSignals returns a file with f's groups, whose rules are what their signals
// say of a use. It returns nil if they say nothing.
func (f *File) compileSignals(use Use) *File {
	if len(f.signals) == 0 {
		return nil
	}
	said := new(File)
	for _, s := range append([]section{{agents: []agent{{name: "*"}}, signals: f.leading}}, f.sections...) {
		first := len(said.rules)
		for _, signal := range s.signals {
			if r, ok := signal.rule(use); ok {
				said.rules = append(said.rules, r)
			}
		}
		said.sections = append(said.sections, section{agents: s.agents, first: first, rules: slices.Clone(said.rules[first:])})
	}
	if len(said.rules) == 0 {
		return nil
	}
	said.compile()
	return said
}

// Objection returns the line that says no to a use of a target by the crawler with
// these tokens, or else the zero value. The signals are those of the crawler's group,
// and those before any group belong to the wildcard's.
func (f *File) Objection(use Use, tokens []string, t Target) Signal {
	if g := f.ForTokens(tokens); f.tail != nil && g != nil && g.Line > f.tail.offset {
		return Signal{} // a tail has none
	}
	if said := f.said[use]; said != nil {
		if r := said.ForCrawler(tokens).Match(t).Rule; r != nil && r.Allow {
			i, _ := slices.BinarySearchFunc(f.signals, r.Line, func(s Signal, line int) int { return cmp.Compare(s.Line, line) })
			return f.signals[i]
		}
	}
	if use == Training && f.ForTokens(tokens) == nil {
		if m := f.Named(TrainingGroup).Match(t); !m.Allowed() {
			return Signal{m.Rule.Line, keyDisallow.String(), m.Rule.Value}
		}
	}
	return Signal{}
}

// HasSignals reports whether the file states any usage preference.
func (f *File) HasSignals() bool { return len(f.signals) > 0 || f.Named(TrainingGroup) != nil }
