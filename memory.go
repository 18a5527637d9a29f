package caddyrobots

import (
	"context"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/record"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/stats"
)

const (
	// restoreWait is how long a start waits for the memory of earlier runs. If the storage is
	// slower, that memory arrives while the server runs.
	restoreWait = time.Second
	// storageTimeout bounds one use of the storage, and so how long it can delay a shutdown.
	storageTimeout = 10 * time.Second
)

// savedState is what outlasts a restart. docs/restarts.md describes it.
type savedState struct {
	Since  time.Time                       `json:"since"`
	Counts []stats.Series                  `json:"counts"`
	Lines  []challenge.LineStatus          `json:"lines"`
	Bans   []bans.Ban                      `json:"bans"`
	Traps  map[string]map[string]time.Time `json:"traps"` // when each was laid, by handler
	Sites  *site.Saved                     `json:"sites"`
}

// A memory saves the state in the running config's storage, and restores it at the first start.
type memory struct {
	start    sync.Once
	restored chan struct{} // closed once the earlier runs' state is in

	mu      sync.Mutex // lets one goroutine at a time use the keeper
	keeper  *record.Keeper[savedState]
	failing bool
}

// remember restores the state and keeps saving it, unless an earlier config has begun that.
func (s *state) remember() {
	s.memory.start.Do(func() {
		go func() {
			s.restore()
			sweeps := 0
			every(s.ctx, record.SaveEvery, func(time.Time) {
				sweeps++
				s.save(false, sweeps%int(time.Hour/record.SaveEvery) == 0)
			})
		}()
		select {
		case <-s.memory.restored:
		case <-time.After(restoreWait):
		}
	})
}

func (s *state) restore() {
	defer close(s.memory.restored)
	s.memory.mu.Lock()
	defer s.memory.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), storageTimeout)
	defer cancel()
	app := s.app.Load()
	if err := s.memory.keeper.Adopt(ctx, app.ctx.Storage(), s.takeIn, s.saved); err != nil {
		app.log.Warn("some of what earlier runs stored cannot be read, so this one starts without it", zap.Error(err))
	}
}

// takeIn restores another process's state. One that still runs keeps its bans and counts.
func (s *state) takeIn(saved *savedState, ended bool) {
	now := time.Now()
	if saved.Sites != nil {
		saved.Sites.Restore(s.files, s.history, now)
	}
	for _, h := range s.app.Load().handlers {
		legacy := h.site.Legacy()
		legacy.Traps = maps.Clone(legacy.Traps)
		for path, laid := range saved.Traps[h.site.Past().Key().String()] {
			if laid.Before(legacy.Traps[path]) {
				legacy.Traps[path] = laid
			}
		}
		h.inherit(legacy, now)
	}
	if !ended {
		return
	}
	for _, ban := range saved.Bans {
		s.bans.Apply(ban, now)
	}
	s.ledger.Restore(saved.Counts)
	s.challenges.Restore(saved.Lines)
	if !saved.Since.IsZero() && saved.Since.Before(*s.since.Load()) {
		s.since.Store(new(saved.Since))
	}
}

func (s *state) saved() *savedState {
	now := time.Now()
	saved := &savedState{Since: *s.since.Load(), Counts: s.ledger.All(), Lines: s.challenges.Status(), Bans: s.bans.All(now), Traps: make(map[string]map[string]time.Time)}
	var sites []*site.Site
	for _, h := range s.app.Load().handlers {
		sites = append(sites, h.site)
		if traps := h.site.Legacy().Traps; len(traps) > 0 {
			saved.Traps[h.site.Past().Key().String()] = traps
		}
	}
	saved.Sites = site.Save(sites, s.files, s.history, now)
	return saved
}

// save writes the state. closing says that the process is about to end.
func (s *state) save(closing, sweep bool) {
	m := &s.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.ctx.Err() != nil && !closing {
		return // the last record is written, or is about to be
	}
	ctx, cancel := context.WithTimeout(context.Background(), storageTimeout)
	defer cancel()
	app := s.app.Load()
	err := m.keeper.Save(ctx, app.ctx.Storage(), s.saved(), closing)
	if err != nil && !m.failing {
		app.log.Warn("bans, counts and sites' rules cannot be stored, so a restart would lose them", zap.Error(err))
	}
	if m.failing = err != nil; sweep {
		m.keeper.Sweep(ctx, app.ctx.Storage())
	}
}

// saveLast writes the state at a shutdown, unless no config ever started.
func (s *state) saveLast() {
	if s.app.Load() == nil {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		<-s.memory.restored
		s.save(true, false)
	}()
	select {
	case <-done:
	case <-time.After(storageTimeout): // a storage may ignore its context
	}
}
