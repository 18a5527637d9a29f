package ratelimit_test

import (
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/caddyrobots/caddy-robots/internal/testenv/storetest"
	"github.com/caddyrobots/caddy-robots/ratelimit"
)

func TestMemory(t *testing.T) {
	storetest.Run(t, func(*testing.T) (ratelimit.Store, func(time.Duration)) {
		return ratelimit.NewMemory(), func(time.Duration) {}
	})
}

func TestToleranceDoesNotRaiseTheRate(t *testing.T) {
	m, start, admitted := ratelimit.NewMemory(), time.Now(), 0
	for at := time.Duration(0); at < 1000*time.Second; at += 10 * time.Millisecond {
		if m.Take(ratelimit.Key{}, ratelimit.Limit{Delay: 10 * time.Second}, start.Add(at)) == 0 {
			admitted++
		}
	}
	assert.Equal(t, 101, admitted)
}

func TestHugeBurstDoesNotOverflow(t *testing.T) {
	m, limit := ratelimit.NewMemory(), ratelimit.Limit{Delay: 24 * time.Hour, Burst: math.MaxInt}
	for range 10 {
		assert.Zero(t, m.Take(ratelimit.Key{}, limit, time.Now()))
	}
}

func TestBudgetLimit(t *testing.T) {
	limit, now := ratelimit.Limit{Delay: time.Hour}, time.Now()
	for others, forgotten := range map[int]bool{99_998: false, 99_999: true} {
		m := ratelimit.NewMemory()
		idle, active := ratelimit.Key{Bot: "idle"}, ratelimit.Key{Bot: "active"}
		m.Take(active, limit, now)
		m.Take(active, limit, now)
		m.Take(idle, limit, now)
		for i := range others {
			m.Take(ratelimit.Key{Bot: strconv.Itoa(i)}, limit, now)
		}
		assert.Equal(t, forgotten, m.Wait(idle, limit, now) == 0)
		assert.Positive(t, m.Wait(active, limit, now))
	}
}
