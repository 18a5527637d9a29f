package report

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/axiomhq/hyperloglog"

	"github.com/caddyrobots/caddy-robots/enforce"
)

// maxLines is how many Disallow lines get a row of their own.
const maxLines = 200

// A Line is what clients that are no known bot did on one Disallow line. Many
// different targets from many addresses are a hidden crawl.
type Line struct {
	Site       string  `json:"site,omitempty"`
	Rule       string  `json:"rule"`
	Line       int     `json:"line"`
	Requests   uint64  `json:"requests"`
	Targets    uint64  `json:"targets"`   // different ones; large numbers are estimates
	Addresses  uint64  `json:"addresses"` // likewise
	Seconds    float64 `json:"seconds"`
	Challenged uint64  `json:"challenged"` // that the challenge stopped, or would have
	Networks   []Count `json:"top_networks"`
	UserAgents []Count `json:"top_user_agents"`

	targets, addresses   *hyperloglog.Sketch
	networks, userAgents top
}

type lineKey struct{ site, rule string }

func (r *Report) line(site string, cause enforce.Cause) *Line {
	key := lineKey{site, Shorten(cause.String())}
	if r.lines[key] == nil && len(r.lines) >= maxLines {
		key, cause = lineKey{rule: "other lines"}, enforce.Cause{}
	}
	l := r.lines[key]
	if l == nil {
		l = &Line{
			Site: strings.Clone(key.site), Rule: strings.Clone(key.rule), Line: cause.Line,
			targets: hyperloglog.New(), addresses: hyperloglog.New(), networks: top{keep: 64}, userAgents: top{keep: 32},
		}
		r.lines[lineKey{l.Site, l.Rule}], r.Unidentified = l, append(r.Unidentified, l)
	}
	return l
}

// AddToLine counts a request on the Disallow line that covers it. addr may be invalid.
func (r *Report) AddToLine(req Request, addr netip.Addr, cause enforce.Cause, challenged bool) {
	l := r.line(req.Host, cause)
	l.Requests++
	l.Seconds += req.Took.Seconds()
	if challenged {
		l.Challenged++
	}
	l.targets.Insert([]byte(req.Target))
	l.userAgents.add(Shorten(req.UserAgent), 1)
	if addr.IsValid() {
		l.addresses.Insert(addr.AsSlice())
		bits := 24
		if addr.Is6() {
			bits = 48
		}
		network, _ := addr.Prefix(bits) // the address is valid
		l.networks.add(network.String(), 1)
	} else {
		l.addresses.Insert([]byte(req.Address))
	}
}

func (r *Report) finishLines() {
	for _, l := range r.Unidentified {
		l.Targets, l.Addresses = min(l.targets.Estimate(), l.Requests), min(l.addresses.Estimate(), l.Requests)
		l.Networks, l.UserAgents = l.networks.first(5), l.userAgents.first(5)
		l.targets, l.addresses = nil, nil
	}
	slices.SortFunc(r.Unidentified, func(a, b *Line) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Site, b.Site), cmp.Compare(a.Line, b.Line))
	})
}

// A Count is how often something was seen.
type Count struct {
	Name     string `json:"name"`
	Requests uint64 `json:"requests"`
}

// A top finds the most frequent names in bounded memory. Whenever it holds twice
// as many as it keeps, it drops the rarer half, so a count may be too low but is
// never too high.
type top struct {
	keep   int
	counts map[string]*uint64
}

func (t *top) add(name string, times uint64) {
	if n := t.counts[name]; n != nil {
		*n += times
		return
	}
	if t.counts == nil {
		t.counts = make(map[string]*uint64)
	}
	if len(t.counts) >= 2*t.keep {
		for _, c := range t.first(len(t.counts))[t.keep:] {
			delete(t.counts, c.Name)
		}
	}
	t.counts[strings.Clone(name)] = new(times)
}

// first returns up to n names, the most frequent first.
func (t *top) first(n int) []Count {
	all := make([]Count, 0, len(t.counts))
	for name, count := range t.counts {
		all = append(all, Count{name, *count})
	}
	slices.SortFunc(all, func(a, b Count) int { return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Name, b.Name)) })
	return all[:min(n, len(all))]
}
