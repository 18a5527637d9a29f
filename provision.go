package caddyrobots

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/page"
	"github.com/caddyrobots/caddy-robots/internal/preset"
	"github.com/caddyrobots/caddy-robots/internal/redis"
	"github.com/caddyrobots/caddy-robots/internal/routes"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/state"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/robots"
)

// zonePrefix keeps a zone's name apart from any host's.
const zonePrefix = "zone:"

// Provision sets up the app. It opens no connection and writes nothing.
func (a *App) Provision(ctx caddy.Context) error {
	if err := errors.Join(a.loadCatalogue(), a.checkVerify()); err != nil {
		return err
	}
	events, err := ctx.App("events")
	if err != nil {
		return err
	}
	a.ctx, a.log, a.events = ctx, ctx.Logger(), events.(*caddyevents.App)
	a.config = state.Config{Storage: source.WithTimeout(ctx.Storage()), Log: a.log}
	a.advisor = enforce.NewAdvisor(a.log)
	var warned sync.Once
	a.warnOfMatcher = func(err error) {
		warned.Do(func() { a.log.Warn("an exempt matcher failed, so the request passes", zap.Error(err)) })
	}
	if err := a.acquire(); err != nil {
		return err
	}
	if before := runningApp(); before != nil {
		before.config.Sites.Remember(time.Now())
	}
	a.routes, a.shared = routes.NewMap(ctx, a.state.Sites), compose.NewShared(&a.state.Lists)
	a.env = source.Env{Context: a.state.Context, Storage: a.config.Storage, Log: a.log}
	return errors.Join(a.loadVerifier(), a.loadKeys(), registerMetrics(ctx),
		a.events.On("started", onEvent(a.run)), a.events.On("stopping", onEvent(a.stopping)))
}

// acquire takes references to what outlives a reload. That borrows the log of whichever config
// runs, since only a config's own reaches a log which includes "robots".
func (a *App) acquire() error {
	held, _, err := pool.LoadOrNew(stateKey{}, func() (caddy.Destructor, error) {
		return pooled[*state.State]{state.New(func() *state.Config { return &running.Load().config })}, nil
	})
	if err != nil {
		return err
	}
	a.state = held.(pooled[*state.State]).value
	if a.Redis == "" {
		return nil
	}
	key := redisKey{expandURL(a.Redis)}
	held, _, err = pool.LoadOrNew(key, func() (caddy.Destructor, error) {
		store, err := redis.New(key.url, a.state.Budgets, func() *zap.Logger { return running.Load().log })
		return pooled[*redis.Store]{store}, err
	})
	if err != nil {
		return fmt.Errorf("redis: %w", err)
	}
	a.redis, a.redisKey = held.(pooled[*redis.Store]).value, key
	return nil
}

func (a *App) loadCatalogue() error {
	a.catalogue, a.Verify = bots.Default(), cmp.Or(a.Verify, new(Verify))
	for _, b := range a.Bots {
		if err := a.addBot(b); err != nil {
			return err
		}
	}
	return nil
}

func (a *App) addBot(b Bot) error {
	category, err := bots.ParseCategory(b.Category)
	if err != nil {
		return fmt.Errorf("bot %s: %w", b.Name, err)
	}
	catalogue, err := a.catalogue.With(b.Name, category, b.Tokens)
	if err != nil {
		return fmt.Errorf("bot: %w", err)
	}
	a.catalogue = catalogue
	return nil
}

func (a *App) loadVerifier() error {
	options := a.Verify
	if options.Off {
		return nil
	}
	a.verifier = verify.New(a.catalogue, a.state.Verified, a.env, expand(options.Resolver))
	for _, s := range options.Signers {
		if err := a.verifier.SetSigner(a.catalogue.Lookup(s.Bot), expand(s.URL), expand(s.Keys)); err != nil {
			return fmt.Errorf("signer %s: %w", s.Bot, err)
		}
	}
	for name := range options.Ranges {
		b := a.catalogue.Lookup(name)
		locations := a.rangesOf(b)
		for i := range locations {
			locations[i] = expand(locations[i])
		}
		if err := a.verifier.SetRanges(b, locations); err != nil {
			return fmt.Errorf("ranges %s: %w", name, err)
		}
	}
	return nil
}

