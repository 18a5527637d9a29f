package report

import (
	"slices"
	"time"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/api"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/stats"
	"github.com/caddyrobots/caddy-robots/internal/verify"
)

// Live is what only a running server can add to a report.
type Live struct {
	Site   string   `json:"site,omitempty"` // that the report is for; empty for all
	Period string   `json:"period"`         // "day" or "week"
	Names  []string `json:"sites"`          // that it could be for
	Status Status   `json:"status"`
	Bans   api.Bans `json:"bans"`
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
			if d.Category == bots.Browser {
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
