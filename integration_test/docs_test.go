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
func pages(t testing.TB) map[string]string {
	paths, _ := filepath.Glob("../docs/*.md")
	require.NotEmpty(t, paths)
	texts := make(map[string]string)
	for _, path := range append(paths, "../README.md", "../CHANGELOG.md") {
		texts[path] = corpus.ReadFile(t, path)
	}
	return texts
}

// captures returns the first group of each match, of which there must be some.
func captures(t testing.TB, pattern, text string) (all []string) {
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
		{"options.md", "(?m)^\\| `(\\w+ { )?%s[ `]", "caddyfile*.go", `(?m)^\t+"(\w+)":`},
		{"monitoring.md", "(?m)^\\| `caddy_robots_%s` ", "internal/report/metrics.go", `describe\("(\w+)"`},
		{"monitoring.md", "(?m)^\\| `%s` \\| (allow|block|throttle|challenge)", "enforce/decision.go", `Reason = "(\w+)"`},
		{"monitoring.md", "(?m)^\\| (`\\w+`, )*`%s`[ ,]", "internal/problem/problem.go", `Kind = "(\w+)"`},
		{"commands.md", "[|,] `%s`[, ]", "robots/lint*.go", `(?:Error|Warning|Info|severity|once\([\w.]+), "([a-z0-9-]+)"`},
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

// docBlock returns the first block of a language under a heading of the docs.
func docBlock(tb testing.TB, heading, language string) string {
	for _, text := range pages(tb) {
		if _, rest, found := strings.Cut(text, "\n## "+heading+"\n"); found {
			section, _, _ := strings.Cut(rest, "\n## ")
			return captures(tb, "(?s)```"+language+"\n(.*?)```", section)[0]
		}
	}
	require.Fail(tb, "no page has this heading", heading)
	return ""
}

var siteAddress = regexp.MustCompile(`(?m)^(\w+\.)?example\.com `)

// recipe returns the Caddyfile under a heading of the docs, with its site on the test's port.
func recipe(tb testing.TB, heading string, oldNew ...string) string {
	return strings.NewReplacer(oldNew...).Replace(siteAddress.ReplaceAllLiteralString(docBlock(tb, heading, "caddyfile"), "http://:$PORT "))
}
