package integration

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/quic-go/quic-go/http3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/websocket"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

func heapInUse() int64 {
	runtime.GC()
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return int64(memory.HeapAlloc)
}

// ourGoroutines returns the stacks of goroutines that run the module's code.
func ourGoroutines() (stacks []string) {
	var dump strings.Builder
	pprof.Lookup("goroutine").WriteTo(&dump, 2)
	for stack := range strings.SplitSeq(dump.String(), "\n\n") {
		if strings.Contains(strings.ReplaceAll(stack, "caddy-robots/integration_test", ""), "caddyrobots/caddy-robots") {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

// soakStatuses returns the right answers to a request in the soak. The file always
// closes /private/ and has a delay. The backend's rules come and go. The scraper poses as
// Chrome, and the person has a pass.
func soakStatuses(userAgent string, fromFile bool, target string) []int {
	switch {
	case userAgent == person || userAgent == "curl/8":
		return []int{200}
	case fromFile && target == "/private/a", !fromFile && userAgent == gptbot:
		return []int{403}
	case !fromFile:
		return []int{200, 403}
	case userAgent == googlebot || userAgent == chrome:
		return []int{200}
	}
	return []int{200, 429}
}

func TestSoak(t *testing.T) {
	testenv.Slow(t)
	const reloads = 200
	failures := []http.HandlerFunc{answer(200, private), hang, raw(""), raw("\x00garbage"), answer(200, closed), answer(500, ""), answer(200, "<html>")}
	b, redis := startBackend(t, failures[0]), testenv.StartRedis(t)
	s := newServer(t)
	s.write("robots.txt", private)
	s.write("list.txt", "User-agent: Listed\nDisallow: /\n")
	secure := testenv.FreeAddress(t)
	_, securePort, _ := net.SplitHostPort(secure)
	global := "grace_period 1s\n" + behindProxy + "robots {\nredis redis://" + redis.Address + "\nverify {\nranges Googlebot 192.0.2.0/24\n}\n}"
	load := func(i int) {
		file := fmt.Sprintf("robots {\nfile $DIR/robots.txt\ntrap /trap/\ninclude $DIR/list.txt\npreset mediawiki\nzone all\ncontact %d\n%s\n}\n%s", i, always, b.proxy())
		own := "robots {\nrefresh 10ms\ndisallow ai_training\nchallenge\n}\n" + b.proxy()
		s.load(global, "http://file.test:$PORT {\n"+file+"}\nhttp://*.own.test:$PORT {\n"+own+"}\n"+
			"https://file.test:"+securePort+" {\ntls internal\n"+file+"}\nhttps://*.own.test:"+securePort+" {\ntls internal\n"+own+"}")
	}
	load(0)
	over := func(transport http.RoundTripper) *server {
		return &server{t: t, address: secure, client: &http.Client{Transport: transport, Timeout: 5 * time.Second}}
	}
	h2 := over(&http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true, ServerName: "file.test"}})
	quic := &http3.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, ServerName: "file.test"}}
	defer quic.Close()
	eventually(t, func() bool {
		_, err := h2.try(person, "/", "Scheme: https", "Host: file.test")
		return err == nil
	})
	// A pass is good for only so many pages, so the person has many.
	hosts := []string{"Host: file.test", "Host: 0.own.test", "Host: 1.own.test", "Host: 2.own.test"}
	var passes [4][101]string
	for n, host := range hosts {
		s.get(gptbot, "/", host)
		for i := range passes[n] {
			cookie, _, _ := strings.Cut(s.post("/private/a", "robots_continue=1", host).header.Get("Set-Cookie"), ";")
			passes[n][i] = "Cookie: " + cookie
		}
	}

	done := make(chan struct{})
	var wg sync.WaitGroup
	var people, refused [3]atomic.Int64
	for protocol, client := range []*server{s, h2, over(quic)} {
		for _, userAgent := range []string{person, chrome, gptbot, googlebot, "AcmeBot/1", "curl/8"} {
			wg.Go(func() {
				for i := 0; !isClosed(done); i++ {
					n := i % 2 * (1 + i/2%3)
					host := hosts[n]
					target := []string{"/", "/private/a", "/a?b"}[i/6%3]
					headers := []string{host, wantsPage, from(fmt.Sprint("192.0.2.", i%200))}
					if client != s {
						headers = append(headers, "Scheme: https")
					}
					if userAgent == person {
						headers = append(headers, passes[n][i%len(passes[n])])
					}
					resp, err := client.try(userAgent, target, headers...)
					if err != nil {
						continue // Caddy closes connections at a reload
					}
					assert.Contains(t, soakStatuses(userAgent, i%2 == 0, target), resp.status, "%s %s %s: %s", userAgent, host, target, resp.body)
					if userAgent == person {
						people[protocol].Add(1)
					} else if resp.status != 200 {
						refused[protocol].Add(1)
					}
					time.Sleep(3 * time.Millisecond) // leaves the reloads their turn
				}
			})
		}
	}
	for i := range reloads {
		if i%5 == 0 {
			b.set(failures[i/5%len(failures)])
			s.write("robots.txt", fmt.Sprintf("%sCrawl-delay: 0.%d\n", private, i))
		}
		load(i)
		_, _ = s.try(chrome, "/trap/", "Host: file.test", from(fmt.Sprint("198.51.100.", i))) // the bans are checked below
		s.report("")
		time.Sleep(10 * time.Millisecond)
	}
	b.set(failures[0])
	close(done)
	wg.Wait()
	h2.client.CloseIdleConnections()
	for i := range people {
		t.Logf("HTTP/%d: %d people's requests, %d refusals of bots", i+1, people[i].Load(), refused[i].Load())
		assert.Positive(t, people[i].Load())
		assert.Positive(t, refused[i].Load())
	}
	assert.Positive(t, s.bans().Total)
	assert.Empty(t, s.logged("caddy.log", "panic"))

	require.NoError(t, caddy.Stop())
	eventually(t, func() bool { return len(ourGoroutines()) == 0 })
}

