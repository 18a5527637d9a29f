package released

import (
	"cmp"
	"hash/maphash"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/cache"
)

const (
	maxBans      = 100_000
	banBuckets   = 1 << 15
	maxBansBytes = 16 << 20 // of the text in them, which a client's Host is part of
)

// A Ban keeps an address from a site, or if Lifted, ends that.
type Ban struct {
	Site    string       `json:"site"`
	Network netip.Prefix `json:"network"`
	Until   time.Time    `json:"until"`
	Rule    string       `json:"rule"` // that disallows the trap
	Line    int          `json:"line"`
	Lifted  bool         `json:"-"`
}

type banKey struct {
	site    string
	network netip.Prefix
}

func (b *Ban) key() banKey { return banKey{b.Site, b.Network} }

// Bans are the bans in force. It is safe for concurrent use.
//
// People's requests read it, so a lookup takes no lock: the table has a fixed
// number of buckets, and a writer replaces a bucket whole.
type Bans struct {
	seed  maphash.Seed
	table *banTable

	mu   sync.Mutex
	used *cache.Cache[uint64, *Ban] // the same bans by hash, for choosing which to forget
}

type banTable struct {
	// Each ban sets three bits of its bucket's filter, so that nearly every
	// lookup of a free address reads one word, however many bans there are.
	filters [banBuckets]atomic.Uint64
	buckets [banBuckets]atomic.Pointer[[]*Ban]
}

// NewBans returns an empty set.
func NewBans() *Bans {
	b := &Bans{seed: maphash.MakeSeed(), table: new(banTable), used: cache.New[uint64, *Ban](maxBans, maxBansBytes)}
	b.used.OnEvict = func(_ uint64, ban *Ban) { b.put(ban.key(), nil) }
	return b
}

func (b *Bans) hash(key banKey) uint64 {
	address := key.network.Addr().As16()
	return maphash.String(b.seed, key.site) ^ maphash.Bytes(b.seed, address[:])*3 // or equal bytes would cancel out
}

// locate returns a key's bucket, and its bits in that bucket's filter.
func (b *Bans) locate(key banKey) (bucket, bits uint64) {
	hash := b.hash(key)
	return hash % banBuckets, 1<<(hash>>58) | 1<<(hash>>52&63) | 1<<(hash>>46&63)
}

// Find returns the ban on an address, or nil. The caller must not change it.
func (b *Bans) Find(site string, addr netip.Addr, now time.Time) *Ban {
	key := banKey{site, Network(addr)}
	bucket, bits := b.locate(key)
	if b.table.filters[bucket].Load()&bits != bits {
		return nil
	}
	if bans := b.table.buckets[bucket].Load(); bans != nil {
		for _, ban := range *bans {
			if ban.key() == key && now.Before(ban.Until) {
				return ban
			}
		}
	}
	return nil
}

// Apply adds or lifts a ban, and reports whether the address was free and is now
// banned, or the reverse.
func (b *Bans) Apply(ban Ban, now time.Time) (changed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	hash := b.hash(ban.key())
	old, _ := b.used.Peek(hash)
	wasBanned := old != nil && now.Before(old.Until)
	if ban.Lifted {
		b.used.Delete(hash)
		b.put(ban.key(), nil)
		return wasBanned
	}
	if !now.Before(ban.Until) || wasBanned && !ban.Until.After(old.Until) {
		return false
	}
	b.put(ban.key(), &ban)
	b.used.Set(hash, &ban, len(ban.Site)+len(ban.Rule))
	return !wasBanned
}

// put replaces the table's ban for key, which may be by nil. b.mu must be held.
func (b *Bans) put(key banKey, ban *Ban) {
	bucket, _ := b.locate(key)
	var bans []*Ban
	if old := b.table.buckets[bucket].Load(); old != nil {
		bans = slices.DeleteFunc(slices.Clone(*old), func(b *Ban) bool { return b.key() == key })
	}
	if ban != nil {
		bans = append(bans, ban)
	}
	var filter uint64
	for _, ban := range bans {
		_, bits := b.locate(ban.key())
		filter |= bits
	}
	b.table.buckets[bucket].Store(&bans)
	b.table.filters[bucket].Store(filter)
}

// touch notes that a ban is of use, so that it is among the last to be forgotten.
func (b *Bans) touch(ban *Ban) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used.Get(b.hash(ban.key()))
}

// expire forgets the bans that have ended. b.mu must be held.
func (b *Bans) expire(now time.Time) {
	for hash, ban := range b.used.All() {
		if !now.Before(ban.Until) {
			b.used.Delete(hash)
			b.put(ban.key(), nil)
		}
	}
}

// Count returns the number of bans in force, and forgets expired ones.
func (b *Bans) Count(now time.Time) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expire(now)
	return b.used.Len()
}

// All returns the bans in force, the latest first, and forgets expired ones.
func (b *Bans) All(now time.Time) []Ban {
	b.mu.Lock()
	b.expire(now)
	bans := make([]Ban, 0, b.used.Len())
	for _, ban := range b.used.All() {
		bans = append(bans, *ban)
	}
	b.mu.Unlock()
	slices.SortFunc(bans, func(a, b Ban) int { return cmp.Or(b.Until.Compare(a.Until), a.Network.Compare(b.Network)) })
	return bans
}
