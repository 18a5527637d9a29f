package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

func (s *server) status() report.Status {
	return decode[report.Status](s.t, s.callAdmin(http.MethodGet, "/robots/status", "").body)
}

func (s *server) check(body string) report.Result {
	s.t.Helper()
	resp := s.callAdmin(http.MethodPost, "/robots/check", body)
	require.Equal(s.t, 200, resp.status, resp.body)
	return decode[report.Result](s.t, resp.body)
}

func TestBlockedVisitorChangesNothing(t *testing.T) {
	parallel(t)
	b, s := startBackend(t, answer(200, private)), newServer(t)
	for i, treatment := range []string{"respond @bad 403", "respond @bad 404", "respond @bad `go away`", "abort @bad", "redir @bad http://elsewhere.test/"} {
		s.load(behindProxy+unverified, "robots {\nrefresh 1ns\n}\n@bad client_ip "+unlisted+"\n"+treatment+"\n"+b.proxy())
		host := fmt.Sprintf("Host: %d.test", i)
		for range 2 { // at first with no copy, and then with one
			_, _ = s.try(gptbot, "/", host, from(unlisted)) // it may be cut off
			assert.Equal(t, "403", s.statuses(gptbot, "/private/", host, from(listed)), treatment)
		}
		// With the backend down, only a copy that was kept can refuse it.
		_, _ = s.try(gptbot, "/", host, from(unlisted))
		b.set(answer(503, ""))
		assert.Equal(t, "403", s.statuses(gptbot, "/private/", host, from(listed)), treatment)
		b.set(answer(200, private))
	}
}

func TestCheckChangesNothing(t *testing.T) {
	s := start(t, unverified, "robots\n@outside not remote_ip 127.0.0.1\nroute {\nrespond @outside 403\nrespond /robots.txt `"+private+"`\n}")
	const check = `{"url":"http://a.test/private/","agent":"GPTBot"}`
	assert.EqualValues(t, "no_rules", s.check(check).Reason)
	assert.Empty(t, s.status().Sites)
	assert.Equal(t, "403", s.statuses(gptbot, "/private/"))
	assert.Equal(t, 2, s.check(check).Line)
}

func TestFetchFollowsHostAndPort(t *testing.T) {
	other := testenv.FreeAddress(t)
	_, otherPort, _ := strings.Cut(other, ":")
	canonical := func(host string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.Host != host {
				http.Redirect(w, r, "http://"+host+"/robots.txt", http.StatusMovedPermanently)
			} else {
				fmt.Fprint(w, private)
			}
		}
	}
	b := startBackend(t, nil)
	s := start(t, unverified, "http://:$PORT {\nrobots\n"+b.proxy()+"}\nhttp://files.test:"+otherPort+" {\nrespond `"+private+"`\n}")
	for i, host := range []string{"0.test:8080", "www.1.test", "files.test:" + otherPort} {
		b.set(canonical(host))
		assert.Equal(t, "403", s.statuses(gptbot, "/private/", fmt.Sprintf("Host: %d.test", i)), host)
	}
}

func TestBackendIsDownAtStart(t *testing.T) {
	parallel(t)
	b := startBackend(t, answer(503, ""))
	s := start(t, ownRanges, "robots {\ndisallow ai_training Bingbot\ntrap /trap/\n}\n"+b.proxy())
	refusal := s.get("CCBot/2.0", "/")
	assert.Equal(t, "CCBot may not fetch this: Disallow: / (a setting of this site; see also /robots.txt)\n", refusal.body)
	assert.Equal(t, "403 403", s.statuses(person, "/trap/,/", from(unlisted)))
	assert.Equal(t, "200", s.statuses(bingbot, "/", from(listed)), "a search engine")
	assert.Equal(t, "200", s.statuses("AcmeBot/1", "/private/"))
	assert.Len(t, s.logged("caddy.log", "the site has no rules of its own"), 1)
	assert.Contains(t, s.status().Sites[0].Advice, "backend")

	b.set(answer(200, private))
	eventually(t, func() bool { return s.get("AcmeBot/1", "/private/").status == 403 })
	assert.Empty(t, s.status().Sites[0].Advice)
}

func TestManyNewHostsAtOnce(t *testing.T) {
	b := startBackend(t, func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(200 * time.Millisecond)
		fmt.Fprint(w, private)
	})
	s := start(t, unverified, "robots\n"+b.proxy())
	var wg sync.WaitGroup
	for i := range 200 {
		wg.Go(func() {
			resp, _ := s.try(gptbot, "/private/", fmt.Sprintf("Host: %d.test", i))
			assert.Equal(t, 403, resp.status)
		})
	}
	wg.Wait()
}

