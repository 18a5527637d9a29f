package caddyrobots

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"
	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/internal/redis"
	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/routes"
	"github.com/caddyrobots/caddy-robots/internal/safely"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/state"
	"github.com/caddyrobots/caddy-robots/internal/verify"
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
	redis     *redis.Store
	redisKey  redisKey
	state     *state.State
	routes    *routes.Map
	shared    *compose.Shared
	gates     map[*gate.Gate]int // with their numbers

	warnOfMatcher func(error)
	problems      []problem.Problem // that were found at load

	// These are set when the config begins to run.
	config   state.Config
	server   *report.Server
	stop     func()
	hasTraps bool
	nextLook time.Time // for problems
}

// running is the app of the config that runs, or that ran last. Caddy may reject a config until all of
// its apps have started, so only its "started" event sets this.
var running atomic.Pointer[App]

// runningApp returns the app of the config that runs, or nil if that has none.
func runningApp() *App {
	if a := running.Load(); a != nil && a.ctx.Err() == nil {
		return a
	}
	return nil
}

// pool holds what outlives a reload, for as long as any config refers to it.
var pool = caddy.NewUsagePool()

// The keys of pool.
type (
	stateKey struct{}
	redisKey struct{ url string }
)

// A pooled is a value in pool.
type pooled[T interface{ Close() }] struct{ value T }

// Destruct implements [caddy.Destructor].
func (p pooled[T]) Destruct() error {
	p.value.Close()
	return nil
}

// CaddyModule returns the Caddy module information.
func (App) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: appName, New: func() caddy.Module { return new(App) }}
}

// Routes returns the config's directives, for the commands.
func (a *App) Routes() *routes.Map { return a.routes }

// Start leaves the work to run, since Caddy may yet reject the config.
func (a *App) Start() error {
	written.Clear()
	return nil
}

// An onEvent is called for one of Caddy's own events.
type onEvent func()

// Handle implements [caddyevents.Handler].
func (f onEvent) Handle(_ context.Context, event caddy.Event) error {
	if event.Origin() == nil {
		f()
	}
	return nil
}

// run begins the background work of a config that Caddy has accepted. It waits for no network.
func (a *App) run() {
	now := time.Now()
	a.config.Sites = a.routes.Sites()
	hasChallenge := false
	for _, c := range a.routes.Chains() {
		a.hasTraps, hasChallenge = a.hasTraps || c.Policy.Traps != nil, hasChallenge || c.Policy.Challenge != nil
		if c.Policy.Unmasker != nil {
			c.Policy.Unmasker.Load(now)
		}
	}
	a.server = &report.Server{State: a.state, Sites: a.config.Sites, Lists: a.shared, Verifier: a.verifier, Redis: a.redis, HoldsBans: a.hasTraps || a.redis != nil, Catalogue: a.catalogue}
	off, misplaced := a.routes.Idle()
	a.server.Off, a.server.OfConfig = off, slices.Concat(misplaced, a.problems)
	if a.Secret == "" && hasChallenge {
		a.server.Keys = a.keys
	}
	a.poll(now, 0)
	a.takeCharge()

	ctx, cancel := context.WithCancel(a.ctx)
	var background sync.WaitGroup
	a.stop = func() {
		cancel()
		background.Wait()
	}
	keep := func(loop func()) {
		background.Go(func() { safely.Keep(ctx, func() *zap.Logger { return a.log }, loop) })
	}
	keep(func() {
		for turn, tick := 1, time.Tick(pollInterval); ; turn++ {
			select {
			case <-ctx.Done():
				return
			case now := <-tick:
				a.poll(now, turn)
				a.lookForProblems(now)
			}
		}
	})
	if a.server.Keys != nil {
		var share challenge.Share
		if a.redis != nil {
			share = a.redis.ShareKey
		}
		keep(func() { a.keys.Sync(ctx, a.config.Storage, share) })
	}
}

// takeCharge makes this the config that the process's tables work for.
func (a *App) takeCharge() {
	running.Store(a)
	a.announceOverloads(a.state.Gates.Keep(a.gates))
	if a.redis != nil {
		var merge func(bans.Ban) // nil leaves the stream of bans unread
		if table := a.state.Bans; a.hasTraps {
			merge = func(ban bans.Ban) { table.Merge(ban, time.Now()) }
		}
		a.redis.Start(merge)
	}
	a.state.Start()
}

// pollInterval lets an edit apply within two seconds: it must be seen twice.
const pollInterval = 400 * time.Millisecond

func (a *App) poll(now time.Time, turn int) {
	a.verifier.Renew(now)
	a.shared.Poll(a.env, now)
	a.announceCrawls(now)
	for g := range a.gates {
		a.announceOverloads(g.Poll())
	}
	// An edit that keeps a file's size and time shows only if the file is read. The sites
	// take turns at that, a few in each poll.
	sites := a.config.Sites.All()
	turns := 1 + len(sites)/16
	for i, s := range sites {
		s.Poll(a.log, now, (i+turn)%turns == 0)
	}
}

// stopping saves the state, unless another config has taken over.
func (a *App) stopping() {
	if running.Load() == a {
		a.state.Stop()
		a.server.Problems(time.Now()) // that last save may have failed
		a.announceProblems()
	}
}

// Stop ends the background work.
func (a *App) Stop() error {
	if a.stop != nil {
		a.stop()
	}
	return nil
}

// Cleanup gives back the references that Provision took, which may be none: it
// also runs when Provision has failed. Old requests may still be using the app.
func (a *App) Cleanup() error {
	written.Clear()
	// Caddy can fail even after "started", as on a bad remote admin endpoint. The config before goes on.
	active, _ := caddy.ActiveContext().AppIfConfigured(appName)
	if before, ok := active.(*App); ok && running.Load() == a {
		before.takeCharge()
	}
	var redisErr, stateErr error
	if a.redis != nil {
		_, redisErr = pool.Delete(a.redisKey)
	}
	if a.state != nil {
		_, stateErr = pool.Delete(stateKey{})
	}
	return errors.Join(redisErr, stateErr)
}

// changeBan bans an address or lifts its ban, on the owner's or the visitor's word.
func (a *App) changeBan(ban bans.Ban) {
	change, flipped := a.state.Bans.Change(ban, time.Now())
	if flipped || !change.Lifted {
		a.announceBan(change)
	}
}

// Interface guards.
var (
	_ caddy.App          = (*App)(nil)
	_ caddy.Provisioner  = (*App)(nil)
	_ caddy.CleanerUpper = (*App)(nil)
)
