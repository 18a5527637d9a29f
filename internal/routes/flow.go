package routes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
)

// A flow stands for all the requests that have come the same way through a tree. At a route that
// some of them take and others miss, it splits in two. Flows that have become alike join again,
// so there are few.
type flow struct {
	hosts  string // names, with spaces between them
	taken  string // the groups that it has had a route of, likewise
	chain  *Chain // nil before the first directive
	forked bool   // requests of its hosts that are otherwise alike have gone another way
	target string // of the flow for /robots.txt, as rewritten so far; empty if it is not known

	// The first directive sees a request before any of these handlers has changed it.
	changed parts
	changer *node // the latest
	fixed   *node // a rewrite of some paths to one fixed target, which is not counted in changed
	unsure  *node // a changer after which the first directive could not foresee a route
}

func (f flow) names() []string { return strings.Fields(f.hosts) }

// hiderOf returns a handler that may have changed what some matchers make of the flow's requests
// since the first directive, or nil.
func (f flow) hiderOf(sets caddyhttp.MatcherSets) *node {
	read := readBy(sets)
	switch {
	case read&f.changed != 0:
		return f.changer
	case read&target == 0 || f.fixed == nil:
		return nil
	}
	// The rewrite does not matter to paths that it neither takes nor leads to.
	paths, from := pathsOf(sets), append(pathsOf(f.fixed.parent.matchers), strings.ToLower(f.fixed.fixedTarget()))
	if paths == nil || slices.ContainsFunc(paths, func(a string) bool {
		return slices.ContainsFunc(from, func(b string) bool { return mayOverlap(a, b) })
	}) {
		return f.fixed
	}
	return nil
}

// fixedTarget returns the path that a handler rewrites some paths to, or "" if it does anything else.
func (n *node) fixedTarget() string {
	h, ok := n.pure.(*rewrite.Rewrite)
	if !ok || pathsOf(n.parent.matchers) == nil || !strings.HasPrefix(h.URI, "/") {
		return ""
	}
	if h.StripPathPrefix+h.StripPathSuffix != "" || len(h.URISubstring)+len(h.PathRegexp) > 0 {
		return ""
	}
	path, _, _ := strings.Cut(h.URI, "?")
	return path
}

// A walk sends flows through a tree.
type walk struct {
	known func(flow, caddyhttp.RequestMatcherWithError) outcome
	meet  func(f flow, directive *node) flow
	end   func(f flow, answered bool) // a flow that perhaps is answered also goes on
}

func (w *walk) run(routes []*node, start flow) {
	for _, f := range w.through(routes, []flow{start}) {
		w.end(f, false)
	}
}

// through returns the flows that pass all of some sibling nodes.
func (w *walk) through(nodes []*node, flows []flow) []flow {
	groups := make(map[string]bool)
	for _, n := range nodes {
		var next []flow
		for _, f := range flows {
			next = w.step(next, n, f)
		}
		flows, groups[n.group] = distinct(next), true
	}
	for i := range flows {
		taken := slices.DeleteFunc(strings.Fields(flows[i].taken), func(group string) bool { return groups[group] })
		flows[i].taken = strings.Join(taken, " ")
	}
	return distinct(flows)
}

// distinct returns flows without repeats. It is enough to know one changer of each.
func distinct(flows []flow) []flow {
	type key struct {
		flow
		isUnsure bool
	}
	if len(flows) < 2 {
		return flows
	}
	seen := make(map[key]bool, len(flows))
	return slices.DeleteFunc(flows, func(f flow) bool {
		k := key{f, f.unsure != nil}
		k.changer, k.unsure = nil, nil
		isRepeat := seen[k]
		seen[k] = true
		return isRepeat
	})
}

// step appends the flows that go on after a node.
func (w *walk) step(next []flow, n *node, f flow) []flow {
	if n.group != "" && slices.Contains(strings.Fields(f.taken), n.group) {
		return append(next, f)
	}
	takes, misses, given := w.split(n, f)
	isFork := n.matters && given == maybe && takes != ""
	f.forked = f.forked || isFork || n.answer == perhaps
	if isFork {
		f.unsure = cmp.Or(f.unsure, f.hiderOf(n.matchers))
	}
	if misses != "" {
		f.hosts = misses
		next = append(next, f)
	}
	if takes == "" {
		return next
	}

	f.hosts = takes
	if n.group != "" {
		f.taken += " " + n.group
	}
	if n.directive != nil {
		f = w.meet(f, n)
	}
	switch {
	case n.changes == 0 || f.chain == nil:
	case f.fixed == nil && f.changed&target == 0 && n.fixedTarget() != "":
		f.fixed = n
	default:
		f.changed, f.changer = f.changed|n.changes, n
	}
	if h, ok := n.pure.(*rewrite.Rewrite); ok && f.chain == nil && f.target != "" {
		f.target, f.forked = rewritten(f.target, h), true
	}
	if n.answer != never {
		w.end(f, true)
	}
	if n.answer == always {
		return next
	}
	after := w.through(n.children, []flow{f})
	if !n.terminal {
		return append(next, after...)
	}
	for _, f := range after {
		w.end(f, false)
	}
	return next
}

// split returns the hosts of a flow whose requests may take a node, those whose requests may miss
// it, and what its matchers make of a request that is for one of their hosts.
func (w *walk) split(n *node, f flow) (takes, misses string, given outcome) {
	hosts := hostsOf(n.matchers)
	given = outcomeOf(n.matchers, func(m caddyhttp.RequestMatcherWithError) outcome {
		if own, isHost := m.(*caddyhttp.MatchHost); isHost && slices.Equal(asNames(*own), hosts) {
			return yes // for those hosts
		}
		return w.known(f, m)
	})
	takes, misses = f.hosts, f.hosts
	switch {
	case given == no:
		takes = ""
	case hosts != nil:
		takes = strings.Join(common(f.names(), hosts), " ")
	}
	switch {
	case given == yes && hosts == nil:
		misses = ""
	case given == yes:
		misses = strings.Join(slices.DeleteFunc(f.names(), func(name string) bool { return covers(hosts, name) }), " ")
	}
	return takes, misses, given
}

// rewritten returns what a handler makes of a target, or "" if that depends on more than the target.
// try_files keeps a file's own path, or else leads to a page that the same routes serve.
func rewritten(target string, h *rewrite.Rewrite) string {
	if strings.Contains(h.URI, "{http.matchers.file.") {
		return target
	}
	if h.PathRegexp != nil || h.Query != nil || strings.Count(h.URI, "{") != strings.Count(h.URI, "{http.request.uri") {
		return ""
	}
	r := requestFor(target)
	h.Rewrite(r, r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer))
	return r.URL.RequestURI()
}
