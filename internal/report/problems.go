package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/internal/stats"
	"github.com/caddyrobots/caddy-robots/internal/verify"
)

// refusedFor is how long the refusal of a search engine stays a problem.
const refusedFor = time.Hour

// Problems returns what is wrong now, the most urgent first.
func (s *Server) Problems(now time.Time) []problem.Problem {
	return s.State.Problems.Update(now, func() []problem.Problem {
		services := s.Redis.Problems()
		// The key fails with whatever keeps it, and then that is the one to name.
		if s.Keys != nil && len(services) == 0 && s.State.HasSaved() {
			services = s.Keys.Problems()
		}
		services = append(services, s.State.StorageProblems()...)
		all := slices.Concat(s.Misplaced, services, s.Sites.Problems(now), s.State.Challenges.Problems(now), s.refusedEngines(now))
		for _, g := range s.gates() {
			for _, trouble := range g.Troubles {
				all = append(all, GateProblem(trouble, g))
			}
		}
		for _, list := range s.lists() {
			if list.Problem != "" {
				all = append(all, problem.Problem{
					Kind: problem.ListFailing, Subject: list.Source, Fix: "check the list's address, and that Caddy can reach it; it is tried again by itself",
					Problem: fmt.Sprintf("a list cannot be fetched or read (%s: %s), so its last good copy, if any, stays in use", list.Source, list.Problem),
				})
			}
		}
		return all
	})
}

// refusedEngines returns the search engines that a rule has lately refused. Many scrapers take the name of a
// small engine that cannot be verified, so a mere claim counts only for the major ones.
func (s *Server) refusedEngines(now time.Time) (all []problem.Problem) {
	kinds := s.State.Ledger.Since(now.Add(-refusedFor), string(bots.Search))
	slices.SortFunc(kinds, func(a, b stats.Kind) int {
		return cmp.Or(cmp.Compare(b.Identity, a.Identity), cmp.Compare(a.Line, b.Line)) // verified is first
	})
	for _, kind := range kinds {
		d, bot := decisionOf(kind), s.Catalogue.Lookup(kind.Bot)
		mayBeReal := d.Identity == verify.Verified || d.Identity != verify.Impostor && bot != nil && bot.Major
		if !mayBeReal || !d.Refuses() || !d.Enforced || d.Reason == enforce.Overload {
			continue
		}
		who := d.Bot
		if d.Identity != verify.Verified {
			who += ", or a client that claims to be it,"
		}
		all = append(all, problem.Problem{
			Site: kind.Site, Kind: problem.EngineRefused, Subject: d.Bot, Fix: fixForEngine(&d),
			Problem: fmt.Sprintf("%s was refused in the last hour by %s, and search engines drop the pages that they are refused", who, describeCause(&d)),
		})
	}
	return all
}

func describeCause(d *enforce.Decision) string {
	if d.Cause.Line == 0 {
		return cmp.Or(Shorten(d.Cause.String()), string(d.Reason))
	}
	return fmt.Sprintf("line %d (%s)", d.Cause.Line, Shorten(d.Cause.String()))
}

func fixForEngine(d *enforce.Decision) string {
	switch d.Reason {
	case enforce.CrawlDelay:
		return "shorten that delay, or remove strict"
	case enforce.NotVerified:
		return "nothing, if it was not the real one; otherwise check trusted_proxies and the address lists, since a for block says verified"
	case enforce.Disallowed:
		return fmt.Sprintf("if those pages should rank, remove the line, or write: for %s { allow %s }", quoted(d.Bot), quoted(d.Cause.Value))
	}
	return "look for its requests with caddy robots audit, and ask caddy robots check about one of them"
}

// Diagnose lists what the logs show to be wrong, besides what is in Problems already. It follows Finish.
func (r *Report) Diagnose() {
	site := r.FirstSite
	if r.ManySites {
		site = ""
	}
	for _, p := range r.engineProblems(site) {
		r.Problems, r.Warnings = append(r.Problems, p), append(r.Warnings, asWarning(p))
	}
	if r.TurnedAway > 0 {
		p := gateProblems[gate.Overload]
		p.Site, p.Problem = site, fmt.Sprintf("the site was overloaded, and people_first turned away %d requests", r.TurnedAway)
		p.Since = r.Timeline.Steps[slices.IndexFunc(r.Timeline.Steps, func(s Step) bool { return s.TurnedAway > 0 })].Start
		r.Problems = append(r.Problems, p)
	}
	for _, l := range r.Unidentified {
		p := problem.Problem{Site: l.Site, Kind: problem.Crawl, Since: l.since, Fix: "put challenge in the robots block"}
		p.Problem = fmt.Sprintf("clients that look like browsers crawled line %d (%s), with %d requests from %d addresses", l.Line, l.Rule, l.Requests, l.Addresses)
		if l.hidden == 0 {
			p.Fix = "remove mode report"
		}
		if l.hidden > 0 || !r.Replayed && l.Challenged > l.Refused {
			r.Problems = append(r.Problems, p)
		}
	}
	for _, c := range r.OpenCrawls {
		if !c.IsGuarded {
			r.Problems = append(r.Problems, problem.Problem{
				Site: c.Site, Kind: problem.OpenCrawl, Since: c.Since, Fix: "if that slows the site, put people_first and challenge in the robots block; do not disallow these pages",
				Problem: fmt.Sprintf("pages that should stay open were crawled (%s), with %d requests from %d addresses", c.Pattern, c.Requests, c.Addresses),
			})
		}
	}
	for i := range r.Problems {
		r.Problems[i].Since = cmp.Or(r.Problems[i].Since, r.From).UTC()
	}
	problem.Sort(r.Problems)
}

// engineProblems returns the search engines that were refused in the report's time, and then those that would be.
func (r *Report) engineProblems(site string) (all []problem.Problem) {
	add := func(verb string, count func(Refusals) uint64) {
		p := problem.Problem{Site: site, Kind: problem.EngineRefused, Fix: "search engines drop the pages that they are refused, so check these rules"}
		var engines []string
		for _, b := range r.Bots {
			if b.Category != bots.Search || count(b.genuine) == 0 {
				continue
			}
			engines = append(engines, fmt.Sprintf("%s (%d of %d requests)", b.Name, count(b.genuine), b.Requests))
			p.Since = cmp.Or(p.Since, b.firstGenuine)
			if len(b.Rules) > 0 {
				p.Fix += fmt.Sprintf("; for %s, %s", b.Name, b.Rules[0].Name)
			}
		}
		if engines != nil {
			p.Problem = "a search engine " + verb + " refused: " + strings.Join(engines, ", ")
			all = append(all, p)
		}
	}
	add("was", func(r Refusals) uint64 { return r.Refused })
	add("would be", func(r Refusals) uint64 { return r.WouldRefuse })
	return all
}

func asWarning(p problem.Problem) string { return sentence(p.Problem) + " " + sentence(p.Fix) }

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] + "." }

// OtherWarnings returns the warnings that are not among the problems too.
func (r *Report) OtherWarnings() []string {
	return slices.DeleteFunc(slices.Clone(r.Warnings), func(warning string) bool {
		return slices.ContainsFunc(r.Problems, func(p problem.Problem) bool { return asWarning(p) == warning })
	})
}
