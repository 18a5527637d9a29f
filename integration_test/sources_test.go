package integration

import (
	"fmt"
	"net"
	"net/http"
	"net/http/fcgi"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
)

// padded returns rules in a file of exactly size bytes.
func padded(rules string, size int) string { return rules + strings.Repeat("#", size-len(rules)) }

func TestFile(t *testing.T) {
	const site = "robots {\nfile $DIR/robots.txt\n}\n" + page
	s := newServer(t)
	link := filepath.Join(s.dir, "robots.txt")
	assert.ErrorContains(t, s.tryLoad("", site), "robots.txt: no such file")
	s.write("robots.txt", padded(private, 4<<20+1))
	assert.ErrorContains(t, s.tryLoad("", site), "4194305 bytes, and the limit is 4 MiB")
	s.write("robots.txt", padded(private, 4<<20))
	s.load("", site)
	assert.Len(t, s.logged("caddy.log", "over 500 KiB"), 1)
	assert.Equal(t, "200 403", s.statuses(gptbot, "/,/private/"))

	s.write("robots.txt", "\xff\xfe"+strings.Join(strings.Split(closed, ""), "\x00")+"\x00")
	eventually(t, func() bool { return s.get(gptbot, "/").status == 403 })
	assert.Equal(t, closed, s.get(person, "/robots.txt").body, "UTF-16 is served as UTF-8")

	require.NoError(t, os.Remove(link))
	eventually(t, func() bool { return strings.Contains(s.metrics(), link+`"} 0`) })
	assert.Equal(t, "403 200", s.statuses(gptbot, "/,/robots.txt"))

	for i, rules := range []string{private, closed} {
		s.write(strconv.Itoa(i), rules)
		require.NoError(t, os.Symlink(strconv.Itoa(i), link+".new"))
		require.NoError(t, os.Rename(link+".new", link))
		eventually(t, func() bool { return s.get(person, "/robots.txt").body == rules })
	}
	assert.Len(t, s.logged("caddy.log", "its last good copy stays"), 1)
}

func TestOwnFileFromEachKindOfSite(t *testing.T) {
	b := startBackend(t, answer(200, private, "X-Own: yes"))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() { _ = fcgi.Serve(listener, b) }() // until the listener closes
	s := newServer(t)
	s.write("www/robots.txt", private)
	s.write("www/index.html", "page")
	s.write("php/index.php", "")
	for i, site := range []string{
		"root $DIR/www\ntry_files {path} /index.html\nheader X-Own yes\nfile_server",
		b.proxy(),
		"root $DIR/php\nphp_fastcgi " + listener.Addr().String(),
	} {
		s.load("", "robots\n"+site)
		host := fmt.Sprintf("Host: %d.test", i)
		assert.Equal(t, "200 403", s.statuses(gptbot, "/a,/private/a", host), site)
		assert.Equal(t, "yes", s.get(gptbot, "/robots.txt", host).header.Get("X-Own"), site)
	}
}

func TestOwnFileIsFetchedOnceForEachHost(t *testing.T) {
	b := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "User-agent: *\nDisallow: /", r.Host[:len("a.test")])
	})
	s := start(t, "", "robots {\nrefresh 1h\n}\n"+b.proxy())
	s.get(person, "/")
	require.Empty(t, b.saw("/robots.txt"), "a person sets off no fetch")
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() {
			resp, _ := s.try(gptbot, "/a.test", fmt.Sprint("Host: A.test:", i+1), "Cookie: a=b", "Range: bytes=0-1")
			assert.Equal(t, 403, resp.status)
		})
	}
	wg.Wait()
	s.load("", "robots {\nrefresh 2h\n}\n"+b.proxy())
	assert.Equal(t, "403", s.statuses(gptbot, "/a.test"))
	fetches := b.saw("/robots.txt")
	require.Len(t, fetches, 1)
	assert.Empty(t, fetches[0].Header.Get("Cookie")+fetches[0].Header.Get("Range"))
	assert.Equal(t, "200 403", s.statuses(gptbot, "/a.test,/b.test", "Host: b.test"))
}

func TestOwnFileOverTLS(t *testing.T) {
	b := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "User-agent: *\nDisallow: /", r.Header.Get("X-Forwarded-Proto"), "$")
	})
	s := start(t, "servers {\nstrict_sni_host on\nprotocols h1 h2\n}", "https://a.test:$PORT {\ntls internal\nrobots\n"+b.proxy()+"}")
	eventually(t, func() bool {
		_, err := s.try(person, "/", "Scheme: https")
		return err == nil
	})
	assert.Equal(t, "403 200", s.statuses(gptbot, "/https,/http", "Scheme: https"))
}

