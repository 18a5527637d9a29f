package site

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/ownfile"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
)

const (
	closed     = "User-agent: *\nDisallow: /\n"
	private    = "User-agent: *\nDisallow: /private/\n"
	secondLook = 400 * time.Millisecond
	bad, fair  = "203.0.113.1", "192.0.2.1"
)

type reply struct {
	status int // 0 cuts the answer off
	body   string
	takes  time.Duration
}

// A backend is a site whose hosts answer as the test says.
type backend struct {
	*Site
	logs *observer.ObservedLogs

	mu      sync.Mutex
	replies map[string]reply // by the client's address, by host, or for "" by default
	fetches map[string]int   // by host
}

func newBackend(t *testing.T, traps ...string) *backend {
	core, logs := observer.New(zap.InfoLevel)
	b := &backend{logs: logs, replies: map[string]reply{"": {200, closed, 0}}, fetches: make(map[string]int)}
	own := Own{Refresh: time.Minute, Addr: addr, Prepare: b.prepare}
	b.Site = New(&Source{Own: &own, Log: zap.New(core), Additions: &compose.Additions{Catalogue: bots.Default(), Traps: traps}}, Place{Names: []string{"*", "named.test"}})
	NewTables(t.Context()).NewSet([]*Site{b.Site}, time.Now())
	return b
}

func addr(r *http.Request) netip.Addr { return netip.MustParseAddr(r.RemoteAddr) }

func (b *backend) prepare(r *http.Request, host string) (ownfile.Fetch, ownfile.Client) {
	return func(ctx context.Context, as ownfile.Client, _ func() error) (ownfile.Response, error) {
		b.mu.Lock()
		b.fetches[host]++
		a := b.replies[""]
		for _, key := range []string{host, as.RemoteAddr} {
			if own, ok := b.replies[key]; ok {
				a = own
			}
		}
		b.mu.Unlock()
		select {
		case <-ctx.Done():
			return ownfile.Response{Status: 499}, nil // as Caddy's proxy does
		case <-time.After(a.takes):
		}
		if a.status == 0 {
			return ownfile.Response{}, errors.New("cut off")
		}
		return ownfile.Response{Status: a.status, Body: a.body}, nil
	}, ownfile.Client{Addr: addr(r), RemoteAddr: r.RemoteAddr}
}

func (b *backend) answer(whom string, a reply) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.replies[whom] = a
}

// fetched returns the number of fetches for a.test.
func (b *backend) fetched() int {
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.fetches["a.test"]
}

func query(host, address string, patience Patience) Query {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = address
	return Query{Host: host, HTTP: r, Now: time.Now(), Patience: patience}
}

func (b *backend) rules(host, address string) string {
	if rules := b.Find(query(host, address, Long)); rules.Rules != nil {
		return rules.Text()
	}
	return "none"
}

// after returns the rules once the fetches that a client sets off after d have ended.
func (b *backend) after(d time.Duration, address string) string {
	time.Sleep(d)
	b.rules("a.test", address)
	time.Sleep(2*ownfile.Timeout + secondLook)
	return b.rules("a.test", address)
}

func (b *backend) warnings() int { return b.logs.FilterFieldKey("fix").Len() }

func TestAnswers(t *testing.T) {
	for _, tt := range []struct {
		reply
		soon, later string
	}{
		{reply{200, private, 0}, private, private},
		{reply{200, "", 0}, "", ""},
		{reply{200, "<html>", 0}, "", ""},
		{reply{200, "\x1f\x8b\x08\x00", 0}, "", ""},
		{reply{503, "", 0}, closed, "none"},
		{reply{429, "", 0}, closed, "none"},
		{reply{0, "", 0}, closed, "none"},
		{reply{200, private, time.Hour}, closed, "none"},
		{reply{404, "", 0}, "", ""},
		{reply{410, "", 0}, "", ""},
		{reply{401, "", 0}, "", ""},
		{reply{403, "", 0}, "", ""},
		{reply{301, "", 0}, ownfile.Elsewhere.Text(), ownfile.Elsewhere.Text()},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newBackend(t)
			assert.Equal(t, closed, b.after(0, fair))
			b.answer("", tt.reply)
			assert.Equal(t, tt.soon, b.after(time.Minute, fair), "%+v", tt)
			assert.Equal(t, tt.soon, b.after(23*time.Hour, fair), "%+v", tt)
			assert.Equal(t, tt.soon != private, b.warnings() == 1, "%+v", tt)
			assert.Equal(t, tt.later, b.after(time.Hour, fair), "%+v", tt)
			assert.Equal(t, tt.soon != tt.later, b.warnings() == 2, "the loss of the copy: %+v", tt)
			b.answer("", reply{200, closed, 0})
			assert.Equal(t, closed, b.after(time.Minute, fair))
		})
	}
}

