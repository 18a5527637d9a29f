package report

import (
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/gate"
)

// The kinds of problem that a gate has.
const (
	Overload       ProblemKind = "overload"
	EnginesRefused ProblemKind = "search_engine_turned_away"
	NoChallenge    ProblemKind = "no_challenge"
	WouldHold      ProblemKind = "would_hold"
	NoNumber       ProblemKind = "no_number"
)

var gateProblems = map[gate.Trouble]Problem{
	gate.Overload: {
		Kind: Overload, Problem: "the site is overloaded, so people_first is holding requests back",
		Fix: "nothing, if it is a crawl; if it is your visitors, add workers or a cache; if you gave a number, check that it is that of your workers",
	},
	gate.EnginesRefused: {
		Kind: EnginesRefused, Problem: "a search engine has been turned away for an hour, and Google drops pages after two days of that",
		Fix: "add workers or a cache, or close costly pages in robots.txt; if verification is off, turn it on, so that false claims do not crowd out the real one",
	},
	gate.FullOfBrowsers: {
		Kind: NoChallenge, Problem: "browsers fill the site, and people_first holds none of them back unless challenge is enforced",
		Fix: "put challenge in the robots block, or remove mode report from it",
	},
	gate.FullInReport: {
		Kind: WouldHold, Problem: "the site is full, and people_first holds nobody back under mode report",
		Fix: "remove mode report",
	},
	gate.NumberUnknown: {
		Kind: NoNumber, Problem: "requests piled up faster than people_first could measure the application, so it let them all through",
		Fix: "write how many requests the application works on at once, as in people_first 8",
	},
}

// GateProblem describes a gate's trouble.
func GateProblem(trouble gate.Trouble, status gate.Status) Problem {
	p := gateProblems[trouble]
	p.Site = status.Site
	return p
}

func (s *Server) gates() (all []gate.Status, problems []Problem) {
	all = []gate.Status{}
	for _, g := range s.State.Gates.All() {
		status := g.Status()
		all = append(all, status)
		for _, trouble := range status.Troubles {
			problems = append(problems, GateProblem(trouble, status))
		}
	}
	return all, problems
}

// hostsOf returns the hosts or the zone in the name of a site or a gate.
func hostsOf(name string) []string {
	hosts := strings.Split(name, ", ")
	if last := &hosts[len(hosts)-1]; !strings.HasPrefix(*last, "zone:") {
		*last, _, _ = strings.Cut(*last, ":")
	}
	return hosts
}