// Each config has rules of its own, so that any which outlived it would show.
func TestReloadsLeaveNoMemoryBehind(t *testing.T) {
	const size = 1 << 20
	s := newServer(t)
	reload := func(from, to int) {
		for i := from; i < to; i++ {
			s.write("robots.txt", padded(fmt.Sprintln(private, "#", i), size))
			s.load(unverified, "robots {\nfile $DIR/robots.txt\ndisallow CCBot\n}\n"+page)
			s.get(gptbot, "/")
		}
	}
	reload(0, 5)
	before := heapInUse()
	reload(5, 45)
	eventually(t, func() bool { return heapInUse()-before < 10*size }) // a save of the state takes more for a moment
}

func TestStreamsPassUntouched(t *testing.T) {
	next := make(chan struct{})
	mux := http.NewServeMux()
	mux.Handle("/socket", websocket.Handler(func(conn *websocket.Conn) { io.Copy(conn, conn) }))
	mux.HandleFunc("/events", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "first")
		http.NewResponseController(w).Flush()
		<-next
	})
	mux.HandleFunc("/upload", func(w http.ResponseWriter, r *http.Request) {
		hash := sha256.New()
		io.Copy(hash, r.Body)
		fmt.Fprintf(w, "%x", hash.Sum(nil))
	})
	app := httptest.NewServer(mux)
	defer app.Close()
	defer close(next)
	s := start(t, unverified, trapped+"reverse_proxy "+app.Listener.Addr().String())
	upload := bytes.Repeat([]byte("0123456789abcdef"), 2<<20)

	for _, userAgent := range []string{person, gptbot} {
		config, err := websocket.NewConfig("ws://"+s.address+"/socket", "http://"+s.address)
		require.NoError(t, err)
		config.Header.Set("User-Agent", userAgent)
		conn, err := websocket.DialConfig(config)
		require.NoError(t, err)
		var echo string
		require.NoError(t, websocket.Message.Send(conn, "hello"))
		require.NoError(t, websocket.Message.Receive(conn, &echo))
		assert.Equal(t, "hello", echo)
		conn.Close()

		r, _ := http.NewRequest(http.MethodGet, "http://"+s.address+"/events", nil)
		r.Header.Set("User-Agent", userAgent)
		resp, err := s.client.Do(r)
		require.NoError(t, err)
		line, _ := bufio.NewReader(resp.Body).ReadString('\n')
		assert.Equal(t, "first\n", line, "before the response has ended")
		resp.Body.Close()

		r, _ = http.NewRequest(http.MethodPost, "http://"+s.address+"/upload", bytes.NewReader(upload))
		r.Header.Set("User-Agent", userAgent)
		sum, err := s.send(r)
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(upload)), sum.body)
	}
}
