package robots

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAppend(t *testing.T) {
	blocks := []Block{{Comment: "added", Agents: []string{"A"}, Rules: []Rule{{Value: "/"}}}, {Comment: "no agents"}}
	const added = "# added\nUser-agent: A\nDisallow: /\n"
	for text, want := range map[string]string{
		"":                              added,
		"User-agent: *\nAllow: /":       "User-agent: *\nAllow: /\n\n" + added,
		"User-agent: *\nCrawl-delay: 1": "User-agent: *\nCrawl-delay: 1\nDisallow:\n\n" + added,
	} {
		assert.Equal(t, want, Parse(text).Append(blocks))
	}
}

func TestDisallowEverywhere(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "User-agent: *\nDisallow: /t/\n",
		"User-agent: *\nAllow: /": "User-agent: *\nDisallow: /t/\nAllow: /",
		"User-agent: a":           "User-agent: a\nDisallow: /t/\n\nUser-agent: *\nDisallow: /t/\n",
		"User-agent: *\nCrawl-delay: 1\nUser-agent: b\nAllow: /\n": "User-agent: *\nCrawl-delay: 1\nUser-agent: b\nDisallow: /t/\nAllow: /\n" +
			"\nUser-agent: *\nDisallow: /t/\n",
	} {
		assert.Equal(t, want, Parse(text).DisallowEverywhere([]string{"/t/"}))
	}
}
