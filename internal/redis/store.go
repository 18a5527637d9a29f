package redis

import (
	"context"
	"errors"
	"io"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/safely"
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

// takeScript is Limit.step on the server's clock, in microseconds. It returns the wait, how far
// the budget is ahead of the clock, and the hop if a second key shows that the request follows a redirect.
// Its last argument is the request's age: a wait here must not make the bot's next request look early.
var takeScript = redis.NewScript(`
local hop = KEYS[2] and tonumber(redis.call('GET', KEYS[2]))
if hop then
	redis.call('PEXPIRE', KEYS[2], 0)
	return {0, 0, hop}
end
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
return {wait, last - now, 0}
`)

// refundScript takes a delay off a budget, if that is still there.
var refundScript = redis.NewScript(`
local last = tonumber(redis.call('GET', KEYS[1]))
if last then
	redis.call('SET', KEYS[1], string.format('%.0f', last - ARGV[1]), 'KEEPTTL')
end
return 0
`)

// A Store is a [ratelimit.Store] on a Redis server.
type Store struct {
	address string
	connect func() redis.UniversalClient
	// local mirrors what this instance has learnt of each budget. It refuses a
	// bot that is known to be waiting, and takes over when the server fails.
	local   *ratelimit.Memory
	timeout time.Duration
	log     func() *zap.Logger

	client atomic.Pointer[redis.UniversalClient] // nil until Start
	// One slow call may only have needed a new connection. So it puts the server in doubt,
	// and a probe says whether there is an outage. Meanwhile no request waits.
	doubt    atomic.Pointer[string] // the key of that call
	doubts   chan struct{}
	down     atomic.Bool
	outage   atomic.Pointer[error] // why it was last down
	failures atomic.Uint64
	bans     *banLog

	start sync.Once
	stop  context.CancelFunc
	loops sync.WaitGroup
}

// New returns a store for a redis://, rediss:// or unix:// URL, or for one of the first two
// with +sentinel or +cluster. It connects to nothing until Start, and its error never holds
// the password. A store outlives a config and its logger, so it calls log for the current one.
func New(rawURL string, local *ratelimit.Memory, log func() *zap.Logger) (*Store, error) {
	address, connect, err := parseURL(rawURL)
	if err != nil {
		return nil, err
	}
	s := &Store{address: address, connect: connect, local: local, timeout: requestTimeout, log: log, doubts: make(chan struct{}, 1), stop: func() {}}
	s.bans = newBanLog(s)
	return s, nil
}

// Start connects in the background, and passes other instances' bans to apply. If apply is
// nil, it does not ask for them. A later call only replaces apply.
func (s *Store) Start(apply func(bans.Ban)) {
	s.bans.apply.Store(&apply)
	s.start.Do(func() {
		var ctx context.Context
		ctx, s.stop = context.WithCancel(context.Background())
		client := s.connect()
		s.client.Store(&client)
		for _, loop := range []func(context.Context, redis.UniversalClient){s.probe, s.bans.send, s.bans.follow, s.bans.sweep} {
			s.loops.Go(func() { safely.Keep(ctx, s.log, func() { loop(ctx, client) }) })
		}
	})
}

// Close disconnects. The store goes on pacing by itself.
func (s *Store) Close() {
	s.stop()
	if client := s.client.Swap(nil); client != nil {
		_ = (*client).Close() // it fails only to take leave of a server that has hung up
	}
	s.loops.Wait()
}

// Admit implements [ratelimit.Store]. It waits at most 50 ms.
func (s *Store) Admit(key ratelimit.Key, url uint64, limit ratelimit.Limit, now time.Time) (wait time.Duration, hop int) {
	client := s.usable()
	if client == nil {
		return s.local.Admit(key, url, limit, now)
	}
	hop = s.local.Follow(key, url, now)
	if wait := s.local.Wait(key, limit, now); wait > 0 && hop == 0 && !limit.Awaited {
		return wait, 0
	}
	name := budgetKey(key)
	reply := s.await(name, func(ctx context.Context) ([]int64, error) {
		return take(ctx, client, []string{name, redirectKey(name, url)}, limit, now)
	})
	switch {
	case len(reply) != 3 && hop > 0:
		return 0, hop
	case len(reply) != 3:
		return s.local.Take(key, limit, now), 0
	case reply[2] == 0:
		// now is from before the round trip, so the mirror errs towards asking again.
		s.local.Set(key, now.Add(time.Duration(reply[1])*time.Microsecond))
	}
	return time.Duration(reply[0]) * time.Microsecond, int(reply[2])
}

// Redirect implements [ratelimit.Store]. It waits at most 50 ms.
func (s *Store) Redirect(key ratelimit.Key, url uint64, hop int, now time.Time) {
	s.local.Redirect(key, url, hop, now)
	if client, name := s.usable(), budgetKey(key); client != nil {
		s.local.Forget(key) // the next hop may be another instance's, and the one after it ours
		s.await(name, func(ctx context.Context) ([]int64, error) {
			return nil, client.Set(ctx, redirectKey(name, url), hop, ratelimit.FollowWithin).Err()
		})
	}
}

// Refund implements [ratelimit.Store]. It waits at most 50 ms.
func (s *Store) Refund(key ratelimit.Key, delay time.Duration) {
	s.local.Refund(key, delay)
	if client, name := s.usable(), budgetKey(key); client != nil {
		s.await(name, func(ctx context.Context) ([]int64, error) {
			return nil, refundScript.Run(ctx, client, []string{name}, delay.Microseconds()).Err()
		})
	}
}

// usable returns the client, or nil if no request should wait for the server.
func (s *Store) usable() redis.UniversalClient {
	if client := s.client.Load(); client != nil && !s.down.Load() && s.doubt.Load() == nil {
		return *client
	}
	return nil
}

// await returns the reply to a call, or else puts the server that holds a key in doubt. The call goes on
// after the request has stopped waiting, so that a connection which is being set up is not thrown away.
func (s *Store) await(key string, call func(context.Context) ([]int64, error)) []int64 {
	var reply []int64
	done := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), backgroundTimeout)
		defer cancel()
		var err error
		reply, err = safely.Get(func() ([]int64, error) { return call(ctx) })
		done <- err
	}()
	select {
	case err := <-done:
		if err == nil {
			return reply
		}
	case <-time.After(s.timeout):
	}
	s.suspect(key) // the probe will meet the error too
	return nil
}

