package caddyrobots

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/api"
	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/verify"
)

// serveBans adds bans, or lists or lifts those that the query's ip and site select.
func (a *App) serveBans(r *http.Request) (api.Bans, error) {
	query := r.URL.Query()
	if r.Method == http.MethodPost {
		return a.addBans(query)
	}
	if r.Method == http.MethodDelete && query.Get("ip") == "" && query.Get("site") == "" && query.Get("all") != "true" {
		return api.Bans{}, errors.New("say which bans to lift: ?ip=ADDRESS, ?site=HOST or ?all=true")
	}
	network, err := parseNetwork(query.Get("ip"))
	if err != nil {
		return api.Bans{}, err
	}
	if !a.hasTraps() && a.redis == nil {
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
func (a *App) addBans(query url.Values) (api.Bans, error) {
	network, err := parseNetwork(query.Get("ip"))
	if err != nil {
		return api.Bans{}, err
	}
	if network != bans.Network(network.Addr()) || !(verify.Peer{Addr: network.Addr()}).Public() {
		return api.Bans{}, errors.New("give one public address, or an IPv6 /64; for wider ranges use Caddy's client_ip matcher")
	}
	length, err := caddy.ParseDuration(cmp.Or(query.Get("for"), "0s"))
	if err != nil || length < 0 {
		return api.Bans{}, fmt.Errorf("%q is not a duration such as 1h or 7d", query.Get("for"))
	}
	var added []bans.Ban
	for _, h := range a.handlers {
		until := time.Now().Add(cmp.Or(length, time.Duration(h.BanFor), defaultBanFor))
		for _, scope := range h.banScopes(query.Get("site")) {
			if !slices.ContainsFunc(added, func(b bans.Ban) bool { return b.Site == scope }) {
				added = append(added, bans.Ban{Site: scope, Network: network, Until: until, Rule: manualBan})
			}
		}
	}
	if added == nil {
		return api.Bans{}, errors.New("a ban holds only on a site with a trap; name such a site's host")
	}
	for _, ban := range added {
		a.state.bans.Apply(ban, time.Now())
		a.announceBan(ban)
	}
	return api.Bans{Total: len(added), Bans: added[:min(len(added), maxListed)]}, nil
}

// banScopes returns the sites under which the handler looks for bans on a host or zone, or
// if that is empty, on any host that it names.
func (h *Handler) banScopes(name string) []string {
	key, host := h.site.Past().Key(), enforce.Site(name)
	switch {
	case h.policy.Traps == nil:
	case h.Zone != "" && (name == "" || name == h.policy.Zone || key.Covers(host)):
		return []string{h.policy.Zone}
	case name == "":
		return slices.DeleteFunc(slices.Clone(key.Hosts), func(host string) bool { return strings.ContainsAny(host, "*{") })
	case key.Covers(host):
		return []string{host}
	}
	return nil
}
