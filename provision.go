package caddyrobots

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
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
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/robots"
)

// zonePrefix keeps a zone's name apart from any host's.
const zonePrefix = "zone:"

// Provision sets up the handler. It reads local files, but opens no connection
// and changes nothing that the running config uses: this one may yet be rejected.
func (h *Handler) Provision(ctx caddy.Context) error {
	app, err := ctx.App(appName)
	if err != nil {
		return err
	}
	h.app = app.(*App)
	if err := h.check(h.app); err != nil {
		return err
	}
	options, err := setOptions(h)
	if err != nil {
		return err
	}
	listeners := ""
	if h.server, _ = ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server); h.server != nil {
		listeners = strings.Join(h.server.Listen, " ")
	}
	if h.site, err = h.newSite(h.app.state.history.For(listeners)); err != nil {
		return err
	}
	h.policy = h.newPolicy()
	if err := h.provisionChallenge(); err != nil {
		return err
	}
	if len(h.ExemptRaw) > 0 {
		if h.policy.Exempt, err = h.loadExemptions(ctx); err != nil {
			return fmt.Errorf("exempt: %w", err)
		}
	}
	h.directive = &routes.Directive{Handler: h, Server: h.server, Options: options, Site: h.site, Policy: h.policy}
	h.app.routes.Add(h.directive)
	h.app.handlers = append(h.app.handlers, h)
	return nil
}

// setOptions returns the names of the options that h has.
func setOptions(h *Handler) ([]string, error) {
	var options map[string]json.RawMessage
	data, err := json.Marshal(h)
	if err == nil {
		err = json.Unmarshal(data, &options)
	}
	return slices.Sorted(maps.Keys(options)), err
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

func (h *Handler) newSite(past *site.Past) (s *site.Site, err error) {
	additions := &compose.Additions{Catalogue: h.app.catalogue, Disallow: h.selectAll(h.Disallow), Traps: h.Traps, Grants: h.grants(), Signals: h.Signals, Shared: h.app.shared}
	for _, name := range h.WildcardBinds {
		additions.WildcardBinds = append(additions.WildcardBinds, bots.Category(name))
	}
	for _, name := range h.Presets {
		p, _ := preset.Get(name) // it has been checked
		additions.Presets = append(additions.Presets, p)
	}
	for _, location := range h.Include {
		if err := additions.Include(expand(location), &h.app.state.lists); err != nil {
			return nil, fmt.Errorf("include: %w", err)
		}
	}
	switch {
	case h.File != "":
		s, err = site.NewFile(expand(h.File), additions, past)
	case h.Text != nil:
		s, err = site.NewText(*h.Text, additions, past)
	default:
		refresh := cmp.Or(time.Duration(h.Refresh), defaultRefresh)
		s = site.NewOwn(site.Own{Files: h.app.state.files, Refresh: refresh, Log: h.app.log, Prepare: h.app.routes.PrepareFetch}, additions, past)
	}
	if err != nil {
		return nil, fmt.Errorf("loading robots.txt: %w", err)
	}
	return s, nil
}

func (h *Handler) newPolicy() *enforce.Policy {
	p := enforce.NewPolicy(h.site, h.app.budgets)
	p.Advisor, p.Verifier, p.Ledger = h.app.advisor, h.app.verifier, &h.app.state.ledger
	p.Unmasker = p.Verifier.Unmasker(h.selectAll(h.Unmask))
	p.Strict, p.BlockImpostors, p.Report = h.Strict, h.Impostors == impostorsBlock, h.Mode == modeReport
	if p.Signals = h.Signals; h.Zone != "" {
		p.Zone = zonePrefix + h.Zone
	}
	if h.Grace != nil {
		p.Grace = time.Duration(*h.Grace)
	}
	if d := h.CrawlDelay; d != nil {
		p.Burst, p.MaxDelay = cmp.Or(d.Burst, p.Burst), cmp.Or(time.Duration(d.Max), p.MaxDelay)
		p.DefaultDelay, p.ReportDelay = time.Duration(d.Default), d.Mode == modeReport
	}
	if len(h.Traps) > 0 {
		p.Traps = enforce.NewTraps(h.Traps, h.app.state.bans, cmp.Or(time.Duration(h.BanFor), defaultBanFor), h.app.announceBan)
	}
	p.WildcardBinds, p.ExemptCategories, p.ExemptBots = map[bots.Category]bool{}, map[bots.Category]bool{}, map[*bots.Bot]bool{}
	for _, name := range h.WildcardBinds {
		p.WildcardBinds[bots.Category(name)] = true
	}
	for _, name := range h.ExemptBots {
		if category, err := bots.ParseCategory(strings.ToLower(name)); err == nil {
			p.ExemptCategories[category] = true
		} else {
			p.ExemptBots[h.app.catalogue.Lookup(name)] = true
		}
	}
	return p
}

func (h *Handler) loadExemptions(ctx caddy.Context) (func(*http.Request) bool, error) {
	loaded, err := ctx.LoadModule(h, "ExemptRaw")
	if err != nil {
		return nil, err
	}
	var sets caddyhttp.MatcherSets
	if err := sets.FromInterface(loaded); err != nil {
		return nil, err
	}
	return func(r *http.Request) bool {
		match, err := sets.AnyMatchWithError(r)
		if err != nil {
			h.app.warnOfMatcher(err)
		}
		return match || err != nil // when unsure, let it through
	}, nil
}

// expand fills in the global placeholders, such as {env.NAME}, in an option.
func expand(option string) string { return caddy.NewReplacer().ReplaceKnown(option, "") }

// provisionChallenge sets up the page, which bans use too, and the challenge if
// there is one.
func (h *Handler) provisionChallenge() error {
	h.page = page.BuiltIn()
	c := h.Challenge
	if c == nil {
		return nil
	}
	if c.Page != "" {
		path := expand(c.Page)
		file, err := source.OpenFile(path, page.MaxSize, func(text string) (*page.Template, error) { return page.Parse(path, text) })
		if err != nil {
			return fmt.Errorf("challenge: page: %w", err)
		}
		h.page = file.Copy().Value
	}
	except := slices.Clone(c.Except)
	for _, p := range h.site.Additions().Presets {
		except = append(except, p.Except...)
	}
	h.policy.Challenge = &challenge.Guard{
		After: *cmp.Or(c.After, new(challenge.DefaultAfter)), PassFor: cmp.Or(time.Duration(c.PassFor), challenge.DefaultPassFor),
		Except: robots.Parse(robots.Parse("").DisallowEverywhere(except)).Wildcard(), Report: c.Mode == modeReport,
		Keys: h.app.keys, State: h.app.state.challenges, Past: h.site.Past(),
	}
	return nil
}

func (h *Handler) grants() (grants []compose.Grant) {
	for _, f := range h.For {
		g := compose.Grant{Wildcard: slices.Contains(f.Bots, "*"), Bots: h.selectAll(f.names()), Delay: time.Duration(f.CrawlDelay)}
		// Allow comes first, for the simple crawlers that stop at the first match.
		for _, pattern := range f.Allow {
			g.Rules = append(g.Rules, robots.Rule{Allow: true, Value: pattern})
		}
		for _, pattern := range f.Disallow {
			g.Rules = append(g.Rules, robots.Rule{Value: pattern})
		}
		grants = append(grants, g)
	}
	return grants
}