func TestOneClientChangesNothing(t *testing.T) {
	for _, odd := range []reply{{403, "", 0}, {404, "", 0}, {302, "", 0}, {503, "", 0}, {0, "", 0}, {200, "go away", 0}, {200, "<p>", 0}, {200, closed, 0}} {
		synctest.Test(t, func(t *testing.T) {
			b := newBackend(t)
			b.answer("", reply{200, private, 0})
			b.answer(bad, odd)
			assert.Equal(t, private, b.after(0, fair))
			for range 3 {
				assert.Equal(t, private, b.after(time.Minute, bad), "%+v", odd)
			}
			const edited = private + "Disallow: /new\n"
			b.answer("", reply{200, edited, 0})
			b.after(time.Minute, bad)
			assert.Equal(t, edited, b.after(0, fair), "it cannot hold up an edit: %+v", odd)

			if odd.body != closed { // a first copy counts at once
				b.rules("new.test", bad)
				assert.Equal(t, edited, b.rules("new.test", fair), "it came first: %+v", odd)
			}
		})
	}
}

func TestHalfWrittenFileIsSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend(t)
		b.answer("", reply{200, private, 0})
		b.after(0, fair)
		time.Sleep(time.Minute)
		b.answer("", reply{200, closed, 0})
		b.rules("a.test", fair)
		time.Sleep(secondLook / 2)
		b.answer("", reply{200, "User-agent: *\nDisallow: /new\n", 0})
		time.Sleep(secondLook)
		assert.Contains(t, b.rules("a.test", fair), "/new")
		assert.Len(t, b.Earlier("a.test", time.Time{}), 1)
	})
}

func TestRetriesBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend(t, "/trap/")
		b.answer("", reply{503, "", 0})
		var at []int
		for second := range 200 {
			before := b.fetched()
			rules := b.Find(query("a.test", fair, Long))
			assert.True(t, rules.Provisional && strings.Contains(rules.Text(), "/trap/"))
			if b.fetched() > before {
				at = append(at, second)
			}
			time.Sleep(time.Second)
		}
		assert.Equal(t, []int{0, 1, 3, 7, 15, 31, 63, 123, 183}, at)
		assert.Equal(t, 1, b.warnings())
	})
}

func TestPauseAfter500(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend(t)
		b.answer("", reply{500, "", 0})
		for minute := range 121 {
			b.rules("a.test", fmt.Sprint("192.0.2.", minute))
			time.Sleep(time.Minute)
		}
		assert.Equal(t, 3, b.fetched())

		for range 5 {
			b.Serve(query("a.test", fair, Long), snapshot.Empty)
			time.Sleep(time.Minute)
		}
		assert.Equal(t, 4, b.fetched(), "an answer to a client ends the pause, but only once")
	})
}

func TestHostsOfOneSiteSharePause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend(t)
		b.answer("", reply{500, "", 0})
		for second := range 150 {
			b.rules(fmt.Sprint(second), fair)
			time.Sleep(time.Second)
		}
		assert.Len(t, b.fetches, 3+2)
		b.answer("", reply{200, closed, 0})
		assert.Equal(t, closed, b.rules("named.test", fair))
		assert.Equal(t, closed, b.rules("a.test", fair), "one good answer frees them all")
	})
}

