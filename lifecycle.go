package caddyrobots

import (
	"context"
	"slices"
	"sync"
	"time"
	"weak"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/site"
)

// pollInterval lets an edit apply within two seconds: it must be seen twice.
const pollInterval = 400 * time.Millisecond

// inherit looks at the running config, if there is one. It records which rules
// that has, which stays true even if this config is rejected.
func (a *App) inherit() {
	a.inherited = make(map[string]site.Legacy)
	running := activeApp()
	if running == nil {
		return
	}
	a.predecessor = weak.Make(running)
	a.state.files.Remember(a.state.history)
	for _, h := range running.handlers {
		h.site.Remember(time.Now())
		a.inherited[h.site.Past().Key().String()] = h.site.Legacy()
	}
}

// Start begins the background work. It waits for no network.
func (a *App) Start() error {
	a.routes.Directives()
	now := time.Now()
	var keys []*site.Key
	for _, h := range a.handlers {
		key := h.site.Past().Key()
		keys = append(keys, key)
		h.inherit(a.inherited[key.String()], now)
		if h.policy.Unmasker != nil {
			h.policy.Unmasker.Load(now)
		}
	}
	a.state.files.Retain(keys)
	a.poll(now)
	a.state.app.Store(a)
	a.state.remember()
	a.startRedis()

	ctx, cancel := context.WithCancel(a.ctx)
	var background sync.WaitGroup
	a.stop = func() {
		cancel()
		background.Wait()
	}
	background.Go(func() { every(ctx, pollInterval, a.poll) })
	if a.Secret == "" && slices.ContainsFunc(a.handlers, func(h *Handler) bool { return h.Challenge != nil }) {
		var share challenge.Share
		if a.redis != nil {
			share = a.redis.ShareKey
		}
		go a.keys.Sync(ctx, a.ctx.Storage(), share, a.log) // a storage that hangs must not hold up a reload
	}
	return nil
}

// startRedis connects, and follows other instances' bans if this config has a use for them.
func (a *App) startRedis() {
	switch {
	case a.redis != nil && a.hasTraps():
		a.redis.Start(a.state.applyBan)
	case a.redis != nil:
		a.redis.Start(nil)
	}
}

func (a *App) hasTraps() bool {
	return slices.ContainsFunc(a.handlers, func(h *Handler) bool { return h.policy.Traps != nil })
}

// inherit gives a handler what its predecessor left.
func (h *Handler) inherit(legacy site.Legacy, now time.Time) {
	h.site.Inherit(legacy, now)
	if h.policy.Traps != nil {
		h.policy.Traps.Lay(h.site.Legacy().Traps, now)
	}
}

// every calls do at an interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, do func(now time.Time)) {
	for tick := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case now := <-tick:
			do(now)
		}
	}
}

func (a *App) poll(now time.Time) {
	a.verifier.Renew(now)
	a.state.files.Sweep(now)
	a.announceCrawls(now)
	// An edit that keeps a file's size and time shows only if the file is read. The sites
	// take turns at that, a few in each poll.
	turns := 1 + len(a.handlers)/16
	a.polls++
	for i, h := range a.handlers {
		h.site.Additions().Poll(a.env, now)
		h.site.Poll(a.log, now, (i+a.polls)%turns == 0)
	}
}

// Stop ends the background work.
func (a *App) Stop() error {
	if a.stop != nil {
		a.stop()
	}
	// If this config was rejected after its start, the one before it goes on.
	if running := a.predecessor.Value(); running != nil && a.state.app.Load() == a && !running.stopped.Load() {
		a.state.app.Store(running)
		running.startRedis()
	}
	a.stopped.Store(true)
	return nil
}

// announceBan tells the other instances, and whoever listens for the event, of a
// ban or its lifting. The event holds nothing that a client wrote, since it may
// reach a command line.
func (a *App) announceBan(ban bans.Ban) {
	if a.redis != nil {
		a.redis.Publish(ban)
	}
	name := "robots_ban"
	if ban.Lifted {
		name = "robots_unban"
	}
	a.events.Emit(a.ctx, name, map[string]any{
		"ip": ban.Network.Addr().String(), "network": ban.Network.String(), "bot": ban.Bot, "until": ban.Until.UTC().Format(time.RFC3339),
	})
}

func (a *App) liftBan(ban bans.Ban) {
	ban.Lifted = true
	if a.state.bans.Apply(ban, time.Now()) {
		a.announceBan(ban)
	}
}

// announceCrawls logs the news of crawled lines, and emits an event for each crawl.
// An event holds nothing that a client wrote, since it may reach a command line.
func (a *App) announceCrawls(now time.Time) {
	for _, n := range a.state.challenges.Poll(now) {
		log := a.log.With(zap.String("site", n.Host), zap.String("rule", n.Rule), zap.Int("line", n.Line))
		data := map[string]any{"site": n.Site, "rule": n.Rule, "line": n.Line}
		//exhaustive:enforce
		switch n.Kind {
		case challenge.Began:
			log.Info("a crawl has begun on a Disallow line")
			a.events.Emit(a.ctx, "robots_crawl_begin", data)
		case challenge.Ended:
			log.Info("the crawl of a Disallow line has ended", zap.Uint64("shown", n.Shown), zap.Uint64("clicks", n.Clicks))
			a.events.Emit(a.ctx, "robots_crawl_end", data)
		case challenge.HitsPeople:
			log.Warn("most pages on this line are clicked, so those who see them are people",
				zap.Uint64("shown", n.Shown), zap.Uint64("clicks", n.Clicks), zap.String("fix", n.Advice))
		}
	}
}
