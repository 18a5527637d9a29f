package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const ahrefs = "Mozilla/5.0 (compatible; AhrefsBot/7.0; +http://ahrefs.com/robot/)"

func TestForWithEverySource(t *testing.T) {
	const lines = "disallow ai_training\nfor GPTBot {\nallow /blog/\n}\nfor seo {\ncrawl_delay 1h\n}\nfor * {\ndisallow /blame/\nallow /private/open\n}\n"
	b, s := startBackend(t, answer(200, private)), newServer(t)
	s.write("robots.txt", private)
	for i, source := range []string{"", "file $DIR/robots.txt", "text `" + private + "`"} {
		s.load(unverified, "robots {\n"+source+"\n"+lines+"}\n"+b.proxy())
		host := fmt.Sprintf("Host: %d.test", i)
		assert.True(t, strings.HasPrefix(s.get(person, "/robots.txt", host).body, private))
		assert.Equal(t, "200 403 403", s.statuses(gptbot, "/blog/a,/a,/private/open", host))
		assert.Equal(t, "403 403", s.statuses("CCBot/2.0", "/blog/a,/private/open", host))
		assert.Equal(t, "403 403 200 429", s.statuses(ahrefs, "/private/,/blame/,/private/open,/", host))
		assert.Equal(t, "403 200 200", s.statuses(bingbot, "/blame/,/private/open,/", host))
		assert.Equal(t, "200", s.statuses("curl/8", "/blame/", host))
	}
}

func TestWarningsOfAddedLines(t *testing.T) {
	s := newServer(t)
	s.write("list.txt", "Sitemap: https://b.test/map.xml\nUser-agent: *\nDisallow: /\n\nUser-agent: AhrefsBot\nCrawl-delay: 1\nDisallow:\n")
	s.load(unverified, inline("User-agent: *\nAllow: /a\nCrawl-delay: 1\nContent-Signal: ai-train=no\n\nUser-agent: CCBot\nDisallow: /b",
		"include $DIR/list.txt", "preset cgit", "for * {\ndisallow /a\ncrawl_delay 5s\n}", "for Bingbot {\ndisallow /\n}")+page)
	for _, want := range []string{
		`"dropped":["the * group, since a list may only name bots","Sitemap: https://b.test/map.xml"]`,
		`do not reach them","site":"*","bots":["CCBot"]`,
		`\"Disallow: /a\" loses to \"Allow: /a\" on line 2`,
		`\"Crawl-delay: 5\" loses to \"Crawl-delay: 1\" on line 3`,
		`drop out of their results","site":"*","bots":["Bingbot"]`,
		"bind nobody without the signals option",
	} {
		assert.Len(t, s.logged("caddy.log", want), 1, want)
	}
	assert.Equal(t, "403", s.statuses(ahrefs, "/repo/blame/a"), "a list that slows a crawler opens nothing to it")
}

func TestPresetOpensNothing(t *testing.T) {
	const feed = "/w/index.php?title=Special:RecentChanges&feed=atom"
	s := newServer(t)
	for rules, want := range map[string]string{"": "200", "Disallow: /private/": "200", "Disallow: /w/": "403", "Disallow: /*?": "403", "Disallow: /": "403"} {
		s.load(unverified, inline("User-agent: *\n"+rules, "preset mediawiki", always)+page)
		assert.Equal(t, want, s.statuses(gptbot, feed), rules)
		assert.Equal(t, "403 200", s.statuses(chrome, "/wiki/Special:Log,/wiki/Special:ConfirmEmail/1a2b"), "it brings its exceptions")
	}
	assert.NotEmpty(t, s.logged("caddy.log", "lines of a preset are left out"))

	s.load(unverified, inline("User-agent: *\nDisallow: /o/", "preset gitea")+page)
	assert.Contains(t, s.get(gptbot, "/o/r/src/branch/main/a").body, "Disallow: /o/ (line 2 ", "a refusal names the owner's line")
}

