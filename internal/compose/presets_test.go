package compose

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/preset"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
	"github.com/caddyrobots/caddy-robots/robots"
)

const (
	awkwardFile = "/o/r/src/branch/main/archive/a.go"
	costlyPage  = "/o/r/commit/1"
)

func withGitea(t *testing.T, a *Additions) *Additions {
	p, err := preset.Get("gitea", "")
	require.NoError(t, err)
	a.Catalogue, a.Presets = bots.Default(), []*preset.Preset{p}
	return a
}

func TestPresetsReachEachCrawler(t *testing.T) {
	gptbot := bots.Default().Lookup("GPTBot")
	closing := []ForBlock{{Bots: []*bots.Bot{gptbot}, Rules: []robots.Rule{{Value: "/o/"}}}}
	opening := []ForBlock{{Bots: []*bots.Bot{gptbot}, Rules: []robots.Rule{{Allow: true, Value: "/o/"}}}}
	for _, tt := range []struct {
		owner, token string
		added        *Additions
		file, costly bool
	}{
		{"User-agent: GPTBot\nDisallow: /a/", "GPTBot", new(Additions), true, false},
		{"User-agent: GPTBot/1.0\nCrawl-delay: 5", "GPTBot", new(Additions), true, false},
		{"User-agent: Unheard\nDisallow:", "Unheard", new(Additions), true, false},
		{"User-agent: GPTBot\nDisallow: /o/", "GPTBot", new(Additions), false, false},
		{"User-agent: GPTBot\nDisallow: /o/", "CCBot", new(Additions), true, false},
		{"User-agent: *\nDisallow: /o/\n\nUser-agent: GPTBot\nAllow: /", "GPTBot", new(Additions), true, false},
		{"User-agent: GPTBot\nDisallow: /", "GPTBot", new(Additions), false, false},
		{"User-agent: GPTBot/1.0\nAllow: /\n\nUser-agent: GPTBot/2.0\nDisallow: /o/", "GPTBot", new(Additions), false, false},
		{"User-agent: A1Bot\nDisallow: /\n\nUser-agent: A2Bot\nDisallow: /a/", "A2Bot", new(Additions), true, false},
		{"User-agent: Twitterbot\nDisallow: /a/", "Twitterbot", new(Additions), true, true},
		{"User-agent: curl\nDisallow: /a/", "curl", new(Additions), true, true},
		{"User-agent: *\nDisallow: /\nAllow: /o/", "GPTBot", new(Additions), true, false},
		{"User-agent: *\nDisallow: /*.c\nAllow: /o/r/", "GPTBot", new(Additions), true, false},
		{"", "GPTBot", &Additions{Traps: []string{"/o/"}}, false, false},
		{"User-agent: GPTBot\nDisallow: /a/", "GPTBot", &Additions{For: []ForBlock{{Wildcard: true, Rules: []robots.Rule{{Allow: true, Value: costlyPage}}}}}, true, true},
		{"", "GPTBot", &Additions{For: closing}, false, false},
		{"User-agent: GPTBot\nAllow: /", "GPTBot", &Additions{For: closing}, false, false},
		{"User-agent: GPTBot\nAllow: /", "GPTBot", &Additions{Disallow: []*bots.Bot{gptbot}, Named: []*bots.Bot{gptbot}}, false, false},
		{"", "GPTBot", &Additions{Disallow: []*bots.Bot{gptbot}}, false, false},
		{"", "GPTBot", &Additions{Disallow: []*bots.Bot{gptbot}, For: opening}, true, false},
	} {
		a := withGitea(t, tt.added)
		served := a.Compose(snapshot.Compile(tt.owner), a.Current()).Served
		for _, file := range []*robots.File{served.File, asGoogle(served)} {
			tokens := []string{tt.token}
			assert.Equal(t, []bool{tt.file, tt.costly}, []bool{allows(file, tokens, awkwardFile), allows(file, tokens, costlyPage)}, "%s on\n%s", tt.token, tt.owner)
		}
	}
}

