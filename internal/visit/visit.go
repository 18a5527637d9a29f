// Package visit remembers which addresses were lately served a page. Such an address is a visit in
// progress: what else it asks for probably belongs to that page.
//
// The table has a fixed size, holds hashes in place of addresses, and is never stored.
package visit

import (
	"hash/maphash"
	"net/netip"
	"sync"
	"time"
)

const (
	// lasts is how long after its last page a visit is in progress.
	lasts = 10 * time.Minute

	// A visit may take maxFiles at once, and regains one in each fileInterval.
	maxFiles     = 6
	fileInterval = time.Minute
)

// A Table holds up to 65,536 visits. It is safe for concurrent use.
type Table struct {
	seed maphash.Seed
	sets [1 << 14]set
}

// A set holds the visits whose keys end alike. Each page request writes to one, so there is no
// lock on the whole.
type set struct {
	mu     sync.Mutex
	visits [4]visit
}

// A visit's times are in Unix seconds.
type visit struct {
	key      uint32
	until    uint32
	filesDue uint32 // when it will have regained all its files
}

// NewTable returns an empty table.
func NewTable() *Table { return &Table{seed: maphash.MakeSeed()} }

// A Key stands for one network on one site. It is never zero.
type Key uint64

// Key returns the key of a network on a site.
func (t *Table) Key(site string, network netip.Prefix) Key {
	address := network.Addr().As16()
	return Key(maphash.String(t.seed, site)^maphash.Bytes(t.seed, address[:])) | 1<<63
}

// Note records that a page was served. If there is no room, the visit that is nearest its end goes.
func (t *Table) Note(key Key, now time.Time) {
	s := t.lock(key)
	defer s.mu.Unlock()
	v := s.find(key)
	if v == nil {
		v = s.oldest()
		*v = visit{key: uint32(key >> 32)}
	}
	v.until = seconds(now.Add(lasts))
}

// InProgress reports whether a page was lately served.
func (t *Table) InProgress(key Key, now time.Time) bool {
	s := t.lock(key)
	defer s.mu.Unlock()
	v := s.find(key)
	return v != nil && seconds(now) < v.until
}

// TakeFile spends one of the few files that a visit in progress may fetch, and reports whether it had one.
func (t *Table) TakeFile(key Key, now time.Time) bool {
	const interval = uint32(fileInterval / time.Second)
	s := t.lock(key)
	defer s.mu.Unlock()
	v, at := s.find(key), seconds(now)
	if v == nil || at >= v.until || v.filesDue > at+(maxFiles-1)*interval {
		return false
	}
	v.filesDue = max(v.filesDue, at) + interval
	return true
}

func seconds(t time.Time) uint32 { return uint32(t.Unix()) }

func (t *Table) lock(key Key) *set {
	s := &t.sets[key%Key(len(t.sets))]
	s.mu.Lock()
	return s
}

func (s *set) find(key Key) *visit {
	for i := range s.visits {
		if s.visits[i].key == uint32(key>>32) {
			return &s.visits[i]
		}
	}
	return nil
}

func (s *set) oldest() *visit {
	oldest := &s.visits[0]
	for i := range s.visits {
		if s.visits[i].until < oldest.until {
			oldest = &s.visits[i]
		}
	}
	return oldest
}
