package caddyrobots

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/record"
	"github.com/caddyrobots/caddy-robots/internal/redis"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/stats"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/ratelimit"
)

// pool holds what outlives a reload, for as long as any config refers to it.
var pool = caddy.NewUsagePool()

// The keys of pool.
type (
	stateKey struct{}
	redisKey struct{ url string }
)

// state is all that this process has learnt. No option shapes it.
type state struct {
	ctx    context.Context // of fetches and lookups, which a reload must not end
	cancel context.CancelFunc
	since  atomic.Pointer[time.Time] // the counts began

	app    atomic.Pointer[App] // of the running config, for its log and storage; nil before any has started
	memory memory

	budgets    *ratelimit.Memory
	bans       *bans.Bans
	files      *site.Files
	history    *site.History
	lists      compose.Lists
	challenges *challenge.State
	keys       *challenge.Keyring // unless the config has a secret
	verified   *verify.Cache
	ledger     stats.Ledger
}

func newState() (caddy.Destructor, error) {
	ctx, cancel := context.WithCancel(context.Background())
	s := &state{
		ctx: ctx, cancel: cancel,
		budgets: ratelimit.NewMemory(), bans: bans.New(),
		files: site.NewFiles(ctx), history: site.NewHistory(), verified: verify.NewCache(),
		challenges: challenge.NewState(), keys: challenge.NewKeyring(),
	}
	s.memory.restored, s.memory.keeper = make(chan struct{}), record.NewKeeper[savedState]()
	s.since.Store(new(time.Now()))
	return s, nil
}

// Destruct implements [caddy.Destructor].
func (s *state) Destruct() error {
	s.cancel()
	s.saveLast()
	return nil
}

// applyBan takes in another instance's news, which is later than what was stored.
func (s *state) applyBan(b bans.Ban) {
	<-s.memory.restored
	s.bans.Apply(b, time.Now())
}

type pooledRedis struct{ *redis.Store }

// Destruct implements [caddy.Destructor].
func (r pooledRedis) Destruct() error { return r.Close() }

// logger returns the running config's. Only that reaches a log which includes "robots".
func (s *state) logger() *zap.Logger { return s.app.Load().log }

// acquire takes references to the state that outlives a reload.
func (a *App) acquire() error {
	pooled, _, err := pool.LoadOrNew(stateKey{}, newState)
	if err != nil {
		return err
	}
	a.state, a.budgets = pooled.(*state), pooled.(*state).budgets
	if a.Redis == "" {
		return nil
	}
	key := redisKey{expandURL(a.Redis)}
	pooled, _, err = pool.LoadOrNew(key, func() (caddy.Destructor, error) {
		store, err := redis.New(key.url, a.state.budgets, a.state.logger)
		return pooledRedis{store}, err
	})
	if err != nil {
		return fmt.Errorf("redis: %w", err)
	}
	a.redis, a.redisKey = pooled.(pooledRedis).Store, key
	a.budgets = a.redis
	return nil
}

// expandURL is expand, but escapes what it fills in as a user or password.
func expandURL(rawURL string) string {
	at := strings.LastIndexByte(rawURL, '@') + 1
	credentials, _ := caddy.NewReplacer().ReplaceFunc(rawURL[:at], func(_ string, value any) (any, error) {
		return strings.ReplaceAll(url.QueryEscape(caddy.ToString(value)), "+", "%20"), nil
	})
	return credentials + expand(rawURL[at:])
}