func TestStrangersLeaveARealHostAlone(t *testing.T) {
	testenv.Slow(t)
	parallel(t)
	serving := func(rules string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.Host == "a.test" {
				fmt.Fprint(w, rules)
			} else {
				hang(w, r)
			}
		}
	}
	b := startBackend(t, serving(private))
	site := "respond /robots.txt `" + private + "`\n"
	s := start(t, unverified, "robots {\nrefresh 1h\n}\n"+site)
	s.statuses(gptbot, "/,/")
	for i := range 10_500 {
		s.get(gptbot, "/", fmt.Sprintf("Host: %d.junk.test", i))
	}
	s.load(unverified, "robots {\nrefresh 1h\n}\nrespond /robots.txt 503")
	assert.Equal(t, "403", s.statuses(gptbot, "/private/"), "its copy was kept")

	s.load(unverified, "robots {\nrefresh 1ns\n}\n"+b.proxy())
	for i := range 70 {
		s.get("okhttp/4", "/ads.txt", fmt.Sprintf("Host: %d.hangs.test", i))
		s.get("Dart/3", "/ads.txt", fmt.Sprintf("Host: %d.hangs.test", i))
	}
	eventually(t, func() bool { return len(b.saw("/robots.txt")) >= 64 })
	b.set(serving(closed))
	assert.Equal(t, "403", s.statuses(gptbot, "/"), "its copy was renewed")
}

// A client that waited for the fetch would find its timeout in the status.
func TestOnlyCrawlersWaitLong(t *testing.T) {
	parallel(t)
	b := startBackend(t, hang)
	s := start(t, behindProxy+unverified, "robots {\ntrap /trap/\nexempt path /health\n}\n"+b.proxy())
	for _, userAgent := range []string{"Dart/3.5 (dart:io)", "okhttp/4.12.0", "kube-probe/1.30", "Acme/1", person} {
		assert.Equal(t, "200", s.statuses(userAgent, "/"))
	}
	assert.Equal(t, "200 200", s.statuses(gptbot, "/health,/.well-known/a"))
	assert.Equal(t, "403", s.statuses(person, "/trap/", from(unlisted)))
	assert.Empty(t, s.status().Sites[0].Problem)
	s.get(gptbot, "/")
	eventually(t, func() bool { return s.status().Sites[0].Problem == "no answer in 5 s" })
}

func TestLargeFileIsLintedAndEnforced(t *testing.T) {
	var rules strings.Builder
	for i := 0; rules.Len() < 2<<20; i++ {
		fmt.Fprintf(&rules, "User-agent: *\nUser-agent: bot%d\nDisallow: /*/%d$\nDisallow: oops\n", i, i)
	}
	s := start(t, unverified, "robots\n"+startBackend(t, answer(200, rules.String())).proxy())
	eventually(t, func() bool { return s.get(gptbot, "/a/7").status == 403 })
	eventually(t, func() bool { return len(s.logged("caddy.log", "line 4: missing-slash")) == 1 })
}

func TestFileWithoutAddedLinesIsNotCacheable(t *testing.T) {
	b := startBackend(t, answer(200, private, "Cache-Control: public, max-age=3600"))
	s := start(t, unverified, "robots {\ndisallow CCBot\n}\n"+b.proxy())
	resp := s.get(person, "/robots.txt", "Caddy-Robots-Fetch: 1")
	assert.Equal(t, private, resp.body)
	assert.Equal(t, []string{"no-store"}, resp.header.Values("Cache-Control"))
}

func TestRequestThatWaitedKeepsTheDelay(t *testing.T) {
	parallel(t)
	release := make(chan struct{})
	b := startBackend(t, func(w http.ResponseWriter, _ *http.Request) {
		<-release
		fmt.Fprint(w, "User-agent: *\nCrawl-delay: 3600")
	})
	s := start(t, unverified, "robots\n"+b.proxy())
	statuses := make(chan int, 3)
	for range cap(statuses) {
		go func() {
			resp, _ := s.try(gptbot, "/")
			statuses <- resp.status
		}()
		time.Sleep(600 * time.Millisecond)
	}
	close(release)
	assert.ElementsMatch(t, []int{200, 429, 429}, []int{<-statuses, <-statuses, <-statuses})
	assert.Regexp(t, `^(3599|3598|3597|3600)$`, s.get(gptbot, "/").header.Get("Retry-After"))
}
