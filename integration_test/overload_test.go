package integration

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

// A stall is an application whose requests for /hold end only when it is opened.
type stall struct {
	proxy          string
	held, canceled atomic.Int32
	open           func()
}

func startStall(t *testing.T) *stall {
	opened := make(chan struct{})
	a := &stall{open: sync.OnceFunc(func() { close(opened) })}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/stream" {
			w.Header().Set("Content-Type", "text/event-stream")
			http.NewResponseController(w).Flush()
		} else if r.URL.Path != "/hold" {
			fmt.Fprint(w, "page")
			return
		}
		a.held.Add(1)
		select {
		case <-opened:
		case <-r.Context().Done():
			a.canceled.Add(1)
		}
	}))
	t.Cleanup(server.Close)
	t.Cleanup(a.open)
	a.proxy = "reverse_proxy " + server.Listener.Addr().String() + "\n"
	return a
}

func (s *server) gate() gate.Status { return s.status().Gates[0] }

// begin sends a request, and returns where its status will come, which is 0 for none.
func (s *server) begin(userAgent, target string, headers ...string) <-chan int {
	status := make(chan int, 1)
	go func() {
		resp, _ := s.try(userAgent, target, headers...)
		status <- resp.status
	}()
	return status
}

// fill takes a slot until the application is opened.
func (s *server) fill(a *stall) <-chan int {
	before := a.held.Load()
	status := s.begin(gptbot, "/hold")
	eventually(s.t, func() bool { return a.held.Load() > before })
	return status
}

func TestWhoIsInWhichLane(t *testing.T) {
	a := startStall(t)
	s := start(t, ownRanges, inline(private, "people_first 1", "challenge {\nexcept /pay\n}", "exempt path /exempt")+a.proxy)
	pass := s.click("/")
	s.get(chrome, "/", opensPage(from("203.0.113.9"))...)
	fetch := []string{"Sec-Fetch-Site: same-origin", "Sec-Fetch-Mode: cors", "Sec-Fetch-Dest: empty"}
	statuses := []<-chan int{s.fill(a)}

	assert.Equal(t, "200 200 200 403", s.statuses(gptbot, "/robots.txt,/exempt,/.well-known/a,/private/"))
	assert.Equal(t, "200 200", s.statuses(chrome, "/a,POST /a", opensPage(pass)...))
	assert.Equal(t, "200", s.statuses(chrome, "/a", append(fetch, pass)...))
	assert.Equal(t, "page", s.post("/a", "robots_continue=3").body, "a click is no write")

	// A request's wait may run out while the test looks.
	came := func(lane string) (n int) {
		for _, l := range s.gate().Lanes {
			if l.Lane == lane {
				n = l.Waiting + int(l.TurnedAway)
			}
		}
		return n
	}
	for _, tt := range []struct {
		lane, userAgent, target string
		headers                 []string
	}{
		{"write", chrome, "POST /a", opensPage()},
		{"write", "git/2.43.0", "POST /r.git/git-upload-pack", nil},
		{"write", chrome, "/pay", opensPage()},
		{"visit", chrome, "/a", append(fetch, from("203.0.113.9"))},
		{"visit", person, "/a.zip", opensPage(from("203.0.113.9"))},
		{"part", chrome, "/a", append(fetch, from(unlisted))},
		{"search_engine", googlebot, "/a", []string{from(listed)}},
		{"program", googlebot, "/a", nil},
		{"program", "git/2.43.0", "/a", nil},
		{"program", "Feedly/1.0", "/a", []string{pass}},
		{"program", "Acme/1.0", "/a", nil},
		{"crawler", googlebot, "/a", []string{from(unlisted)}},
		{"crawler", gptbot, "/a", []string{pass}},
		{"page", chrome, "/", opensPage()},
		{"page", "Lynx/2.9.0 libwww-FM/2.14", "/a", []string{wantsPage}},
	} {
		before := came(tt.lane)
		statuses = append(statuses, s.begin(tt.userAgent, tt.target, tt.headers...))
		t.Log(tt)
		eventually(t, func() bool { return came(tt.lane) == before+1 })
	}
	a.open()
	for _, status := range statuses {
		assert.Contains(t, []int{200, 429}, <-status)
	}
	eventually(t, func() bool { return s.gate().InUse == 0 })
}