func TestSignals(t *testing.T) {
	const assistant, aiSearch = "ChatGPT-User/1.0", "OAI-SearchBot/1.0"
	s := newServer(t)
	for _, tt := range []struct{ rules, userAgent, want string }{
		{"User-agent: *\nContent-Signal: search=no, ai-train=no", gptbot, "403 403"},
		{"User-agent: *\nContent-Signal: search=no, ai-train=no, ai-input=no", googlebot, "200 200"},
		{"User-agent: *\nContent-Signal: ai-train=no", assistant, "200 200"},
		{"Content-Signal: AI-Input = No", aiSearch, "403 403"},
		{"Content-Signal: ai-train=no\nUser-agent: GPTBot\nAllow: /", gptbot, "200 200"},
		{"User-agent: GPTBot\nContent-Signal: ai-train=no\nContent-Signal: /blog/ ai-train=yes", gptbot, "403 200"},
		{"User-agent: *\nContent-Usage: /blog/ ai-use=n\nContent-Usage: /blog/ ai-use=y", assistant, "200 403"},
		{"User-agent: *\nContent-Usage: train-ai=n, train-ai=y", gptbot, "200 200"},
		{"User-agent: *\nContent-Usage: train-ai=n;x=1", gptbot, "403 403"},
		{"User-agent: *\nContent-Usage: train-ai=n;x=\"a, train-ai=y;\", search=y", gptbot, "403 403"},
		{"User-agent: *\nContent-Signal: ai-train=never", gptbot, "200 200"},
		{"User-agent: __usage_ai-training\nDisallow: /\nAllow: /blog/", gptbot, "403 200"},
		{"User-agent: __usage_ai-training\nDisallow: /\n\nUser-agent: GPTBot\nAllow: /", gptbot, "200 200"},
		{"User-agent: __usage_ai-training\nDisallow: /", aiSearch, "200 200"},
	} {
		for _, options := range []string{"signals", "signals\nfor ai_training ai_search {\ndisallow /c\n}"} {
			s.load(unverified, inline(tt.rules, options)+page)
			assert.Equal(t, tt.want, s.statuses(tt.userAgent, "/a,/blog/b"), "%s\n%s", tt.rules, options)
		}
		s.load(unverified, inline(tt.rules)+page)
		assert.Equal(t, "200 200", s.statuses(tt.userAgent, "/a,/blog/b"), "without the option")
	}
	s.load(unverified, inline("User-agent: *\nContent-Signal: ai-train=no", "signals")+page)
	assert.Equal(t, "GPTBot may not fetch this: Content-Signal: ai-train=no (line 2 of /robots.txt)\n", s.get(gptbot, "/").body)
}

func TestMendedNamesCloseNothingToSearchEngines(t *testing.T) {
	s := start(t, unverified, inline("User-agent: GPTBot, Googlebot, \"AdsBot-Google\", Bingbot\nUser-agent: Applebot\u2011Extended\nDisallow: /a\nCrawl-delay: 3600", "strict")+page)
	assert.Equal(t, "403", s.statuses(gptbot, "/a"))
	for _, userAgent := range []string{googlebot, bingbot, "AdsBot-Google", "Applebot/0.1"} {
		assert.Equal(t, "200 200", s.statuses(userAgent, "/a,/a"), userAgent)
	}
}

func TestZone(t *testing.T) {
	site := func(host, zone string) string {
		return "http://" + host + ":$PORT {\n" + inline("User-agent: *\nCrawl-delay: 3600", zone, "trap /trap/") + page + "}\n"
	}
	s := start(t, behindProxy+unverified, site("a.test", "zone shared")+site("*.b.test", "zone shared")+site("c.test", ""))
	each := func(userAgent, targets string, headers ...string) (got []string) {
		for _, host := range []string{"a.test", "1.b.test", "2.b.test", "c.test"} {
			got = append(got, s.statuses(userAgent, targets, append(headers, "Host: "+host)...))
		}
		return got
	}
	assert.Equal(t, []string{"200", "429", "429", "200"}, each(gptbot, "/"))
	assert.Equal(t, []string{"200 200", "200 200", "200 200", "200 200"}, each(bingbot, "/,/"))
	s.get(person, "/trap/", from(unlisted))
	assert.Equal(t, []string{"403", "403", "403", "200"}, each(person, "/", from(unlisted)))
	assert.Contains(t, s.callAdmin(http.MethodGet, "/robots/bans?site=1.b.test", "").body, `"site":"zone:shared"`)
	s.post("/", "robots_lift_ban=1", from(unlisted), "Host: 2.b.test")
	assert.Zero(t, s.bans().Total)
}

func TestAssetsWithoutAnExtension(t *testing.T) {
	s := start(t, unverified, inline("User-agent: *\nCrawl-delay: 3600")+"header /theme Content-Type text/css\n"+page)
	assert.Equal(t, "200 200 200 200 200 429", s.statuses(bingbot, "/page,/w/load.php?a,/w/load.php?b,/theme?a,/theme?b,/next"))
	for _, header := range []string{"Accept: image/webp,*/*", "Sec-Fetch-Dest: script", "Referer: http://a.test/page"} {
		assert.Equal(t, "200", s.statuses(bingbot, "/avatars/1", header))
	}
	assert.Equal(t, "200 429", s.statuses(gptbot, "/theme,/theme"))
}
