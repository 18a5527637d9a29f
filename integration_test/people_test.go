package integration

import (
	"context"
	"crypto/rand"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/websocket"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
)

// These tests are the ways in which other tools' challenges have hurt people.

// A shop is a site whose pages are all closed, and show the button as in a flood. Its pages say how they were asked for.
type shop struct {
	*server
	slow    atomic.Int32  // requests for /slow
	release chan struct{} // lets one be answered
}

// strictHeaders is deferred, since it deletes a field.
const strictHeaders = `header /strict/* {
	Content-Security-Policy "script-src 'self'; form-action 'none'"
	Referrer-Policy no-referrer
	-Server
}
`

// Each worker is for the paths below its own. The second keeps every answer, and the third keeps it
// where no page can reach it.
var workers = map[string]string{
	"/worker.js": `onfetch = e => e.respondWith(fetch(e.request))`,
	"/cached/worker.js": `onfetch = e => e.respondWith(caches.open("pages").then(async cache => {
		const answer = await cache.match(e.request) || await fetch(e.request)
		if (e.request.method == "GET") await cache.put(e.request, answer.clone())
		return answer
	}))`,
	"/kept/worker.js": `const kept = {}
		onfetch = e => e.request.method != "GET" || e.respondWith(
			(kept[e.request.url] ||= fetch(e.request).then(async answer => [await answer.text(), answer])).then(k => new Response(...k)))`,
}

func startShop(t *testing.T) *shop {
	s, mux := &shop{server: newServer(t), release: make(chan struct{})}, http.NewServeMux()
	serve := func(pattern, contentType, body string) {
		mux.HandleFunc(pattern, answer(200, body, "Content-Type: "+contentType, "Cache-Control: no-cache"))
	}
	serve("/{$}", "text/html", `<title>Home</title><a id=link href="/item?a=1&b=%2F#part">item</a> <a id=strict href=/strict/item#part>strict</a>
		<a id=file href=/v1.zip download referrerpolicy=no-referrer>file</a>
		<form method=post action=/order><input name=note value=urgent><button id=order>Order</button></form>`)
	serve("/style", "text/css", "body { margin: 7px }")
	serve("/image", "image/svg+xml", `<svg xmlns="http://www.w3.org/2000/svg" width="5" height="5"/>`)
	serve("/v1.zip", "application/zip", "archive")
	mux.HandleFunc("/export", answer(200, "archive", "Content-Type: application/zip", "Content-Disposition: attachment; filename=export.zip"))
	for path, script := range workers {
		serve(path, "text/javascript", script)
	}
	serve("/feed", "application/rss+xml", `<rss version="2.0"><channel><title>News</title><item><title>One</title><guid>1</guid></item></channel></rss>`)
	mux.Handle("/socket", websocket.Handler(func(conn *websocket.Conn) { fmt.Fprint(conn, "open") }))
	mux.Handle("/repo.git/", http.FileServer(http.Dir(s.dir)))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			s.slow.Add(1)
			select {
			case <-s.release:
			case <-r.Context().Done():
			}
		}
		w.Header().Set("Content-Type", "text/html")
		w.Header().Set("Cache-Control", "no-cache")
		fmt.Fprintf(w, `<title>Shop</title><p id=asked>%s %s%s<p id=referer>%s<p style="height:200vh"><p id=part style="height:200vh">`,
			r.Method, html.EscapeString(r.RequestURI), r.PostFormValue("note"), html.EscapeString(r.Referer()))
	})
	app := httptest.NewServer(mux)
	t.Cleanup(app.Close)
	s.load(behindProxy+unverified, inline(closed, always)+strictHeaders+"reverse_proxy "+app.Listener.Addr().String())
	return s
}

// origins returns the shop's URLs over HTTP, where browsers say little about their
// requests, and over HTTPS from ever new addresses.
func origins(s *shop) []string {
	named := strings.NewReplacer("127.0.0.1", "a.test")
	return []string{named.Replace("http://" + s.address), named.Replace(startFront(s.server, true))}
}

// textOf waits for an element, through any navigation, and returns its text.
func textOf(t *testing.T, browser context.Context, selector string) (text string) {
	t.Helper()
	eventually(t, func() bool {
		var err error
		text, err = chromedp.Run(browser, chromedp.Evaluate[string](`document.readyState == "complete" && document.querySelector("`+selector+`").innerText`))
		return err == nil
	})
	return text
}

// inBrowsers runs a test in Chromium and in Firefox.
func inBrowsers(t *testing.T, test func(t *testing.T, open func(blocked ...string) *testenv.Window)) {
	parallel(t)
	for name, open := range map[string]func(testing.TB, ...string) *testenv.Window{"Chromium": testenv.Chromium, "Firefox": testenv.Firefox} {
		t.Run(name, func(t *testing.T) {
			test(t, func(blocked ...string) *testenv.Window { return open(t, blocked...) })
		})
	}
}

