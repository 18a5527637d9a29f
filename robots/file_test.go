package robots

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var verdictTests = []struct {
	name, text, token, target string
	want                      bool
}{
	{"longest wins", "User-agent: *\nDisallow: /a/\nAllow: /a/b", "Foo", "/a/b", true},
	{"allow wins a tie", "User-agent: *\nDisallow: /a\nAllow: /a", "Foo", "/a", true},
	{"empty rule", "User-agent: *\nDisallow:", "Foo", "/", true},
	{"anchor", "User-agent: *\nDisallow: /*.pdf$", "Foo", "/a.pdf?x", true},
	{"bare query", "User-agent: *\nDisallow: /*?", "Foo", "/a?", false},
	{"letter case", "User-agent: *\nDisallow: /a", "Foo", "/A", true},
	{"index page", "User-agent: *\nDisallow: /\nAllow: /d/index.html", "Foo", "/d/", true},
	{"robots.txt", "User-agent: *\nDisallow: /", "Foo", "/robots.txt?x", true},
	{"not robots.txt", "User-agent: *\nDisallow: /", "Foo", "/robots.txt/../x", false},
	{"groups merge", "User-agent: foo\nDisallow: /a\n\nUser-agent: FOO/2\nDisallow: /b", "Foo", "/b", false},
	{"named replaces wildcard", "User-agent: *\nDisallow: /\nUser-agent: Foo\nDisallow: /b", "Foo", "/a", true},
	{"delay closes agents", "User-agent: *\nCrawl-delay: 1\nUser-agent: Bad\nDisallow: /", "Foo", "/", true},
	{"sitemap does not", "User-agent: Foo\nSitemap: x\nUser-agent: Bad\nDisallow: /", "Foo", "/", false},
	{"leading run", "User-agent: Foo Bar\nDisallow: /", "Foo", "/", false},
	{"digits", "User-agent: MJ12bot\nDisallow: /", "mj12bot", "/", false},
	{"star and word", "User-agent: * all\nDisallow: /", "Foo", "/", false},
	{"star in a name", "User-agent: *bot\nDisallow: /", "Foo", "/", true},
	{"rule before any group", "Disallow: /\nUser-agent: *", "Foo", "/", true},
	{"typos", "user agent : *\nDISSALLOW /a", "Foo", "/a", false},
	{"CR and BOM", "\ufeffUser-agent: *\rDisallow: /a\r", "Foo", "/a", false},
	{"UTF-16", "\xff\xfe" + strings.Join(strings.Split("User-agent: *\r\nDisallow: /a", ""), "\x00") + "\x00", "Foo", "/a", false},
	{"UTF-16 big end", "\xfe\xff\x00" + strings.Join(strings.Split("User-agent: *\nDisallow: /a", ""), "\x00"), "Foo", "/a", false},
	{"invisible marks", "\u200fUser-agent:\u00a0*\u200e\nDisallow:\u00a0/a\u00a0", "Foo", "/a", false},
	{"space", "User-agent: *\nDisallow: /a b", "Foo", "/a%20b", false},
	{"escaped slash in a rule", "User-agent: *\nDisallow: /a%2fb", "Foo", "/a/b", true},
	{"escaped star", "User-agent: *\nDisallow: /a%2A", "Foo", "/a*", false},
	{"a dollar is not its escape's digits", "User-agent: *\nDisallow: /*24", "Foo", "/a$", true},
	{"double slash", "User-agent: *\nDisallow: /a/", "Foo", "//a/b", false},
	{"final dot", "User-agent: *\nDisallow: /a.html$", "Foo", "/a.html/.", false},
	{"dots leave a folder", "User-agent: *\nDisallow: /a/", "Foo", "/a/../b", true},
	{"absolute form", "User-agent: *\nDisallow: /a", "Foo", "http://example.com/a", false},
}

func TestVerdicts(t *testing.T) {
	for _, tt := range verdictTests {
		assert.Equal(t, tt.want, allowed(Parse(tt.text), tt.token, tt.target), tt.name)
	}
}

func TestNamedIsExact(t *testing.T) {
	f := Parse("User-agent: Foo Bar (v2)\nDisallow: /")
	assert.Nil(t, f.Named("Foo"))
	assert.Equal(t, "Foo Bar", f.Named("foo bar").Name)
}

