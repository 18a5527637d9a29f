package verify

import (
	_ "embed"
	"slices"
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/bots"
)

// An operator is how some bots' maker says that they can be verified.
type operator struct {
	bots    string // catalogue names, separated by spaces; a final star is a wildcard
	lists   []string
	domains []string
	shared  bool // its customers can use its addresses too
}

//go:embed operators.tsv
var operatorsFile string

// operators holds the built-in methods. The first that names a bot applies.
var operators = func() (all []operator) {
	list := func(field string) []string { return strings.Fields(strings.TrimPrefix(field, "-")) }
	for _, row := range rows(operatorsFile) {
		all = append(all, operator{row[0], list(row[1]), list(row[2]), row[3] == "shared"})
	}
	return all
}()

// rows returns the fields of each line of an embedded table.
func rows(table string) (all [][]string) {
	for line := range strings.Lines(table) {
		if !strings.HasPrefix(line, "#") {
			all = append(all, strings.Split(strings.TrimSpace(line), "\t"))
		}
	}
	return all
}

func (o operator) runs(b *bots.Bot) bool {
	for name := range strings.FieldsSeq(o.bots) {
		if prefix, wild := strings.CutSuffix(name, "*"); b.Name == name || wild && strings.HasPrefix(b.Name, prefix) {
			return true
		}
	}
	return false
}

func inCrawlerDomain(name string) bool {
	return slices.ContainsFunc(operators, func(o operator) bool {
		return slices.ContainsFunc(o.domains, func(domain string) bool { return inDomain(name, domain) })
	})
}