func TestWaitingInVain(t *testing.T) {
	events.seen = nil
	a, redis := startStall(t), testenv.StartRedis(t)
	global := behindProxy + "robots {\nverify off\nredis redis://" + redis.Address + "\n}\nevents {\non robots_overload_begin record\n}"
	s := start(t, global, accessLog+inline("User-agent: CCBot\nCrawl-delay: 3600", "people_first 1", "challenge")+"header Cache-Control public\n"+a.proxy)
	s.fill(a)
	var button, refusal response
	var wg sync.WaitGroup
	wg.Go(func() { button = s.get(chrome, "/", opensPage()...) })
	wg.Go(func() { refusal = s.get("CCBot/2.0", "/a") })
	wg.Wait()
	for _, resp := range []response{button, refusal} {
		assert.Equal(t, "429 10 no-store", fmt.Sprint(resp.status, " ", resp.header.Get("Retry-After"), " ", resp.header.Get("Cache-Control")))
		assert.Contains(t, resp.body, "people_first")
	}
	assert.Contains(t, button.body, "This site is very busy")
	assert.Equal(t, "200", s.statuses(chrome, "/b", opensPage(s.click("/"))...))

	eventually(t, func() bool {
		events.Lock()
		defer events.Unlock()
		return len(events.seen) == 1 && len(s.logged("access.log", `"reason":"overload","rule":"people_first"`)) == 2
	})
	assert.Len(t, s.logged("caddy.log", "the site is overloaded"), 1)
	status := s.status()
	assert.EqualValues(t, "overload", status.Problems[0].Kind)
	assert.Equal(t, "true 2 1", fmt.Sprint(status.Gates[0].Overloaded, " ", status.Gates[0].TurnedAway, " ", status.Gates[0].Clicks))
	assert.Regexp(t, `gate_turned_away_total\{lane="crawler",site="\*:\d+"\} 1\n`, s.metrics())
	assert.NotRegexp(t, `requests_total\{bot="CCBot".*verdict="allow"`, s.metrics(), "it is counted once")
	assert.Contains(t, s.callAdmin(http.MethodGet, "/robots/report", "").body, "has been overloaded since")

	a.open()
	assert.Equal(t, "200 429", s.statuses("CCBot/2.0", "/a,/a"), "the wait spent no Crawl-delay")
	s.load(global, inline("")+page)
	assert.Len(t, s.logged("caddy.log", "the overload has ended"), 1)
}

func TestWhoNeverWaits(t *testing.T) {
	for _, tt := range []struct{ option, userAgent string }{{"", chrome}, {"challenge {\nmode report\n}", chrome}, {"challenge\nmode report", gptbot}} {
		a := startStall(t)
		s := start(t, unverified, inline("", "people_first 1", tt.option)+a.proxy)
		held := s.fill(a)
		assert.Equal(t, "200 200", s.statuses(tt.userAgent, "/a,POST /a", opensPage()...), tt.option)
		a.open()
		<-held
	}
}

func TestSlotIsHeldUntilTheHeaders(t *testing.T) {
	a := startStall(t)
	s := start(t, unverified, inline("", "people_first 1", "challenge")+a.proxy)
	s.begin(gptbot, "/stream")
	eventually(t, func() bool { return a.held.Load() == 1 })
	assert.Equal(t, "200", s.statuses(gptbot, "/a"))

	ctx, hangUp := context.WithCancel(t.Context())
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.address+"/hold", nil)
	require.NoError(t, err)
	r.Header.Set("User-Agent", gptbot)
	go func() { _, _ = s.send(r) }()
	eventually(t, func() bool { return a.held.Load() == 2 })
	assert.Equal(t, 1, s.gate().InUse)
	hangUp()
	eventually(t, func() bool { return a.canceled.Load() == 1 && s.gate().InUse == 0 })
}

