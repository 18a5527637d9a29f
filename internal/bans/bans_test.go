package bans

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func address(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{198, 18 + byte(i>>16), byte(i >> 8), byte(i)})
}

func fill(bans *Bans, n int, now time.Time) {
	for i := range n {
		bans.Apply(Ban{Site: "a.test", Network: Network(address(i)), Until: now.Add(time.Hour)}, now)
	}
}

func TestBanLimit(t *testing.T) {
	bans, now := New(), time.Now()
	fill(bans, maxBans, now)
	bans.Hit(bans.Find("a.test", address(0), now))
	assert.NotNil(t, bans.Find("a.test", address(1), now))
	bans.Apply(Ban{Site: "b.test", Until: now.Add(time.Hour)}, now)
	assert.NotNil(t, bans.Find("a.test", address(0), now))
	assert.Nil(t, bans.Find("a.test", address(1), now))
	assert.Len(t, bans.All(now), maxBans)
	assert.Equal(t, maxBans, bans.Count(now))
	assert.Empty(t, bans.All(now.Add(time.Hour)))
	fill(bans, 1, now)
	assert.Zero(t, bans.Count(now.Add(time.Hour)))
}
