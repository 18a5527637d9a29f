package report

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/internal/redis"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/state"
	"github.com/caddyrobots/caddy-robots/internal/stats"
	"github.com/caddyrobots/caddy-robots/internal/verify"
)

// maxListed bounds the sites in a reply.
const maxListed = 1000

// A Server is a running config, and the state of its process.
type Server struct {
	State     *state.State
	Sites     *site.Set
	Lists     *compose.Shared
	Verifier  *verify.Verifier // may be nil
	Redis     *redis.Store     // may be nil
	HoldsBans bool             // the config has a use for bans
	Off       []site.Status    // the sites, or parts of them, whose mode is off
	Problems  []Problem
}

// health returns the part of the status that has no counts.
func (s *Server) health(now time.Time) Status {
	status := Status{Sites: s.Sites.Status(), Lists: append(append([]source.Health{}, s.Verifier.Health()...), s.Lists.Health(false)...)}
	slices.SortFunc(status.Lists, func(a, b source.Health) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(b.Problem, a.Problem))
	})
	// URLs that differ only in their query look the same, and one that fails stands for all.
	status.Lists = slices.CompactFunc(status.Lists, func(a, b source.Health) bool { return a.Source == b.Source })
	if s.Redis != nil {
		status.Redis = new(s.Redis.Health())
	}
	if s.HoldsBans {
		status.Bans = s.State.Bans.Count(now)
	}
	return status
}

func (s *Server) status(counts state.Counts, now time.Time) Status {
	status := s.health(now)
	gates, problems := s.gates()
	status.Gates, status.Problems = gates, append(append([]Problem{}, problems...), s.Problems...)
	status.Since, status.Bots, status.Lines = counts.Since, countBots(counts.Series), counts.Lines
	load := make(map[string]uint64)
	for _, series := range counts.Series {
		load[series.Site] += series.Total
	}
	for i := range status.Sites {
		status.Sites[i].Requests = load[status.Sites[i].Site]
	}
	status.Sites = append(status.Sites, s.Off...)
	slices.SortStableFunc(status.Sites, func(a, b site.Status) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Site, b.Site))
	})
	return status
}

// Status returns the server's health, and the counts of the last week.
func (s *Server) Status(now time.Time) Status {
	status := s.status(s.State.Counts(now), now)
	status.Sites = status.Sites[:min(len(status.Sites), maxListed)]
	return status
}

// Report returns the report on the last "day" or "week", for one site or for all. scopes are the
// names under which that site's bans are kept.
func (s *Server) Report(name, period string, scopes []string, now time.Time) *Report {
	const maxShown = 50
	counts := s.State.Counts(now)
	live := &Live{Site: name, Period: period, Status: s.status(counts, now)}
	for _, series := range counts.Series {
		live.Names = append(live.Names, series.Site)
	}
	live.Names = slices.Compact(slices.Sorted(slices.Values(live.Names)))

	held := s.State.Bans.All(now)
	if name != "" {
		place := site.Place{Names: strings.Split(name, ", ")}
		held = slices.DeleteFunc(held, func(b bans.Ban) bool { return !place.Covers(b.Site) && !slices.Contains(scopes, b.Site) })
		live.Status.Sites = slices.DeleteFunc(live.Status.Sites, func(s site.Status) bool {
			return !place.Covers(s.Site) && !slices.Contains(strings.Split(s.Site, ", "), name) && s.Site != name
		})
		isOthers := func(site string) bool {
			return !slices.ContainsFunc(hostsOf(site), place.Covers) && !slices.Contains(scopes, site)
		}
		live.Status.Problems = slices.DeleteFunc(live.Status.Problems, func(p Problem) bool { return isOthers(p.Site) })
		live.Status.Gates = slices.DeleteFunc(live.Status.Gates, func(g gate.Status) bool { return isOthers(g.Site) })
		live.Status.Lines = slices.DeleteFunc(live.Status.Lines, func(l challenge.LineStatus) bool { return l.Site != name })
	}
	live.Bans = Bans{Total: len(held), Bans: held[:min(len(held), maxShown)]}
	live.Status.Sites = live.Status.Sites[:min(len(live.Status.Sites), maxListed)]
	return newLiveReport(live, counts.Series, now)
}

// Live is what only a running server can add to a report.
type Live struct {
	Site   string   `json:"site,omitempty"` // that the report is for; empty for all
	Period string   `json:"period"`         // "day" or "week"
	Names  []string `json:"sites"`          // that it could be for
	Status Status   `json:"status"`
	Bans   Bans     `json:"bans"`
}

// newLiveReport returns the report on a running server's figures. They cover the
// requests that had a decision, and so no person who was left alone.
func newLiveReport(live *Live, all []stats.Series, now time.Time) *Report {
	r := New()
	r.Live, r.FirstSite, r.From, r.To = live, live.Site, now.Truncate(time.Hour).Add(-23*time.Hour), now
	if live.Period == "week" {
		r.From = r.From.Add(-6 * 24 * time.Hour)
	}
	r.timeline.width = slices.Index(widths, 3600)
	r.timeline.add(r.From, "", 0)
	r.timeline.add(r.To, "", 0)
	for _, s := range all {
		d := enforce.Decision{
			Bot: s.Bot, Listed: s.Bot != stats.Other, Category: bots.Category(s.Category), Identity: verify.Identity(s.Identity),
			Verdict: enforce.Verdict(s.Verdict), Reason: enforce.Reason(s.Reason), Enforced: s.Enforced, Cause: enforce.Cause{Key: s.RuleKey, Value: s.RuleValue, Line: s.Line},
		}
		for _, hour := range s.Hours {
			if hour.Start().Before(r.From) || live.Site != "" && s.Site != live.Site {
				continue
			}
			r.Requests += hour.Count
			r.add(hour.Start(), &d, hour.Count)
			if d.Category == bots.Browser && d.Reason != enforce.Overload {
				l := r.line(s.Site, d.Cause)
				if l.Requests += hour.Count; d.Verdict == enforce.Challenge {
					l.Challenged += hour.Count
				}
			}
		}
	}
	r.Finish()
	return r
}
