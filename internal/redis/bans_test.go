package redis

import (
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/internal/testenv/storetest"
)

func banOf(i int) bans.Ban {
	address := netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})
	return bans.Ban{Site: "a.test", Network: netip.PrefixFrom(address, 32), Until: time.Now().Add(time.Hour), Rule: "Disallow: /t", Line: 2, Bot: "GPTBot", Changed: time.Now().UnixMilli()}
}

func lifted(b bans.Ban) bans.Ban {
	b.Lifted = true
	b.Changed++
	return b
}

func expect(t *testing.T, news chan bans.Ban, want bans.Ban) {
	t.Helper()
	select {
	case got := <-news:
		assert.WithinDuration(t, want.Until, got.Until, time.Minute)
		assert.InDelta(t, want.Changed, got.Changed, 60_000)
		got.Until, got.Changed = want.Until, want.Changed
		assert.Equal(t, want, got)
	case <-time.After(time.Minute):
		t.Fatal("no news")
	}
}

func TestBansReachOthers(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	a, own := start(t, server)
	_, early := start(t, server)
	news := []bans.Ban{banOf(1), lifted(banOf(1))}
	for _, b := range news {
		a.Publish(b)
		expect(t, early, b)
	}
	_, late := start(t, server)
	for _, b := range news {
		expect(t, late, b)
	}
	assert.Empty(t, own)

	client := connect(t, server)
	for _, key := range client.Keys(t.Context(), "*").Val() {
		assert.True(t, strings.HasPrefix(key, "robots:v1:"), key)
		assert.NotEqualValues(t, -1, client.PTTL(t.Context(), key).Val(), "%s never expires", key)
	}
}

func TestNoLiftIsLost(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const many = 30_000
	server := testenv.StartRedis(t)
	a, _ := start(t, server)
	table := bans.New()
	open(t, "redis://"+server.Address).Start(func(b bans.Ban) { table.Merge(b, time.Now()) })
	holds := func(n int) func() bool {
		return func() bool { return table.Count(time.Now()) == n }
	}
	for i := range many {
		a.Publish(banOf(i))
	}
	eventually(t, holds(many))
	for i := range many {
		for range 5 { // one address keeps entering the trap and clicking
			a.Publish(banOf(many))
			a.Publish(lifted(banOf(many)))
		}
		a.Publish(lifted(banOf(i)))
	}
	eventually(t, holds(0))
	assert.Less(t, connect(t, server).XLen(t.Context(), bansKey).Val(), int64(2*many+1000))
}

func TestBansLeaveRoomForLifts(t *testing.T) {
	t.Parallel()
	o := newOutbox()
	for i := range maxUnsent {
		require.True(t, o.put(banOf(i)))
	}
	assert.False(t, o.put(banOf(maxUnsent)))
	assert.True(t, o.put(lifted(banOf(maxUnsent))))
}

func TestRefusedStreamIsNoOutage(t *testing.T) {
	t.Parallel()
	for cause, spoil := range map[string]func(*redis.Client) error{
		"NOPERM":    func(c *redis.Client) error { return c.ACLSetUser(t.Context(), "caddy", "-@stream").Err() },
		"WRONGTYPE": func(c *redis.Client) error { return c.Set(t.Context(), bansKey, "junk", 0).Err() },
	} {
		t.Run(cause, func(t *testing.T) {
			server := testenv.StartRedis(t)
			client := connect(t, server)
			require.NoError(t, client.ACLSetUser(t.Context(), "caddy", "on", ">secret", "~robots:v1:*", "+@all").Err())
			require.NoError(t, spoil(client))
			s := open(t, "redis://caddy:secret@"+server.Address)
			s.Start(func(bans.Ban) {})
			s.Publish(banOf(1))
			eventually(t, func() bool { return s.Problems() != nil })
			for range 20 {
				require.True(t, shares(t, s, client))
			}
			assert.Equal(t, Health{Address: server.Address, Up: true, Problem: s.Health().Problem}, s.Health())
			assert.NotEmpty(t, s.Health().Problem)
			assert.Regexp(t, "refuses the stream.*("+cause+"|can't run this command)", s.Problems()[0].Problem)
		})
	}
}

