package integration

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

var trapped = inline(private, "trap /trap/")

// eventRecorder is an event handler, as a firewall's would be.
type eventRecorder struct{}

var events struct {
	sync.Mutex
	seen []string
}

func init() { caddy.RegisterModule(eventRecorder{}) }

func (eventRecorder) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "events.handlers.record", New: func() caddy.Module { return new(eventRecorder) }}
}

func (eventRecorder) UnmarshalCaddyfile(*caddyfile.Dispenser) error { return nil }

func (eventRecorder) Handle(_ context.Context, e caddy.Event) error {
	events.Lock()
	defer events.Unlock()
	events.seen = append(events.seen, fmt.Sprint(e.Name(), " ", cmp.Or(e.Data["network"], e.Data["kind"])))
	return nil
}

func (s *server) bans() report.Bans {
	return decode[report.Bans](s.t, s.callAdmin(http.MethodGet, "/robots/bans", "").body)
}

func TestTrap(t *testing.T) {
	events.seen = nil
	global := behindProxy + unverified + "events {\non robots_ban record\non robots_unban record\n}"
	s := start(t, global, trapped+page)
	assert.Equal(t, "User-agent: *\nDisallow: /trap/\nDisallow: /private/\n", s.get(person, "/robots.txt").body)
	assert.Equal(t, "200 200", s.statuses(person, "/trap/,/"), "the proxy's own address")
	for _, address := range []string{listed, unlisted, "2001:db8::1"} {
		assert.Equal(t, "200 403 403", s.statuses(person, "/,/trap/,/", from(address)))
	}
	s.load(global, trapped+page)
	assert.Equal(t, "403", s.statuses(gptbot, "/", from(listed)), "a ban outlasts a reload and a change of User-Agent")

	banned := s.get(person, "/a?q=<script>", from(listed))
	assert.Equal(t, "no-store", banned.header.Get("Cache-Control"))
	assert.Contains(t, banned.body, "Disallow: /trap/</code> (line 2 ")
	assert.Contains(t, banned.body, `name="robots_lift_ban" value="1"`)
	lifted := s.post("/a?q=1", "robots_lift_ban=1", from(listed), "Origin: http://a.test", "Referer: http://a.test/a?q=1")
	assert.Equal(t, "303 http://a.test/a?q=1", fmt.Sprint(lifted.status, " ", lifted.header.Get("Location"), lifted.header.Get("Set-Cookie")))
	assert.Equal(t, "200 403", s.statuses(person, "/", from(listed))+" "+s.statuses(person, "/", from(unlisted)))
	assert.Equal(t, "/", s.post("/trap/a", "robots_lift_ban=1", from(listed)).header.Get("Location"))

	assert.Equal(t, 2, s.bans().Total)
	assert.Contains(t, s.metrics(), "\ncaddy_robots_bans 2\n")
	s.callAdmin(http.MethodDelete, "/robots/bans?ip=2001:db8::9", "")
	assert.Equal(t, unlisted+"/32", s.bans().Bans[0].Network.String())
	events.Lock()
	assert.Equal(t, []string{
		"robots_ban 192.0.2.1/32", "robots_ban 203.0.113.1/32", "robots_ban 2001:db8::/64", "robots_unban 192.0.2.1/32", "robots_unban 2001:db8::/64",
	}, events.seen)
	events.Unlock()

	s.load(behindProxy+unverified, inline(private, "trap /trap/", "mode report")+page)
	assert.Equal(t, "200 200", s.statuses(person, "/trap/,/", from(listed)))
	s.load("servers {\ntrusted_proxies static 127.0.0.1/32\n}\n"+unverified, trapped+page)
	assert.Equal(t, "200", s.statuses(person, "/trap/", from(listed+", 198.51.100.1")), "an address that the client chose")
	s.load(unverified, trapped+page)
	assert.Equal(t, "200 200", s.statuses(person, "/trap/,/trap/", from(listed)), "an untrusted proxy")
	assert.Len(t, s.logged("caddy.log", "a proxy that is not in trusted_proxies"), 1)
	assert.Equal(t, 1, s.bans().Total)
}

func TestTrapInChromium(t *testing.T) {
	browser := testenv.Browser(t)
	s := start(t, behindProxy+unverified, accessLog+trapped+"header Content-Type text/html\n"+
		"respond /embed `<img src='{query.trap}?img=1'><img referrerpolicy=no-referrer src='{query.trap}?img=2'>`\n"+
		"respond `<p id=welcome>{uri}</p>`")
	// A proxy in front gives the browser a public address.
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: s.address})
		r.Out.Host = r.In.Host
		r.Out.Header.Set("X-Forwarded-For", unlisted)
	}})
	defer front.Close()
	_, port, _ := net.SplitHostPort(front.Listener.Addr().String())

	// Browsers mark their requests to a secure origin, which localhost is, more fully.
	for i, site := range []string{"http://a.localhost:" + port, "http://a.test:" + port} {
		require.NoError(t, chromedp.Do(browser, chromedp.Navigate("http://other.test:"+port+"/embed?trap="+site+"/trap/")))
		eventually(t, func() bool { return len(s.logged("access.log", `"uri":"/trap/?img=`)) == 2*(i+1) })
		assert.Zero(t, s.bans().Total, "another site's image bans nobody")

		require.NoError(t, chromedp.Do(browser, chromedp.Navigate(site+"/trap/")))
		title, err := chromedp.Run(browser, chromedp.Title())
		require.NoError(t, err)
		assert.Equal(t, "One click to continue", title)
		assert.Equal(t, 1, s.bans().Total)
		require.NoError(t, chromedp.Do(browser, chromedp.Click(chromedp.CSS("button"))))
		text, err := chromedp.Run(browser, chromedp.Text(chromedp.CSS("#welcome")))
		require.NoError(t, err)
		assert.Equal(t, "/", text)
		inPage[bool](t, browser, "setTimeout(() => history.back()), true")
		eventually(t, func() bool { return textOf(t, browser, "body") == "" })
		assert.Zero(t, s.bans().Total, "Back does not lead into the trap")
	}
}
