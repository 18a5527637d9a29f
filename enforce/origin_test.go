package enforce

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddyrobots/caddy-robots/bots"
)

// A backend is an origin whose site answers as the test says.
type backend struct {
	*Origin
	logs *observer.ObservedLogs

	mu      sync.Mutex
	status  int
	body    string
	takes   time.Duration
	fetches int
}

func newBackend(t *testing.T) *backend {
	core, logs := observer.New(zap.InfoLevel)
	b := &backend{logs: logs, status: 200, body: closed}
	b.Origin = &Origin{
		Hosts: NewHosts(t.Context()), Additions: &Additions{Catalogue: bots.Default()}, History: NewHistory().For(""),
		Refresh: time.Minute, Log: zap.New(core), Prepare: func(*http.Request, string) Fetch { return b.fetch },
	}
	return b
}

func (b *backend) fetch(ctx context.Context) (int, string, error) {
	b.mu.Lock()
	b.fetches++
	status, body, takes := b.status, b.body, b.takes
	b.mu.Unlock()
	select {
	case <-ctx.Done():
		return 499, "", nil // as Caddy's proxy does
	case <-time.After(takes):
	}
	if status == 0 {
		return 0, "", errors.New("cut off")
	}
	return status, body, nil
}

func (b *backend) answer(status int, body string, takes time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status, b.body, b.takes = status, body, takes
}

var anyRequest = httptest.NewRequest(http.MethodGet, "/", nil)

func (b *backend) rules(site string) (text string, waited time.Duration) {
	rules, waited := b.Rules(anyRequest, site, time.Now())
	if rules == nil {
		return "none", waited
	}
	return rules.Text(), waited
}

// after returns the rules once a fetch that is due after d has ended.
func (b *backend) after(d time.Duration) string {
	time.Sleep(d)
	b.rules("a.test")
	time.Sleep(fetchTimeout)
	synctest.Wait()
	text, _ := b.rules("a.test")
	return text
}

func TestOriginAnswers(t *testing.T) {
	for _, tt := range []struct {
		status      int
		body        string
		takes       time.Duration
		soon, later string
	}{
		{200, "# new", 0, "# new", "# new"},
		{200, "", 0, "", ""},
		{200, "<html>", 0, closed, ""},
		{500, "", 0, closed, "none"},
		{429, "", 0, closed, "none"},
		{0, "", 0, closed, "none"},
		{200, "# late", time.Hour, closed, "none"},
		{404, "", 0, "", ""},
		{410, "", 0, "", ""},
		{401, "", 0, "none", "none"},
		{301, "", 0, "none", "none"},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newBackend(t)
			assert.Equal(t, closed, b.after(0))
			b.answer(tt.status, tt.body, tt.takes)
			assert.Equal(t, tt.soon, b.after(time.Minute), "%+v", tt)
			assert.Equal(t, tt.soon, b.after(23*time.Hour), "%+v", tt)
			warnings := b.logs.FilterMessageSnippet("cannot be fetched").Len()
			assert.Equal(t, tt.soon == closed, warnings == 1, "%+v", tt)
			assert.Equal(t, tt.later, b.after(time.Hour), "%+v", tt)
			b.answer(200, closed, 0)
			assert.Equal(t, closed, b.after(time.Minute))
		})
	}
}

func TestOriginWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend(t)
		b.answer(200, "# 1", time.Second)
		expect := func(text string, wait time.Duration) {
			got, waited := b.rules("a.test")
			assert.Equal(t, text, got)
			assert.Equal(t, wait, waited)
		}
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() { expect("# 1", time.Second) })
		}
		wg.Wait()
		time.Sleep(59 * time.Second)
		expect("# 1", 0)
		assert.Equal(t, 1, b.fetches)

		b.answer(200, "# 2", time.Second)
		time.Sleep(time.Second)
		expect("# 1", 0) // the old copy, while it is renewed
		time.Sleep(2 * time.Second)
		expect("# 2", 0)

		b.answer(200, "# 3", time.Hour)
		time.Sleep(10 * time.Minute)
		expect("# 2", 5*time.Second)
		synctest.Wait()
		expect("# 2", 0)
		assert.Equal(t, 2, b.logs.FilterMessage("new robots.txt rules").Len())
	})
}

func TestOriginLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend(t)
		b.rules("a.test")
		b.rules("a.test")
		for i := range maxHosts + 10 {
			b.rules(fmt.Sprint(i))
		}
		assert.Equal(t, maxHosts, b.Hosts.hosts.Len())
		before := b.fetches
		b.rules("a.test")
		assert.Equal(t, before, b.fetches, "a host in use outlasts the flood")

		b.answer(200, "#"+strings.Repeat("x", 4<<20-1<<10), 0)
		for i := range 20 {
			b.rules(fmt.Sprint("large", i))
		}
		assert.Equal(t, 17, b.Hosts.hosts.Len(), "a.test, and sixteen of 4 MiB")

		b.answer(200, "", time.Hour)
		before = b.fetches
		var wg sync.WaitGroup
		for i := range maxFetches + 10 {
			wg.Go(func() { b.rules(fmt.Sprint("slow", i)) })
		}
		wg.Wait()
		synctest.Wait()
		assert.Equal(t, maxFetches, b.fetches-before)
	})
}