// loadKeys chooses the keys that sign passes.
func (a *App) loadKeys() error {
	const shortSecret = 16
	a.keys = a.state.Keys
	if a.Secret == "" {
		return nil
	}
	secret := expand(a.Secret)
	if secret == "" {
		return errors.New("secret is empty once its placeholder is filled in")
	}
	if len(secret) < shortSecret {
		a.log.Warn("the secret is short enough to be guessed", zap.String("fix", "use 32 or more random characters"))
	}
	a.keys = challenge.FixedKeyring(secret)
	return nil
}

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
	h.directive = routes.Directive{Handler: h, Policy: h.newPolicy()}
	d := &h.directive
	d.Server, _ = ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if d.Options, err = setOptions(h); err != nil {
		return err
	}
	if d.Source, err = h.newSource(); err != nil {
		return err
	}
	if len(d.Options) > 0 || !d.Source.IsOwn() {
		d.Source.Mode = h.describeMode()
	}
	if err := h.provisionChallenge(); err != nil {
		return err
	}
	if len(h.ExemptRaw) > 0 {
		if d.Policy.Exempt, err = h.loadExemptions(ctx); err != nil {
			return fmt.Errorf("exempt: %w", err)
		}
	}
	h.app.routes.Add(d)
	h.app.hasTraps = h.app.hasTraps || len(h.Traps) > 0
	return nil
}

func (h *Handler) newSource() (s *site.Source, err error) {
	additions := &compose.Additions{Catalogue: h.app.catalogue, Disallow: h.selectAll(h.Disallow), Traps: h.Traps, Grants: h.grants(), Signals: h.Signals, Shared: h.app.shared}
	for _, name := range h.WildcardBinds {
		additions.WildcardBinds = append(additions.WildcardBinds, bots.Category(name))
	}
	for _, name := range h.Presets {
		p, _ := preset.Get(name) // it has been checked
		additions.Presets = append(additions.Presets, p)
	}
	for _, location := range h.Include {
		if err := additions.Include(expand(location)); err != nil {
			return nil, fmt.Errorf("include: %w", err)
		}
	}
	switch {
	case h.File != "":
		s, err = site.FromFile(expand(h.File), additions)
	case h.Text != nil:
		s, err = site.FromText(*h.Text, additions)
	default:
		refresh := cmp.Or(time.Duration(h.Refresh), defaultRefresh)
		s = site.FromHosts(site.Own{Refresh: refresh, Log: h.app.log, Addr: routes.ClientAddr, Prepare: h.app.routes.PrepareFetch}, additions)
	}
	if err != nil {
		return nil, fmt.Errorf("loading robots.txt: %w", err)
	}
	return s, nil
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

func (h *Handler) newPolicy() *enforce.Policy {
	p := enforce.NewPolicy(nil, h.app.state.Budgets) // it gets its site once its place is known
	if h.app.redis != nil {
		p.Budgets = h.app.redis
	}
	p.Advisor, p.Verifier, p.Ledger = h.app.advisor, h.app.verifier, &h.app.state.Ledger
	p.Locate, p.Unmasker = h.peer, p.Verifier.Unmasker(h.selectAll(h.Unmask))
	p.Strict, p.BlockImpostors, p.Report = h.Strict, h.Impostors == impostorsBlock, h.Mode == modeReport
	p.Signals = h.Signals
	if h.Zone != "" {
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
		p.Traps = enforce.NewTraps(h.Traps, h.app.state.Bans, cmp.Or(time.Duration(h.BanFor), defaultBanFor), h.app.announceBan)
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
	for _, p := range h.directive.Source.Additions.Presets {
		except = append(except, p.Except...)
	}
	h.directive.Policy.Challenge = &challenge.Guard{
		After: *cmp.Or(c.After, new(challenge.DefaultAfter)), PassFor: cmp.Or(time.Duration(c.PassFor), challenge.DefaultPassFor),
		Except: robots.Parse(robots.Parse("").DisallowEverywhere(except)).Wildcard(), Report: c.Mode == modeReport,
		Keys: h.app.keys, State: h.app.state.Challenges,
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

// expandURL is expand, but escapes what it fills in as a user or password.
func expandURL(rawURL string) string {
	at := strings.LastIndexByte(rawURL, '@') + 1
	credentials, _ := caddy.NewReplacer().ReplaceFunc(rawURL[:at], func(_ string, value any) (any, error) {
		return strings.ReplaceAll(url.QueryEscape(caddy.ToString(value)), "+", "%20"), nil
	})
	return credentials + expand(rawURL[at:])
}
