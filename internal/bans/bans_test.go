package bans

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func address(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{198, 18 + byte(i>>16), byte(i >> 8), byte(i)})
}

func fill(bans *Bans, n int, now time.Time) {
	for i := range n {
		bans.Change(Ban{Site: "a.test", Network: Network(address(i)), Until: now.Add(time.Hour)}, now)
	}
}

func TestBanLimit(t *testing.T) {
	bans, now := New(), time.Now()
	fill(bans, maxBans, now)
	bans.Hit(bans.Find("a.test", address(0), now))
	assert.NotNil(t, bans.Find("a.test", address(1), now))
	bans.Change(Ban{Site: "b.test", Until: now.Add(time.Hour)}, now)
	assert.NotNil(t, bans.Find("a.test", address(0), now))
	assert.Nil(t, bans.Find("a.test", address(1), now))
	assert.Len(t, bans.All(now), maxBans)
	assert.Equal(t, maxBans, bans.Count(now))
	assert.Empty(t, bans.All(now.Add(time.Hour)))
	fill(bans, 1, now)
	assert.Zero(t, bans.Count(now.Add(time.Hour)))
}

func TestLatestChangeWinsInAnyOrder(t *testing.T) {
	rng, now := rand.New(rand.NewPCG(1, 2)), time.Now().Truncate(time.Second)
	for range 300 {
		// The changes are made one after another, by clocks that disagree.
		origin := New()
		var changes []Ban
		for range 1 + rng.IntN(6) {
			ban := Ban{Site: "a.test", Network: Network(address(rng.IntN(2))), Until: now.Add(time.Duration(1+rng.IntN(9)) * time.Hour), Lifted: rng.IntN(3) == 0}
			change, _ := origin.Change(ban, now.Add(time.Duration(rng.IntN(600)-300)*time.Second))
			require.Equal(t, !ban.Lifted, origin.Find("a.test", ban.Network.Addr(), now) != nil)
			changes = append(changes, change, change)
		}
		rng.Shuffle(len(changes), func(i, j int) { changes[i], changes[j] = changes[j], changes[i] })
		other := New()
		for hour := range 10 {
			later := now.Add(time.Duration(hour) * time.Hour)
			for _, change := range changes {
				other.Merge(change, later)
			}
			require.ElementsMatch(t, origin.Changes(later), other.Changes(later), "no old record brings a ban back")
		}
		require.Empty(t, other.Changes(now.Add(9*time.Hour)))
	}
}
