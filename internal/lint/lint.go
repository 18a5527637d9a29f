// Package lint joins the linter of package robots to the catalogue of bots.
package lint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/internal/suggest"
	"github.com/caddyrobots/caddy-robots/robots"
)

// maxNearMisses bounds the unknown names that are compared with the catalogue.
const maxNearMisses = 2000

// Knowledge tells the linter what the catalogue knows.
func Knowledge(catalogue *bots.Catalogue) robots.Knowledge {
	ignoresDelay := make(map[string]bool)
	k := robots.Knowledge{Agent: func(name string) robots.Agent {
		a := robots.Agent{Person: catalogue.IsPersonWord(name), Control: strings.HasPrefix(name, "__usage_")}
		if b := catalogue.Lookup(name); b != nil {
			a.Control, a.SkipsStar = b.Control, !b.FollowsWildcard()
			a.IgnoresDelay = b.IgnoresDelay && b.Category.Ranks()
		}
		_, err := bots.ParseCategory(strings.ToLower(name))
		a.Category = err == nil && catalogue.Lookup(name) == nil && !strings.EqualFold(name, string(bots.Crawler))
		if b := catalogue.Identify(name).Bot; b != nil && strings.ContainsAny(name, "(;") && b.Category != bots.Tool {
			a.Sends = b.Tokens[0]
			if own := catalogue.Lookup(robots.Token(name)); own == b {
				a.Sends = "" // it begins with a name of the bot
			}
		}
		a.IgnoresDelay = a.IgnoresDelay || ignoresDelay[strings.ToLower(name)]
		return a
	}}
	for _, b := range slices.Backward(catalogue.All()) {
		if b.Major {
			k.Engines = append(k.Engines, robots.Engine{Name: b.Name, Tokens: b.Tokens, IgnoresDelay: b.IgnoresDelay})
		}
		// A family's token, such as Yandex, may be no bot's name.
		if family := b.Tokens[len(b.Tokens)-1]; b.IgnoresDelay && b.Category == bots.Search && len(b.Tokens) > 1 && catalogue.Lookup(family) == nil {
			ignoresDelay[strings.ToLower(family)] = true
		}
	}
	return k
}

// All returns all findings on a file, near misses of bots' names included.
func All(f *robots.File, catalogue *bots.Catalogue) []robots.Finding {
	tokens := make(map[string]bool)
	var prominent []string // a slip of these is likelier than a real bot with a name so alike
	for _, b := range catalogue.All() {
		for _, token := range b.Tokens {
			tokens[strings.ToLower(token)] = true
		}
		if b.Operator != "" && !strings.Contains(b.Operator, ".") && b.Category != bots.Crawler {
			prominent = append(prominent, b.Tokens[0])
		}
	}
	k := Knowledge(catalogue)
	known := k.Agent
	near := make(map[string]string)
	k.Agent = func(name string) robots.Agent {
		a := known(name)
		if a.Person || a.Control || a.Category || strings.ContainsAny(name, "/(") || tokens[strings.ToLower(name)] || tokens[strings.ToLower(robots.Token(name))] || catalogue.Lookup(name) != nil {
			return a
		}
		if _, done := near[name]; !done && len(near) < maxNearMisses {
			near[name] = nearMiss(name, prominent, catalogue)
		}
		a.Near = near[name]
		return a
	}
	return f.Lint(k)
}

// nearMiss returns the token that an unknown name was probably meant to be.
func nearMiss(name string, tokens []string, catalogue *bots.Catalogue) string {
	for _, whole := range []string{name + "bot", name + "spider", strings.ReplaceAll(name, " ", "")} {
		if b := catalogue.Lookup(whole); b != nil && b.Category != bots.Archive && slices.Contains(tokens, b.Tokens[0]) {
			return b.Tokens[0]
		}
	}
	// Short names are all alike: with another letter, one is another bot.
	nearest, edits := suggest.Nearest(name, tokens)
	sameLetters := slices.Equal(sortedLetters(name), sortedLetters(nearest))
	if edits == 1 && len(nearest) >= 6 && (len(nearest) >= 9 || len(name) != len(nearest) || sameLetters) {
		return nearest
	}
	return ""
}

func sortedLetters(name string) []byte {
	return slices.Sorted(slices.Values([]byte(strings.ToLower(name))))
}

// Errors describes the first errors in a file, up to a limit.
func Errors(file *robots.File, catalogue *bots.Catalogue, limit int) (found []string) {
	for _, f := range file.Lint(Knowledge(catalogue)) {
		if f.Severity == robots.Error && len(found) < limit {
			found = append(found, fmt.Sprintf("line %d: %s: %s", f.Line, f.Code, f.Message))
		}
	}
	return found
}

// Problem describes what Errors has found, which must be something.
func Problem(site string, found []string) problem.Problem {
	p := problem.Problem{
		Site: site, Kind: problem.LintErrors, Problem: "robots.txt has an error on " + found[0],
		Fix: "run caddy robots lint on the file, which gives the line to write",
	}
	if len(found) > 1 {
		p.Problem = "robots.txt has errors, the first on " + found[0]
	}
	return p
}
