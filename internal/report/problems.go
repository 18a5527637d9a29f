package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/internal/stats"
	"github.com/caddyrobots/caddy-robots/internal/verify"
)

// refusedFor is how long the refusal of a search engine stays a problem.
const refusedFor = time.Hour

// Problems returns what is wrong now, the most urgent first.
func (s *Server) Problems(now time.Time) []problem.Problem {
	return s.State.Problems.Update(now, func() []problem.Problem {
		services := s.Redis.Problems()
		// The key fails with whatever keeps it, and then that is the one to name.
		if s.Keys != nil && len(services) == 0 && s.State.HasSaved() {
			services = s.Keys.Problems()
		}
		services = append(services, s.State.StorageProblems()...)
		all := slices.Concat(s.OfConfig, services, s.Sites.Problems(now), s.State.Challenges.Problems(now), s.refusedEngines(now))
		for _, g := range s.gates() {
			for _, trouble := range g.Troubles {
				all = append(all, GateProblem(trouble, g))
			}
		}
		for _, list := range s.lists() {
			if list.Problem != "" {
				all = append(all, problem.Problem{
					Kind: problem.ListFailing, Subject: list.Source, Fix: "check the list's address, and that Caddy can reach it; it is tried again by itself",
					Problem: fmt.Sprintf("a list cannot be fetched or read (%s: %s), so its last good copy, if any, stays in use", list.Source, list.Problem),
				})
			}
		}
		return all
	})
}

// refusedEngines returns the search engines that a rule has lately refused.
func (s *Server) refusedEngines(now time.Time) (all []problem.Problem) {
	kinds := s.State.Ledger.Since(now.Add(-refusedFor), string(bots.Search))
	slices.SortFunc(kinds, func(a, b stats.Kind) int {
		return cmp.Or(cmp.Compare(b.Identity, a.Identity), cmp.Compare(a.Line, b.Line)) // verified is first
	})
	for _, kind := range kinds {
		d := decisionOf(kind)
		if !d.Enforced || !mayCostRanking(&d, s.Catalogue) {
			continue
		}
		host := cmp.Or(kind.Host, kind.Site)
		isMended := d.Reason == enforce.Disallowed && !s.Sites.MayDisallow(host, s.Catalogue.Lookup(d.Bot).Tokens, d.Cause.Value)
		if isMended || closesAll(&d) && s.Sites.IsStaging(host) {
			continue
		}
		all = append(all, problem.Problem{
			Site: kind.Site, Kind: problem.EngineRefused, Subject: d.Bot, Fix: fixForEngine(&d),
			Problem: fmt.Sprintf("%s was refused in the last hour by %s, and search engines drop the pages that they are refused", claimant(&d), describeCause(&d)),
		})
	}
	return all
}

// mayCostRanking reports whether a rule refuses a search engine that the owner is likely to want. Many scrapers
// take the name of a small one that cannot be verified, and owners close their whole site to some on purpose.
func mayCostRanking(d *enforce.Decision, catalogue *bots.Catalogue) bool {
	if d.Category != bots.Search || !d.Refuses() || d.Reason == enforce.Overload || d.Identity == verify.Impostor {
		return false
	}
	bot := catalogue.Lookup(d.Bot)
	return bot != nil && (bot.Major || d.Identity == verify.Verified && !closesAll(d))
}

func closesAll(d *enforce.Decision) bool {
	return slices.Contains([]string{"Disallow: /", "Disallow: /*"}, d.Cause.String())
}

func claimant(d *enforce.Decision) string {
	if d.Identity == verify.Verified {
		return d.Bot
	}
	return d.Bot + ", or a client that claims to be it,"
}

func describeCause(d *enforce.Decision) string {
	if d.Cause.Line == 0 {
		return cmp.Or(Shorten(d.Cause.String()), string(d.Reason))
	}
	return fmt.Sprintf("line %d (%s)", d.Cause.Line, Shorten(d.Cause.String()))
}

func fixForEngine(d *enforce.Decision) string {
	switch d.Reason {
	case enforce.CrawlDelay:
		return "shorten that delay, or remove strict"
	case enforce.NotVerified:
		return "nothing, if it was not the real one; otherwise check trusted_proxies and the address lists, since a for block says verified"
	case enforce.Disallowed:
		pattern := strings.TrimPrefix(d.Cause.String(), "Disallow: ")
		return fmt.Sprintf(`if those pages should rank, remove the line, or put "allow %s" in a block "for %s"`, Shorten(pattern), quoted(d.Bot))
	}
	return "look for its requests with caddy robots audit, and ask caddy robots check about one of them"
}
