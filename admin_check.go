package caddyrobots

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/api"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/verify"
)

// serveCheck decides on a request that nobody made.
func (a *App) serveCheck(r *http.Request) (api.Result, error) {
	var check api.Check
	decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, 1<<20))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&check); err != nil {
		return api.Result{}, fmt.Errorf("the body must be JSON with url, and user_agent or agent: %w", err)
	}
	var addr netip.Addr
	if err := addr.UnmarshalText([]byte(check.IP)); err != nil {
		return api.Result{}, fmt.Errorf("ip: %w", err)
	}
	h, sent, err := a.route(r.Context(), check, addr)
	if err != nil {
		return api.Result{}, err
	}
	request := h.request(sent, check.Client(a.catalogue))
	if request.Client.Browser {
		sent.Header.Set("Accept", "text/html") // as when it opens a page
	}
	request.Peer, request.DryRun = verify.Peer{Addr: addr.Unmap()}, true
	return api.NewResult(check.URL, h.policy.Decide(&request, time.Now())), nil
}

// route returns the handler that a check's URL would reach, and the request as
// it would get it. A server on the URL's port comes first; behind a load
// balancer there may be none.
func (a *App) route(ctx context.Context, check api.Check, addr netip.Addr) (*Handler, *http.Request, error) {
	r, err := http.NewRequestWithContext(ctx, check.Method, check.URL, http.NoBody)
	if err != nil || !source.IsURL(check.URL) || r.Host == "" {
		return nil, nil, fmt.Errorf("%q is not a URL like https://example.com/page", check.URL)
	}
	r.RequestURI = r.URL.RequestURI()
	r.Header.Set("User-Agent", cmp.Or(check.UserAgent, check.Agent))
	r.RemoteAddr = netip.AddrPortFrom(cmp.Or(addr, netip.IPv4Unspecified()), 0).String()
	for _, anyPort := range []bool{false, true} {
		for _, server := range a.servers() {
			for _, port := range portsOf(server) {
				if !anyPort && port != portOf(r.URL) {
					continue
				}
				number, _ := strconv.Atoi(port)
				sent := probe(server, r, &net.TCPAddr{Port: number})
				if h, _ := findHandler(server, server.Routes, sent, 0, func(*Handler) bool { return true }); h != nil {
					return h.decider(sent), sent, nil
				}
			}
		}
		if r.URL.Port() != "" {
			break
		}
	}
	return nil, nil, fmt.Errorf("no robots directive handles %s", check.URL)
}
