package audit

import (
	"cmp"
	"slices"

	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/robots"
)

const (
	maxSuggestions, maxOpenCrawls = 20, 10

	// A shape is worth closing with this many different targets, and this share of its site's cost.
	minTargets, minShare = 20, 0.01
	// People read many different pages too, so an open crawl needs more of both.
	minCrawlTargets, minCrawlShare = 50, 0.1
)

// A group is the mixes that have one shape.
type group struct {
	siteShape
	cost
	mixes []*mix
}

// groupsOf returns the groups of some mixes that are worth a look, the costliest first. Of equals it
// prefers a known view, and then the narrower pattern.
func groupsOf(mixes []*mix) []*group {
	var all []*group
	index := make(map[siteShape]*group)
	for _, m := range mixes {
		for _, shape := range m.shapes {
			key := siteShape{m.site, shape}
			if index[key] == nil {
				index[key] = &group{siteShape: key}
				all = append(all, index[key])
			}
			index[key].add(m.cost)
			index[key].mixes = append(index[key].mixes, m)
		}
	}
	all = slices.DeleteFunc(all, func(g *group) bool { return g.requests < minTargets || g.shareOf(g.site.whole) < minShare })
	slices.SortStableFunc(all, func(a, b *group) int {
		if order := b.compare(a.cost); order != 0 || a.isView() == b.isView() {
			return cmp.Or(order, cmp.Compare(len(b.pattern()), len(a.pattern())))
		} else if a.isView() {
			return -1
		}
		return 1
	})
	return all
}

func (g *group) sum() *traffic {
	sum := newTraffic()
	for _, m := range g.mixes {
		sum.merge(m.traffic)
	}
	return sum
}

// without returns the mixes that are not in the group.
func (g *group) without(mixes []*mix) []*mix {
	return slices.DeleteFunc(mixes, func(m *mix) bool { return m.site == g.site && slices.Contains(m.shapes, g.shape) })
}

// advise adds to a report what to close, and the crawls of what should stay open.
func (o *openRequests) advise(r *report.Report) {
	whole, inForce := cost{r.Requests, r.Seconds}, make(map[*siteFacts]*robots.Group)
	for _, site := range o.sites {
		inForce[site] = robots.Disallowing(site.lines)
	}
	var mixes []*mix
	for _, key := range o.costliestFirst() {
		// A browser passes a line without a trace in the log, unless the challenge stops it.
		if m := o.mixes[key]; !closesAll(inForce[m.site], m.examples) {
			mixes = append(mixes, m)
		}
	}
	presets := o.presets.fitting(inForce)
	for _, p := range presets {
		r.Presets = append(r.Presets, report.Preset{Preset: p.name, Base: p.base, Traffic: p.describe(p.site.name, whole), NeedsChallenge: p.site.needsChallenge(p.traffic)})
	}

	for len(r.Suggestions) < maxSuggestions {
		groups := groupsOf(mixes)
		i := slices.IndexFunc(groups, o.maySuggest)
		if i < 0 {
			break
		}
		r.Suggestions, mixes = append(r.Suggestions, groups[i].suggestion(r, whole, presets)), groups[i].without(mixes)
	}
	mixes = slices.DeleteFunc(mixes, func(m *mix) bool { return presetFor(presets, m.site, m.examples) != "" })
	for len(r.OpenCrawls) < maxOpenCrawls {
		g := openCrawl(groupsOf(mixes))
		if g == nil {
			break
		}
		crawl := report.OpenCrawl{Pattern: g.pattern(), Traffic: g.sum().describe(g.site.name, whole), IsGuarded: g.site.hasGate}
		r.OpenCrawls, mixes = append(r.OpenCrawls, crawl), g.without(mixes)
	}
}

func closesAll(rules *robots.Group, targets []string) bool {
	return len(targets) > 0 && !slices.ContainsFunc(targets, func(target string) bool { return rules.Match(robots.NewTarget(target, nil)).Allowed() })
}

func (s *siteFacts) needsChallenge(t *traffic) bool {
	return !s.hasChallenge && 2*t.unnamed > t.requests
}

