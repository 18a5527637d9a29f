package caddyrobots

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

func init() {
	caddy.RegisterModule(Report{})
	httpcaddyfile.RegisterHandlerDirective("robots_report", func(helper httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
		return Report{}, Report{}.UnmarshalCaddyfile(helper.Dispenser)
	})
	// That is where metrics stands, so every directive that can guard one guards the other.
	httpcaddyfile.RegisterDirectiveOrder("robots_report", httpcaddyfile.After, "respond")
}

// Report serves the live report of all the sites in this Caddy. It is read-only, and has no login
// of its own. It shows banned addresses, so put it behind one.
type Report struct{}

// CaddyModule returns the Caddy module information.
func (Report) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.robots_report", New: func() caddy.Module { return new(Report) }}
}

// UnmarshalCaddyfile checks the directive, which has no options. Syntax:
//
//	robots_report [<matcher>]
func (Report) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if hasMore := d.NextArg() || d.NextBlock(0); hasMore {
		return d.Err("robots_report takes only a matcher, such as /robots-report")
	}
	return nil
}

// ServeHTTP answers with the report.
func (Report) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		return caddyhttp.Error(http.StatusMethodNotAllowed, errors.New("the report is read-only"))
	}
	view, err := parseView(r.URL.Query())
	switch app := runningApp(); {
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	case app == nil:
		http.Error(w, "There is nothing to report, since the running config has no robots directive.", http.StatusNotFound)
	default:
		return app.writeReport(w, view)
	}
	return nil
}

// A view is what a request for the report asks for.
type view struct {
	site, period    string
	isJSON, isSaved bool
}

func parseView(query url.Values) (view, error) {
	v := view{site: strings.ToLower(query.Get("site")), period: cmp.Or(query.Get("period"), "day"), isJSON: query.Get("format") == "json", isSaved: query.Has("saved")}
	if v.period != "day" && v.period != "week" {
		return v, fmt.Errorf(`period must be "day" or "week", not %q`, v.period)
	}
	return v, nil
}

func (a *App) writeReport(w http.ResponseWriter, v view) error {
	r := a.server.Report(v.site, v.period, a.scopesOf(v.site), time.Now())
	r.Live.IsSaved = v.isSaved
	// No header directive may let a cache keep the page, or take its styles away.
	setHeader := func(header http.Header) {
		forbidCaching(header)
		header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("X-Robots-Tag", "noindex")
		header.Set("Content-Type", "text/html; charset=utf-8")
		if v.isJSON {
			header.Set("Content-Type", "application/json")
		}
	}
	makeFinal(w, setHeader)
	if v.isJSON {
		return json.NewEncoder(w).Encode(r)
	}
	return r.WriteHTML(w)
}

// Interface guards.
var (
	_ caddyhttp.MiddlewareHandler = Report{}
	_ caddyfile.Unmarshaler       = Report{}
)
