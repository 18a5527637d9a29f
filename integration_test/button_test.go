package integration

import (
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
)

// opensPage returns the headers with which a browser follows one of the site's own links.
func opensPage(more ...string) []string {
	return append([]string{wantsPage, overHTTPS, "Sec-Fetch-Site: same-origin", "Sec-Fetch-Mode: navigate", "Sec-Fetch-Dest: document"}, more...)
}

func TestRequests(t *testing.T) {
	s := newServer(t)
	i := 0
	for line := range strings.Lines(corpus.ReadFile(t, filepath.Join("testdata", "requests.jsonl"))) {
		c := decode[struct {
			Why, Robots, Options, Method, Target string
			UserAgent                            string `json:"user_agent"`
			Headers                              map[string]string
			Crawled                              bool
			Want                                 int
		}](t, line)
		i++
		host := fmt.Sprintf("Host: %d.test", i) // a crawl outlasts a reload
		s.load(behindProxy+unverified, inline(c.Robots, c.Options)+page)
		if c.Crawled {
			// Other URLs on the same line, whichever that is.
			separator := map[bool]string{false: "?", true: "&"}[strings.Contains(c.Target, "?")]
			s.flood(c.Target+separator+"n=", 40, host)
		}
		headers := []string{host, from(unlisted)}
		for name, value := range maps.All(c.Headers) {
			headers = append(headers, name+": "+value)
		}
		assert.Equal(t, c.Want, s.get(c.UserAgent, c.Method+" "+c.Target, headers...).status, c.Why)
	}
	assert.Positive(t, i)
}

func TestClickStaysOnTheSite(t *testing.T) {
	s := start(t, behindProxy+unverified, inline(closed, always, "trap /trap/")+page)
	for _, form := range []string{"robots_continue=1", "robots_lift_ban=1"} {
		for _, target := range []string{"/%2fother.test/|", "/%2fother.test/|?robots_lift_ban=", "//other.test/", "/%5Cother.test"} {
			for _, origin := range []string{"http://other.test", "http://a.test:1@other.test", `http://other.test\.a.test`, "", "javascript://a.test"} {
				assert.Equal(t, "page", s.post(target, form, "Origin: http://a.test", "Referer: "+origin+strings.ReplaceAll(target, "|", "%7C")).body, origin)
			}
		}
		assert.Equal(t, "http://a.test//other.test/", s.post("//other.test/", form, "Origin: http://a.test", "Referer: http://a.test//other.test/").header.Get("Location"))
		s.get(chrome, "//other.test/", "Referer: http://a.test//other.test/")
	}
	assert.Equal(t, "page", s.get(person, "POST /%2fother.test/|?robots_lift_ban=").body)
}

func TestClickWithoutScriptsOrCookiesNeverLoops(t *testing.T) {
	s := start(t, behindProxy+unverified, inline(closed, always)+page)
	const own = "Referer: https://a.test/a?b"
	resp := s.post("/a?b", "robots_continue=1", own, "Origin: https://a.test")
	require.Equal(t, "303 https://a.test/a?b", fmt.Sprint(resp.status, " ", resp.header.Get("Location")))
	assert.Equal(t, "403", s.statuses(chrome, "/a?b", opensPage()...), "someone else")
	assert.Equal(t, "200", s.statuses(chrome, "/a?b", opensPage(own)...))

	// So it is on an instance that did not see the click.
	assert.Contains(t, s.get(chrome, "/a?b", opensPage(own)...).body, `name="robots_continue" value="3"`)
	assert.Equal(t, "page", s.post("/a?b", "robots_continue=3", own, "Origin: https://a.test").body)

	// A proxy's Referrer-Policy can hide where the GET came from.
	assert.Equal(t, 303, s.post("/a?b", "robots_continue=1", own, "Origin: https://a.test").status)
	assert.Equal(t, "403", s.statuses(chrome, "/a?b", opensPage()...))
	assert.Equal(t, "page", s.post("/a?b", "robots_continue=1", own, "Origin: https://a.test").body)
}

func TestClickChangesNoOtherRequest(t *testing.T) {
	s := start(t, behindProxy+unverified, inline(closed, always)+"redir /moved http://other.test/ 307\nerror /fails 404\nhandle_errors {\nrespond {method}\n}\nrespond {header.Referer}")
	const own = "Referer: http://a.test/a"
	other := s.click("/a")
	cookie, err := http.ParseSetCookie(s.post("/a", "robots_continue=2", own, "Robots-Referer: http://b.test/").header.Get("Set-Cookie"))
	require.NoError(t, err)
	pass := "Cookie: " + cookie.Name + "=" + cookie.Value
	assert.Equal(t, "http://a.test/a", s.post("/a", "comment=1", own, pass).body)
	assert.Equal(t, "http://a.test/b", s.get(chrome, "/b", "Referer: http://a.test/b", pass).body)
	assert.Equal(t, "http://a.test/a", s.get(chrome, "/a", own, other).body)
	assert.Equal(t, "http://b.test/", s.get(chrome, "/a", own+"?", pass).body)
	assert.Equal(t, "http://a.test/a", s.get(chrome, "/a", own, pass).body)
	for address, want := range map[string]string{listed: "http://b.test/", unlisted: "http://a.test/a?"} {
		s.post("/a", "robots_continue=2", own, "Robots-Referer: http://b.test/", from(listed))
		assert.Equal(t, want, s.get(chrome, "/a", own+"?", from(address)).body, "without the cookie, it takes the same address")
	}
	assert.Equal(t, "GET", s.post("/fails", "robots_continue=3").body)
	assert.Equal(t, http.StatusSeeOther, s.post("/moved", "robots_continue=3").status, "or the click would be sent there")
}

