// Package preset holds ready rules for well-known applications. Each closes the pages
// that are costly and endless, and leaves open the content and what it needs to render.
//
// A preset is a data file beside this one. Its lines are comments, the disallow and
// allow lines of a for block, the except lines of a challenge block, and "like APP",
// which brings in another preset.
package preset

import (
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/suggest"
	"github.com/caddyrobots/caddy-robots/robots"
)

//go:embed *.txt
var files embed.FS

// A Preset is the rules for one application.
type Preset struct {
	Name   string
	Rules  []robots.Rule
	Except []string // what the challenge must leave alone

	text string
}

// Names returns the names of the presets, sorted.
func Names() (names []string) {
	entries, _ := files.ReadDir(".") // it is embedded
	for _, e := range entries {
		names = append(names, strings.TrimSuffix(e.Name(), ".txt"))
	}
	return names
}

// Get returns the preset of a name. Its error suggests the nearest one.
func Get(name string) (*Preset, error) {
	p := &Preset{Name: strings.ToLower(name)}
	data, err := files.ReadFile(p.Name + ".txt")
	if err != nil {
		nearest, _ := suggest.Nearest(name, Names())
		return nil, fmt.Errorf("unknown app %q; did you mean %q? There are presets for %s", name, nearest, strings.Join(Names(), ", "))
	}
	for line := range strings.Lines(string(data)) {
		key, values, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch key {
		case "like":
			base, err := Get(values)
			if err != nil {
				return nil, err
			}
			p.Rules, p.Except, line = append(p.Rules, base.Rules...), append(p.Except, base.Except...), base.text
		case "allow", "disallow":
			for pattern := range strings.FieldsSeq(values) {
				p.Rules = append(p.Rules, robots.Rule{Allow: key == "allow", Value: pattern})
			}
		case "except":
			p.Except = append(p.Except, strings.Fields(values)...)
		}
		p.text += line
	}
	return p, nil
}

// String returns the preset as a for block that can be pasted into a Caddyfile.
func (p *Preset) String() string {
	text := "for * {\n"
	for line := range strings.Lines(p.text) {
		if strings.HasPrefix(line, "except ") {
			line = "# In the challenge block: " + line
		}
		if line != "\n" {
			line = "\t" + line
		}
		text += line
	}
	return text + "}\n"
}

// RulesBeside returns the preset's rules for a group that has others, so that they
// open nothing which those close.
//
// A preset's Allow, such as /*feed, would outrank an owner's Disallow: /w/. So a longer
// rule, /w/*feed, closes again what both match. Where no one pattern can say what
// both match, the Allow is left out.
func (p *Preset) RulesBeside(others []robots.Rule) (rules []robots.Rule) {
	const maxPrefixes = 20 // or the added lines would swamp the file
	closed := slices.DeleteFunc(slices.Clone(others), func(r robots.Rule) bool { return r.Allow })
	for _, r := range p.Rules {
		if !r.Allow {
			rules = append(rules, r)
			continue
		}
		rest := strings.TrimPrefix(r.Value, "/*")
		if len(closed) > maxPrefixes || slices.ContainsFunc(closed, func(c robots.Rule) bool { return !isPlainDirectory(c.Value) }) {
			continue
		}
		rules = append(rules, r)
		for _, c := range closed {
			rules = append(rules, robots.Rule{Value: c.Value + "*" + rest})
		}
	}
	return rules
}

// isPlainDirectory reports whether a pattern is like /a/, so that no preset's Allow
// can begin to match inside it.
func isPlainDirectory(pattern string) bool {
	return len(pattern) > 1 && strings.HasSuffix(pattern, "/") && !strings.ContainsAny(pattern, "*$?")
}
