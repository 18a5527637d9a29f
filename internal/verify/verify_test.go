package verify

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
	"github.com/caddyrobots/caddy-robots/internal/testenv/versus"
)

var (
	gptbot = bots.Default().Lookup("GPTBot")
	yandex = bots.Default().Lookup("YandexBot") // verified by DNS alone
)

func newVerifier(tb testing.TB) (*Verifier, *testenv.DNS) {
	dns := testenv.StartDNS(tb)
	env := source.Env{Context: tb.Context(), Storage: new(testenv.Storage), Log: zap.NewNop()}
	return New(bots.Default(), NewCache(), env, dns.Address), dns
}

func from(address string) Peer { return Peer{Addr: netip.MustParseAddr(address)} }

// awaitIdentity checks a claim once nothing is pending, however slow the machine.
func awaitIdentity(v *Verifier, bot *bots.Bot, address string, now time.Time) Identity {
	for {
		identity, list, lookup := v.weigh(v.methods[bot], from(address).Addr, now)
		if list == nil && lookup == nil {
			return identity
		}
		select {
		case <-list:
		case <-lookup:
		}
	}
}

func TestReverseDNS(t *testing.T) {
	v, dns := newVerifier(t)
	dns.Host("192.0.2.1", "spider-1.yandex.ru")
	dns.Host("2001:db8::1", "spider-6.yandex.com")
	dns.Reverse("192.0.2.2", "spider-1.yandex.ru")
	dns.Host("192.0.2.3", "spider.yandex.ru.evil.test")
	dns.Host("192.0.2.4", "spider.notyandex.ru")
	dns.Host("192.0.2.5", "crawl.googlebot.com")
	dns.Host("192.0.2.6", "own.evil.test") // confirms another name than the claimed one
	dns.Reverse("192.0.2.6", "absent.yandex.ru")
	for address, want := range map[string]Identity{
		"192.0.2.1": Verified, "2001:db8::1": Verified, "192.0.2.2": Impostor, "192.0.2.3": Impostor,
		"192.0.2.4": Impostor, "192.0.2.5": Impostor, "192.0.2.6": Impostor, "192.0.2.7": Impostor,
	} {
		assert.Equal(t, want, awaitIdentity(v, yandex, address, time.Now()), address)
	}
	asked := dns.Queries()
	assert.False(t, slices.ContainsFunc(asked, func(name string) bool { return strings.Contains(name, "evil") }))

	dns.Fail(false)
	assert.Equal(t, Verified, v.Check(yandex, from("192.0.2.1"), time.Now().Add(23*time.Hour)))
	assert.Equal(t, Impostor, v.Check(yandex, from("192.0.2.2"), time.Now().Add(59*time.Minute)))
	assert.Equal(t, asked, dns.Queries(), "both answers are cached")
	assert.Equal(t, Unknown, awaitIdentity(v, yandex, "192.0.2.2", time.Now().Add(2*time.Hour)))
}

func TestFailedLookupsWarnOnce(t *testing.T) {
	v, dns := newVerifier(t)
	core, logs := observer.New(zap.WarnLevel)
	v.env.Log = zap.New(core)
	assert.Equal(t, Impostor, awaitIdentity(v, yandex, "192.0.2.1", time.Now()))
	assert.Zero(t, logs.Len(), "no such name is an answer")
	dns.Fail(false)
	for _, address := range []string{"192.0.2.2", "192.0.2.3"} {
		assert.Equal(t, Unknown, awaitIdentity(v, yandex, address, time.Now()))
	}
	assert.Equal(t, 1, logs.FilterMessageSnippet("DNS lookup failed").Len())
}

func TestLookupsAreMergedAndBounded(t *testing.T) {
	v, dns := newVerifier(t)
	dns.Fail(true)
	var wg sync.WaitGroup
	for i := range 400 {
		wg.Go(func() { assert.Equal(t, Unknown, v.Check(yandex, from(fmt.Sprint("192.0.2.", i/4)), time.Now())) })
	}
	wg.Wait()
	v.cache.dns.mu.Lock()
	defer v.cache.dns.mu.Unlock()
	assert.Len(t, v.cache.dns.pending, maxLookups)
}

