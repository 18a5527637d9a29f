package integration

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/internal/testenv/apps"
)

const readersAddress = "203.0.113.9"

// A pool is an application with some workers, whose pages take 100 ms on average.
type pool struct {
	workers chan struct{}
	slowed  atomic.Int64 // by this factor, if it is not 0
}

// startPool returns a pool and its address. Like PHP, it works on when a client has gone.
func startPool(b *testing.B, workers int) (*pool, string) {
	p, ended := &pool{workers: make(chan struct{}, workers)}, b.Context().Done()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		took := time.Duration(float64(100*time.Millisecond)*math.Exp(0.3*rand.NormFloat64()-0.045)) * time.Duration(max(p.slowed.Load(), 1))
		if strings.HasPrefix(r.Header.Get("X-Forwarded-For"), readersAddress) {
			took = 100 * time.Millisecond // so that only the wait differs
		}
		if r.URL.Path == "/poll" {
			took = 25 * time.Second
		} else {
			select {
			case p.workers <- struct{}{}:
				defer func() { <-p.workers }()
			case <-ended:
			}
		}
		select {
		case <-time.After(took):
		case <-ended:
		}
	}))
	b.Cleanup(server.Close)
	return p, server.Listener.Addr().String()
}

// behindHAProxy returns a server that stands for HAProxy before a backend, with a limit, and priority by cookie.
func behindHAProxy(b *testing.B, backend string, maxconn int) *server {
	s := newServer(b)
	s.write("haproxy.cfg", fmt.Sprintf(`global
	maxconn 8000
defaults
	mode http
	timeout connect 5s
	timeout client 30s
	timeout server 30s
	timeout queue 10s
listen site
	bind %s
	http-request set-priority-class int(-1) if { req.cook(robots_pass) -m found }
	server app %s maxconn %d
`, s.address, backend, maxconn))
	testenv.Start(b, exec.Command(testenv.Program(b, "haproxy", "/usr/sbin/haproxy"), "-db", "-f", filepath.Join(s.dir, "haproxy.cfg")), s.address)
	return s
}

// A trial is a reader at a site, and what happens to the site meanwhile.
type trial struct {
	*server
	host    string
	article func(n int) string
	cookie  string // the reader's
	clicks  int
}

// every sends requests at a rate until ctx ends, and does not wait for their answers.
func every(ctx context.Context, perSecond float64, send func(n int)) {
	var wg sync.WaitGroup
	for n, start := 0, time.Now(); ctx.Err() == nil; n++ {
		time.Sleep(time.Until(start.Add(time.Duration(float64(n) / perSecond * float64(time.Second)))))
		wg.Go(func() { send(n) })
	}
	wg.Wait()
}

func anyAddress(n int) string { return from(fmt.Sprintf("2001:db8:%x:%x::1", n>>16, n&0xffff)) }

// read returns the median wait of a reader over some time, or infinity if half the pages did not come.
func (t *trial) read(d time.Duration) float64 {
	var waits []float64
	for n, end := 0, time.Now().Add(d); time.Now().Before(end); n++ {
		start := time.Now()
		resp, _ := t.try(chrome, t.article(n), opensPage(t.host, from(readersAddress), t.cookie)...)
		wait := time.Since(start).Seconds()
		if strings.Contains(resp.body, "robots-form") {
			t.cookie, _, _ = strings.Cut("Cookie: "+t.post(t.article(n), "robots_continue=2", t.host).header.Get("Set-Cookie"), ";")
			t.clicks++
		}
		if resp.status != http.StatusOK {
			wait = math.Inf(1)
		}
		waits = append(waits, wait)
		time.Sleep(200*time.Millisecond + rand.N(300*time.Millisecond)) // within the pace of a pass
	}
	slices.Sort(waits)
	return waits[len(waits)/2]
}

// flood reports what becomes of a reader and of other clients, from 20 s after a flood begins.
func (t *trial) flood(b *testing.B, side string, perSecond float64, send func(s *server, n int)) {
	t.client.Timeout, t.client.Transport.(*http.Transport).MaxIdleConnsPerHost = 15*time.Second, 4096
	t.read(2 * time.Second) // fills the site's caches
	quiet := t.read(8 * time.Second)
	ctx, stop := context.WithCancel(b.Context())
	var wg sync.WaitGroup
	wg.Go(func() { every(ctx, perSecond, func(n int) { send(t.server, n) }) })
	t.read(20 * time.Second)

	var mu sync.Mutex
	var sent, served, newcomer float64
	wg.Go(func() {
		every(ctx, 2, func(n int) {
			start, target := time.Now(), t.article(n)
			resp, _ := []func() (response, error){
				func() (response, error) { return t.try("git/2.43.0", target, t.host, anyAddress(n)) },
				func() (response, error) { return t.try(googlebot, target, t.host, from(listed)) },
				func() (response, error) { return t.try(chrome, "POST "+target, opensPage(t.host, anyAddress(n))...) },
				func() (response, error) { return t.try(person, target, opensPage(t.host, anyAddress(n))...) },
			}[n%4]()
			mu.Lock()
			defer mu.Unlock()
			switch isPage := resp.status == http.StatusOK; {
			case n%4 < 3 && isPage:
				sent, served = sent+1, served+1
			case n%4 < 3:
				sent++
			case isPage || strings.Contains(resp.body, "robots-form"):
				newcomer = max(newcomer, time.Since(start).Seconds())
			default:
				newcomer = math.Inf(1)
			}
		})
	})
	flooded := t.read(20 * time.Second)
	stop()
	wg.Wait()
	b.Logf("Result of %s, %s: the reader waits %.2f times %.0f ms, with %d clicks; %.0f of %.0f others are served; a newcomer waits up to %.1f s",
		b.Name(), side, flooded/quiet, 1000*quiet, t.clicks, served, sent, newcomer)
}

