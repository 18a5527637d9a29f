package site

import (
	"path"
	"slices"
	"strings"
)

// A Key names a handler by its place in the config, which is how its successor
// finds its state after a reload.
type Key struct {
	Server string   // the addresses that its server listens on
	Hosts  []string // the host matchers that lead to it; "*" stands for any host
	Route  string   // the path matchers that lead to it, and its number among equals

	// Siblings are the routes of the config's other handlers for these hosts.
	Siblings []string
}

// Names returns the hosts, for people to read.
func (k *Key) Names() string { return strings.Join(k.Hosts, ", ") }

// String returns a text that no other handler of the config has.
func (k *Key) String() string {
	return strings.TrimSpace(k.Names() + " on " + k.Server + " " + k.Route)
}

// names reports whether the config spells out this very host.
func (k *Key) names(host string) bool { return slices.Contains(k.Hosts, host) }

// Covers reports whether a host's requests may reach the handler.
func (k *Key) Covers(host string) bool {
	return slices.ContainsFunc(k.Hosts, func(pattern string) bool {
		match, _ := path.Match(pattern, host) // an IPv6 address is no pattern, and is compared below
		return match || pattern == host
	})
}

// Label returns a host as the config names it, which no client can choose.
func (k *Key) Label(host string) string {
	if k.names(host) {
		return host
	}
	return k.Names()
}

// patterns returns those of the hosts that stand for many.
func (k *Key) patterns() []string {
	return slices.DeleteFunc(slices.Clone(k.Hosts), func(host string) bool { return !strings.ContainsAny(host, "*{") })
}
