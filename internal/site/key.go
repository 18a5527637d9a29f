package site

import (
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
