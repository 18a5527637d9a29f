package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/bans"
)

// Bans travel in one stream, which each instance reads from its beginning. So an
// instance that starts late, or was cut off, misses neither a ban nor its lifting.
const bansKey = keyPrefix + "bans"

// addScript appends an entry, drops expired ones from the front, and lets the
// stream expire with the last.
var addScript = redis.NewScript(`
local id = redis.call('XADD', KEYS[1], 'MAXLEN', '~', 200000, '*',
	'ttl', ARGV[1], 'site', ARGV[2], 'network', ARGV[3], 'lifted', ARGV[4], 'from', ARGV[5], 'rule', ARGV[6], 'line', ARGV[7], 'bot', ARGV[8])
local now = tonumber(string.match(id, '%d+'))
for _, entry in ipairs(redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 10)) do
	if tonumber(string.match(entry[1], '%d+')) + (tonumber(entry[2][2]) or 0) >= now then break end
	redis.call('XDEL', KEYS[1], entry[1])
end
if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[1]) then
	redis.call('PEXPIRE', KEYS[1], ARGV[1])
end
return id
`)

// timeScript reads the clock of the node that has the stream.
var timeScript = redis.NewScript(`return redis.call('TIME')`)

// Publish tells the other instances, in the background. During an outage news waits for
// the server, and past a limit stays with this instance.
func (s *Store) Publish(b bans.Ban) {
	if queued := s.bans.outbox.put(b); !queued {
		s.bans.warnOfLoss()
	}
}

// A banLog is this instance's end of the stream.
type banLog struct {
	store  *Store
	self   string // marks this instance's entries
	outbox *outbox
	apply  atomic.Pointer[func(bans.Ban)]

	problem                atomic.Pointer[string] // why the server refuses the stream
	warnOfLoss, warnOfJunk func()
}

func newBanLog(s *Store) *banLog {
	l := &banLog{store: s, self: rand.Text(), outbox: newOutbox()}
	l.problem.Store(new(""))
	l.warnOfLoss = sync.OnceFunc(func() { s.log().Warn("too many bans wait for Redis, so some will not reach the other instances") })
	l.warnOfJunk = sync.OnceFunc(func() { s.log().Warn("Redis has entries under " + bansKey + " that are not bans; they are skipped") })
	return l
}

// failed deals with an error of the stream, and waits before the next try. A server that
// refuses the stream still paces bots, so that is no outage.
func (l *banLog) failed(ctx context.Context, err error) {
	const refusedFor = 5 * time.Second
	refused := slices.ContainsFunc([]string{"NOPERM", "WRONGTYPE", "ERR"}, func(prefix string) bool { return strings.HasPrefix(err.Error(), prefix) })
	if !refused {
		l.store.suspect(bansKey)
		pause(ctx, probeInterval/4)
		return
	}
	if before := l.problem.Swap(new(err.Error())); *before == "" {
		l.store.log().Warn("Redis refuses the stream of bans, so bans are not shared; bots are still paced together", zap.Error(err),
			zap.String("fix", "allow the user the stream commands, and delete "+bansKey+" if it is not a stream"))
	}
	pause(ctx, refusedFor)
}

func (l *banLog) send(ctx context.Context, client redis.UniversalClient) {
	const batchSize = 200
	for ctx.Err() == nil {
		switch batch, waiting := l.outbox.next(batchSize, time.Now()); {
		case !waiting:
			select {
			case <-ctx.Done():
			case <-l.outbox.wake:
			}
		case len(batch) == 0 || l.store.down.Load():
			pause(ctx, probeInterval/20)
		default:
			if err := l.add(ctx, client, batch); err != nil {
				l.failed(ctx, err)
			} else {
				l.outbox.done(batch)
			}
		}
	}
}

func (l *banLog) add(ctx context.Context, client redis.UniversalClient, batch []bans.Ban) error {
	ctx, cancel := context.WithTimeout(ctx, backgroundTimeout)
	defer cancel()
	_, err := client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, b := range batch {
			if ttl := time.Until(b.Until).Milliseconds(); ttl > 0 {
				addScript.Eval(ctx, pipe, []string{bansKey}, ttl, b.Site, b.Network.String(), b.Lifted, l.self, b.Rule, b.Line, b.Bot)
			}
		}
		return nil
	})
	return err
}

func (l *banLog) follow(ctx context.Context, client redis.UniversalClient) {
	for last := "0"; ctx.Err() == nil; {
		apply := *l.apply.Load()
		if apply == nil || l.store.down.Load() {
			pause(ctx, probeInterval/4)
			continue
		}
		entries, serverNow, err := l.read(ctx, client, last)
		if err != nil {
			l.failed(ctx, err)
		} else if l.outbox.isEmpty() { // or it may be sending that is refused
			l.problem.Store(new(""))
		}
		for _, entry := range entries {
			last = entry.ID
			if b, ok := l.parse(entry, serverNow); ok {
				apply(b)
			}
		}
	}
}

// read waits a while for the entries after last.
func (l *banLog) read(ctx context.Context, client redis.UniversalClient, last string) (_ []redis.XMessage, serverNow time.Time, _ error) {
	const block = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, block+backgroundTimeout)
	defer cancel()
	streams, err := client.XRead(ctx, &redis.XReadArgs{Streams: []string{bansKey, last}, Count: 1000, Block: block}).Result()
	if errors.Is(err, redis.Nil) {
		return nil, serverNow, nil
	}
	var clock []int64
	if err == nil {
		clock, err = timeScript.Run(ctx, client, []string{bansKey}).Int64Slice()
	}
	if err != nil || len(streams) == 0 || len(clock) != 2 {
		return nil, serverNow, err
	}
	return streams[0].Messages, time.UnixMicro(clock[0]*1e6 + clock[1]), nil
}

// parse returns another instance's entry. Its ID starts with the server's time
// when it was added, so the instances' own clocks need not agree.
func (l *banLog) parse(entry redis.XMessage, serverNow time.Time) (bans.Ban, bool) {
	field := func(name string) string {
		value, _ := entry.Values[name].(string)
		return value
	}
	milliseconds, _, _ := strings.Cut(entry.ID, "-")
	added, err1 := strconv.ParseInt(milliseconds, 10, 64)
	ttl, err2 := strconv.ParseInt(field("ttl"), 10, 64)
	network, err3 := netip.ParsePrefix(field("network"))
	line, err4 := strconv.Atoi(field("line"))
	until := time.Now().Add(time.UnixMilli(added + ttl).Sub(serverNow))
	b := bans.Ban{Site: field("site"), Network: network, Until: until, Rule: field("rule"), Line: line, Lifted: field("lifted") == "1", Bot: field("bot")}
	if errors.Join(err1, err2, err3, err4) != nil {
		l.warnOfJunk()
		return b, false
	}
	return b, field("from") != l.self
}
