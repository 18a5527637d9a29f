// Package preset holds ready rules for well-known applications. Each closes the pages
// that are costly and endless, and leaves open the content and what it needs to render.
//
// A preset is a data file beside this one. Its lines are comments, the disallow and
// allow lines of a for block, the except lines of a challenge block, and "like APP",
// which brings in another preset.
//
// A later line outranks an earlier one: its patterns are given the stars that this takes.
// A pattern with a word in braces is written once for each language; see language.go.
// One that starts with a star follows the base with no slash between, for a base that is a script.
//
// Scrapy's parser sees a query in a pattern only after a question mark, and cannot read a $ there.
// So patterns are like /*?*&a=, and no line that leads to content has both.
package preset

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/suggest"
	"github.com/caddyrobots/caddy-robots/robots"
)

//go:embed *.txt *.tsv
var files embed.FS

// A Preset is the rules for one application.
type Preset struct {
	Name   string
	Rules  []robots.Rule
	Except []string // what the challenge must leave alone

	lines []line
}

// A line is a line of a preset's file. One that has no patterns is a comment, or empty.
type line struct {
	key      string
	patterns []string
}

// Names returns the names of the presets, sorted.
func Names() (names []string) {
	entries, _ := files.ReadDir(".") // it is embedded
	for _, e := range entries {
		if name, ok := strings.CutSuffix(e.Name(), ".txt"); ok {
			names = append(names, name)
		}
	}
	return names
}

// Get returns the preset of a name, for an application that lives under base, which may be empty,
// and whose URLs are in English or in one of some languages.
func Get(name, base string, languages ...string) (*Preset, error) {
	p := &Preset{Name: strings.ToLower(name)}
	if strings.HasPrefix(name, "/") {
		return nil, fmt.Errorf("%q is no app; a path goes in the preset's block, as: base %[1]s", name)
	} else if !slices.Contains(Names(), p.Name) {
		return nil, fmt.Errorf("unknown app %q%s There are presets for %s", name, cmp.Or(suggest.Hint(name, Names()), "."), strings.Join(Names(), ", "))
	}
	prefix, err := prefixOf(base)
	if err != nil {
		return nil, err
	}
	translations, err := translationsOf(p.Name, languages)
	if err != nil {
		return nil, err
	}
	p.lines = read(p.Name)
	for i, l := range p.lines {
		p.lines[i].patterns = nil
		for _, pattern := range translate(l.patterns, translations) {
			if pattern = prefix + pattern; pattern[0] == '*' {
				pattern = "/" + pattern
			}
			p.lines[i].patterns = append(p.lines[i].patterns, pattern)
			if l.key == "except" {
				p.Except = append(p.Except, pattern)
			} else {
				p.Rules = append(p.Rules, robots.Rule{Allow: l.key == "allow", Value: pattern})
			}
		}
	}
	p.Rules = robots.InOrder(p.Rules)
	return p, nil
}

// read returns the lines of a preset that exists.
func read(name string) (lines []line) {
	data, _ := files.ReadFile(name + ".txt")
	for text := range strings.Lines(string(data)) {
		switch key, rest, _ := strings.Cut(strings.TrimSpace(text), " "); key {
		case "like":
			lines = append(lines, read(rest)...)
		case "allow", "disallow", "except":
			lines = append(lines, line{key, strings.Fields(rest)})
		default:
			lines = append(lines, line{key: strings.TrimSpace(text)})
		}
	}
	return lines
}

// prefixOf returns a base as patterns begin with it.
func prefixOf(base string) (string, error) {
	decoded, err := url.PathUnescape(base)
	switch {
	case base == "":
		return "", nil
	case strings.Contains(base, "://"):
		return "", errors.New("base is a path, such as /git, and not a URL")
	case err != nil || strings.ContainsAny(base, "*$?#{}"):
		return "", fmt.Errorf("base %q must be a plain path, such as /git", base)
	case base[0] != '/':
		return "", fmt.Errorf("base %q does not start with /; did you mean %q?", base, "/"+base)
	}
	return strings.TrimSuffix((&url.URL{Path: path.Clean(decoded)}).EscapedPath(), "/"), nil
}

// String returns the preset as a for block that can be pasted into a Caddyfile.
func (p *Preset) String() string {
	text, rules := "for * {\n", p.Rules
	for _, l := range p.lines {
		words := []string{l.key}
		if l.key == "except" {
			words = append([]string{"# In the challenge block: except"}, l.patterns...)
		} else {
			for _, r := range rules[:len(l.patterns)] {
				words = append(words, r.Value)
			}
			rules = rules[len(l.patterns):]
		}
		text += strings.TrimRight("\t"+strings.Join(words, " "), "\t") + "\n"
	}
	return text + "}\n"
}
