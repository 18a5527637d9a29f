package caddyrobots

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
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
	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/internal/page"
	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/internal/redis"
	"github.com/caddyrobots/caddy-robots/internal/routes"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/state"
	"github.com/caddyrobots/caddy-robots/internal/verify"
)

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
	a.routes, a.shared = routes.NewMap(ctx, a.state.Sites, a.newEnforcer), compose.NewShared(&a.state.Lists)
	a.gates = make(map[*gate.Gate]int)
	a.env = source.Env{Context: a.state.Context, Storage: a.config.Storage, Log: a.log}
	err = errors.Join(a.loadVerifier(), a.loadKeys(), registerMetrics(ctx),
		a.events.On("started", onEvent(a.run)), a.events.On("stopping", onEvent(a.stopping)))
	if err != nil {
		return err
	}
	return a.routes.Validate() // last, since it may provision the handlers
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
		if err := a.verifier.SetSigner(a.catalogue.Lookup(s.Bot), locate(s.URL), locate(s.Keys)); err != nil {
			return fmt.Errorf("signer %s: %w", s.Bot, whereWritten(s.Keys, err))
		}
	}
	for name := range options.Ranges {
		b := a.catalogue.Lookup(name)
		var locations []source.Location
		for _, written := range a.rangesOf(b) {
			locations = append(locations, locate(written))
		}
		if err := a.verifier.SetRanges(b, locations); err != nil {
			return fmt.Errorf("ranges %s: %w", name, whereWritten("ranges "+name, err))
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
		return whereWritten("secret", errors.New("secret is empty once its placeholder is filled in"))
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
	d := h.Directive()
	if err := cmp.Or(h.loadRules(), h.loadPage(), h.loadExemptions(ctx)); err != nil {
		return err
	}
	h.warnOfUnverifiable()
	d.Exempt = slices.Concat(h.exempt, cmp.Or(h.Challenge, new(Challenge)).exempt)
	d.Server, _ = ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	h.app.routes.Add(d)
	return nil
}

// Directive implements [routes.Handler].
func (h *Handler) Directive() *routes.Directive {
	if h.directive == nil {
		h.directive = &routes.Directive{
			Handler: h, HasOptions: asKey(h) != "", Mode: h.Mode, ExemptRaw: slices.Concat(h.ExemptRaw, cmp.Or(h.Challenge, new(Challenge)).ExemptRaw),
			Zone: h.Zone, HasGate: h.PeopleFirst != nil, Slots: cmp.Or(h.PeopleFirst, new(PeopleFirst)).Slots,
			Source: asKey(&Handler{File: h.File, Text: h.Text}),
			Lines:  asKey(&Handler{Disallow: h.Disallow, Presets: h.Presets, For: h.For, Include: h.Include, Traps: h.Traps}),
		}
	}
	return h.directive
}

// asKey returns a text that is equal for equal options, and empty for none.
func asKey(options *Handler) string {
	data, _ := json.Marshal(options) // it was JSON before
	return strings.TrimSuffix(string(data), "{}")
}

func (h *Handler) loadRules() (err error) {
	if h.File != "" {
		h.file, err = site.OpenFile(locate(h.File))
		err = whereWritten(h.File, err)
	} else if h.Text != nil {
		h.text, err = site.Compile(*h.Text)
	}
	if err != nil {
		return fmt.Errorf("loading robots.txt: %w", err)
	}
	for _, location := range h.Include {
		list, err := h.app.shared.Open(locate(location))
		if err != nil {
			return fmt.Errorf("include: %w", whereWritten(location, err))
		}
		h.lists = append(h.lists, list)
	}
	return nil
}

func (h *Handler) loadPage() error {
	if h.Challenge == nil || h.Challenge.Page == "" {
		return nil
	}
	path := locate(h.Challenge.Page)
	file, err := source.OpenFile(path, page.MaxSize, func(text string) (*page.Template, error) { return page.Parse(path.Filled, text) })
	if err != nil {
		return fmt.Errorf("challenge: page: %w", whereWritten(h.Challenge.Page, err))
	}
	h.page = file.Copy().Value
	return nil
}

// warnOfUnverifiable reports the for blocks that say verified, and so open nothing to anyone.
func (h *Handler) warnOfUnverifiable() {
	for _, f := range h.For {
		isForAny := slices.Contains(f.Bots, "*") && h.app.verifier != nil
		if f.Verified && !isForAny && !slices.ContainsFunc(h.selectAll(f.names()), h.app.verifier.CanVerify) {
			names := strings.Join(f.Bots, " ")
			h.app.warnOf(problem.Problem{
				Kind: problem.DeadExemption, Subject: names, Fix: "leave verification on, and give the bot ranges or a signer in the verify block of the global robots block",
				Problem: fmt.Sprintf(`the block "for %s" says verified, but there is no way to verify its bots, so its lines open nothing`, names),
			})
		}
	}
}

// warnOf logs a problem of the config that is being loaded, and keeps it for the status. Many sites may import the same one.
func (a *App) warnOf(p problem.Problem) {
	p.LoggedByFinder = true
	if !slices.Contains(a.problems, p) {
		a.problems = append(a.problems, p)
		p.Warn(a.log)
	}
}

// expand fills in the global placeholders, such as {env.NAME}, in an option.
func expand(option string) string { return caddy.NewReplacer().ReplaceKnown(option, "") }

func locate(option string) source.Location {
	return source.Location{Written: option, Filled: expand(option)}
}

var (
	escapedParts = regexp.MustCompile(`//[^?]*@|=[^&]*`) // a URL's credentials, and the values in its query
	placeholder  = regexp.MustCompile(`\{[^{}]*\}`)
)

// expandURL is expand, but escapes what it fills in as a user, a password or an option's value.
func expandURL(rawURL string) string {
	escape := func(name string) string { return strings.ReplaceAll(url.QueryEscape(expand(name)), "+", "%20") }
	return expand(escapedParts.ReplaceAllStringFunc(rawURL, func(part string) string { return placeholder.ReplaceAllStringFunc(part, escape) }))
}
