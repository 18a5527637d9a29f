package integration

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

// The site answers /robots.txt, and the module only adds to that.

const ccbotLines = "# Added by caddy-robots: disallow\nUser-agent: CCBot\nDisallow: /\n"

func TestWhatIsServedForEachAnswer(t *testing.T) {
	const elsewhere = "https://cdn.example/robots.txt"
	b := startBackend(t, nil)
	s := start(t, unverified, block("disallow CCBot")+"encode gzip {\nminimum_length 1\n}\n"+b.proxy())
	for name, tt := range map[string]struct {
		robots       http.HandlerFunc
		status       int
		body, caches string
	}{
		"file":      {answer(200, private, "Cache-Control: private", `Etag: "own"`), 200, private + "\n" + ccbotLines, "private"},
		"gzip":      {answer(200, testenv.Gzip(private), "Content-Encoding: gzip"), 200, private + "\n" + ccbotLines, ""},
		"redirect":  {redirects(2, answer(200, private)), 200, private + "\n" + ccbotLines, "no-store"},
		"404":       {answer(404, closed, "Cache-Control: max-age=9"), 200, ccbotLines, "max-age=9"},
		"page":      {answer(200, padded("<html>", 300<<10), "Content-Type: text/html"), 200, ccbotLines, ""},
		"400":       {answer(400, closed), 200, ccbotLines, "no-store"},
		"403":       {answer(403, closed, "Cache-Control: max-age=9"), 200, ccbotLines, "no-store"},
		"elsewhere": {answer(301, "moved", "Location: "+elsewhere), 301, "moved", ""},
		"429":       {answer(429, "later"), 429, "later", "no-store"},
		"503":       {answer(503, "down"), 503, "down", "no-store"},
		"too large": {answer(200, padded(private, 5<<20)), 200, padded(private, 5<<20), "no-store"},
	} {
		b.set(tt.robots)
		host := "Host: " + strings.ReplaceAll(name, " ", "-") + ".test"
		resp := s.get(gptbot, "/robots.txt", host, "Accept-Encoding: gzip", `If-None-Match: "own"`)
		assert.Equal(t, tt.status, resp.status, name)
		assert.True(t, tt.body == resp.body, "%s: %.200s", name, resp.body)
		assert.Equal(t, tt.caches, resp.header.Get("Cache-Control"), name)
		assert.Equal(t, tt.status == 301, resp.header.Get("Location") == elsewhere, name)
		if strings.HasSuffix(tt.body, ccbotLines) {
			assert.Equal(t, "text/plain; charset=utf-8", resp.header.Get("Content-Type"), name)
			assert.Equal(t, "304", s.statuses(gptbot, "/robots.txt", host, "If-None-Match: "+resp.header.Get("Etag")), name)
			head := s.get(gptbot, "HEAD /robots.txt", host)
			assert.Equal(t, fmt.Sprint(len(tt.body)), head.header.Get("Content-Length"), name)
		}
	}
}

func TestLinesAreAddedToWhatErrorRoutesAnswer(t *testing.T) {
	s := newServer(t)
	s.write("www/404.html", "<html>")
	for i, tt := range [][2]string{
		{"", ccbotLines},
		{"handle_errors {\nrewrite /404.html\nfile_server\n}", ccbotLines},
		{"handle_errors {\nrespond /robots.txt `" + private + "` 200\n}", private + "\n" + ccbotLines},
	} {
		s.load(unverified, accessLog+block("disallow CCBot")+"root $DIR/www\nrewrite /robots.txt /gone.txt\nfile_server\n"+tt[0])
		resp := s.get(person, "/robots.txt", fmt.Sprintf("Host: %d.test", i))
		assert.Equal(t, 200, resp.status)
		assert.Equal(t, tt[1], resp.body)
		eventually(t, func() bool { return len(s.logged("access.log", person)) == i+1 })
	}
}

func TestAddedLinesBindWhateverTheSiteAnswers(t *testing.T) {
	b := startBackend(t, nil)
	s := start(t, ownRanges, block("disallow CCBot", "trap /trap/", "for * {\ndisallow /costly/\n}", always)+b.proxy())
	for i, robots := range []http.HandlerFunc{answer(400, ""), answer(401, ""), answer(403, ""), answer(302, "", "Location: https://login.example/")} {
		b.set(robots)
		host := fmt.Sprintf("Host: %d.test", i)
		assert.Equal(t, "403 200 403", s.statuses("CCBot/2.0", "/", host)+" "+s.statuses(gptbot, "/,/costly/", host), i)
		assert.Equal(t, "200 403", s.statuses(chrome, "/,/costly/", host, wantsPage), i)
		assert.Equal(t, "403 403", s.statuses(person, "/trap/,/", host, from(unlisted)), i)
		assert.Equal(t, i == 3, s.google("/costly/", host) == "200", "only a redirect keeps the lines from it")
	}
}