// take runs takeScript. It tries again on a connection that the server had closed for being
// idle, which over TLS shows only once the connection is used.
func take(ctx context.Context, client redis.UniversalClient, keys []string, limit ratelimit.Limit, now time.Time) (reply []int64, err error) {
	const maxStale = 100
	for range maxStale {
		reply, err = takeScript.Run(ctx, client, keys,
			limit.Delay.Microseconds(), limit.Credit().Microseconds(), limit.Tolerance().Microseconds(), max(time.Since(now), 0).Microseconds()).Int64Slice()
		if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
			break
		}
	}
	return reply, err
}

// budgetKey escapes the parts that a client chose, so that they cannot run together.
func budgetKey(key ratelimit.Key) string {
	name := keyPrefix + "pace:" + url.QueryEscape(key.Site) + ":" + url.QueryEscape(key.Bot) + ":" + strconv.FormatBool(key.Verified)
	if key.Network.IsValid() {
		name += ":" + key.Network.String()
	}
	return name
}

// redirectKey has the budget's key in braces, so that a cluster keeps the two on one node.
func redirectKey(budget string, url uint64) string {
	return keyPrefix + "hop:{" + budget + "}:" + strconv.FormatUint(url, 16)
}

// suspect puts the server that holds a key in doubt.
func (s *Store) suspect(key string) {
	if first := s.doubt.CompareAndSwap(nil, &key); first {
		s.doubts <- struct{}{}
	}
}

// probe tries the server at the start, whenever it is in doubt, and for as long as it is down.
func (s *Store) probe(ctx context.Context, client redis.UniversalClient) {
	for key, doubted := keyPrefix+"probe", false; ; {
		err := s.try(ctx, client, key)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			s.failures.Add(1)
			s.outage.Store(&err)
			s.down.Store(true)
			pause(ctx, probeInterval)
			continue
		}
		if doubted {
			s.doubt.Store(nil)
		}
		s.down.Store(false)
		select {
		case <-ctx.Done():
			return
		case <-s.doubts:
		}
		// In a cluster, the braces lead to the node that has the key in them.
		key, doubted = keyPrefix+"probe{"+*s.doubt.Load()+"}", true
	}
}

// try reports why the server cannot serve requests. The first call may take its time to
// connect. Another must be as quick as a request's, or a slow server would be in and out of use.
func (s *Store) try(ctx context.Context, client redis.UniversalClient, key string) (err error) {
	const chances = 3
	within := func(timeout time.Duration) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		_, err := take(ctx, client, []string{key}, ratelimit.Limit{Delay: time.Millisecond}, time.Now())
		return err
	}
	for range chances {
		if err = within(backgroundTimeout); err != nil {
			break
		}
		if err = within(s.timeout); err == nil {
			break
		}
	}
	if cluster, ok := client.(*redis.ClusterClient); ok && err != nil {
		cluster.ReloadState(ctx) // another node may have taken over
	}
	return err
}

// pause waits for d, or until ctx is done.
func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

var _ ratelimit.Store = (*Store)(nil)

// secretLife is how long the shared key outlasts the last instance that uses it.
const secretLife = 90 * 24 * time.Hour

var shareScript = redis.NewScript(`
redis.call('SET', KEYS[1], ARGV[1], 'NX')
redis.call('EXPIRE', KEYS[1], ARGV[2])
return redis.call('GET', KEYS[1])
`)

// ShareKey offers the key that signs passes, and returns the one that all instances
// use, which is the first that was offered.
func (s *Store) ShareKey(ctx context.Context, offer []byte) ([]byte, error) {
	client := s.client.Load()
	if client == nil {
		return nil, errors.New("not connected to Redis")
	}
	shared, err := shareScript.Run(ctx, *client, []string{keyPrefix + "secret"}, offer, int64(secretLife.Seconds())).Text()
	return []byte(shared), err
}
