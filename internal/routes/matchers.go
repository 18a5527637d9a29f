package routes

import (
	"path"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// matchersOf is handlersOf for matchers. Of those that it decodes, only the ones that matchesFile
// tries are ready for use.
func matchersOf(loaded caddyhttp.MatcherSets, raw caddyhttp.RawMatcherSets) (sets caddyhttp.MatcherSets) {
	if loaded != nil {
		return loaded
	}
	for _, byName := range raw {
		var set caddyhttp.MatcherSet
		for name, config := range byName {
			var err error
			matcher := decode("http.matchers."+name, config)
			switch m := matcher.(type) {
			case *caddyhttp.MatchNot:
				m.MatcherSets = matchersOf(nil, m.MatcherSetsRaw)
			case *caddyhttp.MatchPath:
				err = m.Provision(caddy.Context{})
			case *caddyhttp.MatchPathRE:
				err = m.Provision(caddy.Context{})
			}
			if err != nil {
				matcher = nil
			}
			set = append(set, matcher)
		}
		sets = append(sets, set)
	}
	return sets
}

// readBy returns the parts of a request that some matchers depend on.
func readBy(sets caddyhttp.MatcherSets) (read parts) {
	for _, matcher := range slices.Concat(sets...) {
		if not, ok := matcher.(*caddyhttp.MatchNot); ok {
			read |= readBy(not.MatcherSets)
			continue
		}
		switch caddy.GetModuleName(matcher) {
		case "host", "client_ip", "remote_ip", "protocol", "tls":
		case "path", "path_regexp", "query", "method":
			read |= target
		case "header", "header_regexp":
			read |= header
		case "file":
			read |= target | variables
		default:
			read |= everything
		}
	}
	return read
}

// An outcome is what can be said of a matcher before there is a request.
type outcome uint8

const (
	no outcome = iota
	maybe
	yes
)

// outcomeOf returns what some matchers make of a request, of which known gives the outcome for each.
func outcomeOf(sets caddyhttp.MatcherSets, known func(caddyhttp.RequestMatcherWithError) outcome) outcome {
	if len(sets) == 0 {
		return yes
	}
	best := no
	for _, set := range sets {
		worst := yes
		for _, matcher := range set {
			switch m := matcher.(type) {
			case *caddyhttp.MatchNot:
				worst = min(worst, yes-outcomeOf(m.MatcherSets, known))
			case caddyhttp.RequestMatcherWithError:
				worst = min(worst, known(m))
			default:
				worst = min(worst, maybe)
			}
		}
		best = max(best, worst)
	}
	return best
}

// matchesAny returns what a matcher makes of any request at all.
func matchesAny(_ flow, matcher caddyhttp.RequestMatcherWithError) outcome {
	if paths, ok := matcher.(*caddyhttp.MatchPath); ok && (slices.Contains(*paths, "*") || slices.Contains(*paths, "/*")) {
		return yes
	}
	return maybe
}

// matchesFile returns what a matcher makes of any client's request for /robots.txt.
func matchesFile(f flow, matcher caddyhttp.RequestMatcherWithError) outcome {
	if given := matchesAny(f, matcher); given == yes || f.target == "" {
		return given
	}
	switch matcher.(type) {
	case *caddyhttp.MatchPath, *caddyhttp.MatchPathRE, *caddyhttp.MatchQuery, *caddyhttp.MatchMethod:
		if match, _ := matcher.MatchWithError(requestFor(f.target)); match { // these cannot fail here
			return yes
		}
		return no
	}
	return maybe
}

// pathsOf returns the patterns of a lone path matcher, or else nil.
func pathsOf(sets caddyhttp.MatcherSets) []string {
	if len(sets) == 1 && len(sets[0]) == 1 {
		if paths, ok := sets[0][0].(*caddyhttp.MatchPath); ok {
			return slices.Clone(*paths)
		}
	}
	return nil
}

// mayOverlap reports whether a path could match two patterns, going by how they begin.
func mayOverlap(a, b string) bool {
	const special = `*?[{%\`
	a, b = a[:strings.IndexAny(a+"*", special)], b[:strings.IndexAny(b+"*", special)]
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

// hostsOf returns the hosts that some matchers are for, or nil if they take any.
func hostsOf(sets caddyhttp.MatcherSets) (hosts []string) {
	for _, set := range sets {
		before := len(hosts)
		for _, matcher := range set {
			if names, ok := matcher.(*caddyhttp.MatchHost); ok {
				hosts = append(hosts, asNames(*names)...)
			}
		}
		if len(hosts) == before {
			return nil
		}
	}
	return hosts
}

func asNames(matcher caddyhttp.MatchHost) (names []string) {
	for _, name := range matcher {
		if strings.Contains(name, ":") {
			name = "[" + strings.Trim(name, "[]") + "]"
		}
		names = append(names, strings.ToLower(strings.TrimSuffix(name, ".")))
	}
	return names
}

// covers reports whether some names stand for every host that one does. A star is one label,
// but alone it is any host.
func covers(names []string, name string) bool {
	return slices.Contains(names, name) || slices.ContainsFunc(names, func(pattern string) bool {
		match, _ := path.Match(pattern, name) // a bad pattern matches nothing
		return pattern == "*" || match && strings.Count(pattern, ".") == strings.Count(name, ".")
	})
}

func coversAll(names, others []string) bool {
	return !slices.ContainsFunc(others, func(name string) bool { return !covers(names, name) })
}

// union returns a with those names of b that it lacks.
func union(a, b []string) []string {
	if slices.Equal(a, b) {
		return a
	}
	has := make(map[string]bool, len(a))
	for _, name := range a {
		has[name] = true
	}
	return append(a, slices.DeleteFunc(b, func(name string) bool { return has[name] })...)
}

// common returns the names of the hosts that two lists both stand for.
func common(a, b []string) (names []string) {
	isUnsure := func(name string) bool { return strings.Contains(name, "{") }
	for _, name := range b {
		if covers(a, name) || isUnsure(name) || slices.ContainsFunc(a, isUnsure) {
			names = append(names, name)
		}
	}
	for _, name := range a {
		if covers(b, name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// hosts returns the names of the hosts whose requests may come to a node.
func (n *node) hosts() []string {
	for ; n != nil; n = n.parent {
		if hosts := hostsOf(n.matchers); hosts != nil {
			return hosts
		}
	}
	return []string{"*"}
}

// condition describes the matchers on the way to a node, but for those of hosts.
func (n *node) condition() string {
	var all []string
	for ; n != nil; n = n.parent {
		var own []string
		for _, matcher := range slices.Concat(n.matchers...) {
			switch m := matcher.(type) {
			case *caddyhttp.MatchHost:
			case *caddyhttp.MatchPath:
				own = append(own, strings.Join(*m, " "))
			default: // its values may be secret
				own = append(own, "a "+caddy.GetModuleName(m)+" matcher")
			}
		}
		all = append(slices.Sorted(slices.Values(own)), all...)
	}
	return strings.Join(all, " and ")
}
