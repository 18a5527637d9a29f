package caddyrobots

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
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
		adminRoute("/robots/bans", asJSON((*App).serveBans), http.MethodGet, http.MethodPost, http.MethodDelete),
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

var _ caddy.AdminRouter = adminAPI{}
