package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

const (
	crawlerList = `{"prefixes":[{"ipv4Prefix":"192.0.2.0/28"},{"ipv6Prefix":"2001:db8:1::/64"}]}`
	listed      = "192.0.2.1"
	unlisted    = "203.0.113.1"

	showIdentity = "header >X-Identity {http.robots.identity}\n"
	// ownRanges verifies without any lookup.
	ownRanges = behindProxy + "robots {\nverify {\nranges Googlebot " + listed + "\nranges Bingbot " + listed + "\n}\n}"
)

// startOperators answers for every operator's list, and counts the requests.
func startOperators(t testing.TB, list http.HandlerFunc) *atomic.Int32 {
	requests := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		list(w, r)
	}))
	operators.Store(server)
	t.Cleanup(func() {
		operators.Store(nil)
		server.CloseClientConnections()
		server.Close()
	})
	return requests
}

func resolvingWith(dns *testenv.DNS) string {
	return behindProxy + "robots {\nverify {\nresolver " + dns.Address + "\n}\n}"
}

func (s *server) identity(userAgent string, headers ...string) string {
	return s.get(userAgent, "/.identity", headers...).header.Get("X-Identity")
}

// awaitIdentity waits until a claim's lookups have ended, and returns the outcome.
func (s *server) awaitIdentity(userAgent, address string) (identity string) {
	s.t.Helper()
	eventually(s.t, func() bool {
		identity = s.identity(userAgent, from(address))
		return identity != "unknown"
	})
	return identity
}

func TestVerification(t *testing.T) {
	fetches := startOperators(t, redirects(1, answer(200, crawlerList)))
	dns := testenv.StartDNS(t)
	dns.Host("198.51.100.1", "crawl-1.googlebot.com")
	dns.Host("2001:db8:2::1", "crawl-6.googlebot.com")
	dns.Reverse("198.51.100.2", "crawl-1.googlebot.com")
	dns.Host("198.51.100.3", "googlebot.com.evil.test")
	dns.Host("198.51.100.4", "1.bc.googleusercontent.com")
	s := newServer(t)
	site := inline(private, "impostors block") + showIdentity + page

	config, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(s.caddyfile(resolvingWith(dns), inline("", "unmask GPTBot", "include https://list.test/"))), nil)
	require.NoError(t, err)
	require.NoError(t, caddy.Validate(decode[*caddy.Config](t, string(config))))
	s.load(resolvingWith(dns), site)
	s.get(person, "/", from(listed))
	assert.Equal(t, "unknown", s.identity(googlebot, from("10.0.0.1")))
	assert.Equal(t, "unknown", s.identity(googlebot, "Host: localhost"))
	assert.Equal(t, "unchecked", s.identity("MJ12bot", from(unlisted)))
	assert.Zero(t, int(fetches.Load())+len(dns.Queries()), "nothing is asked before a public address claims a bot")

	for address, want := range map[string]string{
		listed: "verified", "::ffff:" + listed: "verified", "2001:db8:1::5": "verified",
		"198.51.100.1": "verified", "::ffff:198.51.100.1": "verified", "2001:db8:2::1": "verified",
		unlisted: "impostor", "::ffff:" + unlisted: "impostor", "2001:db8:3::1": "impostor",
		"198.51.100.2": "impostor", "198.51.100.3": "impostor", "198.51.100.4": "impostor",
	} {
		assert.Equal(t, want, s.awaitIdentity(googlebot, address), address)
		assert.Equal(t, want == "impostor", s.get(googlebot, "/", from(address)).status == 403, address)
	}
	assert.EqualValues(t, 2, fetches.Load(), "one list, behind one redirect")
	assert.Equal(t, "200", s.statuses(googlebot, "/robots.txt", from(unlisted)))

	eventually(t, func() bool {
		stored, _ := filepath.Glob(filepath.Join(s.dir, "storage/robots/v1/lists/*.json"))
		return len(stored) == 1
	})
	require.NoError(t, caddy.Stop())
	operators.Store(nil)
	dns.Fail(false)
	s.load(resolvingWith(dns), site)
	assert.Equal(t, "verified", s.awaitIdentity(googlebot, listed), "after a restart without network")
}

func TestOutagesRefuseNobody(t *testing.T) {
	for name, tt := range map[string]struct {
		list http.HandlerFunc
		dns  func(*testenv.DNS)
	}{
		"DNS fails":      {answer(200, crawlerList), func(d *testenv.DNS) { d.Fail(false) }},
		"DNS is silent":  {answer(200, crawlerList), func(d *testenv.DNS) { d.Fail(true) }},
		"list fails":     {answer(503, ""), func(*testenv.DNS) {}},
		"list hangs":     {hang, func(*testenv.DNS) {}},
		"list is empty":  {answer(200, `{"prefixes":[]}`), func(*testenv.DNS) {}},
		"list is a page": {answer(200, "<html>"), func(*testenv.DNS) {}},
	} {
		t.Run(name, func(t *testing.T) {
			startOperators(t, tt.list)
			dns := testenv.StartDNS(t)
			tt.dns(dns)
			s := start(t, resolvingWith(dns), inline(private, "impostors block")+showIdentity+page)
			assert.Equal(t, "200 200", s.statuses(googlebot, "/,/", from(unlisted)))
			assert.Equal(t, "unknown", s.identity(googlebot, from(unlisted)))
		})
	}
}