// BenchmarkOverload sends a pool of four workers ten times what it can do.
func BenchmarkOverload(b *testing.B) {
	var crawlers []string
	for _, bot := range bots.Default().All() {
		if bot.Category == bots.Crawler && strings.HasSuffix(bot.Agents[0], "Bot") && len(crawlers) < 40 {
			crawlers = append(crawlers, "Mozilla/5.0 (compatible; "+bot.Agents[0]+"/1.0)")
		}
	}
	article := func(n int) string { return fmt.Sprint("/article/", n) }
	for name, client := range map[string]func(n int) (string, []string){
		"browsers":  func(int) (string, []string) { return chrome, opensPage() },
		"bots":      func(n int) (string, []string) { return crawlers[n%40], nil },
		"googlebot": func(int) (string, []string) { return googlebot, nil },
		"fetches": func(int) (string, []string) {
			return chrome, []string{"Sec-Fetch-Site: same-origin", "Sec-Fetch-Mode: cors", "Sec-Fetch-Dest: empty"}
		},
		"libraries": func(n int) (string, []string) {
			return []string{"python-requests/2.32", "Go-http-client/1.1"}[n%2], nil
		},
	} {
		b.Run(name, func(b *testing.B) {
			var wg sync.WaitGroup // the pools only sleep, so the sides can run at once
			for _, side := range []string{"people_first", "people_first 4", "HAProxy"} {
				_, backend := startPool(b, 4)
				t := &trial{server: newServer(b), host: "Host: a.test", article: article, cookie: "Cookie: other=1"}
				if side == "HAProxy" {
					t.server, t.cookie = behindHAProxy(b, backend, 4), "Cookie: robots_pass=1"
				} else {
					t.runProcess(ownRanges, inline("", "challenge", side)+"reverse_proxy "+backend)
				}
				wg.Go(func() {
					t.flood(b, side, 400, func(s *server, n int) {
						userAgent, headers := client(n)
						_, _ = s.try(userAgent, article(n), append(headers, anyAddress(n))...)
					})
				})
			}
			wg.Wait()
		})
	}
}

// BenchmarkOverloadedWiki sends 200 fake browsers a second to the articles of real MediaWiki on three workers.
func BenchmarkOverloadedWiki(b *testing.B) {
	article := func(n int) string { return fmt.Sprint("/wiki/Article_", 1+n%5) }
	for _, side := range []string{"people_first", "people_first 3", "HAProxy"} {
		b.Run(side, func(b *testing.B) {
			s := newServer(b)
			site := phpRecipe(b, "MediaWiki", "/srv/mediawiki", apps.MediaWiki(b, s.url(), "/w", true, "en"), "people_first", side)
			t := &trial{server: s, host: s.host(), article: article, cookie: "Cookie: other=1"}
			if side == "HAProxy" {
				site = recipesDirective.ReplaceAllString(site, "")
				t.server, t.cookie = behindHAProxy(b, s.address, 3), "Cookie: robots_pass=1"
			}
			s.runProcess(ownRanges, site)
			t.flood(b, side, 200, func(s *server, n int) { _, _ = s.try(chrome, article(n), opensPage(t.host, anyAddress(n))...) })
		})
	}
}

// BenchmarkNoCrawl compares people's mean wait with and without people_first, on sites that no crawl troubles.
func BenchmarkNoCrawl(b *testing.B) {
	for name, happens := range map[string]func(context.Context, *server, *pool){
		"busy": func(ctx context.Context, s *server, _ *pool) {
			every(ctx, 400, func(n int) { _, _ = s.try(chrome, "/", opensPage(anyAddress(n))...) })
		},
		"slower": func(_ context.Context, _ *server, p *pool) { p.slowed.Store(5) },
		"polls": func(ctx context.Context, s *server, _ *pool) {
			every(ctx, 40, func(n int) { _, _ = s.try(chrome, "/poll", "Sec-Fetch-Dest: empty", anyAddress(n)) })
		},
	} {
		b.Run(name, func(b *testing.B) {
			var sides sync.WaitGroup
			var waits [2]atomic.Int64
			var servers [2]*server
			for i, options := range []string{"mode off", "challenge\npeople_first"} {
				p, backend := startPool(b, 100)
				s := newServer(b)
				servers[i], s.client.Transport.(*http.Transport).MaxIdleConnsPerHost = s, 4096
				s.runProcess(behindProxy+unverified, inline("", options)+"reverse_proxy "+backend)
				ctx, stop := context.WithTimeout(b.Context(), 40*time.Second)
				defer stop()
				sides.Go(func() {
					every(ctx, 100, func(n int) {
						if n == 1000 {
							sides.Go(func() { happens(ctx, s, p) })
						}
						start := time.Now()
						resp, _ := s.try(chrome, "/", opensPage(anyAddress(n))...)
						assert.Equal(b, http.StatusOK, resp.status)
						if n >= 1000 {
							waits[i].Add(int64(time.Since(start)))
						}
					})
				})
			}
			sides.Wait()
			require.Positive(b, waits[1].Load())
			b.Logf("Result of %s: people wait %.2f times as long, and %d requests are refused", b.Name(), float64(waits[1].Load())/float64(waits[0].Load()), servers[1].gate().TurnedAway)
		})
	}
}
