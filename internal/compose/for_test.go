package compose

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/robots"
)

// rulesFor reads a file in the plainest way, and returns the rules for a crawler. For
// Google only a rule ends a list of agents.
func rulesFor(text string, tokens []string, google bool) (rules []string, token string) {
	for _, token := range append(slices.Clone(tokens), "*") {
		found, inGroup, ended := false, false, false
		for line := range strings.Lines(text) {
			switch key, value, _ := strings.Cut(strings.TrimSpace(line), ":"); key {
			case "User-agent":
				inGroup = inGroup && !ended || strings.TrimSpace(value) == token
				found, ended = found || inGroup, false
			case "Allow", "Disallow":
				if ended = true; inGroup {
					rules = append(rules, line)
				}
			case "Crawl-delay", "Content-Signal", "Visit-time":
				ended = ended || !google
			}
		}
		if found {
			return rules, token
		}
	}
	return nil, "*"
}

func TestForBlocksKeepTheirPromises(t *testing.T) {
	testenv.Slow(t)
	rng := rand.New(rand.NewPCG(5, 6))
	names := []string{"GPTBot", "Googlebot", "Googlebot-Image", "Applebot", "Bingbot", "msnbot", "YandexBot", "AhrefsBot"}
	paths := []string{"/", "/a", "/a/b", "/a/b/c", "/x"}
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	verdicts := func(rules []string) (allowed []bool) {
		g := robots.Parse("User-agent: *\n" + strings.Join(rules, "\n")).Wildcard()
		for _, path := range paths {
			allowed = append(allowed, g.Match(robots.NewTarget(path, nil)).Allowed())
		}
		return allowed
	}
	changed := 0
	for range 1500 {
		owner := ""
		for range rng.IntN(10) {
			owner += pick("User-agent: *", "User-agent: *", "User-agent: "+pick(names...), "User-agent: "+pick(names...), "User-agent: Yandex",
				"Disallow: "+pick(paths...), "Disallow: "+pick(paths...), "Allow: "+pick(paths...), "Disallow:", "Crawl-delay: 5", "Content-Signal: ai-train=no") + "\n"
		}
		a := &Additions{Catalogue: bots.Default()}
		for range 1 + rng.IntN(2) {
			g := ForBlock{Rules: []robots.Rule{{Allow: rng.IntN(2) == 0, Value: pick(paths...)}}, Delay: time.Duration(rng.IntN(2)) * time.Minute}
			if g.Wildcard = rng.IntN(4) == 0; !g.Wildcard {
				g.Bots = []*bots.Bot{bots.Default().Lookup(pick(names...))}
			}
			a.For = append(a.For, g)
		}
		served := a.Compose(snapshot.Compile(owner), a.Current()).Served
		require.True(t, strings.HasPrefix(served.Text(), owner))

		for _, name := range names {
			b := bots.Default().Lookup(name)
			for _, google := range []bool{false, true} {
				want, token := rulesFor(owner, b.Tokens, google)
				before, slowed := verdicts(want), false
				for _, g := range a.For {
					if slices.Contains(g.Bots, b) || g.Wildcard && token == "*" {
						want, slowed = append(want, g.Rules[0].String()), slowed || g.Delay > 0
					}
				}
				got, _ := rulesFor(served.Text(), b.Tokens, google)
				require.Equal(t, verdicts(want), verdicts(got), "%s, as Google: %v\n%s", name, google, served.Text())
				if !slices.Equal(before, verdicts(got)) {
					changed++
				}
				if old := snapshot.Compile(owner).ForCrawler(b.Tokens); old != nil && !slowed {
					require.Equal(t, old.Delay.Duration, served.ForCrawler(b.Tokens).Delay.Duration, "%s\n%s", name, served.Text())
				}
			}
			ours, _ := rulesFor(served.Text(), b.Tokens, false)
			for i, path := range paths {
				require.Equal(t, verdicts(ours)[i], allows(served.File, b.Tokens, path), "the plain reader agrees with the real one")
			}
		}
	}
	require.Greater(t, changed, 1000)
}