// redirects answers after n redirects.
func redirects(n int, then http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if hop, _ := strconv.Atoi(r.URL.RawQuery); hop < n {
			http.Redirect(w, r, fmt.Sprintf("https://%s/moved/robots?%d", r.Host, hop+1), http.StatusMovedPermanently)
		} else {
			then(w, r)
		}
	}
}

func TestOwnFileAnswers(t *testing.T) {
	parallel(t)
	const (
		newRules, oldRules, noRules = "403 200", "200 403", "200 200"
		fresh                       = "User-agent: *\nDisallow: /new\n"
	)
	b := startBackend(t, nil)
	// With so short a refresh, each request waits for a fetch of its own.
	s := start(t, "", "robots {\nrefresh 1ns\n}\n"+b.proxy())
	for name, tt := range map[string]struct {
		robots http.HandlerFunc
		want   string
	}{
		"any type":       {answer(200, fresh, "Content-Type: text/html"), newRules},
		"gzip":           {answer(200, testenv.Gzip(fresh), "Content-Encoding: gzip"), newRules},
		"five redirects": {redirects(5, answer(200, fresh)), newRules},
		"largest":        {answer(200, padded(fresh, 4<<20)), newRules},
		"early hints":    {raw("HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.0 200 OK\r\n\r\n" + fresh), newRules},
		"empty":          {answer(200, ""), noRules},
		"404":            {answer(404, fresh), noRules},
		"403":            {answer(403, fresh), noRules},
		"another host":   {answer(302, "", "Location: http://b.test/robots.txt"), noRules},
		"503":            {answer(503, fresh), oldRules},
		"429":            {answer(429, fresh), oldRules},
		"a page":         {answer(200, "<!doctype html>"), noRules},
		"six redirects":  {redirects(6, answer(200, fresh)), oldRules},
		"too large":      {answer(200, padded(fresh, 4<<20+1)), oldRules},
		"gzip bomb":      {answer(200, testenv.Gzip(padded(fresh, 4<<20+1)), "Content-Encoding: gzip"), oldRules},
		"cut off":        {raw("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n" + fresh), oldRules},
		"garbage":        {raw("\x00\x01\x02"), oldRules},
		"hung up":        {raw(""), oldRules},
	} {
		b.set(answer(200, private))
		require.Equal(t, oldRules, s.statuses(gptbot, "/new,/private/"), name)
		b.set(tt.robots)
		assert.Equal(t, tt.want, s.statuses(gptbot, "/new,/private/"), name)
		if tt.want == oldRules {
			assert.Equal(t, noRules, s.statuses(gptbot, "/new,/private/", "Host: never-worked.test"), name)
		}
	}
	b.set(answer(200, private))
	s.get(gptbot, "/")
	b.set(hang)
	assert.Equal(t, "403", s.statuses(gptbot, "/private/"), "a timeout")
	eventually(t, func() bool {
		return s.status().Sites[0].Problem == "no answer in 5 s"
	})

	s.load("", "robots {\nrefresh 1ns\n}\nabort /robots.txt\n"+page)
	assert.Equal(t, "403", s.statuses(gptbot, "/private/"), "abort panics")
}

func TestPlatforms(t *testing.T) {
	for _, tt := range []struct{ file, own, targets, want string }{
		{"wordpress.txt", "User-agent: *\nDisallow: /wp-admin/\nAllow: /wp-admin/admin-ajax.php", "/?p=1,/wp-admin/,/wp-admin/admin-ajax.php", "200 403 200"},
		{"forgejo.txt", "User-agent: *\nDisallow: /*/*/commit/\nDisallow: /*.patch$\nDisallow: /*sort=", "/o/r,/o/r/commit/1,/o/r/pulls/1.patch,/o/r/issues?sort=new", "200 403 403 403"},
	} {
		check := func(t *testing.T, rules string) {
			s := start(t, "", "robots\n"+startBackend(t, answer(200, rules)).proxy())
			assert.Equal(t, tt.want, s.statuses(gptbot, tt.targets))
			for _, userAgent := range []string{person, "git/2.43.0", "WordPress/6.5; https://a.test"} {
				assert.NotContains(t, s.statuses(userAgent, tt.targets), "403")
			}
		}
		t.Run(tt.file+" in short", func(t *testing.T) { check(t, tt.own) })
		t.Run(tt.file, func(t *testing.T) { check(t, corpus.Read(t, "platforms/"+tt.file)) })
	}
}

