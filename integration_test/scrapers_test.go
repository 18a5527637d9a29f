package integration

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

// startFront puts an HTTPS proxy before a server, as a CDN is. If it disguises, each
// request comes from an address of its own.
func startFront(s *server, disguises bool) string {
	var requests atomic.Int32
	front := httptest.NewUnstartedServer(&httputil.ReverseProxy{Transport: s.client.Transport, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: s.address})
		r.Out.Host = r.In.Host
		r.Out.Header.Set("X-Forwarded-Proto", "https")
		r.Out.Header.Set("X-Forwarded-For", unlisted)
		if disguises {
			r.Out.Header.Set("X-Forwarded-For", fmt.Sprintf("2001:db8:%x::1", requests.Add(1)))
		}
	}})
	front.Config.ErrorLog = log.New(io.Discard, "", 0) // browsers hang up on its certificate at first
	front.StartTLS()
	s.t.Cleanup(front.Close)
	return front.URL
}

// A library is a site of 20 open pages, which each link to some under one Disallow line.
type library struct {
	links int

	mu     sync.Mutex
	served map[string]bool
}

func (l *library) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/robots.txt" {
		fmt.Fprint(w, private)
		return
	}
	l.mu.Lock()
	l.served[r.URL.Path] = true
	l.mu.Unlock()
	w.Header().Set("Content-Type", "text/html")
	w.Header().Set("Set-Cookie", "session=1")
	if r.URL.Path == "/" {
		for i := range 20 {
			fmt.Fprintf(w, `<a href="/open/%d">open</a>`, i)
		}
	} else if shelf, ok := strings.CutPrefix(r.URL.Path, "/open/"); ok {
		for i := range l.links {
			fmt.Fprintf(w, `<a href="/private/%s-%d">history</a>`, shelf, i)
		}
	}
}

func (l *library) count(prefix string) (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for path := range l.served {
		if strings.HasPrefix(path, prefix) {
			n++
		}
	}
	return n
}

const spider = `import scrapy
class Spider(scrapy.Spider):
    name = "all"
    def __init__(self, url):
        self.start_urls = [url]
    def parse(self, response):
        yield from response.follow_all(css="a")
`

func scrapy(cookies bool) func(*testing.T, string) {
	return func(t *testing.T, url string) {
		path := filepath.Join(t.TempDir(), "spider.py")
		require.NoError(t, os.WriteFile(path, []byte(spider), 0o600))
		out, err := exec.Command(testenv.Program(t, "scrapy"), "runspider", path, "-a", "url="+url+"/", "-L", "WARNING", "-s", "USER_AGENT="+chrome,
			"-s", fmt.Sprint("COOKIES_ENABLED=", cookies), "-s", "TELNETCONSOLE_ENABLED=0", "-s", "HTTPPROXY_ENABLED=0").CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
}

func wget(options ...string) func(*testing.T, string) {
	return func(t *testing.T, url string) {
		cmd := exec.Command(testenv.Program(t, "wget"), append(options, "-q", "-r", "-e", "robots=off", "--no-proxy", "--no-hsts", "--no-check-certificate", url+"/")...)
		cmd.Dir = t.TempDir()
		assert.EqualError(t, cmd.Run(), "exit status 8", "some pages are refused")
	}
}

func inPage[T any](t *testing.T, browser context.Context, expression string) T {
	t.Helper()
	value, err := chromedp.Run(browser, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	require.NoError(t, err)
	return value
}

func headlessChromium(t *testing.T, url string) {
	browser := testenv.Browser(t)
	for queue := []string{url + "/"}; len(queue) > 0; queue = queue[1:] {
		require.NoError(t, chromedp.Do(browser, chromedp.Navigate(queue[0])))
		queue = append(queue, inPage[[]string](t, browser, "[...document.links].map(a => a.href)")...)
	}
}

func TestRealScrapers(t *testing.T) {
	testenv.Slow(t)
	parallel(t)
	for name, crawl := range map[string]func(*testing.T, string){
		"Scrapy": scrapy(true), "Scrapy without cookies": scrapy(false), "wget": wget(), "wget as Chrome": wget("-U", chrome), "Chromium": headlessChromium,
	} {
		t.Run(name, func(t *testing.T) {
			site := &library{links: 50, served: make(map[string]bool)}
			if !strings.HasPrefix(name, "wget") {
				site.links = 5 // each page takes these ten to a hundred times as long
			}
			app := httptest.NewServer(site)
			defer app.Close()
			s := start(t, behindProxy+unverified, "robots {\nchallenge\n}\nreverse_proxy "+app.Listener.Addr().String())
			crawl(t, startFront(s, name != "wget"))
			t.Logf("it got %d of %d", site.count("/private/"), 20*site.links)
			assert.Equal(t, 20, site.count("/open/"))
			assert.InDelta(t, 39, site.count("/private/"), 10, "it gets thirty, or a few more")
		})
	}
}
