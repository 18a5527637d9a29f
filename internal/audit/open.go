package audit

import (
	"cmp"
	"hash/maphash"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/robots"
)

const (
	keptMixes    = 1500
	maxProtected = 200_000
	maxSites     = 1000
	maxSiteLines = 200
)

// openRequests gathers the requests that no line closes, by their shapes and in bounded memory.
type openRequests struct {
	sites     map[string]*siteFacts
	mixes     map[uint64]*mix
	protected map[uint64]bool // the shapes that a site needs open, by hash
	pages     map[uint64]bool // the last segments of some paths that are no view, by hash
	presets   presetTrials
}

// siteFacts are what the logs show of one host.
type siteFacts struct {
	name                  string
	whole                 cost   // all its requests
	assets                uint64 // its requests for styles, scripts and images
	hasChallenge, hasGate bool
	lines                 []string // the patterns of the Disallow lines that have refused someone
}

// A mix is the requests to one site that have the same shapes. From mixes it can be told what a shape
// adds to those that were chosen before it.
type mix struct {
	*traffic
	site     *siteFacts
	isScript bool
	shapes   []shape
	values   []few // for each shape
}

func newOpenRequests() openRequests {
	return openRequests{sites: make(map[string]*siteFacts), mixes: make(map[uint64]*mix), protected: make(map[uint64]bool), pages: make(map[uint64]bool)}
}

type siteShape struct {
	site *siteFacts
	shape
}

func (s siteShape) hash() uint64 { return maphash.Comparable(seed, s) }

// add notes a request. It may change it, so it is given one that nothing else will read.
func (o *openRequests) add(r *request, d *enforce.Decision) {
	isRead := r.method == http.MethodGet || r.method == http.MethodHead
	// Scanners' guesses get redirects and 4xx. A log may have no status, and 499 is a client that gave up.
	isPage := r.status/100 != 3 && r.status/100 != 4 || r.status == http.StatusNotModified || r.status == http.StatusTooManyRequests || r.status == 499
	if !isPage && !d.Refuses() || !strings.HasPrefix(r.Target, "/") {
		return
	}
	site := o.site(r.Host)
	if site == nil {
		return
	}
	site.learn(r, d)
	isStopped := d.Refuses() && d.Verdict != enforce.Throttle && d.Reason != enforce.Overload
	if !isRead || r.isClosed() || isStopped {
		return
	}
	isArrival, isAllowed, isAsset := isFromSearch(r.referer), r.isOpenedOnPurpose(), r.isAsset()
	if isAsset {
		site.assets++
	}
	if untracked := withoutTracking(r.Target); isArrival {
		r.Target = untracked // which is the URL that ranks
	} else if untracked != r.Target {
		r.Target, _, _ = strings.Cut(r.Target, "?") // a newsletter's other parameters vary too
	}
	o.presets.add(site, r, d)

	shapes, values := make([]shape, 0, maxShapes+1), make([]string, 0, maxShapes+1)
	for shape, value := range shapesOf(r.Target) {
		if isNeeded := isArrival || isAllowed || isAsset || isRoute(shape, value, r.Target); isNeeded && len(o.protected) < maxProtected {
			o.protected[siteShape{site, shape}.hash()] = true
		}
		if !slices.Contains(shapes, shape) {
			shapes, values = append(shapes, shape), append(values, value)
		}
	}
	if isAsset {
		return
	}
	if path, _, _ := strings.Cut(r.Target, "?"); len(o.pages) < maxProtected && !slices.ContainsFunc(shapes, shape.isView) {
		o.pages[maphash.String(seed, lastSegment(path))] = true
	}
	if len(o.mixes) >= 2*keptMixes {
		o.coarsen()
	}
	m := o.mix(site, isScript(r.Target), shapes)
	m.add(r, d)
	for i, value := range values {
		m.values[i].add(maphash.String(seed, value))
	}
}