func TestDelay(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"10": 10 * time.Second, "0.5": time.Second / 2, ".5": time.Second / 2, "0,5": time.Second / 2, "0,500": time.Second / 2,
		"10s": 10 * time.Second, "10 Seconds": 10 * time.Second, "0": 0, "99999999999999999999": longestDelay,
	} {
		got, ok := parseDelay(value)
		assert.True(t, ok, value)
		assert.Equal(t, want, got, value)
	}
	for _, value := range []string{"", "1,000", "-1", "NaN", "Inf", "1e9", "10ms", "5 minutes", "1.2.3", "0x10"} {
		_, ok := parseDelay(value)
		assert.False(t, ok, value)
	}
	f := Parse("User-agent: *\nCrawl-delay: 9\nUser-agent: a\nAllow: /\nUser-agent: *\nCrawl-delay: x\nCrawl-delay: 4\nCrawl-delay: 5")
	assert.Equal(t, Delay{7, 4 * time.Second, "4"}, f.Wildcard().Delay)
	assert.Zero(t, f.Named("a").Delay)
}

func TestWorkCap(t *testing.T) {
	target := NewTarget("/"+strings.Repeat("a", 16<<10-1), nil)
	for rules, abandoned := range map[int]bool{10: false, 3000: true} {
		var text strings.Builder
		for i := range rules {
			fmt.Fprintf(&text, "Disallow: /%s*b%d\n", strings.Repeat("*a", i%500+1), i)
		}
		g := Parse("User-agent: *\n" + text.String()).Wildcard()
		assert.Equal(t, Match{Abandoned: abandoned}, g.Match(target))
		assert.Less(t, g.run(target).work, 2*maxWork+16<<10*500)
	}
}

func TestMatchDoesNotAllocate(t *testing.T) {
	f := Parse("User-agent: Foo\nDisallow: /*a*.pdf$")
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		var buf [256]byte
		if f.ForToken("FOO").Match(NewTarget("//x/%61/é.pdf", buf[:])).Allowed() {
			t.Fail()
		}
	}))
}

// Many names that share many rules, and also have their own, must not cost
// names times rules.
func TestSizeIsLinear(t *testing.T) {
	size := func(n int) int {
		var shared, own, rules strings.Builder
		for i := range n {
			fmt.Fprintf(&shared, "User-agent: bot%d\n", i)
			fmt.Fprintf(&rules, "Disallow: /%d/*x\n", i)
			fmt.Fprintf(&own, "User-agent: bot%d\nDisallow: /own\n", i)
		}
		return Parse(shared.String() + rules.String() + own.String()).Size()
	}
	assert.Less(t, size(10000), 15*size(1000))
}

func FuzzParse(f *testing.F) {
	for _, tt := range verdictTests {
		f.Add(tt.text, tt.target)
	}
	f.Fuzz(func(t *testing.T, text, target string) {
		file := Parse(text)
		if m := file.Wildcard().Match(NewTarget(target, nil)); m.Rule != nil {
			require.Contains(t, file.Text(), m.Rule.Value)
		}
		for _, finding := range file.Lint(testKnowledge) {
			require.Positive(t, finding.Line)
			require.NotContains(t, finding.Message+finding.Fix, "\x1b")
		}
		extended := Parse(file.Append([]Block{{Agents: []string{"Added-Agent"}, Rules: []Rule{{Value: "/"}}}}))
		require.NotNil(t, extended.Named("Added-Agent"))
		require.Equal(t, allowed(file, "Foo", target), allowed(extended, "Foo", target))
	})
}

func FuzzTarget(f *testing.F) {
	for _, tt := range verdictTests {
		f.Add(tt.target)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		target := NewTarget(raw, nil)
		path := string(target.Path())
		require.True(t, strings.HasPrefix(path, "/"))
		for _, unresolved := range []string{"//", "/./", "/../", "?"} {
			require.NotContains(t, strings.TrimSuffix(path, "/")+"/", unresolved)
		}
		for _, c := range append(target.sent, target.resolved...) {
			require.True(t, c < 128 && c != '*' && c != '$', "the trie cannot hold %q", c)
		}
	})
}