func TestPublishedList(t *testing.T) {
	var body atomic.Value
	body.Store(`{"prefixes":[{"ipv4Prefix":"192.0.2.0/25"},{"ipv6Prefix":"2001:db8::/64"}]}`)
	var fetches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		fmt.Fprint(w, body.Load())
	}))
	defer server.Close()
	v, _ := newVerifier(t)
	require.NoError(t, v.SetRanges(gptbot, []source.Location{source.At(server.URL)}))
	v.Renew(time.Now())
	assert.Empty(t, v.Health(), "nothing is fetched before it is needed")

	assert.Equal(t, Verified, awaitIdentity(v, gptbot, "192.0.2.1", time.Now()))
	assert.Equal(t, Verified, awaitIdentity(v, gptbot, "2001:db8::5", time.Now()))
	assert.Equal(t, Impostor, awaitIdentity(v, gptbot, "192.0.2.200", time.Now()))
	fetches.Store(0)

	// An address that is missing may be new, but impostors cannot make fetches as they like.
	later := time.Now().Add(time.Hour)
	body.Store(`{"prefixes":[{"ipv4Prefix":"192.0.2.0/25"},{"ipv4Prefix":"192.0.2.201"}]}`)
	assert.NotEqual(t, Impostor, v.Check(gptbot, from("192.0.2.201"), later))
	assert.Equal(t, Verified, awaitIdentity(v, gptbot, "192.0.2.201", later))
	for minute := range time.Duration(10) {
		assert.Equal(t, Impostor, awaitIdentity(v, gptbot, "192.0.2.200", later.Add(minute*time.Minute)))
	}
	assert.EqualValues(t, 2, fetches.Load())

	body.Store(`{"prefixes":[]}`)
	require.Eventually(t, func() bool {
		v.Renew(time.Now().Add(25 * time.Hour))
		return !v.Health()[0].Up
	}, time.Minute, time.Millisecond)
	assert.Equal(t, Verified, awaitIdentity(v, gptbot, "192.0.2.1", time.Now().Add(6*24*time.Hour)))
	assert.Equal(t, Impostor, awaitIdentity(v, gptbot, "192.0.2.200", time.Now()))
	assert.Equal(t, Unknown, awaitIdentity(v, gptbot, "192.0.2.200", time.Now().Add(25*time.Hour)), "it may be new")
	assert.Equal(t, Unknown, awaitIdentity(v, gptbot, "192.0.2.200", time.Now().Add(8*24*time.Hour)))
}

func TestPeers(t *testing.T) {
	v, dns := newVerifier(t)
	require.NoError(t, v.SetRanges(gptbot, []source.Location{source.At("10.1.0.0/16"), source.At("192.0.2.1")}))
	beside := func(address string, viaTrusted bool, others ...string) Peer {
		p := from(address)
		for _, other := range others {
			p.ViaTrusted, p.Others = viaTrusted, append(p.Others, from(other).Addr)
		}
		return p
	}
	for _, tt := range []struct {
		bot  *bots.Bot
		peer Peer
		want Identity
	}{
		{yandex, from("10.0.0.1"), Unknown},
		{yandex, from("100.64.0.1"), Unknown},
		{yandex, from("240.1.2.3"), Unknown},
		{yandex, from("fd00::1"), Unknown},
		{yandex, from("169.254.0.1"), Unknown},
		{yandex, from("127.0.0.1"), Unknown},
		{yandex, Peer{Addr: from("192.0.2.9").Addr, ViaTrusted: true, IsProxy: true}, Unknown},
		{gptbot, from("10.1.0.1"), Verified},
		{gptbot, from("10.2.0.1"), Unknown},
		{gptbot, from("192.0.2.1"), Verified},
		{gptbot, from("192.0.2.2"), Impostor},
		{gptbot, beside("192.0.2.1", true, "192.0.2.2"), Unknown},
		{gptbot, beside("192.0.2.2", true, "192.0.2.1"), Unknown},
		{gptbot, beside("192.0.2.2", true, "192.0.2.3"), Impostor},
		{gptbot, beside("10.2.0.1", true, "192.0.2.3"), Unknown},
		{gptbot, beside("10.2.0.1", false, "192.0.2.3"), Impostor},
		{gptbot, beside("192.0.2.2", false, "10.2.0.1"), Unknown},
		{bots.Default().Lookup("MJ12bot"), from("192.0.2.2"), Unchecked},
	} {
		assert.Equal(t, tt.want, v.Check(tt.bot, tt.peer, time.Now().Add(365*24*time.Hour)), "%s %+v", tt.bot.Name, tt.peer)
	}
	assert.Equal(t, Unknown, v.Check(gptbot, Peer{}, time.Now()))
	assert.Equal(t, Unchecked, (*Verifier)(nil).Check(gptbot, from("192.0.2.1"), time.Now()))
	assert.Empty(t, dns.Queries())
}

func TestUnmask(t *testing.T) {
	v, _ := newVerifier(t)
	searchBot := bots.Default().Lookup("OAI-SearchBot")
	require.NoError(t, v.SetRanges(gptbot, []source.Location{source.At("192.0.2.0/25")}))
	u := v.Unmasker([]*bots.Bot{yandex, gptbot})
	assert.Same(t, gptbot, u.Find(from("192.0.2.1"), nil, time.Now()))
	assert.Same(t, gptbot, u.Find(from("192.0.2.1"), yandex, time.Now()))
	assert.Nil(t, u.Find(from("192.0.2.1"), searchBot, time.Now()), "the same operator's other bot")
	assert.Nil(t, u.Find(from("192.0.2.200"), nil, time.Now()))
	assert.Nil(t, v.Unmasker([]*bots.Bot{yandex, bots.Default().Lookup("Feedfetcher-Google")}))
}

func TestOperatorsNameRealBots(t *testing.T) {
	for _, o := range operators {
		for name := range strings.FieldsSeq(o.bots) {
			assert.True(t, slices.ContainsFunc(bots.Default().All(), operator{bots: name}.runs), name)
		}
	}
}