func TestDoubtedCopyIsNotPublic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend(t, "/trap/")
		public := func() string {
			q := query("a.test", fair, Long)
			return b.Public(q, b.Find(q)).Text()
		}
		b.after(0, fair)
		time.Sleep(time.Minute)
		b.answer("", reply{403, "", 0})
		b.rules("a.test", fair)
		time.Sleep(secondLook / 2)
		b.answer("", reply{503, "", 0}) // so the second fetch settles nothing
		assert.Contains(t, b.after(time.Hour, fair), "Disallow: /\n")
		assert.Equal(t, "User-agent: *\nDisallow: /trap/\n", public())
		b.answer("", reply{200, closed, 0})
		assert.Equal(t, b.after(time.Minute, fair), public())
	})
}

func TestManyAddressesDoNotMultiplyFetches(t *testing.T) {
	for status, most := range map[int]int{200: 1, 404: 2, 503: 6 * 3, 401: 16 + 59} {
		synctest.Test(t, func(t *testing.T) {
			b := newBackend(t)
			b.answer("", reply{status, closed, 0})
			for i := range 5900 {
				b.rules("a.test", fmt.Sprintf("2001:db8:%x::1", i))
				time.Sleep(10 * time.Millisecond)
			}
			assert.LessOrEqual(t, b.fetched(), most, status)
		})
	}
}

func TestWhoWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend(t)
		waited := func(patience Patience) time.Duration { return b.Find(query("a.test", fair, patience)).Waited }
		b.answer("", reply{200, closed, time.Hour})
		assert.Zero(t, waited(Never))
		assert.Equal(t, briefWait, waited(Briefly))
		assert.Zero(t, waited(Briefly))
		assert.Equal(t, ownfile.Timeout-briefWait, waited(Long))

		time.Sleep(time.Second)
		b.answer("", reply{200, closed, time.Second})
		assert.Zero(t, waited(Briefly), "it is not the first fetch")
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() { assert.Equal(t, time.Second, waited(Long)) })
		}
		wg.Wait()
		assert.Equal(t, 2, b.fetched())
		time.Sleep(time.Minute)
		assert.Zero(t, waited(Long), "the old copy applies while it is renewed")
		time.Sleep(11 * time.Minute)
		assert.Equal(t, time.Second, waited(Long))
		assert.Equal(t, 1, b.logs.FilterMessage("new robots.txt rules").Len())
	})
}

func TestDryRunChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend(t)
		check := func() string {
			q := query("a.test", bad, Long)
			q.DryRun = true
			return b.Find(q).Text()
		}
		assert.Equal(t, closed, check())
		assert.Empty(t, b.set.Status(nil, time.Now()))
		b.after(0, fair)
		time.Sleep(time.Hour)
		b.answer(bad, reply{403, "", 0})
		assert.Equal(t, closed, check())
		assert.True(t, b.set.Status(nil, time.Now())[0].Up)
	})
}

func TestMemoryIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend(t)
		b.answer("", reply{200, closed + "#" + strings.Repeat("x", 4<<20-2<<10), 0})
		for i := range 60 {
			b.rules(fmt.Sprint(i), fair)
		}
		assert.InDelta(t, maxCachedBytes/(5<<20), len(b.set.Status(nil, time.Now())), 4)
	})
}

func TestMadeUpHostsCannotCrowdOutRealOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend(t)
		b.rules("named.test", fair)
		b.rules("a.test", fair)
		b.rules("a.test", fair)
		for i := range maxCachedHosts + 500 {
			b.rules(fmt.Sprint(i), bad)
		}
		assert.Len(t, b.set.Status(nil, time.Now()), maxCachedHosts+1)
		b.rules("a.test", fair)
		assert.Equal(t, 1, b.fetched())

		b.answer("", reply{200, "", time.Hour})
		time.Sleep(time.Minute)
		for i := range 3000 {
			b.Find(query(fmt.Sprint("slow", i), bad, Never))
		}
		for _, host := range []string{"a.test", "named.test"} {
			b.answer(host, reply{200, private, 0})
			b.rules(host, fair)
			time.Sleep(time.Second)
			assert.Equal(t, private, b.rules(host, fair), "it is renewed while others hang")
		}
		time.Sleep(ownfile.Timeout)
	})
}

func TestEditOnAQuietSite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend(t)
		b.after(0, bad)
		b.answer("", reply{200, private, 0})
		assert.Equal(t, private, b.after(time.Minute, fair), "it does not wait for the other client to come back")
	})
}
