// Package redis shares budgets and bans between instances, through Redis or
// Valkey. When the server is slow or down, each instance goes on by itself.
//
// docs/fleet.md describes the keys.
package redis

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/ratelimit"
)

const (
	keyPrefix = "robots:v1:"

	// A request may wait 50 ms in all; the rest is for waking it up.
	requestTimeout = 45 * time.Millisecond
	// backgroundTimeout bounds what no request waits for.
	backgroundTimeout = 2 * time.Second
	// probeInterval is how often a server that failed is tried again.
	probeInterval = time.Second
)

// takeScript is Limit.step on the server's clock, in microseconds. It returns
// the wait, and how far the budget is ahead of the clock. Its last argument is
// the request's age: a wait here must not make the bot's next request look early.
var takeScript = redis.NewScript(`
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2] - ARGV[4]
local delay, credit, tolerance = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local stored = tonumber(redis.call('GET', KEYS[1]))
local last, wait = now, 0
if stored then
	last = math.min(stored, now + ARGV[4] + credit + tolerance)
	wait = last + delay - credit - now
	if wait <= tolerance then
		last, wait = math.max(last + delay, now), 0
	end
end
if last ~= stored then
	redis.call('SET', KEYS[1], string.format('%.0f', last), 'PX', string.format('%.0f', (last + delay - now) / 1000 + 1))
end
return {wait, last - now}
`)

// A Store is a [ratelimit.Store] on a Redis server.
type Store struct {
	options *redis.Options
	// local mirrors what this instance has learnt of each budget. It refuses a
	// bot that is known to be waiting, and takes over when the server fails.
	local   *ratelimit.Memory
	timeout time.Duration
	log     func() *zap.Logger

	client   atomic.Pointer[redis.Client] // nil until Start
	down     atomic.Bool
	failures atomic.Uint64
	outbox   chan Ban

	start sync.Once
	stop  context.CancelFunc
	loops sync.WaitGroup
}

// New returns a store for a redis://, rediss:// or unix:// URL. It connects to
// nothing until Start, and its error never holds the password. A store outlives
// a config and its logger, so it calls log for the current one.
func New(rawURL string, local *ratelimit.Memory, log func() *zap.Logger) (*Store, error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" && u.Scheme != "unix" || u.Opaque != "" || u.Fragment != "" {
		return nil, errors.New("not a URL like redis://[user:password@]host:port/0 or rediss://…; escape a password's punctuation, or give it as {env.NAME}")
	}
	options, err := redis.ParseURL(rawURL)
	if err != nil {
		// go-redis quotes parts of the URL, and a password with a slash or a
		// question mark ends up in them.
		return nil, errors.New("the URL's database number or one of its options is not valid")
	}
	options.ContextTimeoutEnabled = true
	options.MaxRetries = -1 // a retry could spend a budget twice
	options.DialerRetries = 1
	options.MinIdleConns = max(options.MinIdleConns, 2)
	options.DisableIdentity = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return &Store{options: options, local: local, timeout: requestTimeout, log: log, outbox: make(chan Ban, maxUnsent), stop: func() {}}, nil
}

// Start connects in the background, and passes other instances' bans to apply.
// A later call does nothing.
func (s *Store) Start(apply func(Ban)) {
	silenceClient()
	s.start.Do(func() {
		var ctx context.Context
		ctx, s.stop = context.WithCancel(context.Background())
		client := redis.NewClient(s.options)
		s.client.Store(client)
		bans := newBanLog(s, client)
		s.loops.Go(func() { s.probe(ctx, client) })
		s.loops.Go(func() { bans.send(ctx) })
		s.loops.Go(func() { bans.follow(ctx, apply) })
	})
}

// Close disconnects. The store goes on pacing by itself.
func (s *Store) Close() error {
	s.stop()
	var err error
	if client := s.client.Swap(nil); client != nil {
		err = client.Close()
	}
	s.loops.Wait()
	return err
}

// Take implements [ratelimit.Store] in at most one round trip.
func (s *Store) Take(key ratelimit.Key, limit ratelimit.Limit, now time.Time) time.Duration {
	client := s.client.Load()
	if client == nil || s.down.Load() {
		return s.local.Take(key, limit, now)
	}
	if wait := s.local.Wait(key, limit, now); wait > 0 {
		return wait
	}
	ctx, cancel := context.WithTimeout(context.Background(), s.timeout)
	defer cancel()
	reply, err := takeScript.Run(ctx, client, []string{budgetKey(key)},
		limit.Delay.Microseconds(), limit.Credit().Microseconds(), limit.Tolerance().Microseconds(),
		max(time.Since(now), 0).Microseconds()).Int64Slice()
	if err != nil {
		s.fail(err)
		return s.local.Take(key, limit, now)
	}
	// now is from before the round trip, so the mirror errs towards asking again.
	s.local.Set(key, now.Add(time.Duration(reply[1])*time.Microsecond))
	return time.Duration(reply[0]) * time.Microsecond
}

// budgetKey escapes the parts that a client chose, so that they cannot run together.
func budgetKey(key ratelimit.Key) string {
	name := keyPrefix + "pace:" + url.QueryEscape(key.Site) + ":" + url.QueryEscape(key.Bot) + ":" + strconv.FormatBool(key.Verified)
	if key.Network.IsValid() {
		name += ":" + key.Network.String()
	}
	return name
}

// Health is the state of a store.
type Health struct {
	Address  string `json:"address"`
	Up       bool   `json:"up"`
	Failures uint64 `json:"failures"`
}

// Health reports whether budgets are being shared.
func (s *Store) Health() Health {
	return Health{s.options.Addr, s.client.Load() != nil && !s.down.Load(), s.failures.Load()}
}

func (s *Store) fail(err error) {
	if s.client.Load() == nil {
		return // closing
	}
	s.failures.Add(1)
	if !s.down.Swap(true) {
		s.log().Warn("Redis is not answering; this instance paces bots by itself until it does",
			zap.String("address", s.options.Addr), zap.Error(err))
	}
}

// probe tries the server at the start, and for as long as it is down.
func (s *Store) probe(ctx context.Context, client *redis.Client) {
	for first := true; first || pause(ctx, probeInterval); first = false {
		// An answer says nothing of an outage that began after it was asked for.
		wasDown := s.down.Load()
		if !first && !wasDown {
			continue
		}
		// The first try may take its time to connect. The second must be as quick
		// as a request's, or a slow server would be in and out of use.
		var err error
		for _, timeout := range []time.Duration{backgroundTimeout, s.timeout} {
			tryCtx, cancel := context.WithTimeout(ctx, timeout)
			err = takeScript.Run(tryCtx, client, []string{keyPrefix + "probe"}, 1000, 0, 0, 0).Err()
			cancel()
			if err != nil {
				break
			}
		}
		if err != nil {
			s.fail(err)
		} else if wasDown {
			s.down.Store(false)
			s.log().Info("Redis is answering again", zap.String("address", s.options.Addr))
		}
	}
}

// pause waits for d, and reports whether to go on.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// silenceClient stops go-redis from printing a line for each failed dial. The
// store reports an outage itself, once.
var silenceClient = sync.OnceFunc(logging.Disable)

var _ ratelimit.Store = (*Store)(nil)
