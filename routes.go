package caddyrobots

import (
	"maps"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/enforce"
)

// servers returns the config's HTTP servers, by name.
func (a *App) servers() []*caddyhttp.Server {
	app, _ := a.ctx.AppIfConfigured("http")
	var servers []*caddyhttp.Server
	if httpApp, ok := app.(*caddyhttp.App); ok {
		for _, name := range slices.Sorted(maps.Keys(httpApp.Servers)) {
			servers = append(servers, httpApp.Servers[name])
		}
	}
	return servers
}

// noteHosts tells each handler below routes which hosts lead to it. That is how
// its successor finds it after a reload.
func noteHosts(routes caddyhttp.RouteList, hosts []string) {
	for _, route := range routes {
		var own []string
		for _, set := range route.MatcherSets {
			for _, matcher := range set {
				if names, ok := matcher.(*caddyhttp.MatchHost); ok {
					for _, name := range *names {
						own = append(own, enforce.Site(name))
					}
				}
			}
		}
		if own == nil {
			own = hosts
		}
		for _, handler := range route.Handlers {
			switch handler := handler.(type) {
			case *caddyhttp.Subroute:
				noteHosts(handler.Routes, own)
			case *Handler:
				handler.policy.History.SetHosts(own)
			}
		}
	}
}

// findHandler returns the first handler below routes whose matchers r passes,
// without running any. done reports that r would go no further.
func findHandler(routes caddyhttp.RouteList, r *http.Request) (_ *Handler, done bool) {
	taken := make(map[string]bool)
	for _, route := range routes {
		if match, err := route.MatcherSets.AnyMatchWithError(r); !match || err != nil || taken[route.Group] {
			continue
		}
		taken[route.Group] = route.Group != ""
		for _, handler := range route.Handlers {
			switch handler := handler.(type) {
			case *caddyhttp.Subroute:
				if h, done := findHandler(handler.Routes, r); done {
					return h, true
				}
			case *Handler:
				return handler, true
			}
		}
		if route.Terminal {
			return nil, true
		}
	}
	return nil, false
}
