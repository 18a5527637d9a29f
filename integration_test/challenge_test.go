package integration

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
)

const (
	chrome    = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/143.0.0.0 Safari/537.36"
	wantsPage = "Accept: text/html,application/xhtml+xml,*/*;q=0.8"
	overHTTPS = "X-Forwarded-Proto: https"
	always    = "challenge {\nafter 0\n}"
	htmlPage  = "header Content-Type text/html\n" + page
)

// post sends a form.
func (s *server) post(target, form string, headers ...string) response {
	s.t.Helper()
	r, err := http.NewRequest(http.MethodPost, "http://"+s.address+target, strings.NewReader(form))
	require.NoError(s.t, err)
	r.Host, r.Header = "a.test", http.Header{"User-Agent": {chrome}, "Content-Type": {"application/x-www-form-urlencoded"}, "Accept": {"text/html"}}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	r.Host = cmp.Or(r.Header.Get("Host"), r.Host)
	resp, err := s.send(r)
	require.NoError(s.t, err)
	return resp
}

// click presses the button, and returns the Cookie header that a browser would then send.
func (s *server) click(target string) string {
	s.t.Helper()
	cookie, err := http.ParseSetCookie(s.post(target, "robots_continue=1").header.Get("Set-Cookie"))
	require.NoError(s.t, err)
	return "Cookie: " + cookie.Name + "=" + cookie.Value
}

// flood asks for n different pages below a path, each from an address of its own,
// and returns how many it got.
func (s *server) flood(path string, n int, headers ...string) (got int) {
	for i := range n {
		if s.get(chrome, fmt.Sprint(path, i), append(headers, wantsPage, from(fmt.Sprintf("2001:db8:%x::1", i)))...).status == 200 {
			got++
		}
	}
	return got
}

func TestChallengeOfACrawledLine(t *testing.T) {
	events.seen = nil
	global := behindProxy + unverified + "events {\non robots_crawl_begin record\n}"
	s := start(t, global, accessLog+inline(private+"Disallow: /login\nDisallow: /*?", "challenge {\nexcept /private/callback\n}", "contact <me>")+page)
	for i := range 1000 {
		target := []string{"/private/cart", fmt.Sprint("/private/cart?fbclid=", i)}[i%2]
		resp := s.get(chrome, target, wantsPage, from(fmt.Sprintf("2001:db8:%x::1", i)))
		require.Equal(t, "page", resp.body, "a thousand people on one page")
		require.Empty(t, resp.header.Get("Set-Cookie")+resp.header.Get("Cache-Control"))
	}
	assert.EqualValues(t, "not_crawled", s.check(`{"url":"http://a.test/private/a","user_agent":"`+chrome+`"}`).Reason)
	assert.Equal(t, 100, s.flood("/private/callback", 100))
	assert.Equal(t, 29, s.flood("/private/", 200), "the cart was the first of thirty")
	assert.Equal(t, "403 200 200 200", s.statuses(chrome, "/private/cart,/login,/open,/", wantsPage))

	shown := s.get(chrome, "/private/a", wantsPage, "Accept-Language: tlh, de-AT;q=0.8, en;q=0.5")
	assert.Equal(t, "no-store noindex", shown.header.Get("Cache-Control")+" "+shown.header.Get("X-Robots-Tag"))
	assert.Contains(t, shown.body, `<html lang="de"`)
	assert.Contains(t, shown.body, "<code>Disallow: /private/</code> (line 2 of /robots.txt)")
	assert.Contains(t, shown.body, "&lt;me&gt;")
	assert.Equal(t, "200", s.statuses(chrome, "/private/b", wantsPage, s.click("/private/a")))

	result := s.check(`{"url":"http://a.test/private/a","user_agent":"` + chrome + `"}`)
	assert.Equal(t, "challenge no_pass 2 403", fmt.Sprint(result.Verdict, " ", result.Reason, " ", result.Line, " ", result.Status))
	assert.Equal(t, []challenge.LineStatus{{Site: "*", Rule: "Disallow: /private/", Line: 2, Crawled: true, Shown: 173, Clicks: 1}}, s.status().Lines)
	assert.Contains(t, s.metrics(), "\n"+`caddy_robots_challenge_pages_total{rule="Disallow: /private/",site="*"} 173`+"\n")
	eventually(t, func() bool {
		events.Lock()
		defer events.Unlock()
		return len(events.seen) == 1 && len(s.logged("access.log", `"verdict":"challenge","reason":"no_pass","rule":"Disallow: /private/","line":2,"enforced":true`)) == 173
	})
	assert.Len(t, s.logged("caddy.log", "a crawl has begun"), 1)
}

