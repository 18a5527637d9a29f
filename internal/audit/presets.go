package audit

import (
	"path"
	"slices"
	"strings"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/preset"
	"github.com/caddyrobots/caddy-robots/robots"
)

// marks are parts of URLs that give an application away.
var marks = []struct{ preset, texts string }{
	{"mediawiki", "index.php?title= load.php?lang= /wiki/Special:"},
	{"dokuwiki", "/doku.php /lib/exe/ ?do=revisions ?do=backlink"},
	{"wordpress", "/wp-content/ /wp-includes/ ?replytocom= ?add-to-cart="},
	{"gitea", "/src/branch/ /src/commit/ /commits/branch/ /commits/commit/ /blame/branch/ /blame/commit/ /raw/branch/ /raw/commit/"},
	{"cgit", "/cgit.css /commit/?id= /commit/?h= /diff/?id= /log/?h= /log/?ofs="},
	{"gitweb", ".git;a= ;a=commit ;a=shortlog ;a=blob /gitweb.css"},
	{"drupal", "/sites/default/files/ /core/misc/"},
	{"phpbb", "/viewtopic.php? /viewforum.php?"},
}

type mark struct{ preset, text string }

var allMarks = func() (all []mark) {
	for _, m := range marks {
		for text := range strings.FieldsSeq(m.texts) {
			all = append(all, mark{m.preset, text})
		}
	}
	return all
}()

const maxTrials, maxTrialsOfASite = 200, 4

// A presetTrial is a preset whose application a site seems to run, and the open requests that it would
// have closed since the first sign of that.
type presetTrial struct {
	*traffic
	site       *siteFacts
	name, base string
	rules      *robots.Group
}

// presetTrials holds the trials of all sites. The zero value has none.
type presetTrials struct {
	bySite map[*siteFacts][]*presetTrial
	all    []*presetTrial
}

func (p *presetTrials) add(site *siteFacts, r *request, d *enforce.Decision) {
	const firstAll, thenEvery = 5000, 17 // an application that matters shows in a sample too
	isSampled := site.whole.requests < firstAll || site.whole.requests%thenEvery == 0
	if hasRoom := len(p.bySite[site]) < maxTrialsOfASite && len(p.all) < maxTrials; hasRoom && isSampled {
		p.lookForMarks(site, r.Target)
	}
	for _, trial := range p.bySite[site] {
		var buf [256]byte
		if !r.isOpenedOnPurpose() && !trial.rules.Match(robots.NewTarget(r.Target, buf[:])).Allowed() {
			trial.add(r, d)
		}
	}
}

func (p *presetTrials) lookForMarks(site *siteFacts, target string) {
	for _, m := range allMarks {
		before, _, found := strings.Cut(target, m.text)
		if !found || slices.ContainsFunc(p.bySite[site], func(t *presetTrial) bool { return t.name == m.preset }) {
			continue
		}
		base := ""
		if m.preset == "gitea" { // its lines count the directories from the root, past an owner and a repository
			base = strings.TrimSuffix(path.Dir(path.Dir(before)), "/")
		}
		if strings.ContainsFunc(base, func(r rune) bool { return r != '/' && !isPlain("x"+string(r)) }) {
			continue // it is to be pasted
		}
		rules, err := preset.Get(m.preset, base)
		if err != nil {
			continue
		}
		file := robots.Parse(robots.Parse("").Append([]robots.Block{{Agents: []string{"*"}, Rules: rules.Rules}}))
		trial := &presetTrial{newTraffic(), site, m.preset, strings.Clone(base), file.Wildcard()}
		if p.bySite == nil {
			p.bySite = make(map[*siteFacts][]*presetTrial)
		}
		p.bySite[site], p.all = append(p.bySite[site], trial), append(p.all, trial)
	}
}

// fitting returns the presets that would close a crawl which the lines in force leave open, the most useful first.
func (p *presetTrials) fitting(inForce map[*siteFacts]*robots.Group) []*presetTrial {
	trials := slices.DeleteFunc(slices.Clone(p.all), func(t *presetTrial) bool {
		closesWhatRanks := 20*t.arrivals > t.requests
		return closesWhatRanks || t.looksHuman(t.site) || !t.isVaried(minTargets) || t.shareOf(t.site.whole) < minShare || closesAll(inForce[t.site], t.examples)
	})
	slices.SortStableFunc(trials, func(a, b *presetTrial) int { return b.compare(a.cost) })
	return trials[:min(len(trials), maxSuggestions)]
}

// presetFor returns the name of a site's preset that closes some targets, or "".
func presetFor(trials []*presetTrial, site *siteFacts, targets []string) string {
	for _, t := range trials {
		if t.site == site && closesAll(t.rules, targets) {
			return t.name
		}
	}
	return ""
}
