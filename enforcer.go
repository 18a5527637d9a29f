package caddyrobots

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/page"
	"github.com/caddyrobots/caddy-robots/internal/preset"
	"github.com/caddyrobots/caddy-robots/internal/routes"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/robots"
)

// newEnforcer makes what acts for a chain of directives. All that could fail was done when each
// was provisioned.
func (a *App) newEnforcer(c *routes.Chain) (caddyhttp.MiddlewareHandler, *enforce.Policy, *site.Source) {
	options := a.addUp(c.Directives())
	e := &enforcer{Handler: options, policy: options.newPolicy(), server: c.Server}
	e.page, e.policy.Locate, e.policy.Addr = cmp.Or(e.page, page.BuiltIn()), e.peer, routes.ClientAddr
	source := options.newSource(a.addUp(c.Lines()))
	if e.Challenge != nil {
		e.policy.Challenge = e.newGuard(source.Additions.Presets)
	}
	if name, slots := c.Gate(); name != "" {
		e.gate, e.policy.HasGate = a.state.Gates.Get(name, slots), true
		a.gates[e.gate] = max(a.gates[e.gate], slots)
	}
	return e, e.policy, source
}

// addUp returns the options of some directives as those of one.
func (a *App) addUp(directives []*routes.Directive) *Handler {
	sum := &Handler{app: a}
	for _, d := range directives {
		sum.add(d.Handler.(*Handler))
	}
	sum.Traps, sum.lists = distinct(sum.Traps), distinct(sum.lists)
	return sum
}

func distinct[T comparable](values []T) []T {
	seen := make(map[T]bool)
	return slices.DeleteFunc(values, func(v T) bool {
		isRepeat := seen[v]
		seen[v] = true
		return isRepeat
	})
}

// newSource returns the source of h's rules. The owner's file and the added lines are those of lines.
func (h *Handler) newSource(lines *Handler) *site.Source {
	additions := &compose.Additions{
		Catalogue: h.app.catalogue, Shared: h.app.shared, Signals: h.Signals,
		Disallow: h.selectAll(lines.Disallow), Traps: lines.Traps, For: lines.forBlocks(), Includes: lines.lists,
	}
	h.app.shared.Use(lines.lists)
	_, named := h.splitNames(lines.Disallow)
	additions.Named = distinct(named)
	for _, name := range h.WildcardBinds {
		additions.WildcardBinds = append(additions.WildcardBinds, bots.Category(name))
	}
	for _, options := range lines.Presets {
		p, _ := options.get() // it has been checked
		additions.Presets = append(additions.Presets, p)
	}
	s := &site.Source{Additions: additions, Mode: h.describeMode(), Strict: h.Strict, Log: h.app.log, File: lines.file, Text: lines.text}
	if s.File == nil && s.Text == nil {
		refresh := time.Duration(cmp.Or(h.Refresh, lines.Refresh, caddy.Duration(defaultRefresh)))
		s.Own = &site.Own{Refresh: refresh, Addr: routes.ClientAddr, Prepare: h.app.routes.PrepareFetch}
	}
	return s
}

func (h *Handler) newGuard(presets []*preset.Preset) *challenge.Guard {
	c := h.Challenge
	except := slices.Clone(c.Except)
	for _, p := range presets {
		except = append(except, p.Except...)
	}
	return &challenge.Guard{
		After: *cmp.Or(c.After, new(challenge.DefaultAfter)), PassFor: cmp.Or(time.Duration(c.PassFor), challenge.DefaultPassFor),
		Except: robots.Disallowing(except), Report: c.Mode == modeReport,
		Keys: h.app.keys, State: h.app.state.Challenges,
	}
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

// selectAll returns the bots for names that have been checked.
func (h *Handler) selectAll(names []string) []*bots.Bot {
	var all []*bots.Bot
	for _, name := range names {
		selected, _ := h.app.catalogue.Select(name)
		all = append(all, selected...)
	}
	return all
}

// splitNames returns the categories and the single bots among names that have been checked.
func (h *Handler) splitNames(names []string) (categories []bots.Category, named []*bots.Bot) {
	for _, name := range names {
		if category, err := bots.ParseCategory(strings.ToLower(name)); err == nil {
			categories = append(categories, category)
		} else {
			named = append(named, h.app.catalogue.Lookup(name))
		}
	}
	return categories, named
}

func (h *Handler) newPolicy() *enforce.Policy {
	p := enforce.NewPolicy(nil, h.app.state.Budgets) // the map gives it its site
	if h.app.redis != nil {
		p.Budgets = h.app.redis
	}
	p.Advisor, p.Verifier, p.Ledger = h.app.advisor, h.app.verifier, &h.app.state.Ledger
	p.Unmasker = p.Verifier.Unmasker(h.selectAll(h.Unmask))
	p.Strict, p.BlockImpostors, p.Report = h.Strict, h.Impostors == impostorsBlock, h.Mode == modeReport
	p.Signals, p.Visits = h.Signals, h.app.state.Visits
	p.Exempt = h.app.matchAny(h.exempt)
	if h.Challenge != nil {
		p.SparesButton = h.app.matchAny(h.Challenge.exempt)
	}
	if h.Zone != "" {
		p.Zone = routes.ZonePrefix + h.Zone
	}
	if h.Grace != nil {
		p.Grace = time.Duration(*h.Grace)
	}
	if d := h.CrawlDelay; d != nil {
		p.Burst, p.MaxDelay = cmp.Or(d.Burst, p.Burst), cmp.Or(time.Duration(d.Max), p.MaxDelay)
		p.DefaultDelay, p.ReportDelay = time.Duration(d.Default), d.Mode == modeReport
	}
	if len(h.Traps) > 0 {
		p.Traps = enforce.NewTraps(h.Traps, h.app.state.Bans, cmp.Or(time.Duration(h.BanFor), defaultBanFor), h.app.announceBan)
	}
	p.WildcardBinds, p.ExemptCategories, p.ExemptBots = map[bots.Category]bool{}, map[bots.Category]bool{}, map[*bots.Bot]bool{}
	for _, name := range h.WildcardBinds {
		p.WildcardBinds[bots.Category(name)] = true
	}
	categories, named := h.splitNames(h.ExemptBots)
	for _, category := range categories {
		p.ExemptCategories[category] = true
	}
	for _, b := range named {
		p.ExemptBots[b] = true
	}
	return p
}

func (h *Handler) forBlocks() (forBlocks []compose.ForBlock) {
	for _, f := range h.For {
		g := compose.ForBlock{Wildcard: slices.Contains(f.Bots, "*"), Bots: h.selectAll(f.names()), Delay: time.Duration(f.CrawlDelay), Verified: f.Verified}
		// Allow comes first, for the simple crawlers that stop at the first match.
		for _, pattern := range f.Allow {
			g.Rules = append(g.Rules, robots.Rule{Allow: true, Value: pattern})
		}
		for _, pattern := range f.Disallow {
			g.Rules = append(g.Rules, robots.Rule{Value: pattern})
		}
		forBlocks = append(forBlocks, g)
	}
	return forBlocks
}