func TestWhatIsAPageRequest(t *testing.T) {
	const oldSafari = "Mozilla/5.0 (iPhone; CPU iPhone OS 15_8 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/15.6 Mobile/15E148 Safari/604.1"
	s := start(t, ownRanges, inline(closed+"User-agent: Googlebot\nAllow: /", always, "exempt path /exempt")+page)
	own := "Referer: https://a.test/"
	for _, tt := range []struct {
		want, userAgent, target string
		headers                 []string
	}{
		{"403", chrome, "/a", []string{"Sec-Fetch-Dest: document", "Range: bytes=0-"}},
		{"403", chrome, "HEAD /a", nil},
		{"403", chrome, "/?s=a", nil},
		{"403", chrome, "/a", []string{"Accept: */*", own, overHTTPS}},
		{"403", chrome, "/a.png", []string{"Accept: */*", overHTTPS}},
		{"403", chrome, "/a", []string{"Accept: */*", "Referer: http://b.test/"}},
		{"403", chrome, "/a", []string{wantsPage, "Sec-Fetch-Site: none", "Sec-Fetch-Mode: navigate", "Sec-Fetch-Dest: empty"}},
		{"403", chrome, "/a", []string{wantsPage, "Sec-Fetch-Mode: cors"}}, // Node.js
		{"403", person + " Zen/1.0", "/a", []string{wantsPage, "Upgrade-Insecure-Requests: 1"}},
		{"403", "Rare/1.0", "/a", []string{wantsPage, "Accept-Language: en"}},
		{"200", "Acme/1.0", "/a", []string{wantsPage}},
		{"200", "Mozilla/5.0 (compatible; Acme/1.0)", "/a", []string{wantsPage}},
		{"200", "Mozilla/5.0 (Android) Nextcloud-android/3.30.0", "/a", nil},
		{"200", chrome + " Acme/1.0 (checks links)", "/a", []string{wantsPage, overHTTPS}},
		{"200", chrome, "/a", []string{wantsPage, "Sec-Fetch-Site: same-origin", "Sec-Fetch-Mode: same-origin", "Sec-Fetch-Dest: empty"}},
		{"403", "Lynx/2.9.0 libwww-FM/2.14", "/a", []string{wantsPage}},
		{"403", "", "/a", []string{wantsPage}},
		{"200 200 200 200 200", chrome, "/,/robots.txt,/.well-known/a,/exempt,POST /a", []string{wantsPage}},
		{"200", chrome, "/a", []string{wantsPage, "Authorization: Basic eDp5"}},
		{"200", chrome, "/a", []string{wantsPage, "Sec-Fetch-Dest: iframe"}},
		{"200", chrome, "/a", []string{wantsPage, "Sec-Fetch-Dest: document", "Sec-Purpose: prefetch"}},
		{"200", chrome, "/a", []string{wantsPage, "X-Requested-With: XMLHttpRequest"}},
		{"200", chrome, "/a", []string{"Range: bytes=0-", overHTTPS}},
		{"200", chrome, "/a", []string{"Sec-WebSocket-Version: 13", overHTTPS}},
		{"200", chrome, "/a", []string{"Accept: image/avif,*/*", overHTTPS}},
		{"200", person + " Thunderbird/128.0", "/feed", []string{"Accept: application/atom+xml,application/rss+xml;q=0.9,*/*;q=0.1", overHTTPS}},
		{"200", chrome, "/a", []string{"Accept: */*", own}},
		{"200", chrome, "/a.js", []string{"Accept: */*"}},
		{"200", oldSafari, "/a", []string{"Accept: */*", own, overHTTPS}},
		{"200", "curl/8", "/a", []string{wantsPage}},
		{"200", "Dart/3.5 (dart:io)", "/a", nil},
		{"200", googlebot, "/a", []string{wantsPage, from(listed)}},
		{"403", googlebot, "/a", []string{wantsPage, from(unlisted)}}, // an impostor gets no more than * allows
	} {
		assert.Equal(t, tt.want, s.statuses(tt.userAgent, tt.target, tt.headers...), "%+v", tt)
	}
}

