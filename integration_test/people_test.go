package integration

import (
	"context"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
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

// startShop runs a site whose pages are all closed and under a flood. Its pages say
// how they were asked for.
func startShop(t *testing.T) *server {
	s, mux := newServer(t), http.NewServeMux()
	serve := func(pattern, contentType, body string) {
		mux.HandleFunc(pattern, answer(200, body, "Content-Type: "+contentType))
	}
	serve("/{$}", "text/html", `<title>Home</title><a id=link href="/item?a=1&b=%2F#part">item</a>
		<form method=post action=/order><input name=note value=urgent><button id=order>Order</button></form>`)
	serve("/style", "text/css", "body { margin: 7px }")
	serve("/image", "image/svg+xml", `<svg xmlns="http://www.w3.org/2000/svg" width="5" height="5"/>`)
	serve("/worker.js", "text/javascript", `onfetch = e => e.respondWith(fetch(e.request))`)
	serve("/feed", "application/rss+xml", `<rss version="2.0"><channel><title>News</title><item><title>One</title><guid>1</guid></item></channel></rss>`)
	mux.Handle("/socket", websocket.Handler(func(conn *websocket.Conn) { fmt.Fprint(conn, "open") }))
	mux.Handle("/repo.git/", http.FileServer(http.Dir(s.dir)))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprintf(w, "<title>Shop</title><p id=asked>%s %s%s<p id=referer>%s",
			r.Method, html.EscapeString(r.RequestURI), r.PostFormValue("note"), html.EscapeString(r.Referer()))
	})
	app := httptest.NewServer(mux)
	t.Cleanup(app.Close)
	s.load(behindProxy+unverified, inline(closed, "challenge")+"reverse_proxy "+app.Listener.Addr().String())
	for _, host := range []string{"a.test", "127.0.0.1"} {
		require.Equal(t, 30, s.flood("/flood/", 40, "Host: "+host))
	}
	return s
}

// origins returns the shop's URLs over HTTP, where browsers say little about their
// requests, and over HTTPS from ever new addresses.
func origins(s *server) []string {
	named := strings.NewReplacer("127.0.0.1", "a.test")
	return []string{named.Replace("http://" + s.address), named.Replace(startFront(s, true))}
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

// pressButton expects the challenge, presses its button, and returns how the page
// behind it was asked for.
func pressButton(t *testing.T, browser context.Context) string {
	t.Helper()
	require.Equal(t, "Continue", textOf(t, browser, "#robots-form button"))
	require.NoError(t, chromedp.Do(browser, chromedp.Click(chromedp.CSS("button"))))
	return textOf(t, browser, "#asked")
}

func TestOneClickInChromium(t *testing.T) {
	parallel(t)
	s := startShop(t)
	for _, origin := range origins(s) {
		browser := testenv.Browser(t)
		require.NoError(t, chromedp.Do(browser))
		tab, closeTab := chromedp.NewContext(browser)
		defer closeTab()
		require.NoError(t, chromedp.Do(tab, chromedp.Navigate(origin+"/other-tab")))
		require.Equal(t, "Continue", textOf(t, tab, "button"))

		require.NoError(t, chromedp.Do(browser, chromedp.Navigate(origin+"/"), chromedp.Click(chromedp.CSS("#link"))))
		assert.Equal(t, "GET /item?a=1&b=%2F", pressButton(t, browser))
		assert.Equal(t, origin+"/item?a=1&b=%2F#part", inPage[string](t, browser, "location.href"))
		assert.Equal(t, origin+"/", textOf(t, browser, "#referer"))
		inPage[bool](t, browser, "history.back(), true")
		assert.Equal(t, "item", textOf(t, browser, "#link"), "Back leads to the page before")

		require.NoError(t, chromedp.Do(browser, chromedp.Navigate(origin+"/next")))
		assert.Equal(t, "GET /next", textOf(t, browser, "#asked"), "the pass holds, whatever the address")

		inPage[bool](t, tab, `document.querySelector("button").click(), true`)
		assert.Equal(t, "GET /other-tab", textOf(t, tab, "#asked"), "a page that was shown earlier still works")
	}
	assert.EqualValues(t, 4, s.status().Lines[0].Clicks)
}

func TestChromiumWithoutScriptsOrCookies(t *testing.T) {
	parallel(t)
	s := startShop(t)
	origin := origins(s)[1]
	for _, blocked := range [][]string{{"javascript"}, {"cookies"}, {"javascript", "cookies"}} {
		browser := testenv.Browser(t, blocked...)
		require.NoError(t, chromedp.Do(browser, chromedp.Navigate(origin+"/item?a=1#part")))
		assert.Equal(t, "GET /item?a=1", pressButton(t, browser), blocked)
		assert.Equal(t, origin+"/item?a=1#part", inPage[string](t, browser, "location.href"))
		require.NoError(t, chromedp.Do(browser, chromedp.Navigate(origin+"/next")))
		if slices.Contains(blocked, "cookies") {
			assert.Equal(t, "GET /next", pressButton(t, browser), "one click for each page")
		} else {
			assert.Equal(t, "GET /next", textOf(t, browser, "#asked"))
		}
	}
	assert.EqualValues(t, 5, s.status().Lines[0].Clicks)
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
	run("git", "clone", "-q", startFront(s, false)+"/repo.git", "clone")
	assert.Equal(t, "40\n", run("git", "-C", "clone", "rev-list", "--count", "HEAD"))

	s.write("urls", "http://"+s.address+"/feed\n")
	assert.Contains(t, run("newsboat", "-u", "urls", "-c", "cache", "-x", "reload", "print-unread"), "1 unread")
}
