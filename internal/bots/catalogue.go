package bots

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/caddyrobots/caddy-robots/internal/suggest"
)

//go:embed catalogue.tsv
var catalogueFile string

// A Catalogue is a set of bots, indexed for identification. It is safe for
// concurrent use.
type Catalogue struct {
	bots   []*Bot
	byName map[string]*Bot // names, agents and tokens, in lower case
	words  wordTable

	plain   []Client // those that hold no text of their User-Agent
	indexOf map[Client]uint16
	memo    memo
}

// Default returns the built-in catalogue.
func Default() *Catalogue { return builtIn() }

var builtIn = sync.OnceValue(func() *Catalogue {
	bots, err := parseCatalogue(catalogueFile)
	if err != nil {
		panic(err) // the file is embedded, and a test parses it
	}
	return newCatalogue(bots)
})

func parseCatalogue(text string) ([]*Bot, error) {
	var bots []*Bot
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSuffix(line, "\r")
		if line == "" || line[0] == '#' {
			continue
		}
		b, err := parseBot(strings.Split(line, "\t"))
		if err != nil {
			return nil, fmt.Errorf("catalogue.tsv:%d: %w", i+1, err)
		}
		bots = append(bots, b)
	}
	return bots, nil
}

func parseBot(fields []string) (*Bot, error) {
	if len(fields) != 6 {
		return nil, fmt.Errorf("%d fields, want 6", len(fields))
	}
	category, err := ParseCategory(fields[2])
	if err != nil {
		return nil, err
	}
	b := &Bot{Name: fields[0], Category: category, Agents: strings.Split(fields[3], "|"), Tokens: strings.Split(fields[4], "|")}
	if fields[1] != "-" {
		b.Operator = fields[1]
	}
	flags := map[string]*bool{
		"-": new(bool), "control": &b.Control, "many": &b.Many, "ignores-delay": &b.IgnoresDelay, "in-browser": &b.InBrowser,
		"everyday": &b.Everyday, "major": &b.Major, "no-pages": &b.NoPages, "borrows-names": &b.BorrowsNames,
		"ignores-wildcard": &b.IgnoresWildcard,
	}
	for habit := range strings.SplitSeq(fields[5], "|") {
		switch name, value, _ := strings.Cut(habit, "="); {
		case flags[name] != nil:
			*flags[name] = true
		case name == "sent-for":
			b.SentFor = value
		case name == "max-delay":
			if b.MaxDelay, err = strconv.Atoi(value); err != nil {
				return nil, fmt.Errorf("%q needs a number of seconds", habit)
			}
		default:
			return nil, fmt.Errorf("unknown habit %q", habit)
		}
	}
	return b, nil
}

func newCatalogue(bots []*Bot) *Catalogue {
	c := &Catalogue{bots: bots, byName: make(map[string]*Bot, 2*len(bots)), words: newWordTable(bots)}
	c.plain, c.indexOf = []Client{{}, {Browser: true}}, map[Client]uint16{{}: 0, {Browser: true}: 1}
	for _, b := range bots {
		c.indexOf[Client{Bot: b}] = uint16(len(c.plain))
		c.plain = append(c.plain, Client{Bot: b})
	}
	// A name belongs to its bot before an alias does, and an alias before a
	// token, which a whole family may share.
	for _, names := range []func(*Bot) []string{
		func(b *Bot) []string { return []string{b.Name} },
		func(b *Bot) []string { return b.Agents },
		func(b *Bot) []string { return b.Tokens[:1] },
	} {
		for _, b := range bots {
			for _, name := range names(b) {
				if name = strings.ToLower(name); c.byName[name] == nil {
					c.byName[name] = b
				}
			}
		}
	}
	return c
}

// With returns a catalogue in which the named bot has this category, and these
// tokens if any are given. A bot that c does not know is added.
func (c *Catalogue) With(name string, category Category, tokens []string) (*Catalogue, error) {
	if err := checkAgent(name); err != nil {
		return nil, err
	}
	for _, token := range tokens {
		if token == "" || token != strings.TrimSpace(token) || strings.ContainsAny(token, "/*(#\r\n") {
			return nil, fmt.Errorf("%q cannot be a robots.txt token: give the name alone, without a version or a star", token)
		}
	}
	b := Bot{Name: name, Agents: []string{name}, Tokens: []string{name}, InBrowser: true}
	old := c.Lookup(name)
	if old != nil {
		b = *old
	}
	b.Category, b.IgnoresWildcard = category, false
	if len(tokens) > 0 {
		b.Tokens = tokens
	}
	bots := slices.DeleteFunc(slices.Clone(c.bots), func(b *Bot) bool { return b == old })
	bots = append(bots, &b)
	slices.SortFunc(bots, func(a, b *Bot) int { return cmp.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
	return newCatalogue(bots), nil
}

// checkAgent reports why no User-Agent could be identified by name.
func checkAgent(name string) error {
	first := name[:nameEnd(name, 0)]
	switch {
	case len(first) < 2 || name != strings.TrimSpace(name) || strings.ContainsAny(name, "/*()[];,#@\r\n"):
		return fmt.Errorf("%q cannot be a bot's name: give the product alone, without a version or brackets", name)
	case slices.ContainsFunc(grammar, func(w word) bool { return strings.EqualFold(w.text, name) }):
		return fmt.Errorf("%q cannot be a bot's name: browsers send it", name)
	}
	return nil
}

// All returns the bots, sorted by name. The caller must not change the slice.
func (c *Catalogue) All() []*Bot { return c.bots }

// Lookup returns the bot with that name, User-Agent name or own token, in any
// letter case, or nil.
func (c *Catalogue) Lookup(name string) *Bot { return c.byName[strings.ToLower(name)] }

// Select returns the bots that a category or a bot's name stands for. Its error
// suggests the nearest name.
func (c *Catalogue) Select(name string) ([]*Bot, error) {
	if category, err := ParseCategory(strings.ToLower(name)); err == nil {
		return slices.DeleteFunc(slices.Clone(c.bots), func(b *Bot) bool { return b.Category != category }), nil
	}
	if b := c.Lookup(name); b != nil {
		return []*Bot{b}, nil
	}
	known := categoryNames()
	if family := slices.DeleteFunc(categoryNames(), func(c string) bool { return !strings.HasPrefix(c, strings.ToLower(name)+"_") }); len(family) > 0 {
		return nil, fmt.Errorf(`unknown category or bot %q; did you mean "%s"?`, name, strings.Join(family, `" or "`))
	}
	for _, b := range c.bots {
		known = append(known, b.Name)
	}
	return nil, fmt.Errorf("unknown category or bot %q%s", name, cmp.Or(suggest.Hint(name, known), "."))
}

// IsPersonWord reports whether name is something that people's browsers send,
// and so can bind nobody.
func (c *Catalogue) IsPersonWord(name string) bool {
	w := c.words.find(name, 0, nameEnd(name, 0))
	return w != nil && len(w.text) == len(name) && w.role != roleBot && w.role != roleControl
}
