package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/audit"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/cache"
	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/internal/routes"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/source"
)

const appName = "robots"

// A replayConfig is a config that is provisioned but not started, for the audit command
// to try a log on.
type replayConfig struct {
	routes   *routes.Map
	ownFile  *snapshot.Rules // stands for each site's own file, unless it is nil
	policies *cache.Cache[replayKey, *enforce.Policy]
	warnings []string
	problems []problem.Problem
}

type replayKey struct {
	chain *routes.Chain
	host  string
}

// loadForReplay provisions a config in JSON. Nothing listens, logs or is stored, and
// the only requests are for included lists and for sites' own files.
func loadForReplay(data []byte, ownFile *snapshot.Rules) (audit.Config, error) {
	config, err := withoutSideEffects(data)
	if err != nil {
		return nil, err
	}
	ctx, err := caddy.ProvisionContext(config)
	if err != nil {
		return nil, err
	}
	loaded, _ := ctx.AppIfConfigured(appName)
	app, ok := loaded.(interface{ Routes() *routes.Map })
	if !ok || len(app.Routes().Chains()) == 0 {
		return nil, errors.New("it has no robots directive that is on and that requests reach")
	}
	c := &replayConfig{routes: app.Routes(), ownFile: ownFile, policies: cache.New[replayKey, *enforce.Policy](10_000, 0)}
	lists := c.routes.Chains()[0].Policy.Rules.Additions.Shared
	lists.Poll(source.Env{Context: ctx, Log: zap.NewNop()}, time.Now())
	for _, list := range lists.Health(true) {
		if !list.Up {
			c.warn("The list %s could not be fetched, so the replay lacks it: %s.", list.Source, list.Problem)
		}
	}
	return c, nil
}

// withoutSideEffects returns a config's routes, without its logs, certificates and admin endpoint.
func withoutSideEffects(data []byte) (*caddy.Config, error) {
	type object = map[string]json.RawMessage
	var config struct {
		Apps struct {
			HTTP   struct{ Servers map[string]object }
			Robots json.RawMessage
		}
	}
	if err := json.Unmarshal(data, &config); err != nil {
		return nil, err
	}
	for _, server := range config.Apps.HTTP.Servers {
		for _, key := range []string{"logs", "tls_connection_policies", "trusted_proxies", "strict_sni_host"} {
			delete(server, key)
		}
		server["automatic_https"] = json.RawMessage(`{"disable":true}`)
	}
	httpApp, err := json.Marshal(map[string]map[string]object{"servers": config.Apps.HTTP.Servers})
	apps := caddy.ModuleMap{"http": httpApp}
	if config.Apps.Robots != nil {
		apps[appName] = config.Apps.Robots
	}
	silent := &caddy.CustomLog{BaseLog: caddy.BaseLog{WriterRaw: json.RawMessage(`{"output":"discard"}`)}}
	return &caddy.Config{AppsRaw: apps, Logging: &caddy.Logging{Logs: map[string]*caddy.CustomLog{"default": silent}}}, err
}

func (c *replayConfig) warn(format string, args ...any) {
	const enough = 10
	if text := fmt.Sprintf(format, args...); len(c.warnings) < enough && !slices.Contains(c.warnings, text) {
		c.warnings = append(c.warnings, text)
	}
}

// Warnings implements [audit.Config].
func (c *replayConfig) Warnings() []string { return c.warnings }

// Problems implements [audit.Config].
func (c *replayConfig) Problems() []problem.Problem { return c.problems }

// Catalogue implements [audit.Config].
func (c *replayConfig) Catalogue() *bots.Catalogue {
	return c.routes.Chains()[0].Policy.Rules.Additions.Catalogue
}

// Route implements [audit.Config].
func (c *replayConfig) Route(r *http.Request) (*enforce.Policy, *http.Request) {
	all := c.routes.Sites().All()
	if r.Host == "" && !slices.ContainsFunc(all, func(s *site.Site) bool { return !slices.Equal(s.Names, all[0].Names) }) {
		r.Host = strings.ReplaceAll(all[0].Names[0], "*", "any")
	}
	if chain, sent := c.routes.Replay(r); chain != nil && chain.IsOff() {
		return nil, nil
	} else if chain != nil {
		return c.policy(chain, sent), sent
	}
	if r.Host == "" {
		c.warn("Some lines name no host, so no site of the config could judge them. Name one with --host.")
	} else if !slices.ContainsFunc(all, func(s *site.Site) bool { return s.Covers(r.Host) }) {
		c.warn("No robots directive handles %s, so its requests all pass.", r.Host)
	}
	return nil, nil
}

// policy returns a chain's policy with one host's rules, which checks no claim.
func (c *replayConfig) policy(chain *routes.Chain, r *http.Request) *enforce.Policy {
	key := replayKey{chain, strings.Clone(r.Host)}
	if p, ok := c.policies.Get(key); ok {
		return p
	}
	p := *chain.Policy
	rules, q := p.Rules, site.Query{Host: r.Host, HTTP: r, Now: time.Now(), Patience: site.Long, DryRun: true}
	if rules.IsOwn() && c.ownFile != nil {
		rules = site.Alone(c.ownFile, rules.Additions)
	}
	found := rules.Find(q)
	if found.Rules == nil || found.Provisional || found.Withheld {
		c.warn("The robots.txt of %s could not be had through this config, so only added lines were replayed. Give the file with --robots.", r.Host)
	}
	label := p.Rules.Label(r.Host)
	if isNew := !slices.ContainsFunc(c.problems, func(p problem.Problem) bool { return p.Site == label }); isNew && found.Owner != nil {
		c.problems = append(c.problems, audit.ProblemsOf(found.Owner, label, c.Catalogue())...)
	}
	public := rules.Public(q, found)
	if p.Rules.Unserved && rules != p.Rules {
		public = c.ownFile
	}
	p.Rules = site.Alone(cmp.Or(found.Rules, snapshot.Empty), nil)
	if found.Unverified != nil {
		p.Rules = site.Alone(found.Owner, rules.Additions) // which has that second file too
	}
	if public != found.Rules {
		publisher := site.Alone(public, nil)
		p.Rules.Publisher = func(*http.Request) *site.Site { return publisher }
	}
	p.Verifier, p.Unmasker, p.Ledger, p.Grace = nil, nil, nil, 0
	c.policies.Set(key, &p, 0)
	return &p
}
