// Package storetest holds what every [ratelimit.Store] must do, as tests.
package storetest

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/ratelimit"
)

// A bench is a store on a clock that the test moves.
type bench struct {
	store   ratelimit.Store
	now     time.Time
	advance func(time.Duration)
}

func (b *bench) sleep(d time.Duration) {
	b.now = b.now.Add(d)
	b.advance(d)
}

func (b *bench) take(delay time.Duration, burst int) time.Duration {
	return Take(b.store, ratelimit.Key{Site: "a.test", Bot: "bot"}, ratelimit.Limit{Delay: delay, Burst: burst}, b.now)
}

// Take makes a request that follows no redirect, and returns its wait.
func Take(store ratelimit.Store, key ratelimit.Key, limit ratelimit.Limit, now time.Time) time.Duration {
	wait, _ := store.Admit(key, 0, limit, now)
	return wait
}

// Run tests a store. open returns an empty one, and a function that lets time
// pass for any clock of its own. Delays are hours, so that the real time that a
// test takes cannot matter.
func Run(t *testing.T, open func(*testing.T) (store ratelimit.Store, advance func(time.Duration))) {
	const delay = 10 * time.Hour
	about := func(t *testing.T, want, got time.Duration) {
		t.Helper()
		assert.InDelta(t, want, got, float64(time.Minute))
	}
	for name, test := range map[string]func(*testing.T, *bench){
		"a refund gives back one request": func(t *testing.T, b *bench) {
			require.Zero(t, b.take(delay, 1))
			b.store.Refund(ratelimit.Key{Site: "a.test", Bot: "bot"}, delay)
			assert.Zero(t, b.take(delay, 1))
			about(t, delay, b.take(delay, 1))
		},
		"a refusal spends nothing, and a retry passes": func(t *testing.T, b *bench) {
			require.Zero(t, b.take(delay, 1))
			b.sleep(time.Hour)
			var wait time.Duration
			for range 5 {
				wait = b.take(delay, 1)
				about(t, delay-time.Hour, wait)
			}
			b.sleep(wait)
			assert.Zero(t, b.take(delay, 1))
			about(t, delay, b.take(delay, 1))
		},
		"a burst is allowed, and idleness earns no more": func(t *testing.T, b *bench) {
			for range 2 {
				for range 3 {
					require.Zero(t, b.take(delay, 3))
				}
				about(t, delay, b.take(delay, 3))
				b.sleep(100 * delay)
			}
		},
		"jitter is forgiven": func(t *testing.T, b *bench) {
			for i := range 10 {
				require.Zero(t, b.take(delay, 1))
				b.sleep(delay + time.Duration(i%2*2-1)*900*time.Millisecond)
			}
		},
		"a shorter delay applies at once": func(t *testing.T, b *bench) {
			for range 3 {
				require.Zero(t, b.take(delay, 3))
			}
			b.sleep(2 * time.Minute)
			about(t, time.Hour, b.take(time.Hour, 3))
			b.sleep(time.Hour + time.Second)
			assert.Zero(t, b.take(time.Hour, 3))
		},
		"a redirect frees its URL once, for its bot": func(t *testing.T, b *bench) {
			const url = 7
			key, other, limit := ratelimit.Key{Site: "a", Bot: "b"}, ratelimit.Key{Site: "a", Bot: "c"}, ratelimit.Limit{Delay: delay}
			passes := func(key ratelimit.Key, url uint64, wantHop int) bool {
				wait, hop := b.store.Admit(key, url, limit, b.now)
				assert.Equal(t, wantHop, hop)
				return wait == 0
			}
			require.True(t, passes(key, 1, 0) && passes(other, 1, 0))
			b.store.Redirect(key, url, 2, b.now)
			assert.False(t, passes(other, url, 0))
			assert.False(t, passes(key, url+1, 0))
			assert.True(t, passes(key, url, 2))
			assert.False(t, passes(key, url, 0))
			about(t, delay, Take(b.store, key, limit, b.now))
		},
		"keys are apart": func(t *testing.T, b *bench) {
			for _, key := range []ratelimit.Key{
				{Site: "a", Bot: "b:c"}, {Site: "a:b", Bot: "c"}, {Site: "a", Bot: "b"}, {Site: "a", Bot: "b", Verified: true},
				{Site: "a", Bot: "b", Network: netip.MustParsePrefix("192.0.2.1/32")},
			} {
				assert.Zero(t, Take(b.store, key, ratelimit.Limit{Delay: delay}, b.now), key)
				assert.Positive(t, Take(b.store, key, ratelimit.Limit{Delay: delay}, b.now), key)
			}
		},
		"concurrent requests share one budget": func(t *testing.T, b *bench) {
			var admitted atomic.Int32
			var wg sync.WaitGroup
			for range 32 {
				wg.Go(func() {
					if b.take(delay, 5) == 0 {
						admitted.Add(1)
					}
				})
			}
			wg.Wait()
			assert.EqualValues(t, 5, admitted.Load())
		},
	} {
		t.Run(name, func(t *testing.T) {
			store, advance := open(t)
			test(t, &bench{store, time.Now(), advance})
		})
	}
}
