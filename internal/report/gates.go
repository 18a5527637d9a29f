package report

import (
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/internal/problem"
)

var gateProblems = map[gate.Trouble]problem.Problem{
	gate.Overload: {
		Kind: problem.Overload, Problem: "the site is overloaded, so people_first is holding requests back",
		Fix: "nothing, if it is a crawl; if it is your visitors, add workers or a cache; if long-polls are turned away, exempt their path; if you gave a number, check that it is that of your workers",
	},
	gate.EnginesRefused: {
		Kind: problem.EngineTurnedAway, Problem: "a search engine has been turned away for an hour, and Google drops pages after two days of that",
		Fix: "add workers or a cache, or close costly pages in robots.txt; if verification is off, turn it on, so that false claims do not crowd out the real one",
	},
	gate.FullOfBrowsers: {
		Kind: problem.NoChallenge, Problem: "browsers fill the site, and people_first holds none of them back unless challenge is enforced",
		Fix: "put challenge in the robots block, or remove mode report from it",
	},
	gate.FullInReport: {
		Kind: problem.WouldHold, Problem: "the site is full, and people_first holds nobody back under mode report",
		Fix: "remove mode report",
	},
	gate.NumberUnknown: {
		Kind: problem.NoNumber, Problem: "requests piled up faster than people_first could measure the application, so it let them all through",
		Fix: "write how many requests the application works on at once, as in people_first 8",
	},
}

// GateProblem describes a gate's trouble.
func GateProblem(trouble gate.Trouble, status gate.Status) problem.Problem {
	p := gateProblems[trouble]
	p.Site, p.LoggedByFinder = status.Site, true
	return p
}

func (s *Server) gates() []gate.Status {
	all := []gate.Status{}
	for _, g := range s.State.Gates.All() {
		all = append(all, g.Status())
	}
	return all
}

// hostsOf returns the hosts or the zone in the name of a site or a gate.
func hostsOf(name string) []string {
	hosts := strings.Split(name, ", ")
	if last := &hosts[len(hosts)-1]; !strings.HasPrefix(*last, "zone:") {
		*last, _, _ = strings.Cut(*last, ":")
	}
	return hosts
}
