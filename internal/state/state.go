// Package state holds the tables that outlive a config, and keeps them in Caddy's storage.
//
// Each fact is in one table of the process, under a key that no reload changes, such as a
// host or a zone. A config only looks facts up, so one that is rejected has nothing to undo.
//
// # Keys in the storage
//
//	robots/v2/state/<time>-<process>-news.json.gz   a process's bans, and its own counts
//	robots/v2/state/<time>-<process>-rules.json.gz  its sites' tables, and other processes' counts
//	robots/v1/state/<random>.json.gz                a record of version 1, which is only read
//	robots/v1/lists/<SHA-256 of the URL>.json       the last good copy of a list; see package source
//	robots/v1/keys.json                             the keys that sign passes; see package challenge
//
// The number in a key is the version of its format. Package record says how records are written,
// merged and deleted.
package state

import (
	"context"
	"crypto/rand"
	"time"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/stats"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/internal/visit"
	"github.com/caddyrobots/caddy-robots/ratelimit"
)

// A Config is what the state borrows from the config that runs.
type Config struct {
	Sites   *site.Set
	Storage source.Storage // see [source.WithTimeout]
	Log     *zap.Logger
}

// State is all that a process has learnt. No option shapes it, and it is safe for concurrent use.
type State struct {
	// Context is for fetches and lookups, which a reload must not end.
	Context context.Context

	Budgets    *ratelimit.Memory
	Bans       *bans.Bans
	Sites      *site.Tables
	Lists      compose.Lists
	Challenges *challenge.State
	Keys       *challenge.Keyring // unless the config has a secret
	Verified   *verify.Cache
	Visits     *visit.Table
	Gates      gate.Table
	Ledger     stats.Ledger // of this process alone
	Problems   problem.Table

	cancel  context.CancelFunc
	running func() *Config
	runs    runs
	records records
}

// New returns an empty state, which does nothing until Start. From then on it calls running
// for the config that runs.
func New(running func() *Config) *State {
	ctx, cancel := context.WithCancel(context.Background())
	s := &State{
		Context: ctx, cancel: cancel, running: running,
		Budgets: ratelimit.NewMemory(), Bans: bans.New(), Sites: site.NewTables(ctx), Verified: verify.NewCache(),
		Challenges: challenge.NewState(), Keys: challenge.NewKeyring(), Visits: visit.NewTable(),
	}
	s.runs = runs{self: rand.Text(), started: time.Now(), byProcess: make(map[string]*run)}
	s.Sites.Restoring.Store(true)
	r := &s.records
	r.saveDue, r.mergeDue, r.saving = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{}, 1)
	r.news.Name, r.rules.Name = s.runs.self+"-news", s.runs.self+"-rules"
	return s
}