func (g *group) suggestion(r *report.Report, whole cost, presets []*presetTrial) report.Suggestion {
	sum := g.sum()
	s := report.Suggestion{
		Pattern: g.pattern(), Traffic: sum.describe(g.site.name, whole), NeedsChallenge: g.site.needsChallenge(sum),
		Preset: presetFor(presets, g.site, sum.examples), Misses: []string{},
	}
	for _, bot := range sum.ownGroups.First(maxClients) {
		s.Misses = append(s.Misses, bot.Name)
		if slices.ContainsFunc(r.Bots, func(b *report.Bot) bool { return b.Listed && b.Name == bot.Name }) {
			s.Reach = append(s.Reach, bot.Name)
		}
	}
	return s
}

// maySuggest reports whether a shape looks crawled, and surely is not the site's content.
func (o *openRequests) maySuggest(g *group) bool {
	if o.protected[g.hash()] || len(o.protected) >= maxProtected {
		return false
	}
	isSafe := g.isView()
	switch {
	case g.mayHoldArticles():
		isSafe = slices.ContainsFunc(g.values()[g.shape], func(name uint64) bool { return o.pages[name] })
	case g.isListOption():
		isSafe = o.hasPlainForm(g)
	case g.isParameter() && !g.isView():
		isSafe = !g.namesContent() && g.isAmongFilters()
	}
	if !isSafe {
		return false
	}
	sum := g.sum()
	return sum.isVaried(minTargets) && !sum.looksHuman(g.site)
}

// values returns some of the values that each shape has in the group.
func (g *group) values() map[shape]few {
	values := make(map[shape]few)
	for _, m := range g.mixes {
		for i, shape := range m.shapes {
			seen := values[shape]
			for _, hash := range m.values[i] {
				seen.add(hash)
			}
			values[shape] = seen
		}
	}
	return values
}

// hasPlainForm reports whether each parameter that names content in a group was also seen without its shape.
func (o *openRequests) hasPlainForm(g *group) bool {
	isPlain := make(map[string]bool)
	for _, m := range o.mixes {
		if m.site != g.site || slices.ContainsFunc(m.shapes, func(s shape) bool { return s.isParameter() && s.word == g.word }) {
			continue
		}
		for _, shape := range m.shapes {
			isPlain[shape.word] = true
		}
	}
	for shape := range g.values() {
		if shape.namesContent() && !isPager(shape) && !isPlain[shape.word] {
			return false
		}
	}
	return true
}

// isAmongFilters reports whether a parameter that is not known is one of several with a few values each,
// whose combinations make the many URLs. Then none of them names the content.
func (g *group) isAmongFilters() bool {
	if slices.ContainsFunc(g.mixes, func(m *mix) bool { return m.isScript }) {
		return false
	}
	targets, filters := g.sum().countTargets(), make(map[string]bool)
	for shape, seen := range g.values() {
		if !shape.isParameter() || isPager(shape) {
			continue
		}
		if hasMany := len(seen) == manyValues || uint64(2*len(seen)) > targets; !shape.isView() && (hasMany || shape.namesContent()) {
			return false
		}
		filters[shape.word] = true
	}
	return len(filters) > 1
}

func isPager(s shape) bool { return s.word == "page" || s.word == "paged" }

// openCrawl returns the costliest crawl among some groups, or nil. Of the shapes that cover most
// of it, the narrowest says best what is being crawled.
func openCrawl(groups []*group) *group {
	groups = slices.DeleteFunc(groups, func(g *group) bool { return g.shareOf(g.site.whole) < minCrawlShare })
	var best *group
	for _, g := range groups {
		isNarrower := best != nil && g.site == best.site && len(g.pattern()) > len(best.pattern()) && (best.shape == anyPage || g.isWithin(best))
		if (best == nil || isNarrower) && g.looksCrawled() {
			best = g
		}
	}
	return best
}

// isWithin reports whether a group has most of the requests of another.
func (g *group) isWithin(wider *group) bool {
	var shared cost
	for _, m := range g.mixes {
		if slices.Contains(m.shapes, wider.shape) {
			shared.add(m.cost)
		}
	}
	return shared.shareOf(wider.cost) >= 0.8
}

// looksCrawled tells a crawl from many readers. Readers follow links, and go to the same pages as each other.
func (g *group) looksCrawled() bool {
	sum := g.sum()
	if g.shape == anyPage && sum.requests > 2*sum.countTargets() {
		return false // any site's leftovers have that shape
	}
	hardlyRepeats := 4*sum.requests <= 5*sum.countTargets() && sum.requests >= 4*minCrawlTargets
	return sum.isVaried(minCrawlTargets) && !sum.looksHuman(g.site) && (2*sum.referred < sum.requests || hardlyRepeats)
}
