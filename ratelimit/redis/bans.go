package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Bans travel in one stream, which each instance reads from its beginning. So an
// instance that starts late, or was cut off, misses neither a ban nor its lifting.
const (
	bansKey   = keyPrefix + "bans"
	maxUnsent = 10_000
)

// addScript appends an entry, drops expired ones from the front, and lets the
// stream expire with the last.
var addScript = redis.NewScript(`
local id = redis.call('XADD', KEYS[1], 'MAXLEN', '~', 200000, '*',
	'ttl', ARGV[1], 'site', ARGV[2], 'network', ARGV[3], 'lifted', ARGV[4], 'from', ARGV[5], 'rule', ARGV[6], 'line', ARGV[7], 'bot', ARGV[8])
local now = tonumber(string.match(id, '%d+'))
for _, entry in ipairs(redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 10)) do
	if tonumber(string.match(entry[1], '%d+')) + tonumber(entry[2][2]) >= now then break end
	redis.call('XDEL', KEYS[1], entry[1])
end
if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[1]) then
	redis.call('PEXPIRE', KEYS[1], ARGV[1])
end
return id
`)

// A Ban is news of a ban, or of its lifting.
type Ban struct {
	Site    string
	Network netip.Prefix
	Until   time.Time // on this instance's clock
	Rule    string    // that disallows the trap
	Line    int
	Lifted  bool
	Bot     string // the catalogue's name for who entered the trap, or empty
	Hits    uint64 // is not shared
}

// Publish tells the other instances, in the background. During an outage news
// waits for the server, and past a limit stays with this instance.
func (s *Store) Publish(b Ban) {
	select {
	case s.outbox <- b:
	default:
	}
}

// A banLog is this instance's end of the stream.
type banLog struct {
	store  *Store
	client *redis.Client
	self   string // marks this instance's entries
}

func newBanLog(s *Store, client *redis.Client) *banLog { return &banLog{s, client, rand.Text()} }

func (l *banLog) send(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case b := <-l.store.outbox:
			for !l.add(ctx, b) && pause(ctx, probeInterval/4) {
				continue
			}
		}
	}
}

// add reports whether b is dealt with.
func (l *banLog) add(ctx context.Context, b Ban) bool {
	ttl := time.Until(b.Until).Milliseconds()
	if ttl <= 0 {
		return true
	}
	if l.store.down.Load() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, backgroundTimeout)
	defer cancel()
	err := addScript.Run(ctx, l.client, []string{bansKey}, ttl, b.Site, b.Network.String(), b.Lifted, l.self, b.Rule, b.Line, b.Bot).Err()
	if err != nil {
		l.store.fail(err)
	}
	return err == nil
}

func (l *banLog) follow(ctx context.Context, apply func(Ban)) {
	for last := "0"; ctx.Err() == nil; {
		if l.store.down.Load() {
			pause(ctx, probeInterval/4)
			continue
		}
		entries, serverNow, err := l.read(ctx, last)
		if err != nil {
			l.store.fail(err)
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
func (l *banLog) read(ctx context.Context, last string) (_ []redis.XMessage, serverNow time.Time, _ error) {
	const block = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, block+backgroundTimeout)
	defer cancel()
	streams, err := l.client.XRead(ctx, &redis.XReadArgs{Streams: []string{bansKey, last}, Count: 1000, Block: block}).Result()
	if errors.Is(err, redis.Nil) {
		return nil, serverNow, nil
	}
	if err == nil {
		serverNow, err = l.client.Time(ctx).Result()
	}
	if err != nil || len(streams) == 0 {
		return nil, serverNow, err
	}
	return streams[0].Messages, serverNow, nil
}

// parse returns another instance's entry. Its ID starts with the server's time
// when it was added, so the instances' own clocks need not agree.
func (l *banLog) parse(entry redis.XMessage, serverNow time.Time) (Ban, bool) {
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
	b := Ban{field("site"), network, until, field("rule"), line, field("lifted") == "1", field("bot"), 0}
	return b, errors.Join(err1, err2, err3, err4) == nil && field("from") != l.self
}
