package enforce

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/caddyrobots/caddy-robots/internal/testenv/versus"
	"github.com/caddyrobots/caddy-robots/verify"
)

func TestBan(t *testing.T) {
	s := newSite(t, "User-agent: *\nAllow: /trap/open\n", "/trap/")
	assert.Equal(t, "200 200 200", s.statuses(browser, "2001:db8::1", "/", "/trap/open", "POST /trap/"))
	assert.Equal(t, "403 403", s.statuses(browser, "2001:db8::1", "/x/../trap/a", "/"))
	assert.Equal(t, Cause{Key: "Disallow: /trap/", Line: 2}, s.decide(browser, "2001:db8::2", "/").Cause, "the /64 is banned")
	assert.Equal(t, "200", s.statuses(browser, "2001:db8:1::1", "/"))
	assert.Equal(t, "200 200 200", s.statuses(browser, "2001:db8::1", "POST /", "/robots.txt", "/.well-known/a"))
	for userAgent, want := range map[string]string{"GPTBot": "403", "AcmeBot": "403", "git/2": "200", "Feedly": "200", "bingbot": "200"} {
		assert.Equal(t, want, s.statuses(userAgent, "2001:db8::1", "/"), userAgent)
	}
	other := request(browser, "2001:db8::1", "/")
	other.Site = "b.test"
	assert.Zero(t, s.Decide(other, s.now))

	s.now = s.now.Add(time.Hour)
	assert.Equal(t, "200", s.statuses(browser, "2001:db8::1", "/"))
}

func TestWhatCausesNoBan(t *testing.T) {
	header := func(name, value string) func(*site, *Request) {
		return func(_ *site, r *Request) { r.HTTP.Header.Set(name, value) }
	}
	as := func(userAgent, address string) func(*site, *Request) {
		return func(_ *site, r *Request) { *r = *request(userAgent, address, "/trap/") }
	}
	for name, change := range map[string]func(*site, *Request){
		"":                  func(*site, *Request) {},
		"private address":   as(browser, "10.0.0.1"),
		"verified":          as("GPTBot", genuine),
		"unchecked search":  as("Yahoo! Slurp", foe),
		"not bound by *":    as("curl/8", foe),
		"iMessage":          as(browser+" facebookexternalhit/1.1 Facebot Twitterbot/1.0", foe),
		"cross-site":        header("Sec-Fetch-Site", "cross-site"),
		"embedded":          header("Sec-Fetch-Dest", "iframe"),
		"prefetched":        header("Sec-Purpose", "prefetch"),
		"foreign referer":   header("Referer", "http://b.test/"),
		"image, no referer": header("Accept", "image/avif,*/*"),
		"untrusted proxy":   func(_ *site, r *Request) { r.Peer.Via = verify.UntrustedProxy },
		"the proxy's own":   func(_ *site, r *Request) { r.Peer.Via = verify.TrustedProxy },
		"chosen address":    func(_ *site, r *Request) { r.Peer.Forgeable = true },
		"early data":        func(_ *site, r *Request) { r.HTTP.TLS = new(tls.ConnectionState) },
		"dry run":           func(_ *site, r *Request) { r.DryRun = true },
		"report mode":       func(s *site, _ *Request) { s.Report = true },
		"exempt":            func(s *site, _ *Request) { s.Exempt = func(*http.Request) bool { return true } },
	} {
		s := newSite(t, "", "/trap/").verifying(t)
		s.now = s.now.Add(48 * time.Hour)
		r := request(browser, foe, "/trap/")
		change(s, r)
		s.Decide(r, s.now)
		assert.Equal(t, name == "", len(s.Traps.bans.All(s.now)) == 1, name)
	}
}

func TestNamedBotsHaveGraceForANewTrap(t *testing.T) {
	s := newSite(t, "", "/trap/").verifying(t)
	assert.Equal(t, "403 200", s.statuses("Googlebot", foe, "/trap/", "/"))
	s.now = s.now.Add(24 * time.Hour)
	s.Traps.Lay(s.Traps.Laid(), s.now) // a reload
	assert.Equal(t, "403 403", s.statuses("Googlebot", foe, "/trap/", "/"), "an impostor")

	s.decide(browser, genuine, "/trap/")
	assert.Equal(t, "200", s.statuses("GPTBot", genuine, "/"), "a neighbour's ban")
}

func TestCheckTrap(t *testing.T) {
	assert.NoError(t, CheckTrap("/hidden/"))
	for _, path := range []string{"", "/", "hidden", "/r", "/*", "/a b", "/a\nAllow: /", "/a/../", "/.well-known/x"} {
		assert.Error(t, CheckTrap(path), path)
	}
}

func address(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{198, 18 + byte(i>>16), byte(i >> 8), byte(i)})
}

func fill(bans *Bans, n int, now time.Time) {
	for i := range n {
		bans.Apply(Ban{Site: "a.test", Network: Network(address(i)), Until: now.Add(time.Hour)}, now)
	}
}

func TestBanLimit(t *testing.T) {
	bans, now := NewBans(), time.Now()
	fill(bans, maxBans, now)
	bans.touch(bans.Find("a.test", address(0), now))
	assert.NotNil(t, bans.Find("a.test", address(1), now))
	bans.Apply(Ban{Site: "b.test", Until: now.Add(time.Hour)}, now)
	assert.NotNil(t, bans.Find("a.test", address(0), now))
	assert.Nil(t, bans.Find("a.test", address(1), now))
	assert.Len(t, bans.All(now), maxBans)
	assert.Equal(t, maxBans, bans.Count(now))
	assert.Empty(t, bans.All(now.Add(time.Hour)))
	fill(bans, 1, now)
	assert.Zero(t, bans.Count(now.Add(time.Hour)))
}

func BenchmarkPersonWithBans(b *testing.B) {
	var addrs []netip.Addr
	for i := range 4096 {
		addrs = append(addrs, netip.AddrFrom4([4]byte{203, 0, byte(i >> 8), byte(i)}))
	}
	with := func(bans int) versus.Side {
		s, r := newSite(b, "", "/trap/"), request(browser, foe, "/a/page")
		fill(s.Traps.bans, bans, s.now)
		return versus.Each(fmt.Sprint(bans, "-bans"), addrs, func(addr netip.Addr) {
			r.Peer.Addr = addr
			s.Decide(r, s.now)
		})
	}
	versus.Run(b, with(1), with(maxBans))
}