func TestNamingABotOverrulesItsGroup(t *testing.T) {
	s := newServer(t)
	for group, want := range map[string]string{
		"Disallow: /private/":                   "403 403 403",
		"Crawl-delay: 1":                        "403 403 403",
		"Allow: /":                              "403 403 403",
		"Allow: /\nAllow: /a":                   "403 200 200",
		"Allow: /*\nAllow: /a\nDisallow: /a/b":  "403 200 403",
		"Allow: /$\nAllow: /a/b\nDisallow: /a/": "200 403 200",
	} {
		owner := "User-agent: GPTBot\nUser-agent: CCBot\n" + group + "\n"
		s.load(unverified, inline(owner)+page)
		spared := s.statuses("CCBot/2.0", "/")
		s.load(unverified, inline(owner, "disallow ai_training GPTBot", "crawl_delay {\nmode report\n}")+page)
		assert.Equal(t, want, s.statuses(gptbot, "/,/a,/a/b"), group)
		assert.Equal(t, spared, s.statuses("CCBot/2.0", "/"), "a category spares it")
		assert.True(t, strings.HasPrefix(s.get(person, "/robots.txt").body, owner))
	}
}

func TestFileThatDiffersEachTimeIsRenewed(t *testing.T) {
	parallel(t)
	changing := func(rules string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "%sDisallow: /%d/\n", rules, time.Now().UnixNano())
		}
	}
	b := startBackend(t, changing(private))
	s := start(t, behindProxy+unverified, block(eachRequest)+b.proxy())
	assert.Equal(t, "200", s.statuses(gptbot, "/", from(listed)))
	b.set(changing(closed))
	assert.Equal(t, "403", s.statuses(gptbot, "/", from(unlisted)))
}

func TestFileThatIsNoRobotsTxt(t *testing.T) {
	parallel(t)
	site := block("file $DIR/robots.txt") + page
	s := newServer(t)
	s.write("robots.txt", closed)
	s.load(unverified, site)
	for content, cause := range map[string]string{
		"<!doctype html>\n<pre>\nUser-Agent: curl\n": "line 1 begins a web page",
		private + strings.Repeat("\x00", 99):         "line 3 is not text",
		testenv.Gzip(private):                        "line 1 is not text",
	} {
		s.write("robots.txt", content)
		eventually(t, func() bool { return strings.Contains(s.status().Sites[0].Problem, "robots.txt: "+cause) })
		assert.Equal(t, "403", s.statuses(gptbot, "/"), cause)
		out, err := s.validate("", site)
		assert.Error(t, err)
		assert.Contains(t, out, "robots.txt: "+cause)
		assert.Error(t, exec.Command("caddy", "robots", "lint", filepath.Join(s.dir, "robots.txt")).Run(), cause)
	}
	assert.Len(t, s.logged("caddy.log", "its last good copy stays"), 1)

	s.write("robots.txt", "")
	eventually(t, func() bool { return len(s.logged("caddy.log", "has become empty")) == 1 })
	assert.Equal(t, "200", s.statuses(gptbot, "/"))
}

func TestPrivateFileStaysPrivate(t *testing.T) {
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	require.NoError(t, err)
	const login = "Authorization: Basic bWU6c2VjcmV0" // me:secret
	outside := "@outside not client_ip " + listed + "\n"
	b, s := startBackend(t, nil), newServer(t)
	for i, tt := range []struct {
		gate, insider string
		robots        http.HandlerFunc
	}{
		{outside + "respond @outside 403", from(listed), answer(200, private)},
		{outside + "basic_auth @outside {\nme " + string(hash) + "\n}", from(listed), answer(200, private)},
		{"basic_auth {\nme " + string(hash) + "\n}", login, answer(200, private)},
		{"basic_auth /moved/* {\nme " + string(hash) + "\n}", login, redirects(1, answer(200, private))},
	} {
		b.set(tt.robots)
		s.load(behindProxy+unverified, block("disallow CCBot")+tt.gate+"\n"+b.proxy())
		host := fmt.Sprintf("Host: %d.test", i)
		assert.Equal(t, private+"\n"+ccbotLines, s.get(gptbot, "/robots.txt", host, tt.insider).body, tt.gate)
		resp := s.get(gptbot, "/robots.txt", host, from(unlisted))
		assert.Equal(t, ccbotLines, resp.body, tt.gate)
		assert.Equal(t, "no-store", resp.header.Get("Cache-Control"), tt.gate)
	}
}

func TestOneClientsHostStaysItsOwn(t *testing.T) {
	b := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%sSitemap: http://%s/sitemap.xml\n", private, r.Host)
	})
	s := start(t, unverified, block("disallow CCBot")+b.proxy())
	assert.Equal(t, "403 200", s.statuses(gptbot, "/private/,/robots.txt", "Host: a.test:6666"))
	assert.Equal(t, private+"Sitemap: http://a.test/sitemap.xml\n\n"+ccbotLines, s.get(googlebot, "/robots.txt").body)
}

