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
)

const maxHarms = 100

// A harm is the requests on one site that an overload turned away, or those of one search engine that rules refused.
type harm struct {
	site     string
	first    enforce.Decision
	since    time.Time
	requests uint64
}

func (r *Report) noteHarm(site string, at time.Time, d *enforce.Decision, n uint64) {
	isOverload := d.Reason == enforce.Overload
	if !isOverload && !mayCostRanking(d, r.catalogue) {
		return
	}
	i := slices.IndexFunc(r.harms, func(h *harm) bool {
		wasOverload := h.first.Reason == enforce.Overload
		return h.site == site && wasOverload == isOverload && (isOverload || h.first.Bot == d.Bot && h.first.Enforced == d.Enforced)
	})
	if i >= 0 {
		r.harms[i].requests += n
	} else if len(r.harms) < maxHarms {
		r.harms = append(r.harms, &harm{site, *d, at, n})
	}
}

func (h *harm) problem() problem.Problem {
	if h.first.Reason == enforce.Overload {
		p := gateProblems[gate.Overload]
		p.Site, p.Since, p.Problem = h.site, h.since, "the site was overloaded, and people_first turned away "+Plural(h.requests, "request")
		return p
	}
	verb := "was"
	if !h.first.Enforced {
		verb = "would be"
	}
	return problem.Problem{
		Site: h.site, Kind: problem.EngineRefused, Since: h.since, Fix: fixForEngine(&h.first),
		Problem: fmt.Sprintf("%s %s refused %s, the first by %s, and search engines drop the pages that they are refused",
			claimant(&h.first), verb, Plural(h.requests, "request"), describeCause(&h.first)),
	}
}

// Diagnose lists what the logs show to be wrong, besides what is in Problems already. It follows Finish.
func (r *Report) Diagnose() {
	for _, h := range r.harms {
		r.Problems = append(r.Problems, h.problem())
	}
	for _, l := range r.Unidentified {
		if fix := r.fixFor(l); fix != "" {
			r.Problems = append(r.Problems, problem.Problem{
				Site: l.Site, Kind: problem.Crawl, Since: l.since, Fix: fix,
				Problem: fmt.Sprintf("clients that look like browsers crawled line %d (%s), with %s", l.Line, l.Rule, describeCrowd(l.Requests, l.Addresses)),
			})
		}
	}
	for _, a := range r.Advice() {
		if t := a.costliest(); t.isHeavy() {
			r.Problems = append(r.Problems, problem.Problem{
				Site: a.Site, Kind: problem.Crawl, Since: t.Since, Fix: "close them with the lines that are suggested below",
				Problem: "costly pages that robots.txt leaves open were crawled, with " + describeCrowd(t.Requests, t.Addresses),
			})
		}
	}
	for _, c := range r.OpenCrawls {
		if !c.IsGuarded && c.isHeavy() {
			r.Problems = append(r.Problems, problem.Problem{
				Site: c.Site, Kind: problem.OpenCrawl, Since: c.Since, Fix: "if that slows the site, put people_first and challenge in the robots block; do not disallow these pages",
				Problem: fmt.Sprintf("pages that should stay open were crawled (%s), with %s", c.Pattern, describeCrowd(c.Requests, c.Addresses)),
			})
		}
	}
	for i := range r.Problems {
		r.Problems[i].Since = cmp.Or(r.Problems[i].Since, r.From).UTC()
	}
	problem.Sort(r.Problems)
}

func describeCrowd(requests, addresses uint64) string {
	return Plural(requests, "request") + " from " + Plural(addresses, "address")
}

// fixFor says what would stop the crawl of a line, or returns "" if there is none to stop.
func (r *Report) fixFor(l *Line) string {
	const many, largeShare = 200, 0.05
	isLarge := l.Targets >= many && 2*l.Targets > l.Requests && (share(l.Requests, r.Requests) >= largeShare || l.Seconds > largeShare*r.Seconds)
	switch isSlow := isLarge && 2*l.Challenged < l.Requests; {
	case l.reported > 0:
		return "remove mode report"
	case isSlow:
		return `the crawl is too slow for the challenge to notice, so put a low limit such as "after 3" in a challenge block`
	case l.hidden > 0:
		return "put challenge in the robots block"
	}
	return ""
}

func (a *Advice) costliest() Traffic {
	if len(a.Presets) > 0 {
		return a.Presets[0].Traffic
	}
	return a.Suggestions[0].Traffic
}

// warnOfEngines sums up the search engines that were refused in the report's time, and those that would be.
func (r *Report) warnOfEngines() {
	warn := func(verb string, count func(Refusals) uint64) {
		var engines []string
		for _, b := range r.Bots {
			if b.Category == bots.Search && count(b.genuine) > 0 {
				engines = append(engines, fmt.Sprintf("%s (%d of %d requests)", b.Name, count(b.genuine), b.Requests))
			}
		}
		if engines != nil {
			r.engineWarnings = append(r.engineWarnings, "A search engine "+verb+" refused: "+strings.Join(engines, ", ")+
				". Search engines drop the pages that they are refused, so check these rules.")
		}
	}
	warn("was", func(r Refusals) uint64 { return r.Refused })
	warn("would be", func(r Refusals) uint64 { return r.WouldRefuse })
	r.Warnings = append(r.Warnings, r.engineWarnings...)
}

// OtherWarnings returns the warnings, but for those of search engines if a problem says more of that.
func (r *Report) OtherWarnings() []string {
	isToldBetter := slices.ContainsFunc(r.Problems, func(p problem.Problem) bool { return p.Kind == problem.EngineRefused })
	return slices.DeleteFunc(slices.Clone(r.Warnings), func(warning string) bool { return isToldBetter && slices.Contains(r.engineWarnings, warning) })
}