func TestGatesOfBlocksAndZones(t *testing.T) {
	site := func(hosts string, options ...string) string {
		return "http://" + strings.ReplaceAll(hosts, " ", ":$PORT, http://") + ":$PORT {\n" + inline("", options...) + page + "}\n"
	}
	s := start(t, unverified, site("a.test *.a.test", "people_first 3")+site("b.test", "people_first")+site("c.test")+
		site("d.test", "people_first", "zone app")+site("e.test", "people_first 5", "zone app"))
	s.get(gptbot, "/", "Host: 1.a.test")
	var gates []string
	for _, g := range s.status().Gates {
		gates = append(gates, fmt.Sprint(strings.Replace(g.Site, s.address[len("127.0.0.1"):], "", 1), " ", g.Slots))
	}
	assert.Equal(t, []string{"*.a.test, a.test 3", "b.test 0", "zone:app 5"}, gates)

	assert.ErrorContains(t, s.tryLoad("", site("a.test", "people_first 3", "zone app")+site("b.test", "people_first 4", "zone app")),
		"people_first has two numbers for the zone app: 3 and 4")
	assert.ErrorContains(t, s.tryLoad("", block("people_first 3")+"handle /a {\n"+block("people_first 4")+"}\n"+page), "two numbers")
	assert.Len(t, s.status().Gates, 3)
	s.load(unverified, block("people_first 3")+block("people_first 4")+page)
	assert.Equal(t, 4, s.gate().Slots)
	for _, wrong := range []string{"0", "-1", "1.5", "many", "1 2", "100001", "99999999999999999999"} {
		assertRefused(t, ":80 {\nrobots {\npeople_first "+wrong+"\n}\n}", "a whole number from 1 to 100000", "3")
	}
}

func TestReloadAndShutdownWhileRequestsWait(t *testing.T) {
	parallel(t)
	a := startStall(t)
	site := func(number string) string { return inline("", "people_first "+number, "challenge") + a.proxy }
	s := start(t, unverified, site("1"))
	statuses := []<-chan int{s.fill(a)}
	write := func(waiting int) {
		statuses = append(statuses, s.begin(chrome, "POST /a"))
		eventually(t, func() bool { return s.gate().Waiting == waiting })
	}
	write(1)
	s.load(unverified, site("1")+"\n")
	write(2)
	assert.Error(t, s.tryLoad(unverified, site("9")+"import missing"))
	assert.Equal(t, 2, s.gate().Waiting)
	s.load(unverified, site("2"))
	assert.Equal(t, []int{200, 200}, []int{<-statuses[1], <-statuses[2]})

	statuses = []<-chan int{statuses[0], s.fill(a)}
	write(1)
	require.NoError(t, s.process.Process.Signal(syscall.SIGTERM))
	eventually(t, func() bool { return len(s.logged("caddy.log", "SIGTERM")) > 0 })
	a.open()
	for _, status := range statuses {
		assert.Equal(t, 200, <-status)
	}
	assert.NoError(t, s.process.Wait())
}

func TestNewcomerDuringAFloodInBrowsers(t *testing.T) {
	inBrowsers(t, func(t *testing.T, open func(...string) *testenv.Window) {
		w, mux := open(), http.NewServeMux()
		mux.HandleFunc("/{$}", answer(200, `<link rel=stylesheet href=/style><p id=asked>page<img src=/image>`, "Content-Type: text/html"))
		mux.HandleFunc("/style", answer(200, "body { margin: 7px }", "Content-Type: text/css"))
		mux.HandleFunc("/image", answer(200, `<svg xmlns="http://www.w3.org/2000/svg" width="5" height="5"/>`, "Content-Type: image/svg+xml"))
		// One article takes so long that the newcomer cannot be among the lucky.
		mux.HandleFunc("/article", func(_ http.ResponseWriter, r *http.Request) {
			select {
			case <-time.After(25 * time.Second):
			case <-r.Context().Done():
			}
		})
		app := httptest.NewServer(mux)
		defer app.Close()
		defer app.CloseClientConnections()
		s := start(t, behindProxy+unverified, inline("", "people_first 2", "challenge")+"reverse_proxy "+app.Listener.Addr().String())
		go func() {
			for n := 0; t.Context().Err() == nil; n++ {
				s.begin(chrome, "/article", opensPage(from(fmt.Sprintf("2001:db8:%x::1", n)))...)
				time.Sleep(20 * time.Millisecond)
			}
		}()
		eventually(t, func() bool { return s.gate().Waiting > 0 })
		w.Open("http://" + s.address + "/")
		assert.Equal(t, "page", press(w))
		assert.Equal(t, "7px 5", w.Value(`getComputedStyle(document.body).margin + " " + document.images[0].naturalWidth`))
		assert.EqualValues(t, 1, s.gate().Clicks)
	})
}