func TestPresetsOpenNothingInJoinedGroups(t *testing.T) {
	a := withGitea(t, new(Additions))
	for _, agents := range []string{"Googlebot\nCrawl-delay: 1\n\nUser-agent: *", "*\nCrawl-delay: 1\n\nUser-agent: A\nCrawl-delay: 2\nUser-agent: B"} {
		for _, closed := range []string{"/o/", "/"} {
			served := a.Compose(snapshot.Compile("User-agent: "+agents+"\nDisallow: "+closed), a.Current()).Served
			asGoogle := robots.Parse(strings.NewReplacer("Crawl-delay", "Unknown", "Visit-time", "Unknown").Replace(served.Text()))
			assert.False(t, allows(asGoogle, []string{"Googlebot"}, awkwardFile), served.Text())
			assert.True(t, allows(served.File, []string{"Googlebot"}, "/o/r"), "our own reading is as it was")
			assert.True(t, allows(served.File, []string{"Googlebot"}, awkwardFile), served.Text())
		}
	}
}

func TestPresetsKeepExactNamesOpenInADirectory(t *testing.T) {
	a := withGitea(t, new(Additions))
	served := a.Compose(snapshot.Compile("User-agent: *\nAllow: /o/r/\nDisallow: /*.c$"), a.Current()).Served
	assert.True(t, allows(served.File, nil, "/o/r/wiki/search"))
}

func TestPresetsBesideRealFiles(t *testing.T) {
	testenv.Slow(t)
	files, a := corpus.Files(t), withGitea(t, new(Additions))
	alone := a.Compose(snapshot.Empty, a.Current()).Served.File
	open, leftOut := 0, 0
	for _, name := range slices.Sorted(maps.Keys(files)) {
		owner := snapshot.Compile(files[name])
		c := a.Compose(owner, a.Current())
		for _, tokens := range [][]string{{"Googlebot"}, {"Bingbot", "msnbot"}, {"Other"}} {
			if allows(owner.File, tokens, awkwardFile) {
				if open++; !allows(c.Served.File, tokens, awkwardFile) {
					leftOut++
					require.NotEmpty(t, c.leftOut, name)
				}
			}
			rules := owner.Inheritance(owner.ForCrawler(tokens)).Rules
			for _, r := range rules[:min(len(rules), 30)] {
				example := strings.ReplaceAll(strings.TrimSuffix(r.Value, "$"), "*", "x")
				for _, target := range []string{example, example + awkwardFile, awkwardFile + example, example + costlyPage} {
					was, is := allows(owner.File, tokens, target), allows(c.Served.File, tokens, target)
					require.True(t, was || !is, "%s opens %s to %s", name, target, tokens)
					require.True(t, is || !was || !allows(alone, tokens, target) || len(c.leftOut) > 0, "%s closes %s to %s", name, target, tokens)
				}
				if target := example + costlyPage[len("/o/"):]; strings.HasSuffix(r.Value, "/") && r.Value == example && len(example) < len("/*/*/commit/") && len(example) > 1 {
					require.False(t, allows(c.Served.File, tokens, target) && !allows(alone, tokens, target) && !opensByItself(owner, tokens, target), "%s opens %s to %s", name, target, tokens)
				}
			}
		}
	}
	t.Logf("the line for files is left out for %d of %d crawlers that may fetch them", leftOut, open)
	assert.Less(t, leftOut, open/20)
}

// opensByItself reports whether a file has an Allow that is long enough to outrank the line for commits.
func opensByItself(owner *snapshot.Rules, tokens []string, target string) bool {
	r := owner.ForCrawler(tokens).Match(robots.NewTarget(target, nil)).Rule
	return r != nil && r.Allow && len(r.Value) >= len("/*/*/commit/")
}

func TestPresetsAddLittleToAFileOfManyGroups(t *testing.T) {
	var names, shared, own strings.Builder
	for i := range 400 {
		fmt.Fprintf(&names, "User-agent: Bot%d\n", i)
		fmt.Fprintf(&shared, "Disallow: /d%d/\n", i)
		fmt.Fprintf(&own, "User-agent: Bot%d\nDisallow: /own%[1]d/\n", i)
	}
	a := withGitea(t, new(Additions))
	served := a.Compose(snapshot.Compile(names.String()+shared.String()+own.String()), a.Current()).Served
	assert.Less(t, len(served.Text()), robots.CrawlerLimit/2)
	assert.False(t, allows(served.File, []string{"Bot99"}, costlyPage))
	assert.False(t, allows(served.File, []string{"Bot99"}, "/own99"+awkwardFile))
}
