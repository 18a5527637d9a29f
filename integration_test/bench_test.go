package integration

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
)

// wikimedia returns a directive with a large site's rules and the AI list. Its
// bots come from loopback, which is never looked up.
func wikimedia(b *testing.B) string {
	return fmt.Sprintf("robots {\nfile %q\ninclude %q\n}\n", corpus.Path(b, "platforms/wikimedia.txt"), corpus.Path(b, "platforms/ai-list.txt"))
}

// runningServer returns the HTTP server of the config in this process.
func runningServer(b testing.TB) *caddyhttp.Server {
	app, err := caddy.ActiveContext().App("http")
	require.NoError(b, err)
	return app.(*caddyhttp.App).Servers["srv0"]
}

// BenchmarkMillionClients fills every table at once: each request has a host, an
// address and a User-Agent of its own, and each host a robots.txt of its own.
func BenchmarkMillionClients(b *testing.B) {
	startOperators(b, answer(200, crawlerList))
	start(b, resolvingWith(testenv.StartDNS(b)), "robots {\ntrap /trap/\nchallenge\n}\n"+
		"respond /robots.txt `"+private+"Crawl-delay: 3600\nSitemap: https://{http.request.host}/sitemap.xml`\n"+htmlPage)
	server := runningServer(b)
	ctx := context.WithValue(b.Context(), http.LocalAddrContextKey, new(net.TCPAddr))
	get := func(userAgent, host, target string, addr netip.Addr) int {
		r, w := httptest.NewRequestWithContext(ctx, http.MethodGet, target, nil), httptest.NewRecorder()
		r.Host, r.RemoteAddr = host, netip.AddrPortFrom(addr, 1).String()
		r.Header.Set("User-Agent", userAgent)
		server.ServeHTTP(w, r)
		return w.Code
	}
	active := func() int { return get("ActiveBot/1", "a.test", "/", netip.MustParseAddr(unlisted)) }
	require.Equal(b, 200, active())

	before, reached := heapInUse(), 0
	for i := range 1_000_000 {
		host := fmt.Sprintf("host-%d.test", i)
		addr := netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 2, byte(i >> 16), byte(i >> 8), byte(i), 15: 1})
		switch i % 3 {
		case 0: // a budget
			require.Equal(b, 200, get(fmt.Sprintf("Crawler%d/1", i), host, "/", addr))
			require.Equal(b, 200, get(chrome, host, "/private/", addr))   // a line
			require.Equal(b, 200, get("curl/8", host, "/private/", addr)) // a program's pages
			require.Equal(b, 403, get("curl/8", host, "/trap/", addr))    // and its binding
		case 1: // a ban
			require.Equal(b, 403, get(fmt.Sprint(person, ".", i), host, "/trap/", addr))
		case 2: // a DNS answer
			require.Equal(b, 200, get(fmt.Sprint(googlebot, " ", i), host, "/", addr))
		}
		if get(chrome, "a.test", fmt.Sprint("/private/", i), addr) == 200 {
			reached++
		}
		if i%1000 == 0 {
			require.Equal(b, 429, active(), "the active bot's budget holds")
		}
	}
	require.Equal(b, 30, reached, "of a million targets on one line")
	b.ReportMetric(0, "ns/op")
	// Saving the state takes more for a moment, so look several times.
	var added []float64
	for range 5 {
		added = append(added, float64(heapInUse()-before)/(1<<20))
		time.Sleep(2 * time.Second)
	}
	b.ReportMetric(slices.Min(added), "MiB")
	b.ReportMetric(slices.Max(added), "most-MiB")
}

// BenchmarkSitesWithOneFile reports the memory that a large file adds to a config.
func BenchmarkSitesWithOneFile(b *testing.B) {
	rules := "User-agent: *\n"
	for i := range 10_000 {
		rules += fmt.Sprintf("Disallow: /section-%d/*/page\n", i)
	}
	heapWith := func(sites int, rules string) int64 {
		s, config := newServer(b), ""
		s.write("robots.txt", rules)
		for i := range sites {
			config += fmt.Sprintf("http://%d.test:$PORT {\nrobots {\nfile $DIR/robots.txt\ndisallow ai_training\n}\n}\n", i)
		}
		s.load(unverified, config)
		defer caddy.Stop()
		return heapInUse()
	}
	added := func(sites int) float64 {
		small := heapWith(sites, private)
		return float64(heapWith(sites, rules)-small) / (1 << 20)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(added(1), "1-site:MiB")
	b.ReportMetric(added(100), "100-sites:MiB")
}

// BenchmarkManyForBlocks reports how much longer a config takes to load with ten times the blocks.
func BenchmarkManyForBlocks(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for _, bots := range []string{"*", "seo"} {
		load := func(blocks int) float64 {
			var options []string
			for i := range blocks {
				options = append(options, fmt.Sprintf("for %s {\ndisallow /%d/\n}", bots, i))
			}
			began := time.Now()
			s := start(b, unverified, inline(private, options...)+page)
			require.Equal(b, 403, s.get(ahrefs, "/7/").status)
			defer caddy.Stop()
			return time.Since(began).Seconds()
		}
		few, many := load(900), load(9000)
		b.ReportMetric(many, bots+":9000-s")
		b.ReportMetric(many/few, bots+":9000/900")
	}
}
