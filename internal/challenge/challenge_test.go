package challenge

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

func newGuard(after int) *Guard {
	return &Guard{After: after, PassFor: time.Hour, Keys: FixedKeyring("a"), State: NewState()}
}

func TestWindowAgreesWithAFullCount(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	outcomes := make(map[bool]int)
	for limit := range 8 {
		var w window
		var now time.Duration
		seen := make(map[uint64]time.Duration)
		for range 2000 {
			now += time.Duration(rng.IntN(20)) * time.Second
			target := rng.Uint64N(12)
			w.add(target, now, limit)
			seen[target] = now
			recent := 0
			for _, at := range seen {
				if now-at < time.Minute {
					recent++
				}
			}
			require.Equal(t, recent > limit, w.exceeds(limit, now))
			outcomes[recent > limit]++
		}
	}
	assert.Len(t, outcomes, 2)
}

func TestCrawlBeginsAndEnds(t *testing.T) {
	g, now := newGuard(30), time.Now()
	passed := 0
	for i := range 100_000 { // for ten minutes
		now = now.Add(6 * time.Millisecond)
		if !g.Count(&Hit{Pattern: "/a", Target: fmt.Sprint(i)}, now) {
			passed++
		}
	}
	assert.Equal(t, 30, passed)
	assert.False(t, g.Asks(&Hit{Pattern: "/b"}, now))
	assert.Equal(t, problem.Crawl, g.State.Problems(now)[0].Kind)
	for after, isCrawled := range []bool{true, false} {
		notices := g.State.Poll(now.Add(time.Duration(59+after) * time.Second))
		require.Len(t, notices, 1)
		assert.Equal(t, isCrawled, notices[0].Crawled)
	}
	assert.Empty(t, g.State.Problems(now))
	assert.False(t, g.Count(&Hit{Pattern: "/a"}, now.Add(time.Minute)))
}

func TestPaceOfAPass(t *testing.T) {
	g, now := newGuard(0), time.Now()
	pages := func() (n int) {
		for !g.Count(&Hit{Pass: PassID{1}}, now) {
			n++
		}
		return n
	}
	assert.Equal(t, 120, pages())
	now = now.Add(5 * time.Second)
	assert.Equal(t, 5, pages())
	g.After = 30
	for range 500 {
		assert.False(t, g.Count(&Hit{Pass: PassID{1}}, now), "the line is not crawled")
	}
}

func TestProgramIsBoundForTenMinutes(t *testing.T) {
	g, now := newGuard(30), time.Now()
	p := g.Program("a.test", netip.MustParsePrefix("192.0.2.1/32"), "wget")
	for i := range 100 {
		now = now.Add(2 * time.Second)
		g.Served(p, fmt.Sprint(i), now)
		require.False(t, g.IsCrawling(p, now), "thirty a minute")
	}
	g.Served(p, "more", now)
	assert.True(t, g.IsCrawling(p, now.Add(599*time.Second)))
	assert.False(t, g.IsCrawling(p, now.Add(600*time.Second)))
}

func TestTablesAreBounded(t *testing.T) {
	g, now := newGuard(1), time.Now()
	for i := range 20_000 {
		for _, v := range []Hit{{Target: "a"}, {Target: "b"}, {Pass: PassID{1, byte(i), byte(i >> 8)}}} {
			v.Scope, v.Pattern = fmt.Sprint(i), fmt.Sprint(i)
			g.Count(&v, now)
		}
	}
	s := g.State
	assert.Equal(t, []int{maxLines, maxLines, maxTotals + 1, maxPasses, maxUnreadNotice}, []int{s.lines.Len(), len(s.crawled), len(s.totals), s.passes.Len(), len(s.notices)})
}

func (g *Guard) accepts(pass *http.Cookie, now time.Time) bool {
	return g.Pass(http.Header{"Cookie": {pass.Name + "=" + pass.Value}}, "a.test", now) != PassID{}
}

func TestPassExpires(t *testing.T) {
	g, now := newGuard(0), time.Now()
	pass, _ := g.NewPass("a.test", true, now)
	assert.True(t, g.accepts(pass, now.Add(59*time.Minute)))
	assert.False(t, g.accepts(pass, now.Add(time.Hour)))
	// People hold passes of this format, so it must stay valid.
	assert.True(t, g.accepts(&http.Cookie{Name: cookieName, Value: "1.AAAAAPSGVwABAgMEBQYHCAkKCwyqeXxgSuhp2d5xfUNO94QY"}, time.Unix(0, 0)))
}

func FuzzPass(f *testing.F) {
	g, now := newGuard(0), time.Now()
	valid, _ := g.NewPass("b.test", true, now)
	f.Add(valid.Name + "=" + valid.Value)
	f.Fuzz(func(t *testing.T, cookie string) {
		assert.Zero(t, g.Pass(http.Header{"Cookie": {cookie}}, "a.test", now))
	})
}

func TestKeysAreSharedOnceRedisIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up, shared := time.Now().Add(time.Minute), make([]byte, keySize)
		share := func(context.Context, []byte) ([]byte, error) {
			if time.Now().Before(up) {
				return nil, errors.New("down")
			}
			return shared, nil
		}
		start := func(storage source.Storage, share Share) *Guard {
			g := newGuard(0)
			g.Keys = NewKeyring()
			go g.Keys.Sync(t.Context(), storage, share)
			synctest.Wait()
			return g
		}
		storage := new(testenv.Storage)
		require.NoError(t, storage.Store(t.Context(), storageKey, []byte(`{"version":1,"ke`)))
		first, second := start(storage, share), start(new(testenv.Storage), share)
		early, _ := first.NewPass("a.test", true, time.Now())
		assert.False(t, second.accepts(early, time.Now()))
		time.Sleep(2 * time.Minute)
		late, _ := second.NewPass("a.test", true, time.Now())
		for _, g := range []*Guard{first, start(storage, nil)} {
			assert.True(t, g.accepts(early, time.Now()) && g.accepts(late, time.Now()))
		}
	})
}

func TestPeopleAreNoticedAfterALargeCrawl(t *testing.T) {
	g, now := newGuard(0), time.Now()
	for i := range 1000 {
		g.Count(&Hit{Pattern: "/a", Target: fmt.Sprint(i)}, now)
	}
	now = now.Add(2 * time.Hour)
	for range 20 {
		assert.Empty(t, g.State.Problems(now))
		g.Count(&Hit{Pattern: "/a"}, now)
		g.Count(&Hit{Pattern: "/a", Clicked: true}, now)
	}
	assert.Equal(t, problem.PeopleSeeButton, g.State.Problems(now.Add(time.Hour))[0].Kind)
	assert.Empty(t, g.State.Problems(now.Add(2*time.Hour)))
}
