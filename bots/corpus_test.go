package bots

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/caddyrobots/caddy-robots/internal/corpus"
)

func TestCrawlersAreIdentified(t *testing.T) {
	labels := []string{"search-engine", "ai", "ai-crawler", "seo", "optimizer", "archiver", "archive"}
	var total, listed, declared int
	for _, row := range corpus.Rows(t, "bots.tsv") {
		if !slices.ContainsFunc(strings.Split(row[2], ","), func(l string) bool { return slices.Contains(labels, l) }) {
			continue
		}
		total++
		switch c := Default().Identify(row[0]); {
		case c.Declared != "":
			declared++
		case c.Bot != nil:
			listed++
		default:
			t.Logf("missed: %s", row[0])
		}
	}
	t.Logf("of %d: %d in the catalogue, %d self-declared", total, listed, declared)
	assert.GreaterOrEqual(t, float64(listed+declared), 0.98*float64(total))
}

func TestAIListIsInTheCatalogue(t *testing.T) {
	everydayWords := []string{"Code", "Operator", "Spider"}
	for _, row := range corpus.Rows(t, "ai-bots.tsv") {
		name := product(row[0])
		assert.Equal(t, !slices.Contains(everydayWords, name), Default().Lookup(name) != nil, name)
	}
}

func BenchmarkIdentifyBrowser(b *testing.B) {
	agents, recipe, catalogue := corpus.Browsers(b), corpus.Recipe(b), Default()
	b.Run("catalogue", func(b *testing.B) {
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			catalogue.Identify(agents[i%len(agents)])
		}
	})
	b.Run("first-sight", func(b *testing.B) {
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			catalogue.read(agents[i%len(agents)])
		}
	})
	b.Run("recipe", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			recipe.MatchString(agents[i%len(agents)])
		}
	})
}

// With the catalogue's crawlers taken out, every crawler is one that the
// catalogue has not seen, and only what it says of itself can stop it.
func TestUnseenCrawlersDeclareThemselves(t *testing.T) {
	blind := newCatalogue(slices.DeleteFunc(slices.Clone(Default().All()), func(b *Bot) bool { return b.Category.Crawls() }))
	seen, stopped := make(map[*Bot]bool), 0
	for _, row := range corpus.Rows(t, "bots.tsv") {
		if b := Default().Identify(row[0]).Bot; b != nil && b.Category.Crawls() && !seen[b] {
			seen[b] = true
			if blind.Identify(row[0]).Declared != "" {
				stopped++
			}
		}
	}
	t.Logf("%d of %d crawlers declare themselves", stopped, len(seen))
	assert.Greater(t, float64(stopped), 0.5*float64(len(seen)))
}
