package lint

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
	"github.com/caddyrobots/caddy-robots/robots"
)

func TestLintKnowsTheCatalogue(t *testing.T) {
	for name, want := range map[string]string{
		"GPTBot": "", "AcmeBot": "", "Yandex": "", "Roverbot": "", "EnaBot": "", "GPTBot/1.2": "",
		"GTPBot": "near-miss", "GPT-Bot": "near-miss", "Claude": "near-miss", "Semrush Bot": "near-miss", "AhrefBot": "near-miss",
		"Firefox": "browser-name", "Android": "browser-name", "Applebot-Extended": "control-token", "__usage_search": "control-token",
		"__usage_ai-training": "control-token signal-not-binding", "Meta-*": "wildcard-name", "HTTrack*": "", "seo": "category-name", "AI_Training": "category-name",
		"Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)": "whole-user-agent", "CCBot/2.0 (https://commoncrawl.org/faq/)": "",
		"GPTBot, CCBot": "unreadable-name", `"GPTBot"`: "unreadable-name", "Perplexity\u2011User": "unreadable-name", "User-agent: CCBot": "unreadable-name",
	} {
		got := ""
		for _, f := range All(robots.Parse("User-agent: "+name+"\nDisallow: /private"), bots.Default()) {
			got = strings.TrimSpace(got + " " + f.Code)
		}
		assert.Equal(t, want, got, name)
	}
}

func TestLintRealFiles(t *testing.T) {
	testenv.Slow(t)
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

func TestLintOfGroupsAndSignals(t *testing.T) {
	for text, want := range map[string]string{
		"User-agent: *\nAllow: /\n\nUser-agent: *\nDisallow: /":                    "5 cancelled-ban",
		"User-agent: *\nAllow: /\n\nUser-agent: *\nDisallow: /admin/":              "",
		"User-agent: *\n\nUser-agent: GPTBot\nDisallow: /":                         "1 empty-wildcard 4 home-closed",
		"User-agent: *\nUser-agent: GPTBot\nDisallow: /":                           "3 home-closed",
		"User-agent: *\nRequest-rate: 1/5\nUser-agent: GPTBot\nDisallow: /":        "1 joined-group",
		"User-agent: *\nContent-Signal: ai-train=false, search=yes, use=reference": "2 invalid-signal 2 signal-not-binding",
		"User-agent: *\nContent-Usage: ai-train=n":                                 "2 invalid-signal 2 signal-not-binding",
		"User-agent: *\nNoindex: /a":                                               "2 noindex",
		"User-agent: *\nDisallowAITraining: /":                                     "2 training-key",
	} {
		var got []string
		for _, f := range All(robots.Parse(text), bots.Default()) {
			got = append(got, fmt.Sprint(f.Line, " ", f.Code))
		}
		assert.Equal(t, want, strings.Join(got, " "), text)
	}
}
