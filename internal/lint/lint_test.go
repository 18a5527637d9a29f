package lint

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
	"github.com/caddyrobots/caddy-robots/robots"
)

func TestLintKnowsTheCatalogue(t *testing.T) {
	for name, want := range map[string]string{
		"GPTBot": "", "AcmeBot": "", "Yandex": "", "Roverbot": "", "EnaBot": "", "GPTBot/1.2": "",
		"GTPBot": "near-miss", "GPT-Bot": "near-miss", "Claude": "near-miss", "Semrush Bot": "near-miss", "AhrefBot": "near-miss",
		"Firefox": "browser-name", "Android": "browser-name", "Applebot-Extended": "control-token", "__usage_search": "control-token",
	} {
		got := ""
		for _, f := range All(robots.Parse("User-agent: "+name+"\nDisallow: /private"), bots.Default()) {
			got += f.Code
		}
		assert.Equal(t, want, got, name)
	}
}

func TestLintRealFiles(t *testing.T) {
	assert.Empty(t, All(robots.Parse(corpus.Read(t, "platforms/wordpress.txt")), bots.Default()))
	found := 0
	for host, text := range corpus.Files(t) {
		for _, f := range All(robots.Parse(text), bots.Default()) {
			found++
			assert.True(t, f.Line > 0 && f.Code != "" && f.Message != "" && f.Fix != "", "%s: %+v", host, f)
		}
	}
	assert.Positive(t, found)
}
