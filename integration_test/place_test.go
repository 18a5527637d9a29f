package integration

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOneHostOnTwoAddresses(t *testing.T) {
	s := start(t, unverified, "http://a.test:$PORT {\nbind 127.0.0.1\nrobots\nrespond /robots.txt `"+private+"`\n}\n"+
		"http://a.test:$PORT {\nbind 127.0.0.2\nrobots\nrespond /robots.txt `"+closed+"`\n}")
	staging := *s
	staging.address = strings.Replace(s.address, "127.0.0.1", "127.0.0.2", 1)
	assert.Equal(t, "403", staging.statuses(googlebot, "/"))
	assert.Equal(t, "200 403", s.statuses(googlebot, "/,/private/"))
}

func TestGraceFollowsAMovedDirective(t *testing.T) {
	s := start(t, ownRanges, inline(private)+page)
	s.load(ownRanges, "handle /* {\n"+inline(closed)+page+"}")
	assert.Equal(t, "200 403", s.statuses(googlebot, "/a,/private/", from(listed)))
}

func TestNoCacheCanReuseARefusal(t *testing.T) {
	const cached = "header {\n-Server\nCache-Control \"public, max-age=3600\"\nCDN-Cache-Control max-age=60\n}\n"
	s := newServer(t)
	for _, site := range []string{cached, cached + accessLog, cached + "header >Expires `Fri, 01 Jan 2100 00:00:00 GMT`\n"} {
		s.load(behindProxy+unverified, site+trapped+page)
		for _, resp := range []response{s.get(gptbot, "/private/"), s.get(person, "/trap/", from(unlisted))} {
			assert.Equal(t, 403, resp.status)
			assert.Equal(t, []string{"no-store"}, resp.header.Values("Cache-Control"))
			assert.Empty(t, resp.header.Get("Cdn-Cache-Control")+resp.header.Get("Expires")+resp.header.Get("Server"))
		}
		assert.Equal(t, "public, max-age=3600", s.get(person, "/").header.Get("Cache-Control"))
	}
	s.load(unverified, inline(private, "handle_errors")+"handle_errors {\n"+cached+"respond refused 403\n}")
	assert.Equal(t, "*", s.get(gptbot, "/private/").header.Get("Vary"))
}

func TestClientsOwnForwardingHeader(t *testing.T) {
	// The tests' client is on loopback, so a proxy that Caddy trusts cannot lend it
	// a public address here. It enters the server directly instead.
	start(t, strings.TrimPrefix(ownRanges, behindProxy), "header >X-Identity {http.robots.identity}\n"+trapped+page)
	get := func(userAgent, address, target, forwarded string) *httptest.ResponseRecorder {
		r, w := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
		r.RemoteAddr = address + ":1"
		r.Header.Set("User-Agent", userAgent)
		r.Header.Set("X-Forwarded-For", forwarded)
		runningServer(t).ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, new(net.TCPAddr))))
		return w
	}
	assert.Equal(t, 403, get(person, unlisted, "/trap/", "1").Code, "it names no address")
	for forwarded, identity := range map[string]string{"1": "impostor", "198.51.100.7": "impostor", "10.0.0.1": "unknown", "198.51.100.7, " + listed: "unknown"} {
		assert.Equal(t, 403, get(person, unlisted, "/", forwarded).Code, forwarded)
		assert.Equal(t, 403, get(googlebot, unlisted, "/", forwarded).Code, forwarded)
		assert.Equal(t, identity, get(googlebot, "203.0.113.2", "/", forwarded).Header().Get("X-Identity"), forwarded)
	}
}

func TestHostsThatCannotBeNames(t *testing.T) {
	s := start(t, behindProxy+unverified, inline("User-agent: *\nCrawl-delay: 3600", "trap /trap/")+page)
	var got []string
	for _, letter := range []string{"a", "b"} {
		host := "Host: " + strings.Repeat(letter, 15<<10)
		got = append(got, s.statuses(gptbot, "/", host), s.statuses(person, "/trap/", host, from(unlisted)))
	}
	assert.Equal(t, []string{"200", "403", "429", "403"}, got)
	require.Equal(t, 1, s.bans().Total)
	assert.Equal(t, "invalid", s.bans().Bans[0].Site)
}

func TestDisguisedNamesAndPaths(t *testing.T) {
	s := start(t, unverified, inline(private+"Crawl-delay: 3600")+page)
	assert.Equal(t, "200 429", s.statuses("ZorkBot-1.0", "/")+" "+s.statuses("ZorkBot-1.1", "/"))
	assert.Equal(t, "403 200", s.statuses(gptbot, "/private/..%2F.well-known%2Fx,/.well-known/x"))
}