func TestDisallow(t *testing.T) {
	const owner = "User-agent: CCBot\nAllow: /\n"
	b := startBackend(t, nil)
	s := newServer(t)
	s.write("robots.txt", owner)
	for i, tt := range []struct {
		source string
		robots http.HandlerFunc
		prefix string
	}{
		{"file $DIR/robots.txt", nil, owner},
		{"text `" + owner + "`", nil, owner},
		{"", answer(200, owner), owner},
		{"", answer(404, "not found"), "# Added"},
		{"", answer(410, ""), "# Added"},
		{"", answer(200, "<html>"), "# Added"},
	} {
		b.set(tt.robots)
		s.load("", "robots {\n"+tt.source+"\ndisallow ai_training\n}\n"+b.proxy())
		host := fmt.Sprintf("Host: %d.test", i)
		served := s.get(person, "/robots.txt", host).body
		assert.True(t, strings.HasPrefix(served, tt.prefix), served)
		assert.Contains(t, served, "User-agent: Google-Extended\n")
		assert.Equal(t, "403", s.statuses(gptbot, "/", host))
		assert.Equal(t, "200", s.statuses(googlebot, "/", host))
		assert.Equal(t, tt.prefix == owner, s.get("CCBot/2.0", "/", host).status == 200)
	}
	assert.NotEmpty(t, s.logged("caddy.log", `nothing is added for them","site":"*","bots":["CCBot"]`))

	for status, want := range map[int]string{401: "200 403", 503: "503 403"} {
		b.set(answer(status, "no"))
		host := fmt.Sprintf("Host: %d.test", status)
		assert.Equal(t, want, s.statuses(gptbot, "/robots.txt,/", host))
		assert.Len(t, s.logged("caddy.log", fmt.Sprint("answered ", status)), 1)
	}
}

func TestFetchThroughOwnProxyDoesNotLoop(t *testing.T) {
	s := newServer(t)
	s.load("", "robots {\ndisallow CCBot\n}\n@outer not header X-Inner 1\n"+
		"handle @outer {\nreverse_proxy "+s.address+" {\nheader_up X-Inner 1\n}\n}\nrespond `"+private+"`")
	assert.Equal(t, private+"\n# Added by caddy-robots: disallow\nUser-agent: CCBot\nDisallow: /\n", s.get(person, "/robots.txt").body)
}

func TestIncludeFromASiteThatIsClosedToCrawlers(t *testing.T) {
	s := start(t, unverified, inline(closed)+page)
	assert.Equal(t, "200", s.statuses(source.UserAgent, "/list.txt"))
}

func TestInclude(t *testing.T) {
	list := startBackend(t, answer(200, "User-agent: *\nUser-agent: GPTBot\nUser-agent: Twitterbot\nDisallow: /\n", `Etag: "1"`))
	s := newServer(t)
	s.write("list.txt", "User-agent: Acme\nDisallow: /\n")
	site := inline(private, "include http://"+list.address+"/robots.txt", "include $DIR/list.txt") + page
	check := func() {
		t.Helper()
		served := s.get(person, "/robots.txt").body
		assert.Contains(t, served, "User-agent: GPTBot\n", "the very first request")
		assert.Equal(t, 1, strings.Count(served, "User-agent: *"))
		assert.Equal(t, "403 403 200", s.statuses(gptbot, "/")+" "+s.statuses("Acme/1", "/")+" "+s.statuses(bingbot, "/"))
	}
	s.load("", site)
	check()
	eventually(t, func() bool {
		stored, _ := filepath.Glob(filepath.Join(s.dir, "storage/robots/v1/lists/*.json"))
		return len(stored) == 1 && len(s.logged("caddy.log", `"bots":["Twitterbot"]`)) == 1
	})

	for _, failure := range []http.HandlerFunc{hang, answer(500, closed), answer(200, "<pre>\nUser-agent: x"), answer(200, ""), answer(200, padded(closed, 4<<20+1))} {
		require.NoError(t, caddy.Stop())
		list.set(failure)
		before := len(list.saw("/"))
		s.load("", site)
		eventually(t, func() bool { return len(list.saw("/")) > before })
		assert.Equal(t, `"1"`, list.saw("/")[before].Header.Get("If-None-Match"))
		check()
	}

	s.write("list.txt", "User-agent: Other\nDisallow: /\n")
	eventually(t, func() bool { return s.get("Other/1", "/").status == 403 })

	list.set(hang)
	s.load("", inline(private, "include http://"+list.address+"/never/robots.txt")+page)
	assert.Equal(t, private, s.get(person, "/robots.txt").body, "a list that never comes holds nothing up for long")
}
