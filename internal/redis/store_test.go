package redis

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/internal/testenv/storetest"
	"github.com/caddyrobots/caddy-robots/ratelimit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	key   = ratelimit.Key{Site: "a.test", Bot: "GPTBot"}
	limit = ratelimit.Limit{Delay: time.Hour}
)

// open returns a store that is patient, so that a busy machine cannot fail a test.
func open(t *testing.T, url string) *Store {
	s, err := New(url, ratelimit.NewMemory(), zap.NewNop)
	require.NoError(t, err)
	s.timeout = 5 * time.Second
	t.Cleanup(s.Close)
	return s
}

func start(t *testing.T, server *testenv.Redis) (*Store, chan bans.Ban) {
	s, news := open(t, "redis://"+server.Address), make(chan bans.Ban, 10)
	s.Start(func(b bans.Ban) { news <- b })
	return s, news
}

func connect(t *testing.T, server *testenv.Redis) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: server.Address})
	t.Cleanup(func() { client.Close() })
	return client
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, 10*time.Millisecond)
}

// shares reports whether a fresh budget that s spends is on the server.
func shares(t *testing.T, s *Store, client *redis.Client) bool {
	key := ratelimit.Key{Site: rand.Text()}
	require.Zero(t, storetest.Take(s, key, limit, time.Now()))
	return client.Exists(t.Context(), budgetKey(key)).Val() == 1
}

// forgetful empties the mirror first, so that the script alone decides.
type forgetful struct{ *Store }

func (f forgetful) Admit(key ratelimit.Key, url uint64, limit ratelimit.Limit, now time.Time) (time.Duration, int) {
	fresh := &Store{local: ratelimit.NewMemory(), timeout: f.timeout, doubts: make(chan struct{}, 1)}
	fresh.client.Store(f.client.Load())
	return fresh.Admit(key, url, limit, now)
}

func TestConformance(t *testing.T) {
	server := testenv.StartRedis(t)
	client := connect(t, server)
	for name, wrap := range map[string]func(*Store) ratelimit.Store{
		"store":  func(s *Store) ratelimit.Store { return s },
		"script": func(s *Store) ratelimit.Store { return forgetful{s} },
	} {
		t.Run(name, func(t *testing.T) {
			storetest.Run(t, func(t *testing.T) (ratelimit.Store, func(time.Duration)) {
				require.NoError(t, client.FlushAll(t.Context()).Err())
				s, _ := start(t, server)
				// The server's clock cannot be moved on, so the budgets are moved back.
				return wrap(s), func(d time.Duration) {
					for _, key := range client.Keys(t.Context(), keyPrefix+"pace:*").Val() {
						require.NoError(t, client.DecrBy(t.Context(), key, d.Microseconds()).Err())
					}
				}
			})
		})
	}
}

func TestSharedBudget(t *testing.T) {
	server := testenv.StartRedis(t)
	client := connect(t, server)
	a, _ := start(t, server)
	b, _ := start(t, server)
	assert.Zero(t, storetest.Take(a, key, limit, time.Now()))
	assert.Positive(t, storetest.Take(b, key, limit, time.Now()))

	const stored = "robots:v1:pace:a.test:GPTBot:false"
	assert.InDelta(t, time.Hour, client.PTTL(t.Context(), stored).Val(), float64(time.Minute))

	// Both know that the bot is waiting, and do not ask.
	require.NoError(t, client.Del(t.Context(), stored).Err())
	assert.Positive(t, storetest.Take(a, key, limit, time.Now()))
	assert.Positive(t, storetest.Take(b, key, limit, time.Now()))
	assert.Zero(t, client.Exists(t.Context(), stored).Val())
}