func TestOwnFetchesTripNoHealthCheck(t *testing.T) {
	b := startBackend(t, answer(500, ""))
	s := start(t, behindProxy+unverified, block(eachRequest, always)+"reverse_proxy "+b.address+" {\nfail_duration 1h\nunhealthy_status 5xx\n}")
	for i := range 20 {
		address := from(fmt.Sprint("203.0.113.", i))
		assert.Equal(t, "200 200", s.statuses(gptbot, "/private/", address)+" "+s.statuses(person, "/", address))
		s.check(`{"url":"http://a.test/","agent":"GPTBot"}`)
	}
	assert.Len(t, b.saw("/robots.txt"), 1)
	assert.Contains(t, s.status().Sites[0].Advice, "request it once")

	b.set(answer(200, private))
	s.get(person, "/robots.txt")
	assert.Equal(t, "403", s.statuses(gptbot, "/private/"))

	b.set(answer(500, ""))
	assert.Equal(t, "500 503", s.statuses(person, "/robots.txt,/"), "a client's request counts, as it does without the module")

	s.load(unverified, "robots\nerror 500")
	s.get(gptbot, "/", "Host: b.test")
	s.load(unverified, "robots\nrespond `"+private+"`")
	assert.Equal(t, "403", s.statuses(gptbot, "/private/", "Host: b.test"), "a reload ends the wait too")
}

func TestOwnFetchesInOtherProxies(t *testing.T) {
	b := startBackend(t, answer(200, closed))
	s := start(t, unverified, "robots\nreverse_proxy "+testenv.FreeAddress(t)+" "+b.address+" {\nlb_policy first\nlb_retries 1\nfail_duration 1h\n}")
	assert.Equal(t, "403", s.statuses(gptbot, "/"), "a fetch fails over")

	nested := "handle_response {\nreverse_proxy " + startBackend(t, answer(500, "")).address + " {\nfail_duration 1h\nunhealthy_status 5xx\n}\n}\n"
	for i, site := range []string{"reverse_proxy " + b.address + " {\n" + nested + "}", "intercept {\n" + nested + "}\n" + page} {
		s.load(unverified, "robots\n"+site)
		host := fmt.Sprintf("Host: %d.test", i)
		assert.Equal(t, "200 200", s.statuses(gptbot, "/", host)+" "+s.statuses(person, "/", host), site)
	}
}

func TestThousandHostsStayCached(t *testing.T) {
	testenv.Slow(t)
	parallel(t)
	var list strings.Builder
	for i := 0; list.Len() < 24<<10; i++ {
		fmt.Fprintf(&list, "User-agent: Listed%dBot\n%s\n\n", i, []string{"Disallow: /", "Crawl-delay: 1"}[i%2])
	}
	b := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "User-agent: *\nDisallow: /%s/\nSitemap: https://%[1]s/map.xml\n", r.Host)
	})
	s := newServer(t)
	s.write("list.txt", list.String())
	s.load(unverified, block("refresh 1h", "preset mediawiki", "include $DIR/list.txt", "disallow ai_training", "trap /trap/",
		"for GPTBot {\nallow /blog/\n}", "for seo {\ncrawl_delay 1s\n}")+b.proxy())
	for range 2 {
		for i := range 1000 {
			require.Equal(t, "403", s.statuses("Listed1Bot/1", "/w/index.php?action=history", fmt.Sprintf("Host: %d.test", i)))
		}
	}
	assert.Equal(t, 1000, len(b.saw("/robots.txt")))
}

func TestRedirectLeadsToNoPrivateServer(t *testing.T) {
	_, internal, _ := strings.Cut(testenv.FreeAddress(t), ":")
	b := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/robots.txt" {
			http.Redirect(w, r, "http://"+r.Host+"/static/robots.txt", http.StatusFound)
		} else {
			fmt.Fprint(w, private)
		}
	})
	s := start(t, unverified, "http://a.test:$PORT {\n"+block("disallow CCBot")+b.proxy()+"}\nhttp://a.test:"+internal+" {\nrespond `"+closed+"`\n}")
	assert.Equal(t, private+"\n"+ccbotLines, s.get(gptbot, "/robots.txt", "Host: a.test:"+internal).body)
	assert.Equal(t, "200", s.statuses(gptbot, "/"))

	s.load(unverified, "http://a.test:$PORT {\n"+block("disallow CCBot")+"redir https://www.a.test{uri}\n}")
	assert.Equal(t, "302", s.statuses(gptbot, "/robots.txt"), "that host is not this Caddy's")
}

func TestErrorKeepsItsHeaders(t *testing.T) {
	s := start(t, unverified, block("disallow CCBot")+"handle {\nheader Retry-After 5\nerror 503\n}")
	resp := s.get(googlebot, "/robots.txt")
	assert.Equal(t, "503 5 no-store", fmt.Sprint(resp.status, " ", resp.header.Get("Retry-After"), " ", resp.header.Get("Cache-Control")))
}

func TestMadeUpPortPausesNoFetchForOthers(t *testing.T) {
	b := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "a.test" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprint(w, private)
	})
	s := start(t, unverified, "robots\n"+b.proxy())
	assert.Equal(t, "200 200", s.statuses(gptbot, "/private/", "Host: a.test:6666")+" "+s.statuses(gptbot, "/private/", "Host: a.test:6667"))
	assert.Equal(t, "403", s.statuses(gptbot, "/private/"))
	assert.Len(t, b.saw("/robots.txt"), 2)
}
