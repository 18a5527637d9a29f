package caddyrobots

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/api"
	"github.com/caddyrobots/caddy-robots/internal/bans"
)

// maxListed bounds the sites and the bans in a reply.
const maxListed = 1000

func init() { caddy.RegisterModule(adminAPI{}) }

// adminAPI serves /robots/ on the admin endpoint. It looks the app up for each
// request, since the admin server of a rejected config stays in place.
type adminAPI struct{}

// CaddyModule returns the Caddy module information.
func (adminAPI) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.robots", New: func() caddy.Module { return new(adminAPI) }}
}

// Routes implements [caddy.AdminRouter].
func (adminAPI) Routes() []caddy.AdminRoute {
	return []caddy.AdminRoute{
		adminRoute("/robots/status", asJSON((*App).serveStatus), http.MethodGet),
		adminRoute("/robots/report", (*App).serveReport, http.MethodGet),
		adminRoute("/robots/check", asJSON((*App).serveCheck), http.MethodPost),
		adminRoute("/robots/bans", asJSON((*App).serveBans), http.MethodGet, http.MethodDelete),
	}
}

type adminFunc func(*App, http.ResponseWriter, *http.Request) error

func adminRoute(pattern string, serve adminFunc, methods ...string) caddy.AdminRoute {
	return caddy.AdminRoute{Pattern: pattern, Handler: caddy.AdminHandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		if !slices.Contains(methods, r.Method) {
			w.Header().Set("Allow", strings.Join(methods, ", "))
			return caddy.APIError{HTTPStatus: http.StatusMethodNotAllowed, Err: errors.New("method not allowed")}
		}
		app := activeApp()
		if app == nil {
			return caddy.APIError{HTTPStatus: http.StatusNotFound, Err: errors.New("the running config has no robots directive")}
		}
		return serve(app, w, r)
	})}
}

// asJSON serves a function's result. Its error is the caller's fault.
func asJSON[T any](serve func(*App, *http.Request) (T, error)) adminFunc {
	return func(app *App, w http.ResponseWriter, r *http.Request) error {
		reply, err := serve(app, r)
		if err != nil {
			return caddy.APIError{HTTPStatus: http.StatusBadRequest, Err: err}
		}
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(reply)
	}
}

// usesBans reports whether the config has a use for bans.
func (a *App) usesBans() bool {
	return a.redis != nil || slices.ContainsFunc(a.handlers, func(h *Handler) bool { return h.policy.Traps != nil })
}

// serveBans lists or lifts the bans that the query's ip and site select.
func (a *App) serveBans(r *http.Request) (api.Bans, error) {
	query := r.URL.Query()
	if r.Method == http.MethodDelete && query.Get("ip") == "" && query.Get("site") == "" && query.Get("all") != "true" {
		return api.Bans{}, errors.New("say which bans to lift: ?ip=ADDRESS, ?site=HOST or ?all=true")
	}
	network, err := parseNetwork(query.Get("ip"))
	if err != nil {
		return api.Bans{}, err
	}
	if !a.usesBans() {
		return api.Bans{Bans: []bans.Ban{}}, nil
	}
	sites := a.scopesOf(query.Get("site"))
	selected := slices.DeleteFunc(a.state.bans.All(time.Now()), func(b bans.Ban) bool {
		return sites != nil && !slices.Contains(sites, b.Site) || network.IsValid() && !b.Network.Overlaps(network)
	})
	if r.Method == http.MethodDelete {
		for _, ban := range selected {
			a.liftBan(ban)
		}
	}
	return api.Bans{Total: len(selected), Bans: selected[:min(len(selected), maxListed)]}, nil
}

// scopesOf returns the sites under which the bans on a host or a zone are kept, or
// nil for no name.
func (a *App) scopesOf(name string) []string {
	if name == "" {
		return nil
	}
	if strings.HasPrefix(name, zonePrefix) {
		return []string{name}
	}
	scopes := []string{enforce.Site(name), zonePrefix + name}
	for _, h := range a.handlers {
		if h.Zone != "" && h.site.Past().Key().Covers(scopes[0]) {
			scopes = append(scopes, h.policy.Zone)
		}
	}
	return scopes
}

// parseNetwork reads an address, a CIDR prefix or nothing.
func parseNetwork(s string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(s); err == nil || s == "" {
		return enforce.Network(addr.Unmap()), nil
	}
	network, err := netip.ParsePrefix(s)
	if err != nil {
		return network, fmt.Errorf("%q is not an address or a CIDR prefix", s)
	}
	return network, nil
}

var _ caddy.AdminRouter = adminAPI{}
