package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/record"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/stats"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

// A process has a state, and its own connection to a storage that others share.
type process struct {
	*State
	*testenv.Storage
	logs *observer.ObservedLogs

	killed atomic.Bool
	// before is called before each use of the storage, which fails with its error.
	before func(call, key string) error
}

func (p *process) use(call, key string) error {
	var err error
	if p.before != nil {
		err = p.before(call, key)
	}
	if p.killed.Load() {
		return errors.New("killed")
	}
	return err
}

func (p *process) Load(ctx context.Context, key string) ([]byte, error) {
	if err := p.use("load", key); err != nil {
		return nil, err
	}
	return p.Storage.Load(ctx, key)
}

func (p *process) List(ctx context.Context, dir string, recursive bool) ([]string, error) {
	if err := p.use("list", dir); err != nil {
		return nil, err
	}
	return p.Storage.List(ctx, dir, recursive)
}

func (p *process) Store(ctx context.Context, key string, value []byte) error {
	if err := p.use("store", key); err != nil {
		return err
	}
	return p.Storage.Store(ctx, key, value)
}

func (p *process) Delete(ctx context.Context, key string) error {
	if err := p.use("delete", key); err != nil {
		return err
	}
	return p.Storage.Delete(ctx, key)
}

func start(t *testing.T, storage *testenv.Storage, before func(call, key string) error) *process {
	core, logs := observer.New(zap.WarnLevel)
	p := &process{Storage: storage, logs: logs, before: before}
	config := &Config{Storage: source.WithTimeout(p), Log: zap.New(core)}
	p.State = New(func() *Config { return config })
	s := site.Alone(snapshot.Compile("User-agent: *\nDisallow: /a"), nil)
	config.Sites = p.Sites.NewSet([]*site.Site{s}, time.Now())
	s.Find(site.Query{})
	p.Start()
	t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	p.killed.Store(true)
	p.Close()
}

func (p *process) shutDown() {
	p.Stop()
	p.Close()
}

func address(i int) netip.Addr { return netip.AddrFrom4([4]byte{198, 51, 100, byte(i)}) }

func (p *process) change(i int, length time.Duration, lifted bool) {
	p.Bans.Change(bans.Ban{Site: "a.test", Network: bans.Network(address(i)), Until: time.Now().Add(length), Lifted: lifted}, time.Now())
	p.SaveSoon()
}

func (p *process) holds(i int) bool { return p.Bans.Find("a.test", address(i), time.Now()) != nil }

func (p *process) count(bot string) { p.Ledger.Add(stats.Kind{Bot: bot}, time.Now()) }

func (p *process) counts() map[string]uint64 {
	counts := make(map[string]uint64)
	for _, s := range p.Counts(time.Now()).Series {
		counts[s.Bot] += s.Total
	}
	return counts
}

func keys(storage *testenv.Storage) []string {
	all, _ := storage.List(context.Background(), "robots", true)
	return all
}

// stored returns the text of the records of one kind.
func stored(storage *testenv.Storage, kind string) (text string) {
	for _, key := range keys(storage) {
		if data, _ := storage.Load(context.Background(), key); strings.Contains(key, kind) {
			text += testenv.Gunzip(string(data))
		}
	}
	return text
}

const month = 30 * 24 * time.Hour

// An event is a count, a ban or a lift.
type event struct {
	by     *process
	at     time.Time
	lifted bool
	unsure bool // its process was killed before it had to be saved
}

func TestNothingIsLostOrDoubled(t *testing.T) {
	seeds := uint64(8)
	if testing.Short() {
		seeds = 2
	}
	for seed := range seeds {
		synctest.Test(t, func(t *testing.T) {
			rng, storage := rand.New(rand.NewPCG(seed, 1)), new(testenv.Storage)
			// Calls take their time, so that processes interleave and are killed halfway.
			slowly := func(call, key string) error {
				time.Sleep(time.Duration(20*len(call)+int(time.Now().UnixMilli()%17)) * time.Millisecond / 2)
				return nil
			}
			var fleet [4]*process
			var counted []*event
			changed := make(map[int]*event) // the latest for each address
			for range 200 {
				i, pause := rng.IntN(len(fleet)), []time.Duration{time.Second, time.Second, 3 * time.Second, 20 * time.Second, 2 * time.Minute}[rng.IntN(5)]
				switch p, action, a := fleet[i], rng.IntN(10), rng.IntN(20); {
				case p == nil:
					fleet[i] = start(t, storage, slowly)
				case action == 0:
					p.shutDown()
					fleet[i] = nil
				case action == 1:
					p.kill()
					fleet[i] = nil
					for _, e := range counted {
						e.unsure = e.unsure || e.by == p && time.Since(e.at) < saveEvery+5*time.Second
					}
					for _, e := range changed {
						e.unsure = e.unsure || e.by == p && time.Since(e.at) < 5*time.Second
					}
				case action < 6:
					p.count(fmt.Sprint(len(counted)))
					counted = append(counted, &event{by: p, at: time.Now()})
				default:
					changed[a] = &event{by: p, at: time.Now(), lifted: p.holds(a)}
					p.change(a, month, changed[a].lifted)
				}
				time.Sleep(time.Millisecond + time.Duration(rng.Int64N(int64(pause))))
				require.LessOrEqual(t, len(keys(storage)), 24, "seed %d", seed)
			}
			check := func(p *process) {
				counts, sure := p.counts(), 0
				for i, e := range counted {
					if n := counts[fmt.Sprint(i)]; n > 0 || !e.unsure {
						require.EqualValues(t, 1, n, "seed %d, count %d", seed, i)
						sure++
					}
				}
				require.Greater(t, sure, len(counted)/2)
				for a, e := range changed {
					require.True(t, e.unsure || p.holds(a) != e.lifted, "seed %d, address %d", seed, a)
				}
			}
			time.Sleep(time.Minute + 10*time.Second)
			for _, p := range fleet {
				if p != nil {
					check(p)
					require.Empty(t, p.logs.All())
					p.kill()
				}
			}
			last := start(t, storage, nil)
			check(last)
			time.Sleep(record.SpentAfter + time.Minute + saveEvery/2)
			last.kill()
			assert.Len(t, keys(storage), 2)
			check(start(t, storage, nil))
		})
	}
}

func TestCrashLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storage := new(testenv.Storage)
		require.NoError(t, storage.Store(t.Context(), "robots/v2/state/123456", []byte("half of a write")))
		for i := range 100 {
			p := start(t, storage, nil)
			p.count("bot")
			p.change(i, month, false)
			time.Sleep(2 * time.Second)
			p.kill()
			require.LessOrEqual(t, len(keys(storage)), 11)
		}
		p := start(t, storage, nil)
		assert.Equal(t, 100, p.Bans.Count(time.Now()))
		assert.EqualValues(t, 100, p.counts()["bot"])
		time.Sleep(record.SpentAfter + time.Minute + saveEvery/2)
		assert.Len(t, keys(storage), 2)
	})
}

func TestWhatEndsLeavesTheStorage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storage := new(testenv.Storage)
		p := start(t, storage, nil)
		p.change(1, month, false)
		p.change(2, time.Hour, false)
		p.count("bot")
		p.shutDown()

		time.Sleep(9 * 24 * time.Hour)
		p = start(t, storage, nil)
		assert.True(t, p.holds(1))
		assert.Empty(t, p.counts())
		p.change(3, time.Minute, false)
		time.Sleep(2 * time.Second)
		assert.Contains(t, stored(storage, ""), address(3).String())
		time.Sleep(time.Minute + saveEvery)
		assert.NotRegexp(t, `100\.[23]/|"bot":"bot"`, stored(storage, ""))
	})
}

func TestABanDoesNotSaveTheRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rules atomic.Int32
		p := start(t, new(testenv.Storage), func(call, key string) error {
			if call == "store" && strings.Contains(key, "rules") {
				rules.Add(1)
			}
			return nil
		})
		for i := range 100 {
			p.change(i, month, false)
			time.Sleep(2 * time.Second)
		}
		assert.EqualValues(t, 1, rules.Load())
	})
}

func TestStorageThatHangs(t *testing.T) {
	for _, hangs := range []string{"list", "load", "store", "delete"} {
		synctest.Test(t, func(t *testing.T) {
			storage, healed := new(testenv.Storage), make(chan struct{})
			first := start(t, storage, nil)
			first.change(1, month, false)
			first.shutDown()

			var stuck atomic.Int32
			p := start(t, storage, func(call, _ string) error {
				if call == hangs {
					stuck.Add(1)
					<-healed
				}
				return nil
			})
			p.change(2, month, false)
			time.Sleep(2 * time.Second)
			assert.Equal(t, hangs != "store", strings.Contains(stored(storage, "news"), address(2).String()), hangs)
			time.Sleep(time.Hour)
			assert.Len(t, p.StorageProblems(), 1, hangs)
			assert.LessOrEqual(t, stuck.Load(), int32(16), hangs)

			began := time.Now()
			p.Stop()
			assert.LessOrEqual(t, time.Since(began), stopWait)
			close(healed)
			time.Sleep(2 * time.Minute)
			assert.Empty(t, p.StorageProblems(), hangs)
			p.kill()
			assert.Equal(t, 2, start(t, storage, nil).Bans.Count(time.Now()), hangs)
		})
	}
}

func TestStorageThatDeletesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storage := new(testenv.Storage)
		p := start(t, storage, func(call, _ string) error { return map[string]error{"delete": fs.ErrPermission}[call] })
		time.Sleep(time.Hour)
		assert.LessOrEqual(t, len(keys(storage)), 4)
		assert.Len(t, p.StorageProblems(), 1)
	})
}

func TestWritesThatArriveLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storage := new(testenv.Storage)
		p := start(t, storage, func(call, _ string) error {
			time.Sleep(map[string]time.Duration{"store": 11 * time.Second}[call])
			return nil
		})
		p.change(1, month, false)
		time.Sleep(time.Hour)
		assert.LessOrEqual(t, len(keys(storage)), 8)
		p.kill()
		time.Sleep(time.Minute)
		assert.True(t, start(t, storage, nil).holds(1))
	})
}

func TestFailuresThatPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storage := new(testenv.Storage)
		var refusesOnce atomic.Bool
		p := start(t, storage, func(call, key string) error {
			if call == "delete" && !slices.Contains(keys(storage), key) {
				return errors.New("a plugin's word for no such key")
			}
			if call != "store" {
				return nil
			}
			return map[bool]error{true: errors.New("503")}[refusesOnce.Swap(false)]
		})
		time.Sleep(time.Minute + saveEvery/2)
		require.NoError(t, record.Delete(t.Context(), storage, keys(storage)))
		time.Sleep(time.Hour)
		p.count("bot")
		refusesOnce.Store(true)
		p.shutDown()
		assert.EqualValues(t, 1, start(t, storage, nil).counts()["bot"])
	})
}

func TestRecordsThatCannotBeRead(t *testing.T) {
	for content, stays := range map[string]bool{
		"": false, testenv.Gzip(`{"version":2,"state":{}}`)[:20]: false, testenv.Gzip(`{"name":"other"}`): false,
		testenv.Gzip(`{"version":3,"state":{"bans":7}}`): true,
	} {
		for _, key := range []string{"robots/v1/state/a.json.gz", "robots/v2/state/1-a-news.json.gz"} {
			synctest.Test(t, func(t *testing.T) {
				storage := new(testenv.Storage)
				require.NoError(t, storage.Store(t.Context(), key, append([]byte{}, content...)))
				p := start(t, storage, nil)
				time.Sleep(time.Hour)
				assert.Equal(t, stays, slices.Contains(keys(storage), key))
				assert.Equal(t, 1, p.logs.Len())
			})
		}
	}
}

func TestBesideTheOldRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storage, since := new(testenv.Storage), time.Now()
		save := func(name string, count int, banned ...int) {
			var list []string
			for _, i := range banned {
				list = append(list, fmt.Sprintf(`{"site":"a.test","network":"%s/32","until":%q}`, address(i), since.Add(month+time.Duration(i)).Format(time.RFC3339Nano)))
			}
			text := fmt.Sprintf(`{"version":1,"saved":%q,"state":{"since":%q,"bans":[%s],"counts":[{"bot":"bot","total":%d,"hours":[{"hour":%d,"count":%[4]d}]}]}}`,
				time.Now().Format(time.RFC3339), since.Format(time.RFC3339), strings.Join(list, ","), count, since.Unix()/3600)
			require.NoError(t, storage.Store(t.Context(), "robots/v1/state/"+name+".json.gz", []byte(testenv.Gzip(text))))
			time.Sleep(saveEvery + time.Second)
		}
		save("old", 5, 1, 2, 3)
		p := start(t, storage, nil)
		p.change(1, month, true)
		for range 30 {
			save("old", 7, 1, 3, 4)
			require.Contains(t, keys(storage), "robots/v1/state/old.json.gz")
		}
		p.shutDown()
		save("its successor", 9, 1, 3)
		p = start(t, storage, nil)
		time.Sleep(record.SpentAfter + time.Minute + saveEvery/2)
		assert.Len(t, keys(storage), 2)
		p.kill()
		p = start(t, storage, nil)
		assert.Equal(t, []bool{false, false, true, false}, []bool{p.holds(1), p.holds(2), p.holds(3), p.holds(4)}, "a lift on either side holds")
		assert.EqualValues(t, 9, p.counts()["bot"])
	})
}

func FuzzRecord(f *testing.F) {
	f.Add(`{"bans":[null,{"network":"192.0.2.1/32","until":"2999-01-01T00:00:00Z"},{}],"runs":[null,{"counts":[{}],"lines":[{}]}],"sites":{}}`)
	f.Add(`{"counts":[{}],"lines":[{}],"traps":{"a.test on :443":{"/t":"2026-01-01T00:00:00Z"},"":null}}`)
	f.Fuzz(func(t *testing.T, text string) {
		config := &Config{Storage: new(testenv.Storage), Log: zap.NewNop()}
		s := New(func() *Config { return config })
		defer s.Close()
		config.Sites = s.Sites.NewSet([]*site.Site{site.Alone(snapshot.Compile(""), nil)}, time.Now())
		var current contents
		var old contentsV1
		if errors.Join(json.Unmarshal([]byte(text), &current), json.Unmarshal([]byte(text), &old)) == nil {
			s.merge(&current, time.Now())
			s.mergeV1(&old, time.Now())
			assert.True(t, s.save(t.Context(), everything), "what was merged can be saved")
		}
	})
}