var listTests = map[string]string{
	"{\"prefixes\": [\n{\"ipv4Prefix\": \"192.0.2.0/24\"},\n]}":                "line 3: invalid character",
	`{"prefixes":[{"ipv4Prefix":"192.0.2.0/24"}]}`:                             "",
	`{"ips":[{"ip_address":"192.0.2.1"}]}`:                                     "",
	`{"data":["192.0.2.1","2001:db8::/32"]}`:                                   "",
	`["192.0.2.0/24"]`:                                                         "",
	`{"data":["192.0.2.1",null]}`:                                              "entry 2 has no address",
	`{"data":[7]}`:                                                             "cannot unmarshal number",
	`{"prefixes":[{"ip_prefix":"192.0.2.1"}]}`:                                 "",
	"\ufeff# ours\r\n 192.0.2.9/24 # office\r\n\r\n":                           "",
	"\xff\xfe" + strings.Join(strings.Split("192.0.2.1", ""), "\x00") + "\x00": "",
	"::ffff:192.0.2.0/120":                                                     "",
	"":                                                                         "no addresses",
	`{"prefixes":[]}`:                                                          "no addresses",
	`{"prefixes":[{"ipv4Prefix":"192.0.2.0/24"},{"x":1}]}`:                     "entry 2 has no address",
	`{"prefixes":[{"ipv4Prefix":"192.0.2.0/24"}`:                               "unexpected end",
	"192.0.2.1\n<html>":                                                        `line 2: "<html>"`,
}

func TestParseList(t *testing.T) {
	for text, wantErr := range listTests {
		table, err := parseList(text)
		if wantErr != "" {
			assert.ErrorContains(t, err, wantErr)
		} else if assert.NoError(t, err, text) {
			assert.True(t, table.Contains(from("192.0.2.1").Addr), text)
			assert.False(t, table.Contains(from("192.0.3.1").Addr), text)
		}
	}
}

func TestRealLists(t *testing.T) {
	entries, err := os.ReadDir(corpus.Path(t, "ranges"))
	require.NoError(t, err)
	for _, entry := range entries {
		_, err := parseList(corpus.Read(t, filepath.Join("ranges", entry.Name())))
		assert.NoError(t, err, entry.Name())
	}
}

func FuzzParseList(f *testing.F) {
	for text := range listTests {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if table, err := parseList(text); err == nil {
			require.Positive(t, table.Size())
		}
	})
}

func TestCachedCheckDoesNotAllocate(t *testing.T) {
	v, dns := newVerifier(t)
	dns.Host("192.0.2.1", "spider.yandex.ru")
	require.NoError(t, v.SetRanges(gptbot, []source.Location{source.At("192.0.2.1")}))
	now, peer := time.Now(), from("192.0.2.1")
	require.Equal(t, Verified, awaitIdentity(v, yandex, "192.0.2.1", now))
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		v.Check(yandex, peer, now)
		v.Check(gptbot, peer, now)
	}))
}

func TestAnswerLimit(t *testing.T) {
	v, dns := newVerifier(t)
	dns.Host("192.0.2.1", "spider.yandex.ru")
	now, answers := time.Now(), v.cache.dns
	require.Equal(t, Verified, awaitIdentity(v, yandex, "192.0.2.1", now))
	addr := netip.MustParseAddr("2001:db8::")
	for held := 2; held <= 100_001; held++ {
		addr = addr.Next()
		answers.answers.Set(addr.As16(), answer{certain: true, expires: time.Hour}, 0)
		require.Equal(t, min(held, 100_000), answers.answers.Len())
	}
	dns.Fail(false)
	assert.Equal(t, Verified, v.Check(yandex, from("192.0.2.1"), now), "a flood spares the answer that is in use")
}

func BenchmarkCheck(b *testing.B) {
	const checks = 10_000
	side := func(name string, v *Verifier, bot *bots.Bot, peers []Peer) versus.Side {
		now := time.Now()
		for _, peer := range peers {
			require.Equal(b, Verified, awaitIdentity(v, bot, peer.Addr.String(), now))
		}
		return versus.Each(name, slices.Repeat(peers, checks/len(peers)), func(peer Peer) { v.Check(bot, peer, now) })
	}
	listOf := func(n int) versus.Side {
		var list strings.Builder
		var peers []Peer
		for i := range n {
			addr := netip.AddrFrom4([4]byte{198, 18 + byte(i>>13), byte(i >> 5), byte(i << 3)})
			fmt.Fprintln(&list, netip.PrefixFrom(addr, 29))
			peers = append(peers, Peer{Addr: addr.Next()})
		}
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, list.String()) }))
		defer server.Close()
		v, _ := newVerifier(b)
		require.NoError(b, v.SetRanges(gptbot, []source.Location{source.At(server.URL)}))
		return side(fmt.Sprint(n, "-prefixes"), v, gptbot, peers)
	}
	v, dns := newVerifier(b)
	dns.Host("192.0.2.1", "spider.yandex.ru")
	versus.Run(b, listOf(10), listOf(10_000), side("dns", v, yandex, []Peer{from("192.0.2.1")}))
}
