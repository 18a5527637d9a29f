package robots

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var testKnowledge = Knowledge{
	Agent: func(name string) Agent {
		return map[string]Agent{
			"Mozilla": {Person: true}, "Google-Extended": {Control: true}, "Googlebot": {IgnoresDelay: true},
			"Gooblebot": {Near: "Googlebot"}, "AdsBot": {SkipsStar: true},
		}[name]
	},
	Engines: []Engine{{"Googlebot", []string{"Googlebot"}, true}, {"Bingbot", []string{"Bingbot"}, false}},
}

func codes(t *testing.T, findings []Finding) string {
	var got []string
	for _, f := range findings {
		assert.NotEmpty(t, f.Fix)
		got = append(got, fmt.Sprintf("%d:%s", f.Line, f.Code))
	}
	return strings.Join(got, " ")
}

func TestLint(t *testing.T) {
	const all = "User-agent: *\n"
	for text, want := range map[string]string{
		all + "Disallow: /wp-admin/\nAllow: /wp-admin/admin-ajax.php\nSitemap: https://a.test/s.xml\nHost: a.test": "",
		all + "Dissallow: /a":                               "2:misspelt-key",
		all + "Disallow /a":                                 "2:misspelt-key",
		all + "Disalllow: /a\nCrawldelay: 1":                "2:unknown-key 3:unknown-key",
		"* :useragent\n/a :disallow":                        "1:reversed-line 2:reversed-line",
		"Disallow: /a\n" + all:                              "1:outside-group",
		"User-agent: * Disallow: /a":                        "1:joined-lines",
		all + "Crawl-delay: 5\nUser-agent: a\nDisallow: /":  "1:joined-group",
		all + "Disallow: /a\nUser-agent: b\nDisallow: /b":   "3:loses-wildcard-rules",
		all + "Disallow: /a\nUser-agent: b\nDisallow: /":    "",
		all + "Disallow: /a\nUser-agent: AdsBot\nDisallow:": "",
		"User-agent: Mozilla/5.0\nDisallow: /":              "1:browser-name",
		"User-agent: *bot\nDisallow: /":                     "1:binds-nobody",
		"User-agent: Gooblebot\nDisallow: /":                "1:near-miss",
		"User-agent: Google-Extended\nDisallow: /":          "1:control-token",
		all + "Disallow: https://a.test/a":                  "2:full-url",
		all + "Disallow: /a /b":                             "2:raw-space",
		all + "Disallow: a/":                                "2:missing-slash",
		all + "Disallow: /a/#b\nDisallow: /c # d":           "2:hash-in-rule",
		all + "Disallow: /a\nDisallow: /a":                  "3:duplicate-rule",
		all + "Disallow: /a\nAllow: /a*":                    "2:unreachable-rule",
		all + "Disallow: /":                                 "2:home-closed",
		all + "Disallow: /*.css$":                           "2:assets-closed",
		all + "Disallow: /db.sql\nDisallow: /*.sql":         "2:advertises-secret",
		all + "Crawl-delay: 1,000":                          "2:invalid-delay",
		"User-agent: a\nCrawl-delay: 5000":                  "2:delay-in-milliseconds",
		"User-agent: Googlebot\nCrawl-delay: 5":             "2:delay-ignored",
		all + "Crawl-delay: 600":                            "2:delay-too-long",
		"Sitemap: /s.xml":                                   "1:relative-sitemap",
		all + "Disallow: /s\nSitemap: http://a.test/s.xml":  "3:disallowed-sitemap",
		"\n<!doctype html><p>Allow me":                      "1:html",
		"\xff\xfe#\x00":                                     "1:utf-16",
		"User-agent: *\nDisallow: /a\x00\x00\x00":           "2:binary",
		"\x1f\x8b\x08\x00\x00\x00":                          "1:binary",
		"U\x00s\x00e\x00r\x00":                              "1:utf-16",
		strings.Repeat("#234567\n", 64000):                  "",
		strings.Repeat("#234567\n", 64001):                  "64001:too-large",
	} {
		assert.Equal(t, want, codes(t, Parse(text).Lint(testKnowledge)), quote(text))
	}
}

func TestLintPath(t *testing.T) {
	for _, tt := range []struct {
		path  string
		isURL bool
		want  string
	}{
		{"site/robots.txt", false, ""},
		{"draft.txt", false, ""},
		{"robots2.txt", false, ""},
		{"Robots.txt", false, "1:wrong-name"},
		{"robots.txt.txt", false, "1:wrong-name"},
		{"/robot.txt", true, "1:wrong-name"},
		{"/robots.txt", true, ""},
		{"/blog/robots.txt", true, "1:not-at-root"},
	} {
		assert.Equal(t, tt.want, codes(t, LintPath(tt.path, tt.isURL)), tt.path)
	}
}

func TestLintIsBounded(t *testing.T) {
	var text strings.Builder
	for i := 0; text.Len() < 2<<20; i++ {
		fmt.Fprintf(&text, "User-agent: *\nUser-agent: bot%d\nDisallow: /*/%d$\nDisallow: oops\nSitemap: https://a.test/%d\n", i, i, i)
	}
	l := linter{File: Parse(text.String()), Knowledge: Knowledge{Agent: func(string) Agent { return Agent{} }, Engines: []Engine{{Name: "A"}}}}
	l.run()
	assert.Less(t, l.work, maxLintWork+2*maxWork)
	codes := make(map[string]int)
	for _, f := range l.findings {
		codes[f.Code]++
	}
	assert.Equal(t, maxFindings, codes["missing-slash"])
	assert.Equal(t, 1, codes["more-findings"])
}
