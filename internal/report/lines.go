package report

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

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
	Refused    uint64  `json:"refused"`    // really, by the challenge or a ban
	Networks   []Count `json:"top_networks"`
	UserAgents []Count `json:"top_user_agents"`

	targets, addresses   *hyperloglog.Sketch
	networks, userAgents Top
	hidden, reported     uint64    // of Challenged, where the challenge is off or in report mode
	since                time.Time // of the first that was challenged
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
			targets: hyperloglog.New(), addresses: hyperloglog.New(), networks: Top{Keep: 64}, userAgents: Top{Keep: 32},
		}
		r.lines[lineKey{l.Site, l.Rule}], r.Unidentified = l, append(r.Unidentified, l)
	}
	return l
}

// add counts n requests that had one decision.
func (l *Line) add(at time.Time, d *enforce.Decision, n uint64) {
	l.Requests += n
	if d.Verdict == enforce.Challenge {
		l.Challenged, l.since = l.Challenged+n, cmp.Or(l.since, at)
	}
	if d.Refuses() && d.Enforced {
		l.Refused += n
	}
}

// AddToLine counts a request on the Disallow line that covers it. addr may be invalid.
func (r *Report) AddToLine(req Request, addr netip.Addr, cause enforce.Cause, d *enforce.Decision) {
	l := r.line(req.Host, cause)
	if req.Hidden {
		l.hidden, d = l.hidden+1, &enforce.Decision{Verdict: enforce.Challenge}
	}
	if req.Reported {
		l.reported++
	}
	l.add(req.Start, d, 1)
	l.Seconds += req.Took.Seconds()
	l.targets.Insert([]byte(req.Target))
	l.userAgents.Add(Shorten(req.UserAgent), 1)
	if addr.IsValid() {
		l.addresses.Insert(addr.AsSlice())
		bits := 24
		if addr.Is6() {
			bits = 48
		}
		network, _ := addr.Prefix(bits) // the address is valid
		l.networks.Add(network.String(), 1)
	} else {
		l.addresses.Insert([]byte(req.Address))
	}
}

func (r *Report) finishLines() {
	for _, l := range r.Unidentified {
		l.Targets, l.Addresses = min(l.targets.Estimate(), l.Requests), min(l.addresses.Estimate(), l.Requests)
		l.Networks, l.UserAgents = l.networks.First(5), l.userAgents.First(5)
		l.targets, l.addresses = nil, nil
	}
	slices.SortFunc(r.Unidentified, func(a, b *Line) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Site, b.Site), cmp.Compare(a.Line, b.Line))
	})
}
