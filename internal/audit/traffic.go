package audit

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/axiomhq/hyperloglog"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/report"
)

const (
	maxExamples = 3
	maxClients  = 5
	// sketchBits makes counts of different values good to about 2%, in 4 KiB.
	sketchBits = 12
)

// A cost is some requests and the time that they took.
type cost struct {
	requests uint64
	seconds  float64
}

func (c *cost) add(other cost) {
	c.requests, c.seconds = c.requests+other.requests, c.seconds+other.seconds
}

func (c cost) compare(other cost) int {
	return cmp.Or(cmp.Compare(c.seconds, other.seconds), cmp.Compare(c.requests, other.requests))
}

// shareOf returns its part of the time of a whole, or if that has none, of the requests.
func (c cost) shareOf(whole cost) float64 {
	if whole.seconds > 0 {
		return c.seconds / whole.seconds
	}
	return float64(c.requests) / float64(max(whole.requests, 1))
}

// A traffic sums up some requests, in bounded memory.
type traffic struct {
	cost
	targets, addresses *hyperloglog.Sketch
	first, last        time.Time
	examples           []string // whole targets
	clients, ownGroups report.Top
	unnamed            uint64 // requests that only the challenge can bind
	arrivals           uint64 // from search engines
	referred           uint64 // requests of browsers that followed a link
}

func newTraffic() *traffic {
	t := &traffic{clients: report.Top{Keep: 2 * maxClients}, ownGroups: report.Top{Keep: 2 * maxClients}}
	t.targets, _ = hyperloglog.NewSketch(sketchBits, true) // the precision is valid
	t.addresses, _ = hyperloglog.NewSketch(sketchBits, true)
	return t
}

var seed = maphash.MakeSeed()

func (t *traffic) add(r *request, d *enforce.Decision) {
	t.cost.add(cost{1, r.Took.Seconds()})
	t.targets.Insert([]byte(r.Target))
	if addr := r.addr(); addr.IsValid() {
		t.addresses.Insert(addr.AsSlice())
	} else {
		t.addresses.Insert([]byte(r.Address))
	}
	t.first, t.last = cmp.Or(t.first, r.Start), r.Logged
	t.addExample(r.Target)

	name, isBound := cmp.Or(d.Bot, r.client.Declared), d.Group != "" || r.client.Declared != ""
	if bot := r.client.Bot; bot != nil && !r.client.IsPerson() {
		name, isBound = cmp.Or(d.Bot, bot.Name), isBound || bot.FollowsWildcard()
	}
	t.clients.Add(cmp.Or(report.Shorten(name), report.Browsers), 1)
	if d.Group != "" && d.Group != "*" {
		t.ownGroups.Add(name, 1)
	}
	if !isBound {
		t.unnamed++
	}
	if isFromSearch(r.referer) {
		t.arrivals++
	}
	if name == "" && r.referer != "" && r.referer != "-" {
		t.referred++
	}
}

func (t *traffic) addExample(target string) {
	const longest = 2 << 10
	if len(t.examples) < maxExamples && len(target) <= longest && !slices.Contains(t.examples, target) {
		t.examples = append(t.examples, strings.Clone(target))
	}
}

func (t *traffic) merge(other *traffic) {
	t.cost.add(other.cost)
	_, _ = t.targets.Merge(other.targets), t.addresses.Merge(other.addresses) // they have one precision
	if t.first.IsZero() || other.first.Before(t.first) {
		t.first = other.first
	}
	if other.last.After(t.last) {
		t.last = other.last
	}
	for _, target := range other.examples {
		t.addExample(target)
	}
	t.clients.Merge(&other.clients)
	t.ownGroups.Merge(&other.ownGroups)
	t.unnamed, t.referred, t.arrivals = t.unnamed+other.unnamed, t.referred+other.referred, t.arrivals+other.arrivals
}

func (t *traffic) countTargets() uint64 { return min(t.targets.Estimate(), t.requests) }

// isVaried reports whether the requests were for at least so many different targets, with few repeats.
func (t *traffic) isVaried(least uint64) bool {
	const maxRepeats = 5
	return t.countTargets() >= least && t.requests <= maxRepeats*t.countTargets()
}

// looksHuman reports whether the requests followed links, on a site whose visitors load pages' parts.
func (t *traffic) looksHuman(site *siteFacts) bool {
	return 5*t.referred >= 4*t.requests && 2*site.assets >= t.requests
}

func (t *traffic) describe(site string, whole cost) report.Traffic {
	examples := []string{}
	for _, target := range t.examples {
		if example := report.Shorten(exampleOf(target)); !slices.Contains(examples, example) {
			examples = append(examples, example)
		}
	}
	return report.Traffic{
		Site: site, Requests: t.requests, Targets: t.countTargets(), Addresses: min(t.addresses.Estimate(), t.requests), Seconds: t.seconds,
		Share: t.shareOf(whole), Since: t.first.UTC(), Until: t.last.UTC(), Examples: examples, Clients: t.clients.First(maxClients),
	}
}

// manyValues is the most different values that a few tells apart.
const manyValues = 32

// A few holds the hashes of different values, until there are many.
type few []uint64

func (f *few) add(hash uint64) {
	if len(*f) < manyValues && !slices.Contains(*f, hash) {
		*f = append(*f, hash)
	}
}
