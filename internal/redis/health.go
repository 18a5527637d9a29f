package redis

import (
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/caddyrobots/caddy-robots/internal/problem"
)

// Health is the state of a store.
type Health struct {
	Address  string `json:"address"`
	Up       bool   `json:"up"`
	Failures uint64 `json:"failures"`
	// Problem says why the server is of no use, or if it is up, why bans are not shared.
	Problem string `json:"problem,omitempty"`
}

// Health reports whether budgets are being shared.
func (s *Store) Health() Health {
	h := Health{Address: s.address, Up: s.client.Load() != nil && !s.down.Load(), Failures: s.failures.Load(), Problem: *s.bans.problem.Load()}
	if s.down.Load() {
		h.Problem = (*s.outage.Load()).Error()
	}
	return h
}

// isOutOfMemory reports whether the server has refused a write for that. Some put the code inside a script's error.
func isOutOfMemory(err error) bool { return strings.Contains(err.Error(), "OOM command not allowed") }

// Problems says what is wrong with the server, which may be nil.
func (s *Store) Problems() []problem.Problem {
	if s == nil {
		return nil
	}
	if s.down.Load() {
		return []problem.Problem{s.describeOutage(*s.outage.Load())}
	}
	if cause := *s.bans.problem.Load(); cause != "" {
		return []problem.Problem{{
			Kind: problem.RedisRefuses, Problem: fmt.Sprintf("Redis at %s refuses the stream of bans (%s), so bans are not shared", s.address, cause),
			Fix: "allow the user the stream commands, and delete " + bansKey + " if it is not a stream",
		}}
	}
	return nil
}

func (s *Store) describeOutage(err error) problem.Problem {
	kind, what, fix := problem.RedisDown, "is not answering", "start it, or check its address in the global robots block"
	_, hasAnswered := errors.AsType[redis.Error](err)
	switch {
	case isOutOfMemory(err):
		kind, what, fix = problem.RedisOutOfMemory, "is out of memory", "raise its maxmemory, free some memory, or set its maxmemory-policy to volatile-lru"
	case hasAnswered:
		kind, what = problem.RedisRefuses, "refuses the module's commands"
		fix = "check the password in its URL, that the user may run scripts on the keys robots:*, and that the server is a primary which can write"
	}
	return problem.Problem{Kind: kind, Fix: fix, Problem: fmt.Sprintf("Redis %s at %s (%v), so this instance paces bots by itself", what, s.address, err)}
}