func TestOutage(t *testing.T) {
	server := testenv.StartRedis(t, "--requirepass", "hunter2")
	s := open(t, "redis://:hunter2@"+server.Address)
	s.Start(func(bans.Ban) {})
	require.Zero(t, storetest.Take(s, key, limit, time.Now()))
	require.True(t, s.Health().Up)

	server.Kill()
	other := ratelimit.Key{Bot: "other"}
	assert.Zero(t, storetest.Take(s, other, limit, time.Now()))
	assert.Positive(t, storetest.Take(s, other, limit, time.Now()))
	assert.Positive(t, storetest.Take(s, key, limit, time.Now()))
	eventually(t, func() bool { return !s.Health().Up })
	assert.Equal(t, problem.RedisDown, s.Problems()[0].Kind)
	assert.NotContains(t, s.Problems()[0].Problem, "hunter2")

	server.Restart(t)
	eventually(t, func() bool { return s.Health().Up })
	assert.Empty(t, s.Problems())
}

func TestAServerThatAnswersIsNotCalledDown(t *testing.T) {
	t.Parallel()
	for option, want := range map[string]problem.Kind{
		"--maxmemory 1": problem.RedisOutOfMemory, "--requirepass other": problem.RedisRefuses, "--min-replicas-to-write 1": problem.RedisRefuses,
	} {
		s := open(t, "redis://"+testenv.StartRedis(t, strings.Fields(option)...).Address)
		s.Start(func(bans.Ban) {})
		eventually(t, func() bool { return !s.Health().Up })
		assert.Equal(t, want, s.Problems()[0].Kind, option)
	}
}

func TestTLS(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // for its certificate, which is for 127.0.0.1
	donor.Close()
	private, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "tls.pem")
	require.NoError(t, os.WriteFile(file, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), 0o600))
	address := testenv.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	server := testenv.StartRedis(t, "--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no")

	s := open(t, "rediss://"+address+"?skip_verify=true")
	client := connect(t, server)
	s.Start(nil)
	require.True(t, shares(t, s, client))

	// This is what the server's idle timeout does, and over TLS the client does not notice it.
	for range 3 {
		require.NoError(t, client.ClientKillByFilter(t.Context(), "TYPE", "normal").Err())
		assert.True(t, shares(t, s, client))
	}
	assert.Zero(t, s.Health().Failures)

	untrusted := open(t, "rediss://"+address)
	untrusted.Start(nil)
	eventually(t, func() bool { return !untrusted.Health().Up })
}

// A new connection takes several round trips, and so longer than a request may wait.
func TestSlowConnectionIsNoOutage(t *testing.T) {
	server := testenv.StartRedis(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	var stalled sync.RWMutex
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go func() {
				defer near.Close()
				stalled.RLock()
				far, err := net.Dial("tcp", server.Address)
				stalled.RUnlock()
				if err == nil {
					go func() { io.Copy(far, near); far.Close() }()
					io.Copy(near, far)
				}
			}()
		}
	}()
	s, client := open(t, "redis://"+listener.Addr().String()), connect(t, server)
	s.timeout = backgroundTimeout / 8
	s.Start(nil)
	eventually(t, func() bool { return shares(t, s, client) })

	stalled.Lock()
	require.NoError(t, client.ClientKillByFilter(t.Context(), "TYPE", "normal").Err())
	assert.False(t, shares(t, s, client))
	stalled.Unlock()
	eventually(t, func() bool { return shares(t, s, client) })
	assert.Zero(t, s.Health().Failures)
	assert.Zero(t, s.Health().Failures)
}

func TestBadURLsHideThePassword(t *testing.T) {
	for _, url := range []string{"", "hunter2", "http://:hunter2@h", "redis://:hunter2%@h", "redis://:1/hunter2@h", "redis://:1?hunter2=@h", "redis://:1#hunter2@h",
		"redis+sentinel://:hunter2@h", "redis+cluster://:hunter2@h/1", "redis+ring://:hunter2@h",
		"redis+sentinel://:hunter2@h?master_name=m&route_by_latency=true", "redis+sentinel://:hunter2@h?master_name=m&route_randomly=1"} {
		_, err := New(url, nil, nil)
		require.Error(t, err, url)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