// press expects the button, presses it, and returns how the page behind it was asked for.
func press(w *testenv.Window) string {
	w.Click("#robots-form button")
	return w.Text("#asked")
}

// expectFragment waits until the window has scrolled to the fragment of a URL.
func expectFragment(t *testing.T, w *testenv.Window, url string) {
	t.Helper()
	assert.Equal(t, url, w.Value("location.href"))
	eventually(t, func() bool { return w.Value("scrollY > innerHeight") == "true" })
}

func TestOneClickInBrowsers(t *testing.T) {
	inBrowsers(t, func(t *testing.T, open func(...string) *testenv.Window) {
		s, w := startShop(t), open()
		for _, origin := range origins(s) {
			for link, target := range map[string]string{"#link": "/item?a=1&b=%2F", "#strict": "/strict/item"} {
				s.forgetPasses()
				w.Open(origin + "/")
				w.Click(link)
				assert.Equal(t, "GET "+target, press(w))
				expectFragment(t, w, origin+target+"#part")
				assert.Equal(t, origin+"/", w.Text("#referer"))
				w.Value("history.back()")
				assert.Equal(t, "item", w.Text("#link"), "Back leads to the page before")
			}
			w.Open(origin + "/next")
			assert.Equal(t, "GET /next", w.Text("#asked"), "the pass holds, whatever the address")
		}
		assert.EqualValues(t, 4, s.status().Lines[0].Clicks)
		local := "http://" + s.address // browsers take it for a secure origin

		t.Log("a download link")
		w.Open(local + "/")
		w.Click("#file")
		eventually(t, func() bool {
			saved, _ := os.ReadFile(filepath.Join(w.Downloads, "v1.zip")) // it may not be there yet
			return string(saved) == "archive"
		})

		t.Log("a download behind the button")
		w.Open(local + "/export?a")
		w.Click("button")
		eventually(t, func() bool {
			saved, _ := os.ReadFile(filepath.Join(w.Downloads, "export.zip"))
			return string(saved) == "archive" && w.Value("location.href") == local+"/export?a"
		})
		s.forgetPasses()

		t.Log("a second press while the page is slow")
		w.Open(local + "/slow")
		click := w.Aim("button")
		click()
		eventually(t, func() bool { return s.slow.Load() == 1 })
		click()
		time.Sleep(1200 * time.Millisecond) // for a request that must not come, and until the page has its URL back
		close(s.release)
		assert.Equal(t, "GET /slow 1", fmt.Sprint(w.Text("#asked"), " ", s.slow.Load()))

		for _, scope := range []string{"/cached/", "/kept/"} {
			t.Log("a service worker at", scope)
			s.forgetPasses()
			w.Open(local + "/")
			w.Value(`navigator.serviceWorker.register("` + scope + `worker.js").then(r => new Promise(done => setInterval(() => r.active && done(), 10)))`)
			w.Open(local + scope + "item#part")
			assert.Equal(t, "GET "+scope+"item", press(w))
			expectFragment(t, w, local+scope+"item#part")
		}
		w.Open(local + "/cached/item")
		assert.Equal(t, "GET /cached/item", w.Text("#asked"), "the button has left the worker's cache")

		t.Log("a cache that strips cookies, before one instance and before two")
		for _, backend := range []string{s.address, startBalancer(t, s.server, startShop(t).server)} {
			cache := "http://" + testenv.StartVarnish(t, backend)
			for target, sorted := range map[string]string{"/first": "/first", "/second?b&a": "/second?a&b"} {
				w.Open(cache + "/")
				w.Value(`location.assign("` + target + `#part")`)
				assert.Equal(t, "GET "+sorted, press(w))
				expectFragment(t, w, cache+target+"#part")
				if backend == s.address {
					w.Value("history.back()")
					assert.Equal(t, "item", w.Text("#link"))
				}
			}
			if long := "/long?" + strings.Repeat("a", 4200); backend == s.address { // browsers send only its origin as a Referer
				w.Open(cache + long)
				assert.Equal(t, "GET "+long, press(w))
			}
		}
	})
}

// forgetPasses changes the key, since a script cannot delete the cookie.
func (s *shop) forgetPasses() {
	s.load(behindProxy+"robots {\nverify off\nsecret "+rand.Text()+"\n}", s.site)
}

// startBalancer sends each GET to one server, and each click to another.
func startBalancer(t *testing.T, gets, clicks *server) (address string) {
	balancer := httptest.NewServer(&httputil.ReverseProxy{Transport: gets.client.Transport, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", gets.address
		if r.In.Method == http.MethodPost {
			r.Out.URL.Host = clicks.address
		}
	}})
	t.Cleanup(balancer.Close)
	return balancer.Listener.Addr().String()
}