func TestImpostorsCostTheRealBotNothing(t *testing.T) {
	s := start(t, ownRanges, inline("User-agent: *\nCrawl-delay: 3600", "strict")+page)
	var got []string
	for i := range 50 {
		got = append(got, s.statuses(bingbot, "/", from(fmt.Sprint("203.0.113.", i))))
	}
	assert.Equal(t, "200"+strings.Repeat(" 429", 49), strings.Join(got, " "))
	assert.Equal(t, "200 429", s.statuses(bingbot, "/,/", from(listed)))
	assert.Len(t, s.logged("caddy.log", "has never verified"), 1)
}

func TestLeeway(t *testing.T) {
	const paced = "User-agent: *\nCrawl-delay: 10"
	for option, want := range map[string][2]string{
		"":       {"200 200 200 200", "302 200 200 200"},
		"strict": {"200 429 429 429", "302 200 429 429"},
	} {
		t.Run(option, func(t *testing.T) {
			s := start(t, ownRanges, inline(paced, option)+"redir /old /new\n"+page)
			assert.Equal(t, want[0], s.statuses(googlebot, "/a,/b,/c,/d", from(listed)))
			assert.Equal(t, want[1], s.statuses(bingbot, "/old,/new,/site.css,/logo.png", from(listed)))
		})
	}
}

// However the rules change, and although no bot came while the old ones held.
func TestGrace(t *testing.T) {
	const file = "robots {\nfile $DIR/robots.txt\n}\n" + page
	sites := func(a, b string) string {
		return "http://a.test:$PORT {\n" + a + "}\nhttp://b.test:$PORT {\n" + b + "}"
	}
	expect := func(s *server, want string) {
		s.t.Helper()
		assert.Equal(s.t, want, s.statuses(googlebot, "/page,/private/", from(listed)))
		assert.Equal(s.t, "403", s.statuses(googlebot, "/page", from(unlisted)))
	}
	t.Run("edit, reload, restart", func(t *testing.T) {
		s := newServer(t)
		s.write("robots.txt", private)
		s.load(ownRanges, file)
		s.write("robots.txt", closed)
		eventually(t, func() bool { return len(s.logged("caddy.log", "closes / to Googlebot")) == 1 })
		expect(s, "200 403")
		s.load(ownRanges, file)
		expect(s, "200 403")
		assert.Len(t, s.logged("caddy.log", "new robots.txt rules"), 2, "a reload is no new version")
		require.NoError(t, caddy.Stop())
		s.load(ownRanges, file)
		expect(s, "200 403")
	})
	t.Run("reload", func(t *testing.T) {
		s := start(t, ownRanges, sites(inline(private), inline(closed)))
		s.load(ownRanges, sites(inline(closed), inline(closed)))
		expect(s, "200 403")
		assert.Equal(t, "403", s.statuses(googlebot, "/page", from(listed), "Host: b.test"), "another site's history")
		for _, option := range []string{"strict", "grace 0s"} {
			s.load(ownRanges, sites(inline(closed, option), inline(closed)))
			expect(s, "403 403")
		}
	})
	t.Run("the site's own", func(t *testing.T) {
		b := startBackend(t, answer(200, private))
		s := start(t, ownRanges, "robots {\nrefresh 1ns\n}\n"+b.proxy())
		s.get(gptbot, "/")
		b.set(answer(200, closed))
		expect(s, "200 403")
	})
}

func TestUnmask(t *testing.T) {
	release := make(chan struct{})
	startOperators(t, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
			fmt.Fprint(w, crawlerList)
		case <-r.Context().Done():
		}
	})
	s := start(t, resolvingWith(testenv.StartDNS(t)), inline(private, "unmask GPTBot")+page)
	assert.Equal(t, "200", s.statuses(person, "/private/", from(listed)), "people pass until the list is there")
	close(release)
	eventually(t, func() bool { return strings.HasPrefix(s.get(person, "/private/", from(listed)).body, "GPTBot may not") })
	assert.Equal(t, "200", s.statuses(person, "/private/", from(unlisted)))
}

func TestProxyWarnings(t *testing.T) {
	ranges := strings.TrimPrefix(ownRanges, behindProxy)
	s := start(t, ranges, inline(private, "impostors block")+page)
	assert.Equal(t, "200 200", s.statuses(googlebot, "/,/", from(listed), "Host: localhost"))
	assert.Len(t, s.logged("caddy.log", "not in trusted_proxies"), 1)

	s.load(ownRanges, inline(private)+page)
	s.statuses(googlebot, "/,/", from(listed))
	assert.Empty(t, s.logged("caddy.log", "trusted_proxies_strict"))
	s.load("servers {\ntrusted_proxies static 127.0.0.1/32\n}\n"+ranges, inline(private)+page)
	s.statuses(googlebot, "/,/", from(listed))
	assert.Len(t, s.logged("caddy.log", "trusted_proxies_strict"), 1)
}
