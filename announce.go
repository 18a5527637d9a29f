package caddyrobots

import (
	"time"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/internal/report"
)

// No event holds anything that a client wrote, since it may reach a command line.

// lookForProblems brings the list of problems up to date. With thousands of hosts that takes a
// while, so it is kept to a hundredth of a processor.
func (a *App) lookForProblems(now time.Time) {
	if running.Load() != a || now.Before(a.nextLook) {
		return
	}
	began := time.Now()
	a.server.Problems(now)
	a.nextLook = now.Add(min(100*time.Since(began), 10*time.Second))
	a.announceProblems()
}

// announceProblems logs each problem that has begun or ended, and emits an event for it.
func (a *App) announceProblems() {
	for _, change := range a.state.Problems.News() {
		switch {
		case change.LoggedByFinder:
		case change.Ended:
			a.log.Info("a problem has ended", change.Fields()...)
		default:
			change.Warn(a.log)
		}
		name := "robots_problem"
		if change.Ended {
			name = "robots_problem_end"
		}
		a.events.Emit(a.ctx, name, map[string]any{"site": change.Site, "kind": string(change.Kind), "since": change.Since.Format(time.RFC3339)})
	}
}

// announceBan tells the storage, the other instances, and whoever listens for the event, of a
// ban or its lifting.
func (a *App) announceBan(ban bans.Ban) {
	a.state.SaveSoon()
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

// announceCrawls logs when the crawl of a line begins and ends, and emits an event for each.
func (a *App) announceCrawls(now time.Time) {
	for _, n := range a.state.Challenges.Poll(now) {
		log := a.log.With(zap.String("rule", n.Rule), zap.Int("line", n.Line))
		data := map[string]any{"site": n.Site, "rule": n.Rule, "line": n.Line}
		if n.Crawled {
			n.Problem.Site = n.Host
			n.Problem.Warn(log)
			a.events.Emit(a.ctx, "robots_crawl_begin", data)
		} else {
			log.Info("the crawl of a Disallow line has ended", zap.String("site", n.Host), zap.Uint64("shown", n.Shown), zap.Uint64("clicks", n.Clicks))
			a.events.Emit(a.ctx, "robots_crawl_end", data)
		}
	}
}

// announceOverloads logs the news of the gates, and emits an event when an overload begins or ends.
func (a *App) announceOverloads(notices []gate.Notice) {
	for _, n := range notices {
		s := n.Status
		log := a.log.With(zap.Int("slots", s.Slots))
		data := map[string]any{"site": s.Site, "slots": s.Slots}
		if n.Began {
			report.GateProblem(n.Trouble, s).Warn(log)
		}
		switch {
		case n.Trouble != gate.Overload:
		case n.Began:
			a.events.Emit(a.ctx, "robots_overload_begin", data)
		default:
			log.Warn("the overload has ended", zap.String("site", s.Site), zap.Uint64("turned_away", s.TurnedAway), zap.Uint64("clicks", s.Clicks))
			a.events.Emit(a.ctx, "robots_overload_end", data)
		}
	}
}
