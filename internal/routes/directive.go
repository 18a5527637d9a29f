// Package routes reads what a config's routes say: which robots directives each site has,
// which of them decides a request, and what the site itself answers at /robots.txt.
package routes

import (
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/site"
)

// A Handler is the HTTP handler of a robots directive.
type Handler interface {
	caddyhttp.MiddlewareHandler
	Directive() *Directive
}

// A Directive is one robots directive of a config.
type Directive struct {
	Handler Handler
	Server  *caddyhttp.Server // nil outside a server
	Options []string          // the names of those that are set
	Source  *site.Source
	Policy  *enforce.Policy

	// These are set before the first request; see place.go.
	Site     *site.Site
	IsAlone  bool // no request can meet it twice, or another directive too
	place    place
	mayYield bool // to a directive with options
}

// A Map is the directives of one config. Once all have been added, it is safe for
// concurrent use.
type Map struct {
	ctx        caddy.Context
	directives []*Directive
	tables     *site.Tables

	placed sync.Once
	sites  *site.Set
}

// NewMap returns an empty map for the config that ctx belongs to.
func NewMap(ctx caddy.Context, tables *site.Tables) *Map { return &Map{ctx: ctx, tables: tables} }

// Add adds a directive while the config is being provisioned.
func (m *Map) Add(d *Directive) { m.directives = append(m.directives, d) }

// Directives returns all the directives. It must not be called before the whole config is
// provisioned.
func (m *Map) Directives() []*Directive {
	m.placed.Do(m.placeAll)
	return m.directives
}

// Sites returns the directives' sites, on the same condition.
func (m *Map) Sites() *site.Set {
	m.placed.Do(m.placeAll)
	return m.sites
}
