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

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/ratelimit"
	"github.com/caddyrobots/caddy-robots/ratelimit/redis"
	"github.com/caddyrobots/caddy-robots/verify"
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
	shared    *site.Shared
	polls     int        // so far
	placed    *sync.Once // see place.go

	inherited     map[string]site.Legacy // by the key of the handler that left it
	warnOfMatcher func(error)
	predecessor   weak.Pointer[App] // weak, or each config would keep all before it alive
	stopped       *atomic.Bool
	stop          func()
}

// Bot adds a bot to the catalogue, or corrects the one of that name.
type Bot struct {
	// The name that it sends in its User-Agent.
	Name string `json:"name"`

	// Its category, which decides whether the `*` group binds it.
	Category string `json:"category"`

	// The robots.txt names that it obeys, in order. Default: as in the
	// catalogue, or else its name.
	Tokens []string `json:"tokens,omitempty"`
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
	a.advisor, a.placed, a.shared = enforce.NewAdvisor(a.log), new(sync.Once), new(site.Shared)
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
	return ctx.GetMetricsRegistry().Register(collector{a})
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
