package caddyrobots

import (
	"context"
	"time"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/ratelimit/redis"
)

// pollInterval lets an edit apply within two seconds: it must be seen twice.
const pollInterval = 400 * time.Millisecond

// An inheritance is what a site's handler takes over from the one before it.
type inheritance struct {
	announced string               // the hash of the rules that were last logged
	traps     map[string]time.Time // when each arrived
}

// inherit looks at the running config, if there is one. It records which rules
// that has, which stays true even if this config is rejected.
func (a *App) inherit() {
	a.inherited = make(map[string]inheritance)
	running := activeApp()
	if running == nil {
		return
	}
	a.state.hosts.Remember(a.state.history)
	for _, h := range running.handlers {
		i := inheritance{traps: h.policy.Traps.Laid()}
		if h.static != nil {
			h.static.Remember(time.Now())
			i.announced = h.static.Announced()
		}
		a.inherited[h.policy.History.Name()] = i
	}
}

// Start begins the background work. It waits for no network.
func (a *App) Start() error {
	for _, server := range a.servers() {
		noteHosts(server.Routes, nil)
	}
	now := time.Now()
	for _, h := range a.handlers {
		i := a.inherited[h.policy.History.Name()]
		if h.static != nil {
			h.static.SetAnnounced(i.announced)
		}
		if h.policy.Traps != nil {
			h.policy.Traps.Lay(i.traps, now)
		}
		if h.policy.Unmasker != nil {
			h.policy.Unmasker.Load(now)
		}
	}
	if a.redis != nil {
		a.redis.Start(a.state.applyBan)
	}
	a.poll(now)

	ctx, cancel := context.WithCancel(a.ctx)
	done := make(chan struct{})
	a.stop = func() {
		cancel()
		<-done
	}
	go func() {
		defer close(done)
		for tick := time.Tick(pollInterval); ; {
			select {
			case <-ctx.Done():
				return
			case now := <-tick:
				a.poll(now)
			}
		}
	}()
	return nil
}

func (a *App) poll(now time.Time) {
	a.verifier.Renew(now)
	for _, h := range a.handlers {
		h.additions.Poll(a.env, now)
		if h.static != nil {
			h.static.Poll(a.log, now)
		}
	}
}

// Stop ends the background work.
func (a *App) Stop() error {
	if a.stop != nil {
		a.stop()
	}
	return nil
}

// announceBan tells the other instances, and whoever listens for the event, of a
// ban or its lifting. The event holds nothing that a client wrote, since it may
// reach a command line.
func (a *App) announceBan(ban enforce.Ban, bot string) {
	if a.redis != nil {
		a.redis.Publish(redis.Ban(ban))
	}
	name := "robots_ban"
	if ban.Lifted {
		name = "robots_unban"
	}
	a.events.Emit(a.ctx, name, map[string]any{
		"ip": ban.Network.Addr().String(), "network": ban.Network.String(), "bot": bot, "until": ban.Until.UTC().Format(time.RFC3339),
	})
}

func (a *App) liftBan(ban enforce.Ban) {
	ban.Lifted = true
	if a.state.bans().Apply(ban, time.Now()) {
		a.announceBan(ban, "")
	}
}
