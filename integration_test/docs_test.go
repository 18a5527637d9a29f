package integration

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
)

// pages returns the text of the README and the docs, by path.
func pages(t *testing.T) map[string]string {
	paths, _ := filepath.Glob("../docs/*.md")
	require.NotEmpty(t, paths)
	texts := make(map[string]string)
	for _, path := range append(paths, "../README.md", "../CHANGELOG.md") {
		texts[path] = corpus.ReadFile(t, path)
	}
	return texts
}

// captures returns the first group of each match, of which there must be some.
func captures(t *testing.T, pattern, text string) (all []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	require.NotEmpty(t, all, pattern)
	return all
}

func TestCaddyfilesInTheDocs(t *testing.T) {
	parallel(t)
	s := newServer(t)
	s.write("srv/www/robots.txt", private)
	s.write("etc/caddy/robots.txt", private)
	s.write("etc/caddy/ranges.txt", "192.0.2.0/24")
	inDir := strings.NewReplacer(" /srv/", " "+s.dir+"/srv/", " /etc/", " "+s.dir+"/etc/", " /var/", " "+s.dir+"/var/")

	var all strings.Builder
	for _, text := range pages(t) {
		all.WriteString(text)
	}
	for _, caddyfile := range append(captures(t, "(?s)```caddyfile\n(.*?)```", all.String()), corpus.ReadFile(t, "../Caddyfile.example")) {
		out, err := s.command("validate", inDir.Replace(caddyfile)).CombinedOutput()
		assert.NoError(t, err, "%s\n%s", caddyfile, out)
	}
}

func TestDocsListEveryName(t *testing.T) {
	docs := pages(t)
	for _, names := range []struct{ page, listing, sources, pattern string }{
		{"options.md", "(?m)^\\| `(\\w+ { )?%s[ `]", "caddyfile.go", `(?m)^\t+"(\w+)":`},
		{"monitoring.md", "(?m)^\\| `caddy_robots_%s` ", "internal/report/metrics.go", `describe\("(\w+)"`},
		{"monitoring.md", "(?m)^\\| `%s` \\| (allow|block|throttle|challenge)", "enforce/decision.go", `Reason = "(\w+)"`},
		{"monitoring.md", "(?m)^\\| (`\\w+`, )*`%s`[ ,]", "internal/problem/problem.go", `Kind = "(\w+)"`},
		{"lint.md", "(?m)^\\| `%s` ", "robots/lint*.go", `(?:Error|Warning|Info|severity|once\([\w.]+), "([a-z0-9-]+)"`},
		{"verification.md", "[` ]%s[`, ]", "internal/verify/*.tsv", `[\t ](https://\S+)`},
	} {
		paths, _ := filepath.Glob("../" + names.sources)
		var code strings.Builder
		for _, path := range paths {
			code.WriteString(corpus.ReadFile(t, path))
		}
		for _, name := range captures(t, names.pattern, code.String()) {
			listed := regexp.MustCompile(fmt.Sprintf(names.listing, regexp.QuoteMeta(name)))
			assert.True(t, listed.MatchString(docs["../docs/"+names.page]), "%s does not list %s", names.page, name)
		}
	}
}

func TestLinksInTheDocs(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^:)#]*)(?:#([\w-]+))?\)`)
	for path, text := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			if assert.FileExists(t, target, "linked from %s", path) && match[2] != "" {
				heading := regexp.MustCompile(`(?im)^#+ ` + strings.ReplaceAll(match[2], "-", `\W+`) + `$`)
				assert.True(t, heading.MatchString(corpus.ReadFile(t, target)), "%s links to no heading: %s", path, match[0])
			}
		}
	}
}

// recipe returns the site block under a heading of the docs, for the test's port.
func recipe(tb testing.TB, heading string, oldNew ...string) string {
	block := regexp.MustCompile("(?s)## " + heading + "\n\n```caddyfile\n\\S+ (.*?)```").FindStringSubmatch(corpus.ReadFile(tb, "../docs/recipes.md"))
	require.NotNil(tb, block, heading)
	return "http://:$PORT " + strings.NewReplacer(oldNew...).Replace(block[1])
}
