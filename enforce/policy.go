// Package enforce decides what happens to a request, given a site's robots.txt.
//
// [Policy.Decide] is the one decision function. Its steps stand in order in
// decide.go, and most have a file of their own. What decisions leave behind, such as
// bans, budgets and counts, is kept by other packages.
package enforce

import (
	"net/http"
	"net/netip"
	"time"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/cache"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/stats"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/internal/visit"
	"github.com/caddyrobots/caddy-robots/ratelimit"
)

// A Policy is how one handler treats bots. Once it is in use it must not be
// changed, and is safe for concurrent use.
type Policy struct {
	Rules     *site.Site
	Budgets   ratelimit.Store
	Verifier  *verify.Verifier // nil leaves every claim unchecked
	Unmasker  *verify.Unmasker // may be nil
	Traps     *Traps           // may be nil
	Challenge *challenge.Guard // may be nil
	Visits    *visit.Table     // may be nil
	Advisor   *Advisor
	Ledger    *stats.Ledger // may be nil

	// Locate says where a live request came from. Most are decided without asking.
	Locate func(*http.Request) verify.Peer
	// Addr returns only its address, which costs less. It may be nil.
	Addr func(*http.Request) netip.Addr

	// Exempt reports whether the owner exempts a request. It may be nil.
	Exempt func(*http.Request) bool
	// SparesButton reports whether the owner exempts a person's request from the button. It may be nil.
	SparesButton func(*http.Request) bool

	ExemptBots       map[*bots.Bot]bool
	ExemptCategories map[bots.Category]bool
	WildcardBinds    map[bots.Category]bool

	Burst        int
	DefaultDelay time.Duration
	MaxDelay     time.Duration

	Strict         bool // no leeway for search engines
	Grace          time.Duration
	BlockImpostors bool
	Signals        bool // enforce usage preferences

	// Zone, unless it is empty, stands for the site in budgets and bans.
	Zone string

	HasGate bool // people_first is on; it needs Visits

	Report      bool // refuse nothing
	ReportDelay bool // throttle nothing

	// assets says of some paths with no extension whether they last answered with an asset.
	assets *cache.Locked[uint64, bool]
}

// NewPolicy returns a policy with every option at its default.
func NewPolicy(rules *site.Site, budgets ratelimit.Store) *Policy {
	return &Policy{Rules: rules, Budgets: budgets, Locate: nowhere, Advisor: NewAdvisor(zap.NewNop()), Burst: 1, MaxDelay: 24 * time.Hour, Grace: 24 * time.Hour, assets: cache.NewLocked[uint64, bool](maxAssets, 0)}
}

func nowhere(*http.Request) verify.Peer { return verify.Peer{} }
