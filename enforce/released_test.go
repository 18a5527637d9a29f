package enforce

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/testenv/released"
	"github.com/caddyrobots/caddy-robots/ratelimit"
	"github.com/caddyrobots/caddy-robots/verify"
)

// The old and the new decision get the same seeded options and requests. The draws
// leave out the faults that were corrected: versions in names, escaped slashes, and
// forwarding headers from banned or listed addresses.
func TestDecideAgreesWithTheReleasedOne(t *testing.T) {
	rng := rand.New(rand.NewPCG(10, 1))
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	rarely := func() bool { return rng.IntN(5) == 0 }
	file := func() (text string) {
		for range rng.IntN(12) {
			text += pick("User-agent: *", "User-agent: *", "User-agent: "+pick("GPTBot", "Googlebot", "Googlebot-News", "Acme", "AcmeBot", "curl", "Wget"),
				"Disallow: /a", "Disallow: /", "Allow: /a/b", "Allow: /trap/open", "Disallow:", "Crawl-delay: 5", "Disallow: /*.css") + "\n"
		}
		return text
	}
	seen := make(map[Reason]int)
	for range 3000 {
		now, earlier, text := time.Now(), file(), file()
		var traps []string
		if !rarely() {
			traps = []string{"/trap/"}
		}
		history := released.NewHistory().For("")
		before, _ := released.NewText(earlier, &released.Additions{Catalogue: bots.Default(), Traps: traps}, history)
		before.Rules(nil, "", now)
		before.Remember(now)
		static, _ := released.NewText(text, &released.Additions{Catalogue: bots.Default(), Traps: traps}, history)
		old := released.NewPolicy(static, ratelimit.NewMemory())
		s := newFixture(t, earlier, traps...).verifying(t)
		s.now = now
		s.edit(text)
		if traps != nil {
			old.Traps = released.NewTraps(traps, released.NewBans(), time.Hour, func(released.Ban, string) {})
			old.Traps.Lay(s.Traps.Laid(), now)
		}
		s.Strict, s.Report, s.ReportDelay, s.BlockImpostors, s.Burst = rarely(), rarely(), rarely(), rarely(), 1+rng.IntN(2)
		s.Grace, s.DefaultDelay = time.Duration(rng.IntN(3))*time.Minute, time.Duration(rng.IntN(2))*time.Minute
		s.WildcardBinds = map[bots.Category]bool{bots.Tool: rarely(), bots.Feed: rarely()}
		s.ExemptCategories = map[bots.Category]bool{bots.Crawler: rarely(), bots.Search: rarely()}
		s.Exempt = func(r *http.Request) bool { return r.Header.Get("Exempt") != "" }
		if rarely() {
			s.Unmasker = s.Verifier.Unmasker([]*bots.Bot{bots.Default().Lookup("GPTBot")})
		}
		old.History, old.Verifier, old.Unmasker, old.Exempt = history, s.Verifier, s.Unmasker, s.Exempt
		old.Strict, old.Report, old.ReportDelay, old.BlockImpostors, old.Burst = s.Strict, s.Report, s.ReportDelay, s.BlockImpostors, s.Burst
		old.Grace, old.DefaultDelay, old.WildcardBinds, old.ExemptCategories = s.Grace, s.DefaultDelay, s.WildcardBinds, s.ExemptCategories
		if rng.IntN(20) == 0 {
			s.Source, old.Source = (*site.Snapshot)(nil), (*released.Snapshot)(nil)
		}
		for range 60 {
			now = now.Add(time.Duration(rng.IntN(4000)) * time.Millisecond)
			r := request(pick(browser, browser, "GPTBot", "Googlebot", "bingbot", "Acme/1", "AcmeBot/1", "Acme/1 curl/8", "curl/8", "Wget/1", "Feedly", ""),
				pick(genuine, foe, "2001:db8::1", "10.0.0.1"),
				pick("", "", "", "POST ", "HEAD ")+pick("/", "/a", "/a/b", "/x.css", "/trap/", "/trap/open", "/robots.txt", "/ads.txt", "//a/../a"))
			r.DryRun, r.Peer.Forgeable = rarely(), rarely()
			if rarely() {
				r.HTTP.Header.Set(pick("Exempt", "Sec-Purpose"), "1")
			}
			if rng.IntN(10) == 0 {
				r.Peer = verify.Peer{Addr: netip.MustParseAddr("198.51.100.1"), Via: verify.Route(1 + rng.IntN(2))}
			}
			if rng.IntN(200) == 0 {
				r.Target = fmt.Sprintf("/%016385d", 0)
			}
			want := old.Decide(&released.Request{Client: r.Client, Site: r.Site, Method: r.Method, Target: r.Target, Peer: r.Peer, HTTP: r.HTTP, DryRun: r.DryRun}, now)
			got := s.Decide(r, now)
			if fmt.Sprintf("%+v", want) != fmt.Sprintf("%+v", got) {
				require.Equal(t, fmt.Sprintf("%+v", want), fmt.Sprintf("%+v", got), "%+v\n%s", r, text)
			}
			seen[got.Reason]++
		}
	}
	t.Log(seen)
	require.Len(t, seen, 14, "every reason but the work cap, and none")
}