func TestClick(t *testing.T) {
	var saw []string
	b := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		saw = append(saw, r.Method+" "+r.RequestURI+" "+r.PostFormValue("robots_continue")+r.PostFormValue("comment"))
		w.Header().Set("Cache-Control", "public")
	})
	s := start(t, behindProxy+unverified, inline(closed, "challenge {\nafter 0\npass_for 1h\n}")+b.proxy())
	resp := s.post("/robots?a=%2F&b", "robots_continue=1", overHTTPS)
	assert.Regexp(t, `^robots_pass=1\.[\w-]{48}; Path=/; Expires=.+; Max-Age=3600; HttpOnly; Secure; SameSite=Lax$`, resp.header.Get("Set-Cookie"))
	assert.Equal(t, []string{"no-store"}, resp.header.Values("Cache-Control"))
	assert.NotContains(t, s.post("//evil.test/", "robots_continue=1").header.Get("Set-Cookie"), "Secure", "it would not hold over HTTP")
	assert.Equal(t, 204, s.post("/robots", "robots_continue=2", "Referer: http://a.test/robots").status)
	assert.Equal(t, 202, s.post("/robots", "robots_continue=2").status)
	assert.Equal(t, 403, s.post("/robots", "robots_continue=1", "User-Agent: "+gptbot).status, "a bot stays bound")
	s.post("/robots", "comment=123456789")
	assert.Equal(t, []string{"GET /robots?a=%2F&b ", "POST /robots 123456789"}, saw, "a form of the same length keeps its input")

	pass := s.click("/a")
	forged := pass[:len(pass)-4] + "AAAA"
	eventually(t, func() bool { return s.get(chrome, "/a", forged).status == 403 }) // once the key has loaded
	for _, cookie := range []string{pass[:len(pass)-1], pass + "A", strings.Replace(pass, "=1.", "=2.", 1), "Cookie: robots_pass=1." + strings.Repeat("A", 10_000), "Cookie: ;=;robots_pass"} {
		assert.Equal(t, "403", s.statuses(chrome, "/a", cookie))
	}
	assert.Equal(t, "403", s.statuses(chrome, "/a", pass, "Host: b.test"))
	assert.Equal(t, "200", s.statuses(chrome, "/a", forged+"; a=\"; "+strings.TrimPrefix(pass, "Cookie: ")))
	assert.InDelta(t, 145, s.flood("/", 400, pass), 35, "a pass is good for 120 pages, less those above, and one more each second")
}

func TestPassHolds(t *testing.T) {
	site := inline(closed, always) + page
	holds := func(s *server, pass string) {
		t.Helper()
		eventually(t, func() bool { return s.get(chrome, "/a", pass[:len(pass)-4]+"AAAA").status == 403 })
		assert.Equal(t, "200", s.statuses(person, "/a", pass, from("2001:db8::7")))
	}
	s := start(t, behindProxy+unverified, site)
	keys := filepath.Join(s.dir, "storage/robots/v1/keys.json")
	pass := s.click("/a")
	holds(s, pass)
	s.load(behindProxy+unverified, site+"\n")
	holds(s, pass)
	require.NoError(t, caddy.Stop())
	s.load(behindProxy+unverified, site)
	holds(s, pass)

	other := newServer(t)
	require.NoError(t, os.Symlink(filepath.Join(s.dir, "storage"), filepath.Join(other.dir, "storage")))
	other.runProcess(unverified, site)
	holds(other, pass)
	stored := decode[struct{ Keys []string }](t, corpus.ReadFile(t, keys))
	assert.Empty(t, s.logged("caddy.log", stored.Keys[0]))

	for _, shared := range []string{"secret {env.SECRET}", "redis redis://" + testenv.StartRedis(t).Address} {
		first, second := newServer(t), newServer(t)
		for _, s := range []*server{first, second} {
			s.runProcess("robots {\nverify off\n"+shared+"\n}", site, "SECRET=a-secret-that-is-long-enough")
			holds(s, s.click("/a"))
		}
		holds(second, first.click("/a"))
		holds(first, second.click("/a"))
		assert.Empty(t, first.logged("caddy.log", "long-enough"))
	}
}

func TestKeyThatCannotBeStored(t *testing.T) {
	s := newServer(t)
	s.write("storage/robots/v1", "a file where a directory is needed")
	s.load(unverified, inline(closed, always)+page)
	eventually(t, func() bool { return len(s.logged("caddy.log", "cannot be stored or shared")) == 1 })
	assert.Equal(t, "403 200", s.statuses(chrome, "/a")+" "+s.statuses(chrome, "/a", s.click("/a")))
	assert.ErrorContains(t, s.tryLoad("robots {\nsecret {env.UNSET_SECRET}\n}", inline(closed, always)), "secret is empty")
}

