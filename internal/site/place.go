package site

import (
	"net/http"
	"path"
	"slices"
	"strings"
)

// A Place is where a chain of directives stands in its config.
//
// A name is a host as the config writes it: "a.test", "*.test", or "*" for any. Facts are kept
// by name, because a reload that changes ports, addresses or routes leaves the names alone.
type Place struct {
	Names  []string // at least one
	Server string   // the addresses that its server listens on
	TLS    bool     // its server speaks HTTPS
	Where  string   // the matchers that lead to it, but for those of hosts; it may be empty

	// Publisher returns the site that answers when r's client asks for /robots.txt, or nil if no
	// directive sees that request. The function itself is nil if the site is always this one.
	Publisher func(r *http.Request) *Site
	// Unserved reports that /robots.txt is known to lack some of the added lines.
	Unserved bool
	// Inherits reports that the lines include those of another site, which is always the publisher.
	Inherits bool
	// Follows reports that the site has no lines of its own, and goes by its publisher's rules.
	Follows bool
}

// Describe returns a mode as the status shows it, with where it applies.
func (p *Place) Describe(mode string) string {
	if p.Where == "" {
		return mode
	}
	return mode + " under " + p.Where
}

// IsPattern reports whether a name stands for hosts that it does not spell out.
func IsPattern(name string) bool { return strings.ContainsAny(name, "*{") }

func matches(name, host string) bool {
	match, _ := path.Match(name, host) // an IPv6 address is no pattern, and is compared below
	return match || name == host
}

// Covers reports whether a host's requests may reach the directive.
func (p *Place) Covers(host string) bool {
	return slices.ContainsFunc(p.Names, func(name string) bool { return matches(name, host) })
}

// spellsOut reports whether the directive is for this very host.
func (p *Place) spellsOut(host string) bool { return slices.Contains(p.Names, host) }

// nameFor returns the narrowest name by which a host's requests reach the directive.
func (p *Place) nameFor(host string) (narrowest string) {
	if p.spellsOut(host) {
		return host
	}
	for _, name := range p.Names {
		if len(name) > len(narrowest) && (matches(name, host) || strings.Contains(name, "{")) {
			narrowest = name
		}
	}
	return narrowest
}

// namesFor returns the names under which facts about a host may be kept: the directive's own,
// and the narrower ones that an earlier config may have had.
func (p *Place) namesFor(host string) []string {
	names := append([]string{host}, wider(host)...)
	own := p.nameFor(host)
	if i := slices.Index(names, own); i >= 0 {
		return names[:i+1]
	}
	return []string{host, own}
}

// wider returns the usual names that cover all that a name does and more, the narrowest first.
func wider(name string) []string {
	_, parent, hasParent := strings.Cut(name, ".")
	switch {
	case name == "*":
		return nil
	case !hasParent || name == "*."+parent:
		return []string{"*"}
	}
	return []string{"*." + parent, "*"}
}
