package visit

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func network(i int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}), 32)
}

func TestVisitLastsTenMinutes(t *testing.T) {
	table, now := NewTable(), time.Now()
	key := table.Key("a.test", network(1))
	assert.False(t, table.InProgress(key, now))
	table.Note(key, now)
	assert.True(t, table.InProgress(key, now.Add(599*time.Second)))
	assert.False(t, table.InProgress(key, now.Add(600*time.Second)))
	assert.False(t, table.InProgress(table.Key("b.test", network(1)), now))
	assert.False(t, table.InProgress(table.Key("a.test", network(2)), now))
}

func TestFewFiles(t *testing.T) {
	table, now := NewTable(), time.Now()
	key := table.Key("a.test", network(1))
	files := func(after time.Duration) (n int) {
		for table.TakeFile(key, now.Add(after)) {
			n++
		}
		return n
	}
	assert.Zero(t, files(0))
	table.Note(key, now)
	assert.Equal(t, 6, files(0))
	table.Note(key, now)
	assert.Zero(t, files(0), "another page gives no more")
	assert.Equal(t, 2, files(2*time.Minute))
	assert.Zero(t, files(10*time.Minute))
}

func TestVisitsOutlastAFlood(t *testing.T) {
	table, now := NewTable(), time.Now()
	for i := range 300_000 { // 200 addresses a second
		table.Note(table.Key("a.test", network(i)), now.Add(time.Duration(i)*5*time.Millisecond))
	}
	kept := 0
	for i := 300_000 - 13_000; i < 300_000-12_000; i++ { // those of a minute ago
		if table.InProgress(table.Key("a.test", network(i)), now.Add(1500*time.Second)) {
			kept++
		}
	}
	assert.Greater(t, kept, 970)
}
