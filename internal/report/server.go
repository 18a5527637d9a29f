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
	"github.com/caddyrobots/caddy-robots/internal/problem"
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
	Verifier  *verify.Verifier  // may be nil
	Redis     *redis.Store      // may be nil
	HoldsBans bool              // the config has a use for bans
	Off       []site.Status     // the sites, or parts of them, whose mode is off
	OfConfig  []problem.Problem // what is wrong with the config itself
	Catalogue *bots.Catalogue
	Keys      *challenge.Keyring // nil unless the keys for passes are being kept
}

func (s *Server) lists() []source.Health {
	lists := append(append([]source.Health{}, s.Verifier.Health()...), s.Lists.Health(false)...)
	slices.SortFunc(lists, func(a, b source.Health) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(b.Problem, a.Problem))
	})
	// URLs that differ only in their query look the same, and one that fails stands for all.
	return slices.CompactFunc(lists, func(a, b source.Health) bool { return a.Source == b.Source })
}

// health returns the status without its bots.
func (s *Server) health(counts state.Counts, now time.Time) Status {
	status := Status{
		Problems: s.Problems(now), Since: counts.Since, Lines: counts.Lines, Lists: s.lists(), Gates: s.gates(),
		Sites: append(s.Sites.Status(counts.Series, now), s.Off...),
	}
	slices.SortStableFunc(status.Sites, func(a, b site.Status) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Site, b.Site))
	})
	if s.Redis != nil {
		status.Redis = new(s.Redis.Health())
	}
	if s.HoldsBans {
		status.Bans = s.State.Bans.Count(now)
	}
	return status
}

// Status returns the server's health, and the counts of the last week.
func (s *Server) Status(now time.Time) Status { return s.Report("", "week", nil, now).Live.Status }

// Report returns the report on the last "day" or "week", for one site or for all. scopes are the
// names under which that site's bans are kept.
func (s *Server) Report(name, period string, scopes []string, now time.Time) *Report {
	const maxShown = 50
	counts := s.State.Counts(now)
	live := &Live{Site: name, Period: period, Status: s.health(counts, now)}
	for _, series := range counts.Series {
		live.Names = append(live.Names, series.Site, cmp.Or(series.Host, series.Site))
	}
	live.Names = slices.Compact(slices.Sorted(slices.Values(live.Names)))

	held := s.State.Bans.All(now)
	if name != "" {
		place := site.Place{Names: strings.Split(name, ", ")}
		held = slices.DeleteFunc(held, func(b bans.Ban) bool { return !place.Covers(b.Site) && !slices.Contains(scopes, b.Site) })
		// A wildcard site has its hosts, and each of them has the site.
		names := slices.Concat(place.Names, scopes)
		for _, label := range s.Sites.NamesAt(name) {
			names = append(names, hostsOf(label)...)
		}
		for _, series := range counts.Series {
			if series.Site == name || series.Host == name {
				names = append(names, hostsOf(series.Site)...)
			}
			if series.Site == name {
				names = append(names, series.Host)
			}
		}
		names = slices.Compact(slices.Sorted(slices.Values(names)))
		isOthers := func(label string) bool {
			return !slices.ContainsFunc(hostsOf(label), func(host string) bool { return slices.Contains(names, host) })
		}
		live.Status.Sites = slices.DeleteFunc(live.Status.Sites, func(s site.Status) bool { return isOthers(s.Site) })
		live.Status.Problems = slices.DeleteFunc(live.Status.Problems, func(p problem.Problem) bool { return p.Site != "" && isOthers(p.Site) })
		live.Status.Gates = slices.DeleteFunc(live.Status.Gates, func(g gate.Status) bool { return isOthers(g.Site) })
		live.Status.Lines = slices.DeleteFunc(live.Status.Lines, func(l challenge.LineStatus) bool { return isOthers(l.Site) })
	}
	live.Bans = Bans{Total: len(held), Bans: held[:min(len(held), maxShown)]}
	live.Status.Sites = live.Status.Sites[:min(len(live.Status.Sites), maxListed)]
	live.Status.Problems = live.Status.Problems[:min(len(live.Status.Problems), maxListed)]
	return s.newReport(live, counts.Series, now)
}

// Live is what only a running server can add to a report.
type Live struct {
	Site   string   `json:"site,omitempty"` // that the report is for; empty for all
	Period string   `json:"period"`         // "day" or "week"
	Names  []string `json:"sites"`          // that it could be for
	Status Status   `json:"status"`
	Bans   Bans     `json:"bans"`

	IsSaved bool `json:"-"` // the page goes to a file, where links would lead nowhere
}

func decisionOf(k stats.Kind) enforce.Decision {
	d := enforce.Decision{
		Bot: k.Bot, Listed: k.Bot != stats.Other, Category: bots.Category(k.Category), Identity: verify.Identity(k.Identity),
		Verdict: enforce.Verdict(k.Verdict), Reason: enforce.Reason(k.Reason), Enforced: k.Enforced, Cause: enforce.Cause{Key: k.RuleKey, Value: k.RuleValue, Line: k.Line},
	}
	if !d.Listed {
		d.Bot = k.Name
	}
	return d
}

// newReport returns the report on a running server's figures. They cover the
// requests that had a decision, and so no person who was left alone.
func (s *Server) newReport(live *Live, all []stats.Series, now time.Time) *Report {
	r := New(s.Catalogue)
	r.Live, r.Problems, r.FirstSite, r.From, r.To = live, live.Status.Problems, live.Site, now.Truncate(time.Hour).Add(-23*time.Hour), now
	if live.Period == "week" {
		r.From = stats.WeekStart(now)
	}
	r.timeline.width = slices.Index(widths, 3600)
	r.timeline.add(r.From, new(enforce.Decision), 0)
	r.timeline.add(r.To, new(enforce.Decision), 0)
	for _, series := range all {
		d := decisionOf(series.Kind)
		isWanted := live.Site == "" || series.Site == live.Site || series.Host == live.Site
		for _, hour := range series.Hours {
			if hour.Start().Before(r.From) || !isWanted {
				continue
			}
			r.Requests += hour.Count
			r.add(series.Site, hour.Start(), &d, hour.Count)
			if series.Name != "" {
				r.unlisted.Add(series.Name, hour.Count)
			}
			if d.Category == bots.Browser && d.Reason != enforce.Overload {
				r.line(cmp.Or(series.Host, series.Site), d.Cause).add(hour.Start(), &d, hour.Count)
			}
		}
	}
	r.Finish()
	live.Status.Refusals, live.Status.Bots = r.Refusals, []BotCounts{}
	for _, b := range r.Bots {
		live.Status.Bots = append(live.Status.Bots, b.BotCounts)
	}
	return r
}
