package bots

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/robots"
)

func TestCatalogueIsSound(t *testing.T) {
	c := Default()
	require.GreaterOrEqual(t, len(c.All()), 1000)
	owners := make(map[string]string)
	previous := ""
	for _, b := range c.All() {
		assert.Less(t, previous, strings.ToLower(b.Name), "out of order, or a duplicate")
		previous = strings.ToLower(b.Name)
		assert.Contains(t, b.Agents, b.Name)
		for _, agent := range b.Agents {
			assert.Empty(t, owners[strings.ToLower(agent)], "%s has a name of another bot", b.Name)
			owners[strings.ToLower(agent)] = b.Name
			assert.NoError(t, checkAgent(agent))
			got := c.Identify("Mozilla/5.0 (compatible; " + agent + "/1.0)")
			if b.Control || b.Category == Browser {
				assert.True(t, got.IsPerson(), agent)
			} else {
				assert.Same(t, b, got.Bot, "no User-Agent matches %s", agent)
			}
		}
		for _, token := range b.Tokens {
			assert.NotNil(t, robots.Parse("User-agent: "+token).Named(token), "no group can name %q", token)
		}
	}
}

func TestBadCatalogueLines(t *testing.T) {
	for line, want := range map[string]string{
		"A\t-\tseo\tA\tA":        "catalogue.tsv:2: 5 fields",
		"A\t-\tsoe\tA\tA\t-":     `did you mean "seo"`,
		"A\t-\tseo\tA\tA\tsleep": `unknown habit "sleep"`,
	} {
		_, err := parseCatalogue("# comment\n" + line)
		assert.ErrorContains(t, err, want)
	}
}

func TestSelect(t *testing.T) {
	training, err := Default().Select("ai_training")
	require.NoError(t, err)
	assert.Contains(t, training, Default().Lookup("Google-Extended"))
	assert.False(t, slices.Contains(training, Default().Lookup("Googlebot")))

	one, err := Default().Select("gptbot")
	require.NoError(t, err)
	assert.Equal(t, []*Bot{Default().Lookup("GPTBot")}, one)

	for typo, want := range map[string]string{"ai-training": "ai_training", "GTPBot": "GPTBot", "Gogglebot": "Googlebot"} {
		_, err := Default().Select(typo)
		assert.ErrorContains(t, err, `did you mean "`+want+`"`)
	}
}

func TestWith(t *testing.T) {
	c, err := Default().With("Acme Reader", Feed, []string{"acme"})
	require.NoError(t, err)
	assert.Equal(t, []string{"acme"}, c.Identify(chrome+" Acme Reader/2").Bot.Tokens)
	assert.Nil(t, Default().Lookup("Acme Reader"))

	c, err = c.With("scrapy", Crawler, nil)
	require.NoError(t, err)
	scrapy := c.Identify("Scrapy/2.9.0 (+https://scrapy.org)").Bot
	assert.Equal(t, Crawler, scrapy.Category)
	assert.True(t, scrapy.Many)

	c, err = c.With("HelpBot", Browser, nil)
	require.NoError(t, err)
	assert.Equal(t, Client{}, c.Identify("HelpBot/1.0"))

	for _, name := range []string{"", "x", "Foo/1.0", "Mozilla", "windows"} {
		_, err = c.With(name, Crawler, nil)
		assert.Error(t, err, name)
	}
	_, err = c.With("Foo", Crawler, []string{"*"})
	assert.Error(t, err)
}