func TestChallengeInReportMode(t *testing.T) {
	s := start(t, behindProxy+unverified, inline(private, "challenge {\nafter 2\nmode report\n}")+"header Content-Type text/html\n"+
		"respond `{http.robots.verdict} {http.robots.reason} {http.robots.enforced}`")
	assert.Equal(t, 40, s.flood("/private/", 40))
	assert.Equal(t, "challenge no_pass false", s.get(chrome, "/private/a").body)
	for i := range 31 {
		s.get("curl/8", fmt.Sprint("/private/", i), from(unlisted))
	}
	assert.Equal(t, "block crawling false", s.get("curl/8", "/private/a", from(unlisted)).body)
	assert.Equal(t, "403", s.statuses(gptbot, "/private/"))
}

func TestLineThatPeopleClickOn(t *testing.T) {
	s := start(t, unverified, inline("User-agent: *\nDisallow: /checkout/", always)+page)
	for i := range 20 {
		s.get(chrome, fmt.Sprint("/checkout/", i))
		s.click(fmt.Sprint("/checkout/", i))
	}
	eventually(t, func() bool { return len(s.logged("caddy.log", `add \"except /checkout/\"`)) == 1 })
}

func TestCrawlingPrograms(t *testing.T) {
	s := start(t, behindProxy+unverified, inline(private, "challenge", "trap /trap/")+
		"@data path *.json\nheader @data Content-Type application/json\n@page not path *.json\nheader @page Content-Type text/html\n"+
		"respond /private/missing* 404\n"+page)
	served := func(userAgent, pattern string, headers ...string) (n int) {
		for i := range 50 {
			if s.get(userAgent, fmt.Sprintf(pattern, i), headers...).status != 403 {
				n++
			}
		}
		return n
	}
	office := from(unlisted)
	assert.Equal(t, 50, served("python-requests/2", "/private/%d.json", office))
	assert.Equal(t, 50, served("python-requests/2", "/private/missing%d", office))
	assert.Equal(t, 50, served("python-requests/2", "/open/%d", office))
	assert.Equal(t, 50, served("python-requests/2", "/private/%d", office, "Authorization: Bearer a"))
	assert.Equal(t, 50, served("python-requests/2", "/private/%d", from("10.0.0.1")))
	assert.Equal(t, 31, served("python-requests/2", "/private/%d", office))
	assert.Contains(t, s.get("python-requests/3", "/private/a.json", office).body, "ten minutes it may not fetch this: Disallow: /private/ (line 3 ")
	assert.Equal(t, "200 200", s.statuses("python-requests/2", "/open,POST /private/a", office))
	assert.Equal(t, 50, served("git/2.43.0", "/private/%d.json", office))
	assert.Equal(t, 1, served("Acme/1", "/private/%d", office), "another name at the address")
	assert.Equal(t, 31, served("", "/private/%d", from("203.0.113.2")))
	assert.Equal(t, 50, served("Feedly/1.0", "/private/%d", from("203.0.113.3")))

	assert.Equal(t, "403 403 200", s.statuses("curl/8", "/trap/,/private/a,/open", from("203.0.113.4")))
	assert.Zero(t, s.bans().Total)
}

func TestOwnersPage(t *testing.T) {
	s := newServer(t)
	site := inline(closed, "challenge {\nafter 0\npage $DIR/page.html\n}", "trap /trap/") + page
	assert.ErrorContains(t, s.tryLoad("", site), "no such file")
	for template, cause := range map[string]string{
		"\n{{.Form": "page.html:2", "{{.From}}": "can't evaluate field From", "<p>Go away": "no button", "{{if .Ban}}{{.Form}}{{end}}": "no button", "<!-- {{.Form}} -->": "no button",
	} {
		s.write("page.html", template)
		assert.ErrorContains(t, s.tryLoad("", site), cause, template)
	}
	s.write("page.html", "\ufeff<h1>Shop: {{.Title}}</h1>\r\n{{.Form}}")
	s.load(behindProxy+unverified, site)
	assert.Contains(t, s.get(chrome, "/a", "Accept-Language: ja").body, "<h1>Shop: ワンクリック")
	assert.Contains(t, s.get(chrome, "/trap/", from(unlisted)).body, `<h1>Shop: One click to continue</h1>`)
}

func TestPersonDoesNotWaitForRules(t *testing.T) {
	b := startBackend(t, hang)
	s := start(t, unverified, "robots {\n"+always+"\n}\n"+b.proxy())
	assert.Equal(t, "200", s.statuses(chrome, "/private/a"))
	eventually(t, func() bool { return len(b.saw("/robots.txt")) == 1 })
	assert.Empty(t, s.status().Sites[0].Problem, "the fetch is still under way")
}
