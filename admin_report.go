package caddyrobots

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyrobots/caddy-robots/internal/api"
	"github.com/caddyrobots/caddy-robots/internal/audit"
	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
)

func (a *App) serveStatus(*http.Request) (api.Status, error) {
	status := a.status()
	status.Sites = status.Sites[:min(len(status.Sites), maxListed)]
	return status, nil
}

func (a *App) status() api.Status {
	counts := a.state.ledger.All()
	s := api.Status{
		Since: *a.state.since.Load(), Bots: api.CountBots(counts), Lines: a.state.challenges.Status(),
		Sites: a.siteStatuses(), Lists: append([]source.Health{}, a.verifier.Health()...),
	}
	load := make(map[string]uint64)
	for _, series := range counts {
		load[series.Site] += series.Total
	}
	for i := range s.Sites {
		s.Sites[i].Requests = load[s.Sites[i].Site]
	}
	slices.SortStableFunc(s.Sites, func(a, b site.Status) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Site, b.Site))
	})
	for _, h := range a.handlers {
		s.Lists = append(s.Lists, h.site.Additions().Health()...)
	}
	slices.SortFunc(s.Lists, func(a, b source.Health) int { return cmp.Compare(a.Source, b.Source) })
	s.Lists = slices.CompactFunc(s.Lists, func(a, b source.Health) bool { return a.Source == b.Source })
	if a.redis != nil {
		s.Redis = new(a.redis.Health())
	}
	if a.hasTraps() || a.redis != nil {
		s.Bans = a.state.bans.Count(time.Now())
	}
	return s
}

// siteStatuses returns the state of each file and text, and of each host's own file.
func (a *App) siteStatuses() []site.Status {
	all := []site.Status{}
	named := make(map[string]*Handler)
	var unnamed []*Handler
	for _, h := range slices.Backward(a.handlers) {
		if !h.site.IsOwn() {
			all = append(all, h.site.Status())
			all[len(all)-1].Mode = h.describeMode()
			continue
		}
		for _, host := range h.site.Past().Key().Hosts {
			if strings.Contains(host, "*") {
				unnamed = append(unnamed, h)
			} else if named[host] == nil || h.hasOptions() {
				named[host] = h
			}
		}
	}
	for _, s := range a.state.files.Status() {
		h := named[s.Site]
		if i := slices.IndexFunc(unnamed, func(h *Handler) bool { return h.site.Past().Key().Covers(s.Site) }); h == nil && i >= 0 {
			h = unnamed[i]
		}
		if h != nil { // or it is left from an earlier config
			s.Mode = h.describeMode()
			all = append(all, s)
		}
	}
	return all
}

func (h *Handler) describeMode() string {
	switch mode := cmp.Or(h.Mode, modeEnforce); {
	case h.Challenge == nil:
		return mode
	case mode == modeEnforce && h.Challenge.Mode == modeReport:
		return "enforce, challenge in report"
	default:
		return mode + ", with challenge"
	}
}

// serveReport draws the figures of the last day or week, for one site or for all.
func (a *App) serveReport(w http.ResponseWriter, r *http.Request) error {
	const maxShown = 50
	query, counts, now := r.URL.Query(), a.state.ledger.All(), time.Now()
	live := &audit.Live{Site: strings.ToLower(query.Get("site")), Period: cmp.Or(query.Get("period"), "day"), Status: a.status()}
	if live.Period != "day" && live.Period != "week" {
		return caddy.APIError{HTTPStatus: http.StatusBadRequest, Err: fmt.Errorf(`period must be "day" or "week", not %q`, live.Period)}
	}
	for _, series := range counts {
		live.Names = append(live.Names, series.Site)
	}
	live.Names = slices.Compact(slices.Sorted(slices.Values(live.Names)))

	held := a.state.bans.All(now)
	if live.Site != "" {
		key, scopes := site.Key{Hosts: strings.Split(live.Site, ", ")}, a.scopesOf(live.Site)
		held = slices.DeleteFunc(held, func(b bans.Ban) bool { return !key.Covers(b.Site) && !slices.Contains(scopes, b.Site) })
		live.Status.Sites = slices.DeleteFunc(live.Status.Sites, func(s site.Status) bool {
			return !key.Covers(s.Site) && !slices.Contains(strings.Split(s.Site, ", "), live.Site) && s.Site != live.Site
		})
		live.Status.Lines = slices.DeleteFunc(live.Status.Lines, func(l challenge.LineStatus) bool { return l.Site != live.Site })
	}
	live.Bans = api.Bans{Total: len(held), Bans: held[:min(len(held), maxShown)]}
	live.Status.Sites = live.Status.Sites[:min(len(live.Status.Sites), maxListed)]

	report := audit.NewLiveReport(live, counts, now)
	w.Header().Set("Cache-Control", "no-store")
	if query.Get("format") == "json" {
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(report)
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	return report.WriteHTML(w)
}
