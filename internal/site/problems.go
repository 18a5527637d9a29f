package site

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/lint"
	"github.com/caddyrobots/caddy-robots/internal/ownfile"
	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/robots"
)

// problemLasts is how long a failed fetch stays a problem. Only a request sets off the next, and a host may get no more.
const problemLasts = time.Hour

// Problems returns the sites whose rules are missing, stale or have errors.
func (set *Set) Problems(now time.Time) (all []problem.Problem) {
	addLintErrors := func(s *Site, label string, c *compose.Composition) {
		if c == nil {
			return
		}
		if found := c.LintErrors(s.Additions.Catalogue); found != nil {
			all = append(all, lint.Problem(label, found))
		}
	}
	for _, s := range set.sites {
		if !s.IsOwn() {
			addLintErrors(s, s.names, s.view.current.Load())
		}
		if s.File != nil && s.File.Failing() {
			all = append(all, problem.Problem{
				Site: s.names, Kind: problem.RulesStale, Fix: "restore the file; it is read again by itself",
				Problem: fmt.Sprintf("the robots.txt file cannot be used (%s), so its last good copy stays in force", s.File.Health().Problem),
			})
		}
	}
	// A client can make up a host that the backend refuses. That says nothing of a site whose other hosts work.
	works, ofMadeUp := make(map[*Site]bool), make(map[*Site]problem.Problem)
	for _, h := range set.tables.hosts.all() {
		state := h.file.State()
		for _, s := range set.users(h) {
			addLintErrors(s, s.Label(h.name), h.composition(s.rank))
			switch {
			case !s.isInTrouble(state, now):
				works[s] = works[s] || state.Copy.Rules != nil
			case now.Sub(state.Checked) > s.Own.Refresh+problemLasts:
			case s.spellsOut(h.name) || state.WasGood:
				all = append(all, s.describe(h, state))
			case state.Copy.Kind == ownfile.Failed || h.isReal():
				ofMadeUp[s] = s.describe(h, state)
			}
		}
	}
	for s, p := range ofMadeUp {
		if !works[s] {
			all = append(all, p)
		}
	}
	return all
}

// MayDisallow reports whether a host's rules may still close to a crawler what a pattern matches. It is false only if that is sure.
func (set *Set) MayDisallow(host string, tokens []string, pattern string) bool {
	var all []*compose.Composition
	for _, s := range set.at(host) {
		if !s.IsOwn() {
			all = append(all, s.view.current.Load())
			continue
		}
		for _, tls := range []bool{false, true} {
			if h := set.tables.hosts.peek(hostKey{host, tls, s.Server}); h != nil {
				all = append(all, h.composition(s.rank))
			}
		}
	}
	// An Allow line may open just the shortest match, as "Allow: /$" does beside "Disallow: /".
	examples := []robots.Target{robots.ExampleOf(pattern)}
	if !strings.HasSuffix(pattern, "$") {
		examples = append(examples, robots.ExampleOf(pattern+"~"))
	}
	return all == nil || slices.ContainsFunc(all, func(c *compose.Composition) bool {
		return c == nil || slices.ContainsFunc(examples, func(t robots.Target) bool { return !c.Served.ForCrawler(tokens).Match(t).Allowed() })
	})
}

// IsStaging reports whether a host's rules are written in the config beside strict, as a staging site's are. A file
// that closes a whole site may have been deployed by mistake, but those two hardly are.
func (set *Set) IsStaging(host string) bool {
	sites := set.at(host)
	return sites != nil && !slices.ContainsFunc(sites, func(s *Site) bool { return s.Text == nil || !s.Strict })
}

// NamesAt returns the names that the config gives to the sites of a host.
func (set *Set) NamesAt(host string) (names []string) {
	for _, s := range set.at(host) {
		names = append(names, s.Label(host))
	}
	return names
}

// isInTrouble reports whether a host's last answer needs the owner. Many sites have no robots.txt,
// so that does only for a day after it had one.
func (s *Site) isInTrouble(state ownfile.State, now time.Time) bool {
	switch latest := state.Latest; {
	case latest.Problem == nil:
		return false
	case latest.Kind == ownfile.Moved && !s.Additions.Empty():
		return true
	}
	return !state.Latest.IsNormal() || now.Sub(state.Lost) < ownfile.KeepFor
}

// describe says what follows from a host's last answer, which has no rules.
func (s *Site) describe(h *host, state ownfile.State) problem.Problem {
	p := problem.Problem{Site: s.Label(h.name), Kind: problem.RulesMissing, Fix: state.Latest.Advice(), LoggedByFinder: true}
	p.Problem = fmt.Sprintf("the site has no rules of its own (%v), ", state.Latest.Problem)
	switch {
	case state.Copy.Kind == ownfile.Found:
		p.Kind = problem.RulesStale
		p.Problem = fmt.Sprintf("the site's robots.txt cannot be fetched (%v), so its last good copy stays in force", state.Latest.Problem)
	case s.Additions.Empty():
		p.Problem += "so nothing is enforced"
	case state.Copy.Kind == ownfile.Failed || state.Copy.Kind == ownfile.Moved:
		p.Problem += "and nobody can read the lines that the config adds, so they bind all but search engines"
	default:
		p.Problem += "so only the lines that the config adds are served and enforced"
	}
	return p
}

// warn logs that a host's file has lost its rules or begun to fail.
func (s *Site) warn(h *host, state ownfile.State) {
	log, p := s.logFor(h), s.describe(h, state)
	p.Site = h.name
	switch {
	case log == nil:
	case s.isInTrouble(state, time.Now()):
		p.Warn(log)
	default:
		log.Warn(p.Problem, zap.String("site", p.Site), zap.String("fix", p.Fix))
	}
}
