//go:build unix

package integration

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/certmagic"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/stats"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
)

// oddStorage bends the contract of a storage in the ways that real plugins do.
type oddStorage struct {
	Root string `json:"root"`

	certmagic.Storage `json:"-"`
	closed            *atomic.Bool
}

func init() { caddy.RegisterModule(oddStorage{}) }

func (oddStorage) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "caddy.storage.odd", New: func() caddy.Module { return &oddStorage{closed: new(atomic.Bool)} }}
}

func (s *oddStorage) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	d.Args(&s.Root)
	return nil
}

func (s *oddStorage) CertMagicStorage() (certmagic.Storage, error) {
	s.Storage = &certmagic.FileStorage{Path: s.Root}
	return s, nil
}

func (s *oddStorage) Cleanup() error {
	s.closed.Store(true)
	return nil
}

func (s *oddStorage) Store(ctx context.Context, key string, value []byte) error {
	if s.closed.Load() && strings.HasPrefix(key, "robots/") {
		panic("the client is closed")
	}
	if _, err := os.Stat(filepath.Join(s.Root, "read-only")); err == nil && strings.HasPrefix(key, "robots/") { // no file's mode stops root
		return &fs.PathError{Op: "open", Path: key, Err: syscall.EROFS}
	}
	return s.Storage.Store(ctx, key, value)
}

func (s *oddStorage) List(ctx context.Context, prefix string, recursive bool) ([]string, error) {
	if !recursive {
		return []string{prefix}, nil
	}
	keys, err := s.Storage.List(ctx, prefix, true)
	for i := range keys {
		keys[i] = "bucket/prefix/" + keys[i]
	}
	return keys, err
}

func (s *oddStorage) Lock(ctx context.Context, name string) error {
	return s.Storage.Store(ctx, name, []byte("locked"))
}
func (s *oddStorage) Unlock(ctx context.Context, name string) error { return s.Delete(ctx, name) }

func TestStoragePlugins(t *testing.T) {
	s := newServer(t)
	s.storage = "odd"
	pass := ""
	for i := range 8 { // Caddy cleans modules up in no order
		s.load(behindProxy+unverified, inline(private, "trap /trap/", always)+page)
		eventually(t, func() bool { return s.bans().Total == i })
		eventually(t, func() bool { return len(s.logged("storage/robots/v1/keys.json", "keys")) == 1 })
		pass = cmp.Or(pass, s.click("/private/a"))
		assert.Equal(t, "200", s.statuses(chrome, "/private/a", wantsPage, pass))
		s.get(person, "/trap/", from(fmt.Sprint("192.0.2.", i+1)))
		require.NoError(t, caddy.Stop())
	}
	assert.Empty(t, s.logged("caddy.log", "cannot be"))
}

func TestRecordThatHangs(t *testing.T) {
	parallel(t)
	s := newServer(t)
	s.write("storage/robots/v1/state/other", "")
	require.NoError(t, syscall.Mkfifo(filepath.Join(s.dir, "storage/robots/v1/state/a.json.gz"), 0o600))
	for i := range 2 {
		s.runProcess(behindProxy+unverified, trapped+page)
		eventually(t, func() bool { return s.bans().Total == i })
		s.catch(fmt.Sprint("192.0.2.", i+1))
		s.stop(syscall.SIGKILL)
	}
}

func TestUnwritableStorage(t *testing.T) {
	s := newServer(t)
	s.write("storage/robots/v2", "a file in the directory's place")
	s.runProcess(behindProxy+unverified, trapped+page)
	assert.Equal(t, "403 403", s.statuses(person, "/trap/,/", from(listed)))
	s.stop(syscall.SIGTERM)
	assert.Len(t, s.logged("caddy.log", "cannot be stored"), 1)
}

// released holds what a real run of that commit left in its storage and in Redis, and a pass that
// it gave out. It banned three addresses for 30 days, and one of them pressed the button.
const released = "testdata/b87fc1b/"

