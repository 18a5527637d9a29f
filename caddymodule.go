// Package caddyrobots is a Caddy module that serves a site's robots.txt and makes
// it binding: a known bot that requests a disallowed path gets 403, and one that
// outruns Crawl-delay gets 429. With the challenge option, the file also binds
// scrapers that pose as browsers. With people_first, the site stays up under a crawl of open pages.
//
// This package only adapts Caddy to package enforce, which decides.
package caddyrobots

import (
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/cli"
	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/internal/page"
	"github.com/caddyrobots/caddy-robots/internal/routes"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
)

func init() {
	caddy.RegisterModule(Handler{})
	cli.Register()
}

// Handler serves a site's robots.txt and enforces it on known bots. With neither
// File nor Text, it enforces whatever the site itself answers at /robots.txt.
//
// The handlers on one request's route act as one. Their lists add up, and of two
// single values the later wins.
//
// For a bot's request it sets the placeholders `{http.robots.bot}`, `category`,
// `identity`, `verdict`, `reason`, `rule`, `line` and `enforced`, and adds them
// to the access log. For a person's they are empty.
type Handler struct {
	// The path of the robots.txt to serve and enforce. An edit applies within two
	// seconds. It must exist at load; later its last good copy stays in force.
	File string `json:"file,omitempty"`

	// The robots.txt to serve and enforce, in place of a file.
	Text *string `json:"text,omitempty"`

	// How often the site's own robots.txt is fetched, at most. Default: 1m.
	Refresh caddy.Duration `json:"refresh,omitempty"`

	// Categories or bots to write "Disallow: /" for. A category leaves out the bots
	// that the owner's file names.
	Disallow []string `json:"disallow,omitempty"`

	// Applications whose costly pages are closed to crawlers. Each is a name, or an
	// object if it has options.
	Presets []Preset `json:"preset,omitempty"`

	// Lines that some bots get on top of those that they had.
	For []*For `json:"for,omitempty"`

	// Enforce Content-Signal and Content-Usage lines, and the group
	// `__usage_ai-training`, on AI crawlers. Search engines are never refused.
	Signals bool `json:"signals,omitempty"`

	// Handlers with the same zone share budgets and bans over all their hosts.
	// Default: each host has its own.
	Zone string `json:"zone,omitempty"`

	// Paths or URLs of lists in robots.txt form to append. A URL is renewed daily,
	// and closes nothing to search engines or link previewers.
	Include []string `json:"include,omitempty"`

	// "enforce", the default; "report": decide, log and count, but refuse nothing; or
	// "off": do nothing at all.
	Mode string `json:"mode,omitempty"`

	// Categories that the `*` group should bind too, on GET and HEAD. By default
	// it binds only crawlers, so that feeds, previews and tools keep working.
	WildcardBinds []string `json:"wildcard_binds,omitempty"`

	// Categories or bots that are never refused. The claim is not verified.
	ExemptBots []string `json:"exempt_bots,omitempty"`

	// Requests that match any of these sets are never refused.
	ExemptRaw caddyhttp.RawMatcherSets `json:"exempt,omitempty" caddy:"namespace=http.matchers"`

	// How Crawl-delay is enforced.
	CrawlDelay *CrawlDelay `json:"crawl_delay,omitempty"`

	// Give search engines no leeway. A mistake in robots.txt, or a Crawl-delay,
	// can then cost the site its ranking.
	Strict bool `json:"strict,omitempty"`

	// How long after a change a verified search engine is refused only what the
	// earlier rules disallowed too, and a new trap bans no named bot. Default: 24h.
	Grace *caddy.Duration `json:"grace,omitempty"`

	// "block" refuses a client that is shown not to be the bot it claims to be.
	// By default it gets that bot's rules.
	Impostors string `json:"impostors,omitempty"`

	// Categories or bots whose published addresses identify them, whatever
	// User-Agent they send.
	Unmask []string `json:"unmask,omitempty"`

	// Path prefixes that the served file disallows for all, and that get whoever
	// requests them banned.
	Traps []string `json:"trap,omitempty"`

	// How long a trap's ban lasts. Default: 1h.
	BanFor caddy.Duration `json:"ban_for,omitempty"`

	// Hold scrapers that pose as browsers to the Disallow lines of the `*` group.
	Challenge *Challenge `json:"challenge,omitempty"`

	// Keep the site up when the crawl is on pages that stay open.
	PeopleFirst *PeopleFirst `json:"people_first,omitempty"`

	// Text that refusals show, such as an e-mail address.
	Contact string `json:"contact,omitempty"`

	// Return a bot's refusal as an error, for the site's `handle_errors` routes.
	HandleErrors bool `json:"handle_errors,omitempty"`

	app       *App
	directive *routes.Directive

	// What the options name, loaded.
	file   *site.File
	text   *snapshot.Rules
	lists  []*compose.List
	exempt caddyhttp.MatcherSets
	page   *page.Template
}

// CaddyModule returns the Caddy module information.
func (Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.robots", New: func() caddy.Module { return new(Handler) }}
}

// ServeHTTP hands a request to the enforcer of all the directives on its route.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if e := h.app.routes.HandlerFor(h.directive, r); e != nil {
		return e.ServeHTTP(w, r, next)
	}
	replacerOf(r).Map(personPlaceholders) // those of an earlier decision come first
	return next.ServeHTTP(w, r)
}

// An enforcer acts for one chain of directives.
type enforcer struct {
	*Handler // their options, added up
	policy   *enforce.Policy
	server   *caddyhttp.Server // may be nil
	gate     *gate.Gate        // nil without people_first
}

// ServeHTTP refuses a request, answers it with robots.txt, or passes it on.
func (e *enforcer) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	click := enforce.NoClick
	if e.Challenge != nil || e.policy.Traps != nil {
		if c, ok := page.ReadClick(r); ok {
			return e.serveClick(w, r, c, next)
		}
		if mayFollowClick(r) {
			click = e.followClick(r)
		}
	}
	d := e.decide(r, click)
	return e.respond(w, r, &d, next)
}

// decide returns the decision on r.
func (e *enforcer) decide(r *http.Request, click enforce.Click) enforce.Decision {
	client := e.app.catalogue.Identify(userAgent(r))
	if !e.policy.Concerns(&client, r.Header) || routes.IsInternal(r) {
		return enforce.Decision{}
	}
	request := asSent(r, client)
	request.Click = click
	return e.policy.Decide(&request, time.Now())
}

// Interface guards.
var (
	_ caddy.Provisioner = (*Handler)(nil)
	_ routes.Handler    = (*Handler)(nil)
)