// site returns the facts of a host, or nil if there are too many hosts.
func (o *openRequests) site(host string) *siteFacts {
	if o.sites[host] == nil && len(o.sites) < maxSites {
		host = strings.Clone(host)
		o.sites[host] = &siteFacts{name: host}
	}
	return o.sites[host]
}

func (s *siteFacts) learn(r *request, d *enforce.Decision) {
	s.whole.add(cost{1, r.Took.Seconds()})
	if r.policy != nil {
		s.hasChallenge, s.hasGate = s.hasChallenge || r.policy.Challenge != nil, s.hasGate || r.policy.HasGate
		return
	}
	s.hasChallenge, s.hasGate = s.hasChallenge || d.Verdict == enforce.Challenge, s.hasGate || d.Reason == enforce.Overload
	pattern, isLine := strings.CutPrefix(d.Cause.String(), robots.Rule{}.String())
	mayBeForAll := pattern != "/" || d.Category == bots.Browser
	if isLine && mayBeForAll && d.Refuses() && len(s.lines) < maxSiteLines && !slices.Contains(s.lines, pattern) {
		s.lines = append(s.lines, strings.Clone(pattern))
	}
}

// mix returns the mix of some shapes, which is made if need be.
func (o *openRequests) mix(site *siteFacts, isScript bool, shapes []shape) *mix {
	key := maphash.Comparable(seed, isScript)
	for _, shape := range shapes {
		key = 31*key + siteShape{site, shape}.hash()
	}
	if m := o.mixes[key]; m != nil {
		return m
	}
	m := &mix{traffic: newTraffic(), site: site, isScript: isScript, shapes: slices.Clone(shapes), values: make([]few, len(shapes))}
	for i := range m.shapes {
		m.shapes[i].word = strings.Clone(m.shapes[i].word)
	}
	o.mixes[key] = m
	return m
}

// costliestFirst returns the keys of the mixes, in an order that depends only on the logs.
func (o *openRequests) costliestFirst() []uint64 {
	return slices.SortedFunc(maps.Keys(o.mixes), func(x, y uint64) int {
		a, b := o.mixes[x], o.mixes[y]
		return cmp.Or(b.compare(a.cost), a.first.Compare(b.first), slices.Compare(a.examples, b.examples), cmp.Compare(a.site.name, b.site.name))
	})
}

// coarsen makes room. A forge has a mix for each directory of each repository, so the cheaper half of
// the mixes keep only the shapes that most requests have, and the views.
func (o *openRequests) coarsen() {
	keys, costs := o.costliestFirst(), make(map[siteShape]*cost)
	for _, m := range o.mixes {
		for _, shape := range m.shapes {
			key := siteShape{m.site, shape}
			costs[key] = cmp.Or(costs[key], new(cost))
			costs[key].add(m.cost)
		}
	}
	var cheap []*mix
	for _, key := range keys[keptMixes/2:] {
		cheap = append(cheap, o.mixes[key])
		delete(o.mixes, key)
	}
	for _, old := range cheap {
		isCommon := func(s shape) bool {
			return 10*costs[siteShape{old.site, s}].requests >= costs[siteShape{old.site, anyPage}].requests
		}
		kept := slices.DeleteFunc(slices.Clone(old.shapes), func(s shape) bool { return !s.isView() && !isCommon(s) })
		if len(o.mixes) >= keptMixes {
			kept = kept[:1] // anyPage
		}
		// A parameter that is dropped may be the one that names the content.
		mayHideContent := slices.ContainsFunc(old.shapes, func(s shape) bool { return s.isParameter() && !slices.Contains(kept, s) })
		m := o.mix(old.site, old.isScript || mayHideContent || len(kept) == 1, kept)
		m.merge(old.traffic)
		for i, shape := range kept {
			for _, hash := range old.values[slices.Index(old.shapes, shape)] {
				m.values[i].add(hash)
			}
		}
	}
}
