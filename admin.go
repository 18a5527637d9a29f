package caddyrobots

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/routes"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/verify"
)

// maxListed bounds the bans in a reply.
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
		adminRoute("/robots/report", serveAdminReport, http.MethodGet),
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
		app := runningApp()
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

// Provision registers the metrics with a config that may have no app: the admin server of a
// rejected one stays in place, and must go on showing them.
func (adminAPI) Provision(ctx caddy.Context) error { return registerMetrics(ctx) }

func registerMetrics(ctx caddy.Context) error {
	err := ctx.GetMetricsRegistry().Register(report.Collector{Running: func() *report.Server {
		if a := runningApp(); a != nil {
			return a.server
		}
		return nil
	}})
	if _, already := errors.AsType[prometheus.AlreadyRegisteredError](err); already {
		return nil
	}
	return err
}

func (a *App) serveStatus(*http.Request) (report.Status, error) {
	return a.server.Status(time.Now()), nil
}

func serveAdminReport(a *App, w http.ResponseWriter, r *http.Request) error {
	view, err := parseView(r.URL.Query())
	if err != nil {
		return caddy.APIError{HTTPStatus: http.StatusBadRequest, Err: err}
	}
	return a.writeReport(w, view)
}

// serveCheck decides on a request that nobody made.
func (a *App) serveCheck(r *http.Request) (report.Result, error) {
	var check report.Check
	decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, 1<<20))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&check); err != nil {
		return report.Result{}, fmt.Errorf("the body must be JSON with url, and user_agent or agent: %w", err)
	}
	var addr netip.Addr
	if err := addr.UnmarshalText([]byte(check.IP)); err != nil {
		return report.Result{}, fmt.Errorf("ip: %w", err)
	}
	client := check.Client(a.catalogue)
	chain, sent, err := a.routes.Check(r.Context(), check, check.Header(client), addr)
	if err != nil {
		return report.Result{}, err
	}
	if chain.IsOff() {
		return report.NewResult(check.URL, enforce.Decision{Reason: report.Off}), nil
	}
	request := asSent(sent, client)
	request.Peer, request.DryRun = &verify.Peer{Addr: addr.Unmap()}, true
	if len(check.Headers) > 0 { // which may say that a proxy sent it
		request.Peer = new(routes.PeerOf(sent))
	}
	request.Secure = request.Secure || sent.URL.Scheme == "https"
	result := report.NewResult(check.URL, chain.Policy.Decide(&request, time.Now()))
	result.SkippedAuth = routes.SkippedAuth(sent)
	return result, nil
}

// serveBans adds bans, or lists or lifts those that the query's ip and site select.
func (a *App) serveBans(r *http.Request) (report.Bans, error) {
	query := r.URL.Query()
	if r.Method == http.MethodPost {
		return a.addBans(query)
	}
	if r.Method == http.MethodDelete && query.Get("ip") == "" && query.Get("site") == "" && query.Get("all") != "true" {
		return report.Bans{}, errors.New("say which bans to lift: ?ip=ADDRESS, ?site=HOST or ?all=true")
	}
	network, err := parseNetwork(query.Get("ip"))
	if err != nil {
		return report.Bans{}, err
	}
	if !a.server.HoldsBans {
		return report.Bans{Bans: []bans.Ban{}}, nil
	}
	sites := a.scopesOf(query.Get("site"))
	selected := slices.DeleteFunc(a.state.Bans.All(time.Now()), func(b bans.Ban) bool {
		return sites != nil && !slices.Contains(sites, b.Site) || network.IsValid() && !b.Network.Overlaps(network)
	})
	if r.Method == http.MethodDelete {
		for _, ban := range selected {
			ban.Lifted = true
			a.changeBan(ban)
		}
	}
	return report.Bans{Total: len(selected), Bans: selected[:min(len(selected), maxListed)]}, nil
}

// scopesOf returns the sites under which the bans on a host or a zone are kept, or
// nil for no name.
func (a *App) scopesOf(name string) []string {
	if name == "" {
		return nil
	}
	if strings.HasPrefix(name, routes.ZonePrefix) {
		return []string{name}
	}
	scopes := []string{enforce.Site(name), routes.ZonePrefix + name}
	for _, c := range a.routes.Chains() {
		if c.Policy.Zone != "" && c.Policy.Rules.Covers(scopes[0]) {
			scopes = append(scopes, c.Policy.Zone)
		}
	}
	return scopes
}

// parseNetwork reads an address, a CIDR prefix or nothing.
func parseNetwork(s string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(s); err == nil || s == "" {
		return bans.Network(addr.Unmap()), nil
	}
	network, err := netip.ParsePrefix(s)
	if err != nil {
		return network, fmt.Errorf("%q is not an address or a CIDR prefix", s)
	}
	return network, nil
}

// manualBan stands in place of a rule for a ban that the owner added.
const manualBan = "caddy robots bans --add"

// addBans bans the query's ip on its site, or else on every site that the config names and
// that has a trap. A handler without a trap never looks for a ban.
func (a *App) addBans(query url.Values) (report.Bans, error) {
	network, err := parseNetwork(query.Get("ip"))
	if err != nil {
		return report.Bans{}, err
	}
	if network != bans.Network(network.Addr()) || !verify.IsPublic(network.Addr()) {
		return report.Bans{}, errors.New("give one public address, or an IPv6 /64; for wider ranges use Caddy's client_ip matcher")
	}
	length, err := caddy.ParseDuration(cmp.Or(query.Get("for"), "0s"))
	if err != nil || length < 0 {
		return report.Bans{}, fmt.Errorf("%q is not a duration such as 1h or 7d", query.Get("for"))
	}
	var added []bans.Ban
	for _, c := range a.routes.Chains() {
		for _, scope := range banScopes(c.Policy, query.Get("site")) {
			until := time.Now().Add(cmp.Or(length, c.Policy.Traps.BanFor()))
			if !slices.ContainsFunc(added, func(b bans.Ban) bool { return b.Site == scope }) {
				added = append(added, bans.Ban{Site: scope, Network: network, Until: until, Rule: manualBan})
			}
		}
	}
	if added == nil {
		return report.Bans{}, errors.New("a ban holds only on a site with a trap; name such a site's host")
	}
	for _, ban := range added {
		a.changeBan(ban)
	}
	return report.Bans{Total: len(added), Bans: added[:min(len(added), maxListed)]}, nil
}

// banScopes returns the sites under which a policy looks for bans on a host or zone, or
// if that is empty, on any host that it names.
func banScopes(p *enforce.Policy, name string) []string {
	host := enforce.Site(name)
	switch {
	case p.Traps == nil:
	case p.Zone != "" && (name == "" || name == p.Zone || p.Rules.Covers(host)):
		return []string{p.Zone}
	case name == "":
		return slices.DeleteFunc(slices.Clone(p.Rules.Names), site.IsPattern)
	case p.Rules.Covers(host):
		return []string{host}
	}
	return nil
}

// Interface guards.
var (
	_ caddy.AdminRouter = adminAPI{}
	_ caddy.Provisioner = adminAPI{}
)
