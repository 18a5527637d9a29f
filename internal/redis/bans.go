package redis

import (
	"cmp"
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

	"github.com/caddyrobots/caddy-robots/internal/bans"
)

// Bans travel in one stream, which each instance reads from its beginning. So an
// instance that starts late, or was cut off, misses neither a ban nor its lifting.
const (
	bansKey   = keyPrefix + "bans"
	beginning = "0" // the ID before all entries

	sweepInterval = 3 * time.Second
)

// addScript appends an entry, and lets the stream expire with its last. The entry's ID is no
// clock, since it cannot go back when the server's does.
var addScript = redis.NewScript(`
local time = redis.call('TIME')
local at = string.format('%.0f', time[1] * 1000 + math.floor(time[2] / 1000))
redis.call('XADD', KEYS[1], 'MAXLEN', '~', 200000, '*', 'ttl', ARGV[1], 'version', 2, 'keep', ARGV[2], 'at', at, unpack(ARGV, 3))
if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[2]) then
	redis.call('PEXPIRE', KEYS[1], ARGV[2])
end
return 0
`)

// checkScript returns the time in milliseconds on the node that has the stream, and whether
// the entry with an ID is still there.
var checkScript = redis.NewScript(`
local time = redis.call('TIME')
return {time[1] * 1000 + math.floor(time[2] / 1000), #redis.call('XRANGE', KEYS[1], ARGV[1], ARGV[1])}
`)

// sweepScript deletes the entries that have ended among a thousand from an ID on, and returns
// the ID at which to go on.
var sweepScript = redis.NewScript(`
local now = redis.call('TIME')[1] * 1000
local entries = redis.call('XRANGE', KEYS[1], ARGV[1], '+', 'COUNT', 1000)
for _, entry in ipairs(entries) do
	local field = {}
	for i = 1, #entry[2], 2 do field[entry[2][i]] = tonumber(entry[2][i + 1]) end
	if (field.at or tonumber(string.match(entry[1], '%d+'))) + (field.keep or field.ttl or 0) < now then
		redis.call('XDEL', KEYS[1], entry[1])
	end
end
return #entries == 1000 and entries[1000][1] or '0'
`)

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
	if !refused || isOutOfMemory(err) {
		l.store.suspect(bansKey)
		pause(ctx, probeInterval/4)
		return
	}
	l.problem.Store(new(err.Error()))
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
			ttl, keep := time.Until(b.Until).Milliseconds(), time.Until(b.KeptUntil()).Milliseconds()
			if ttl <= 0 { // it has ended, but must still end what it replaced
				ttl, b.Lifted = keep, true
			}
			if keep > 0 {
				addScript.Eval(ctx, pipe, []string{bansKey}, ttl, keep, "site", b.Site, "network", b.Network.String(), "lifted", b.Lifted,
					"changed", b.Changed, "from", l.self, "rule", b.Rule, "line", b.Line, "bot", b.Bot)
			}
		}
		return nil
	})
	return err
}

// sweep takes the addresses of bans that have ended out of the stream, a part at a time.
func (l *banLog) sweep(ctx context.Context, client redis.UniversalClient) {
	for next := beginning; ctx.Err() == nil; pause(ctx, sweepInterval) {
		if l.store.down.Load() {
			continue
		}
		call, cancel := context.WithTimeout(ctx, backgroundTimeout)
		reply, _ := sweepScript.Run(call, client, []string{bansKey}, next).Text() // sending and following report errors
		next = cmp.Or(reply, beginning)
		cancel()
	}
}

func (l *banLog) follow(ctx context.Context, client redis.UniversalClient) {
	for last := beginning; ctx.Err() == nil; {
		apply := *l.apply.Load()
		if apply == nil || l.store.down.Load() {
			pause(ctx, probeInterval/4)
			continue
		}
		var err error
		if last, err = l.read(ctx, client, last, apply); err != nil {
			l.failed(ctx, err)
		} else if l.outbox.isEmpty() { // or it may be sending that is refused
			l.problem.Store(new(""))
		}
	}
}

// read waits a while for the entries after last, applies them, and returns the ID to go on from.
func (l *banLog) read(ctx context.Context, client redis.UniversalClient, last string, apply func(bans.Ban)) (next string, _ error) {
	const block = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, block+backgroundTimeout)
	defer cancel()
	streams, err := client.XRead(ctx, &redis.XReadArgs{Streams: []string{bansKey, last}, Count: 1000, Block: block}).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return last, err
	}
	check, err := checkScript.Run(ctx, client, []string{bansKey}, last).Int64Slice()
	if err != nil || len(check) != 2 {
		return last, err
	}
	// If the last entry is gone, this may be a new stream whose IDs are lower, as when the server
	// has come back empty with its clock behind. Reading an entry twice does no harm.
	if last != beginning && check[1] == 0 {
		return beginning, nil
	}
	skew := time.Since(time.UnixMilli(check[0])).Milliseconds()
	for _, stream := range streams {
		for _, entry := range stream.Messages {
			last = entry.ID
			if b, ok := l.parse(entry, skew); ok {
				apply(b)
			}
		}
	}
	return last, nil
}

// parse returns another instance's entry. Its times are on the server's clock, which is skew
// milliseconds behind ours, so the instances' own clocks need not agree.
func (l *banLog) parse(entry redis.XMessage, skew int64) (_ bans.Ban, ok bool) {
	text := func(name string) string {
		value, _ := entry.Values[name].(string)
		return value
	}
	network, err := netip.ParsePrefix(text("network"))
	ok = err == nil
	number := func(text string) int64 {
		n, err := strconv.ParseInt(text, 10, 64)
		ok = ok && err == nil
		return n
	}
	// An entry of format version 1 has no at, keep or changed.
	id, _, _ := strings.Cut(entry.ID, "-")
	added := number(cmp.Or(text("at"), id)) + skew
	ttl, keep := number(text("ttl")), number(cmp.Or(text("keep"), text("ttl")))
	b := bans.Ban{
		Site: text("site"), Network: network, Until: time.UnixMilli(added + ttl), Rule: text("rule"), Line: int(number(text("line"))), Bot: text("bot"),
		Lifted: text("lifted") == "1", Changed: cmp.Or(number(cmp.Or(text("changed"), "0")), added),
	}
	if keep > ttl {
		b.Replaces = added + keep
	}
	if !ok {
		l.warnOfJunk()
	}
	return b, ok && text("from") != l.self
}
