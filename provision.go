package caddyrobots

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/preset"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
)

const (
	defaultRefresh = time.Minute
	defaultBanFor  = time.Hour
	modeEnforce    = "enforce"
	modeReport     = "report"
	impostorsBlock = "block"
)

// zonePrefix keeps a zone's name apart from any host's.
const zonePrefix = "zone:"

var zoneName = regexp.MustCompile(`^[\w.-]{0,64}$`)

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
	if h.options, err = setOptions(h); err != nil {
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

// check reports the first option that is wrong. The Caddyfile calls it after
// each line, so that its error has that line. Names are checked against app's
// catalogue, unless app is nil.
func (h *Handler) check(app *App) error {
	delay := cmp.Or(h.CrawlDelay, new(CrawlDelay))
	switch {
	case h.File != "" && h.Text != nil:
		return errors.New("file and text are two sources of rules; keep one")
	case h.Impostors != "" && h.Impostors != impostorsBlock:
		return fmt.Errorf(`impostors must be "block", not %q`, h.Impostors)
	case min(h.Refresh, h.BanFor, delay.Default, delay.Max, *cmp.Or(h.Grace, new(caddy.Duration))) < 0:
		return errors.New("a duration cannot be negative")
	case !zoneName.MatchString(h.Zone):
		return fmt.Errorf("zone %q must be a name of up to 64 letters, digits, dots, hyphens or underscores", h.Zone)
	case delay.Burst < 0:
		return errors.New("burst must be at least 1")
	}
	if err := cmp.Or(checkMode(h.Mode), checkMode(delay.Mode), cmp.Or(h.Challenge, new(Challenge)).check()); err != nil {
		return err
	}
	for _, f := range h.For {
		if err := cmp.Or(f, new(For)).check(); err != nil {
			return err
		}
	}
	for _, name := range h.Presets {
		if _, err := preset.Get(name); err != nil {
			return fmt.Errorf("preset: %w", err)
		}
	}
	for _, path := range h.Traps {
		if err := enforce.CheckTrap(path); err != nil {
			return err
		}
	}
	for _, location := range h.Include {
		if source.IsURL(location) && !strings.Contains(location, "{") {
			if err := source.CheckURL(location); err != nil {
				return fmt.Errorf("include: %w", err)
			}
		}
	}
	for _, name := range h.WildcardBinds {
		if category, err := bots.ParseCategory(name); err != nil {
			return fmt.Errorf("wildcard_binds: %w", err)
		} else if category == bots.Browser {
			return errors.New("wildcard_binds: nothing binds people's browsers")
		}
	}
	if app == nil {
		return nil
	}
	return h.checkNames(app)
}

func checkMode(mode string) error {
	if mode != "" && mode != modeEnforce && mode != modeReport {
		return fmt.Errorf(`mode must be "enforce" or "report", not %q`, mode)
	}
	return nil
}

func (h *Handler) checkNames(app *App) error {
	var granted []string
	for _, f := range h.For {
		granted = append(granted, f.names()...)
	}
	for option, names := range map[string][]string{"for": granted, "disallow": h.Disallow, "exempt_bots": h.ExemptBots, "unmask": h.Unmask} {
		for _, name := range names {
			selected, err := app.catalogue.Select(name)
			switch {
			case err != nil && option == "disallow" && strings.ContainsAny(name, "/*"):
				return fmt.Errorf("disallow takes categories and bots; to close a path, write: for * { disallow %s }", name)
			case err != nil:
				return fmt.Errorf("%s: %w", option, err)
			case (option == "disallow" || option == "for") && len(selected) > 0 && selected[0].Category == bots.Browser:
				return fmt.Errorf("%s %s: nothing binds people's browsers", option, name)
			case option == "unmask" && !app.canUnmask(selected):
				return fmt.Errorf("unmask %s: no address list is known for it; leave verification on, and give one with verify's ranges", name)
			}
		}
	}
	return nil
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
	additions := &site.Additions{Catalogue: h.app.catalogue, Disallow: h.selectAll(h.Disallow), Traps: h.Traps, Grants: h.grants(), Signals: h.Signals, Shared: h.app.shared}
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
		s = site.NewOwn(site.Own{Files: h.app.state.files, Refresh: refresh, Log: h.app.log, Prepare: h.app.prepareFetch}, additions, past)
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