func TestDocumentedACL(t *testing.T) {
	t.Parallel()
	docs, err := os.ReadFile("../../docs/deploy.md")
	require.NoError(t, err)
	rules := regexp.MustCompile("ACL SETUSER caddy (.*)").FindStringSubmatch(string(docs))
	require.NotNil(t, rules)
	server := testenv.StartRedis(t)
	client := connect(t, server)
	require.NoError(t, client.ACLSetUser(t.Context(), "caddy", strings.Fields(rules[1])...).Err())
	a, b, news := open(t, "redis://caddy:PASSWORD@"+server.Address+"/1"), open(t, "redis://caddy:PASSWORD@"+server.Address+"/1"), make(chan bans.Ban, 1)
	a.Start(nil)
	b.Start(func(b bans.Ban) { news <- b })
	a.Redirect(key, 1, 2, time.Now())
	_, hop := b.Admit(key, 1, limit, time.Now())
	assert.Equal(t, 2, hop)
	a.Publish(banOf(1))
	expect(t, news, banOf(1))
	_, err = a.ShareKey(t.Context(), []byte("key"))
	assert.NoError(t, err)
	assert.Error(t, (*a.client.Load()).ClientPause(t.Context(), time.Millisecond).Err(), "it cannot stall others")
}

func TestNoReadingWithoutTraps(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	s, client := open(t, "redis://"+server.Address), connect(t, server)
	reads := func() bool { return strings.Contains(client.Info(t.Context(), "commandstats").Val(), "xread") }
	s.Start(nil)
	assert.True(t, shares(t, s, client))
	assert.Never(t, reads, probeInterval, probeInterval/10)
	s.Start(func(bans.Ban) {})
	eventually(t, reads)
}

// These are the key and the entry that version 1 was released with, among junk.
func TestReleasedKeys(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	client := connect(t, server)
	require.NoError(t, client.Set(t.Context(), "robots:v1:pace:a.test:GPTBot:false", time.Now().UnixMicro(), time.Hour).Err())
	for _, values := range [][]string{
		{"junk", "1"},
		{"ttl", "3600000", "site", "a.test", "network", "10.0.0.1/32", "lifted", "0", "from", "other", "rule", "Disallow: /t", "line", "2"},
	} {
		require.NoError(t, client.XAdd(t.Context(), &redis.XAddArgs{Stream: "robots:v1:bans", Values: values}).Err())
	}
	s, news := start(t, server)
	assert.Positive(t, storetest.Take(s, key, limit, time.Now()))
	want := banOf(1)
	want.Bot = ""
	expect(t, news, want)
}

// IDs in the future stand for a server whose clock has gone back since.
func TestServerClockGoesBack(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	client := connect(t, server)
	a, _ := start(t, server)
	_, news := start(t, server)
	for i, reset := range []func(){
		func() {}, // it keeps its data
		func() { require.NoError(t, client.FlushAll(t.Context()).Err()) },
		func() { server.Kill(); server.Restart(t) },
	} {
		require.NoError(t, client.XAdd(t.Context(), &redis.XAddArgs{Stream: bansKey, ID: fmt.Sprint(time.Now().Add(time.Duration(i+1) * time.Hour).UnixMilli()), Values: []string{
			"ttl", "3600000", "site", "a.test", "network", "10.0.0.9/32", "line", "2",
		}}).Err())
		<-news
		reset()
		a.Publish(banOf(i))
		expect(t, news, banOf(i))
	}
}

func TestEndedBansLeave(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	client := connect(t, server)
	a, _ := start(t, server)
	_, other := start(t, server)
	brief, shortened := banOf(2), banOf(3)
	shortened.Until, shortened.Replaces = time.Now().Add(-time.Second), time.Now().Add(time.Hour).UnixMilli()
	a.Publish(banOf(1))
	expect(t, other, banOf(1))
	a.Publish(shortened)
	assert.True(t, (<-other).Lifted, "it ends the ban that it replaced")
	brief.Until = time.Now().Add(2 * time.Second)
	a.Publish(brief)
	expect(t, other, brief)
	eventually(t, func() bool { return client.XLen(t.Context(), bansKey).Val() == 2 })
	assert.NotContains(t, fmt.Sprint(client.XRange(t.Context(), bansKey, "-", "+").Val()), "10.0.0.2/")
}

func FuzzEntry(f *testing.F) {
	f.Add("1-0", "192.0.2.1/32", "1000", "9223372036854775807")
	f.Add("", "::/0", "-1", "x")
	f.Fuzz(func(t *testing.T, id, network, ttl, keep string) {
		values := map[string]any{"network": network, "ttl": ttl, "keep": keep, "line": "1"}
		if b, ok := open(t, "redis://127.0.0.1").bans.parse(redis.XMessage{ID: id, Values: values}, 0); ok {
			assert.True(t, b.Network.IsValid())
			bans.New().Merge(b, time.UnixMilli(0))
		}
	})
}