func TestHeadersOfThePageAreFinal(t *testing.T) {
	s := newServer(t)
	s.write("page.html", "{{.Form}}")
	for _, deferred := range []string{"", "defer"} {
		for own, policy := range map[string]string{"": "^default-src 'none'; style", "page $DIR/page.html": "^$"} {
			s.load(behindProxy+unverified, inline(closed, "challenge {\nafter 0\n"+own+"\n}", "trap /trap/")+`header {
				Content-Security-Policy sandbox
				Content-Type text/plain
				Content-Disposition attachment
				Content-Encoding gzip
				Cache-Control public
				Strict-Transport-Security max-age=1
				`+deferred+"\n}\nheader -Set-Cookie\n"+page)
			for _, target := range []string{"/a", "/trap/"} {
				h := s.get(chrome, target, wantsPage, from(unlisted)).header
				assert.Regexp(t, policy, h.Get("Content-Security-Policy"))
				assert.Equal(t, "text/html; charset=utf-8 no-store max-age=1",
					h.Get("Content-Type")+" "+h.Get("Cache-Control")+" "+h.Get("Content-Disposition")+h.Get("Content-Encoding")+h.Get("Strict-Transport-Security"))
			}
			assert.Len(t, s.post("/a", "robots_continue=1").header.Values("Set-Cookie"), 1)
		}
	}
}

// The timeouts directive can put a writer like the server's own on top of a deferred header.
func TestRefusalIsFinalAmongTimeouts(t *testing.T) {
	s := newServer(t)
	for _, idle := range []string{"1m", "-1s"} {
		for _, deferred := range []string{"", "defer"} {
			s.load(unverified+"\nservers {\ntimeouts {\nwrite_idle "+idle+"\n}\n}",
				"route {\nheader {\nCache-Control public\nExpires 0\n"+deferred+"\n}\ntimeouts {\nwrite_timeout 1m\n}\n"+inline(closed)+page+"}")
			h := s.get(gptbot, "/a").header
			assert.Equal(t, "no-store", h.Get("Cache-Control")+h.Get("Expires"), "write_idle %s %s", idle, deferred)
		}
	}
}

func TestFilesOfAVisit(t *testing.T) {
	s := start(t, behindProxy+unverified, inline(private, always)+page)
	link := opensPage(from(unlisted))
	assert.Equal(t, "403 200 403", s.statuses(person, "/private/a.zip,/open,/private/a", link...))
	assert.Equal(t, "403", s.statuses(person, "/private/a.zip", opensPage(from(listed))...), "another address")
	assert.Equal(t, "403", s.statuses(person, "/private/a.zip", wantsPage, overHTTPS, "Sec-Fetch-Site: cross-site", from(unlisted)))
	assert.Equal(t, "200 200 200 200 200 200 200 403", s.statuses(person, strings.Repeat("/private/a.tar.gz,/private/b.PDF,/private/raw/a.go,", 2)+"/open,/private/a.zip", link...))
	for _, address := range []string{"203.0.113.71", "203.0.113.72"} {
		assert.Equal(t, "200 200 200 200 200 200 200", s.statuses(person, "/open"+strings.Repeat(",/private/a.zip", 6), opensPage("X-Real-Ip: "+address)...), "two people behind one proxy")
	}
}

func TestAddedLinesDoNotSplitACount(t *testing.T) {
	for i, options := range []string{"", "preset cgit", "preset cgit\ntrap /trap/"} {
		s := start(t, behindProxy+unverified, inline("User-agent: A\nDisallow: /\n\n"+closed, "challenge", options)+page)
		host, got := fmt.Sprintf("Host: %d.test", i), 0
		for _, path := range []string{"log/", "commit/", "diff/", "patch/", "tree/"} {
			got += s.flood("/r.git/"+path, 20, host)
		}
		assert.Equal(t, 30, got, options)
		line := map[bool]int{false: 5, true: 7}[strings.Contains(options, "trap")]
		assert.Equal(t, "Disallow: /", strings.Split(s.get(person, "/robots.txt").body, "\n")[line-1])
		assert.Contains(t, s.get(chrome, "/r.git/log/", wantsPage, host).body, fmt.Sprintf("<code>Disallow: /</code> (line %d ", line))
	}
}

func TestZoneCountsAsOne(t *testing.T) {
	site := inline(private, "challenge", "zone farm") + page
	s := start(t, behindProxy+unverified, "http://a.test:$PORT {\n"+site+"}\nhttp://b.test:$PORT {\n"+site+"}\nhttp://c.test:$PORT {\n"+inline(private, "challenge")+page+"}")
	assert.Equal(t, []int{20, 10, 0, 20},
		[]int{s.flood("/private/", 20), s.flood("/private/", 20, "Host: b.test"), s.flood("/private/", 5), s.flood("/private/", 20, "Host: c.test")})
	var lines []string
	for _, l := range s.status().Lines {
		lines = append(lines, fmt.Sprint(l.Site, " ", l.Shown, l.Crawled))
	}
	assert.Equal(t, []string{"b.test 10 true", "a.test 5 true"}, lines)
}

func TestPageIsCompressedByAnEarlierHandler(t *testing.T) {
	s := start(t, unverified, "encode gzip\nheader -Server\nhandle {\n"+inline(closed, always)+page+"}")
	resp := s.get(chrome, "/a", wantsPage, "Accept-Encoding: gzip")
	assert.Equal(t, strings.HasPrefix(resp.body, "\x1f\x8b"), resp.header.Get("Content-Encoding") == "gzip")
}