func TestBrowsersWithoutScriptsOrCookies(t *testing.T) {
	inBrowsers(t, func(t *testing.T, open func(...string) *testenv.Window) {
		for _, blocked := range [][]string{{"cookies"}, {"javascript", "cookies"}} {
			s, w := startShop(t), open(blocked...)
			origin := origins(s)[1]
			w.Open(origin + "/")
			w.Click("#strict")
			assert.Equal(t, "GET /strict/item", press(w), blocked)
			expectFragment(t, w, origin+"/strict/item#part")
			w.Open(origin + "/next")
			assert.Equal(t, "GET /next", press(w), "one click for each page")
			assert.EqualValues(t, 2, s.status().Lines[0].Clicks)
			// The answer to a POST would be an error page by now. A browser that has not kept
			// the page asks for it again, and the script then presses the button by itself.
			w.Open(origin + "/")
			w.Value("history.back()")
			w.Text("#asked, #robots-form")
		}
	})
}

const partsOfAPage = `(async () => {
	const load = (tag, attributes) => new Promise((resolve, reject) =>
		document.body.append(Object.assign(document.createElement(tag), attributes, {onload: e => resolve(e.target), onerror: reject})))
	await load("link", {rel: "stylesheet", href: "/style"})
	return [
		getComputedStyle(document.body).margin,
		(await load("img", {src: "/image", referrerPolicy: "no-referrer"})).naturalWidth,
		(await fetch("/data")).status,
		(await fetch("/part", {headers: {"HX-Request": "true"}})).status,
		await new Promise((resolve, reject) =>
			Object.assign(new WebSocket(location.origin.replace("http", "ws") + "/socket"), {onmessage: e => resolve(e.data), onerror: reject})),
		isSecureContext ? (await load("iframe", {src: "/frame"})).contentDocument.title : "Shop",
		isSecureContext ? !!await navigator.serviceWorker.register("/worker.js") : true,
	].join(" ")
})()`

func TestPartsOfAPageDuringAFlood(t *testing.T) {
	parallel(t)
	s, browser := startShop(t), testenv.Browser(t)
	for _, origin := range origins(s) {
		require.NoError(t, chromedp.Do(browser, chromedp.Navigate(origin+"/")))
		assert.Equal(t, "7px 5 200 200 open Shop true", inPage[string](t, browser, partsOfAPage), origin)
		require.NoError(t, chromedp.Do(browser, chromedp.Click(chromedp.CSS("#order"))))
		assert.Equal(t, "POST /orderurgent", textOf(t, browser, "#asked"))

		require.NoError(t, chromedp.Do(browser, chromedp.Navigate(strings.Replace(origin, "a.test", "other.test", 1)+"/")))
		hotLink := `new Promise(resolve => Object.assign(new Image, {onload: e => resolve(5), onerror: e => resolve(0), src: "` + origin + `/image"}))`
		assert.Equal(t, 5, inPage[int](t, browser, hotLink))
	}
}

func TestOneClickInLynx(t *testing.T) {
	s := startShop(t)
	for _, cookies := range []string{"-accept_all_cookies", "-cookies"} { // the second turns them off
		// The button is the page's one link, so Enter presses it. Then the page is saved.
		saved := filepath.Join(s.dir, "page"+cookies)
		keys := "key ^J\nkey p\nkey ^J\nkey ^U\nkey " + strings.Join(strings.Split(filepath.Base(saved), ""), "\nkey ") + "\nkey ^J\nkey Q\n"
		s.write("keys", keys)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		lynx := exec.CommandContext(ctx, testenv.Program(t, "lynx"), cookies, "-nopause", "-cmd_script=keys", "http://"+s.address+"/item?a=1")
		lynx.Dir, lynx.Env = s.dir, []string{"TERM=vt100", "HOME=" + s.dir}
		screen, err := lynx.CombinedOutput()
		require.NoError(t, err, "%s", screen)
		assert.Contains(t, string(screen), "One click to continue")
		assert.Equal(t, "GET /item?a=1", strings.Join(strings.Fields(corpus.ReadFile(t, saved))[:2], " "))
	}
}

func TestToolsDuringAFlood(t *testing.T) {
	s := startShop(t)
	run := func(program string, args ...string) string {
		cmd := exec.Command(testenv.Program(t, program), args...)
		cmd.Dir, cmd.Env = s.dir, []string{"HOME=" + s.dir, "PATH=" + os.Getenv("PATH"), "GIT_SSL_NO_VERIFY=1", "LANG=C.UTF-8"}
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	run("git", "init", "-q", "work")
	for i := range 40 {
		run("git", "-C", "work", "-c", "user.name=Owner", "-c", "user.email=owner@example.com", "commit", "-q", "--allow-empty", "-m", fmt.Sprint(i))
	}
	run("git", "clone", "-q", "--bare", "work", "repo.git")
	run("git", "-C", "repo.git", "update-server-info")
	run("git", "clone", "-q", startFront(s.server, false)+"/repo.git", "clone")
	assert.Equal(t, "40\n", run("git", "-C", "clone", "rev-list", "--count", "HEAD"))

	s.write("urls", "http://"+s.address+"/feed\n")
	assert.Contains(t, run("newsboat", "-u", "urls", "-c", "cache", "-x", "reload", "print-unread"), "1 unread")
}
