package caddyrobots

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"
	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/redis"
	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/routes"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/ratelimit"
)

const appName = "robots"

func init() { caddy.RegisterModule(App{}) }

// App holds what all robots handlers share. It need not be configured.
type App struct {
	// The URL of a Redis or Valkey server, or of a Sentinel or Cluster, through which instances share budgets
	// and bans, such as `rediss://:{env.PASSWORD}@host:6379/0`. While it is down,
	// each instance goes on by itself. Default: this process's memory.
	Redis string `json:"redis,omitempty"`

	// The key that signs the challenge's passes, such as `{env.ROBOTS_SECRET}`.
	// Default: a random key that is kept in Caddy's storage, and shared through Redis.
	Secret string `json:"secret,omitempty"`

	// How bots' claims are verified. Default: by their operators' methods.
	Verify *Verify `json:"verify,omitempty"`

	// Additions and corrections to the catalogue of bots.
	Bots []Bot `json:"bots,omitempty"`

	ctx       caddy.Context
	log       *zap.Logger
	env       source.Env
	events    *caddyevents.App
	catalogue *bots.Catalogue
	verifier  *verify.Verifier
	advisor   *enforce.Advisor
	keys      *challenge.Keyring
	budgets   ratelimit.Store
	redis     *redis.Store
	redisKey  redisKey
	state     *state
	handlers  []*Handler
	shared    *compose.Shared
	polls     int // so far
	routes    *routes.Map

	inherited     map[string]site.Legacy // by the key of the handler that left it
	warnOfMatcher func(error)
	predecessor   weak.Pointer[App] // weak, or each config would keep all before it alive
	stopped       *atomic.Bool
	stop          func()
}

// CaddyModule returns the Caddy module information.
func (App) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: appName, New: func() caddy.Module { return new(App) }}
}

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
	a.advisor, a.routes, a.shared = enforce.NewAdvisor(a.log), routes.NewMap(ctx), new(compose.Shared)
	a.stopped = new(atomic.Bool)
	var warned sync.Once
	a.warnOfMatcher = func(err error) {
		warned.Do(func() { a.log.Warn("an exempt matcher failed, so the request passes", zap.Error(err)) })
	}
	if err := a.acquire(); err != nil {
		return err
	}
	a.env = source.Env{Context: a.state.ctx, Storage: ctx.Storage(), Log: a.log}
	if err := errors.Join(a.loadVerifier(), a.loadKeys()); err != nil {
		return err
	}
	a.inherit()
	return ctx.GetMetricsRegistry().Register(report.Collector{Read: a.figures})
}

func (a *App) loadCatalogue() error {
	a.catalogue = bots.Default()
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

// Cleanup gives back the references that Provision took, which may be none: it
// also runs when Provision has failed. Old requests may still be using the app.
func (a *App) Cleanup() error {
	var redisErr, stateErr error
	if a.redis != nil {
		_, redisErr = pool.Delete(a.redisKey)
	}
	if a.state != nil {
		_, stateErr = pool.Delete(stateKey{})
	}
	return errors.Join(redisErr, stateErr)
}

// Routes returns the config's directives, for the commands.
func (a *App) Routes() *routes.Map { return a.routes }

// activeApp returns the app of the running config, or nil.
func activeApp() *App {
	app, _ := caddy.ActiveContext().AppIfConfigured(appName)
	active, _ := app.(*App)
	return active
}

// Interface guards.
var (
	_ caddy.App          = (*App)(nil)
	_ caddy.Provisioner  = (*App)(nil)
	_ caddy.CleanerUpper = (*App)(nil)
)

// loadKeys chooses the keys that sign passes.
func (a *App) loadKeys() error {
	const shortSecret = 16
	a.keys = a.state.keys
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

func (a *App) loadVerifier() error {
	var options Verify
	if a.Verify != nil {
		options = *a.Verify
	}
	if options.Off {
		return nil
	}
	a.verifier = verify.New(a.catalogue, a.state.verified, a.env, expand(options.Resolver))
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