var (
	releasedAt = time.Date(2026, 12, 30, 2, 25, 0, 0, time.UTC)
	// These are the ways in which those files give a time: as text, in hours, in milliseconds as an
	// entry's ID, and in microseconds.
	releasedTime = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|"hour":\d+|\d{13}-0|\b\d{16}\b`)
)

// aged moves the times in a released file, so that it was written some time ago.
func aged(text string, age time.Duration) string {
	shift := (time.Since(releasedAt) - age).Truncate(time.Hour)
	return releasedTime.ReplaceAllStringFunc(text, func(old string) string {
		if t, err := time.Parse(time.RFC3339, old); err == nil {
			return t.Add(shift).Format(time.RFC3339Nano)
		}
		var n int64
		for format, unit := range map[string]time.Duration{`"hour":%d`: time.Hour, "%d-0": time.Millisecond} {
			if _, err := fmt.Sscanf(old, format, &n); err == nil {
				return fmt.Sprintf(format, n+int64(shift/unit))
			}
		}
		return fmt.Sprint(n + shift.Microseconds())
	})
}

func (s *server) writeReleasedStorage(age time.Duration) {
	require.NoError(s.t, fs.WalkDir(os.DirFS(released), "robots", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if text := corpus.ReadFile(s.t, released+path); strings.HasSuffix(path, ".gz") {
			s.write("storage/"+path, testenv.Gzip(aged(text, age)))
		} else {
			s.write("storage/"+path, aged(text, age))
		}
		return nil
	}))
}

func TestReleasedStorageOpensWhole(t *testing.T) {
	const global = behindProxy + "robots {\nverify {\nranges Googlebot " + listed + "\nranges GPTBot " + listed + "\n}\n}"
	for _, age := range []time.Duration{2 * time.Hour, 9 * 24 * time.Hour} {
		s := newServer(t)
		s.writeReleasedStorage(age)
		for range 2 { // the second start has both versions to merge
			s.load(global, "http://a.test:$PORT, http://b.test:$PORT {\n"+inline(closed, "include http://lists.test/robots.txt", "trap /trap/", always)+page+"}\n"+
				"http://own.test:$PORT {\nrobots\nrespond 503\n}")
			eventually(t, func() bool { return s.bans().Total == 2 })
			held := s.bans().Bans[1]
			assert.Equal(t, "a.test 198.51.100.1/32 Disallow: /trap/ 2 1", fmt.Sprint(held.Site, " ", held.Network, " ", held.Rule, " ", held.Line, " ", held.Hits))
			assert.WithinDuration(t, time.Now().Add(30*24*time.Hour-age), held.Until, 2*time.Hour)
			eventually(t, func() bool { return strings.Contains(s.get(person, "/robots.txt").body, "ListedBot") })
			assert.Equal(t, 200, s.get(chrome, "/private/a", wantsPage, "Cookie: "+corpus.ReadFile(t, released+"pass.txt")).status)

			reason := func(host, path, agent, ip string) string {
				return string(s.check(fmt.Sprintf(`{"url":"http://%s%s","agent":%q,"ip":%q}`, host, path, agent, ip)).Reason)
			}
			if age > stats.KeptFor {
				assert.Equal(t, "trap", reason("b.test", "/trap/", "Bytespider", unlisted), "the trap is old")
				assert.Empty(t, s.status().Bots)
			} else {
				assert.Equal(t, "grace", reason("a.test", "/page", "Googlebot", listed))
				assert.Equal(t, "disallowed", reason("own.test", "/private/", "GPTBot", listed))
				assert.Equal(t, map[string]uint64{"GPTBot allow": 1, "GPTBot block": 1, "other block": 5, "other challenge": 1}, countsOf(s.report("")))
				assert.Equal(t, []challenge.LineStatus{{Site: "a.test", Rule: "Disallow: /private/", Line: 3, Shown: 1, Clicks: 1}}, s.status().Lines)
			}
			require.NoError(t, caddy.Stop())
		}
	}
}

func TestReleasedRedisOpensWhole(t *testing.T) {
	server := testenv.StartRedis(t)
	client := redisClient(t, server.Address)
	for line := range strings.Lines(aged(corpus.ReadFile(t, released+"redis.jsonl"), 2*time.Hour)) {
		if words := decode[[]string](t, line); words[0] == "SET" {
			require.NoError(t, client.Set(t.Context(), words[1], words[2], 0).Err())
		} else {
			require.NoError(t, client.XAdd(t.Context(), &redis.XAddArgs{Stream: words[1], ID: words[2], Values: words[3:]}).Err())
		}
	}
	key := decode[struct{ Keys [][]byte }](t, corpus.ReadFile(t, released+"robots/v1/keys.json")).Keys[0]
	require.NoError(t, client.Set(t.Context(), "robots:v1:secret", key, 0).Err())

	s := start(t, behindProxy+"robots {\nverify off\nredis redis://"+server.Address+"\n}", inline(private+"Crawl-delay: 86400", "trap /trap/", always)+page)
	eventually(t, func() bool { return s.get(person, "/", "Host: b.test", from("2001:db8::2")).status == 403 })
	assert.Equal(t, "403 200", s.statuses(person, "/", from("198.51.100.1"))+" "+s.statuses(person, "/", from("198.51.100.2")))
	eventually(t, func() bool {
		return len(s.logged("storage/robots/v1/keys.json", base64.StdEncoding.EncodeToString(key))) == 1
	})
	assert.Equal(t, "200", s.statuses(chrome, "/private/a", wantsPage, "Cookie: "+corpus.ReadFile(t, released+"pass.txt")))
	assert.Equal(t, "429", s.statuses(gptbot, "/", "Host: own.test"))
}
