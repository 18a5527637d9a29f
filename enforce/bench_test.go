package enforce

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/temoto/robotstxt"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
	"github.com/caddyrobots/caddy-robots/internal/testenv/versus"
	"github.com/caddyrobots/caddy-robots/ratelimit"
	"github.com/caddyrobots/caddy-robots/robots"
)

var userAgents = map[string]string{
	"Googlebot": "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
	"AhrefsBot": "Mozilla/5.0 (compatible; AhrefsBot/7.0; +http://ahrefs.com/robot/)",
	"GPTBot":    "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.2; +https://openai.com/gptbot)",
}

// BenchmarkDecideCorpus times a whole decision, from the User-Agent to the
// budget, beside the peer's choice of group and match, which is given the token.
// Both go through all rows of the verdicts in each round.
func BenchmarkDecideCorpus(b *testing.B) {
	type probe struct {
		policy                   *Policy
		peer                     *robotstxt.RobotsData
		token, userAgent, target string
		site                     string
	}
	sites, budgets := make(map[string]probe), ratelimit.NewMemory()
	for host, text := range corpus.Files(b) {
		if peer, err := robotstxt.FromString(text); err == nil {
			sites[host] = probe{policy: NewPolicy(Compile(text), budgets), peer: peer, site: host}
		}
	}
	var probes []*probe
	for _, row := range corpus.Rows(b, "verdicts.tsv.gz") {
		if p, ok := sites[row[0]]; ok {
			p.token, p.userAgent, p.target = row[1], userAgents[row[1]], row[2]
			probes = append(probes, &p)
		}
	}
	catalogue, now := bots.Default(), time.Now()
	versus.Run(b,
		versus.Each("ours", probes, func(p *probe) {
			p.policy.Decide(&Request{Client: catalogue.Identify(p.userAgent), Site: p.site, Method: "GET", Target: p.target}, now)
		}),
		versus.Each("same-job", probes, func(p *probe) {
			var buf [256]byte
			p.policy.Source.(*Snapshot).ForCrawler([]string{p.token}).Match(robots.NewTarget(p.target, buf[:]))
		}),
		versus.Each("temoto", probes, func(p *probe) { p.peer.TestAgent(p.target, p.token) }))
}

// realRules returns a file of n rules drawn from real files, and targets of
// which half match one of them.
func realRules(b *testing.B, n int) (text string, targets []string) {
	files := corpus.Files(b)
	var pool []robots.Rule
	for _, host := range slices.Sorted(maps.Keys(files)) {
		var rules []robots.Rule
		for _, block := range robots.Parse(files[host]).Blocks() {
			rules = append(rules, block.Rules...)
		}
		pool = append(pool, rules[:min(len(rules), 200)]...) // so that no giant file stands for all
	}
	pool = slices.DeleteFunc(pool, func(r robots.Rule) bool { return len(r.Value) < 4 || r.Value[0] != '/' })
	rng := rand.New(rand.NewPCG(5, 6))
	rng.Shuffle(len(pool), func(i, j int) { pool[i], pool[j] = pool[j], pool[i] })
	var file strings.Builder
	file.WriteString("User-agent: *\n")
	for i := range n {
		file.WriteString(pool[i%len(pool)].String() + "\n")
	}
	fill := strings.NewReplacer("*", "some/thing", "$", "")
	for i := range 500 {
		targets = append(targets, fill.Replace(pool[i%n].Value), fill.Replace(pool[len(pool)-1-i].Value))
	}
	return file.String(), targets
}

func matching(b *testing.B, name string, rules int) versus.Side {
	text, targets := realRules(b, rules)
	g := robots.Parse(text).Wildcard()
	var buf [512]byte
	return versus.Each(name, slices.Repeat(targets, 10), func(target string) { g.Match(robots.NewTarget(target, buf[:])) })
}

func BenchmarkMatch12Rules(b *testing.B) {
	text, targets := realRules(b, 12)
	peer, err := robotstxt.FromString(text)
	require.NoError(b, err)
	g := peer.FindGroup("*")
	versus.Run(b, matching(b, "ours", 12), versus.Each("temoto", slices.Repeat(targets, 10), func(target string) { g.Test(target) }))
}

func BenchmarkMatchManyRules(b *testing.B) {
	versus.Run(b, matching(b, "500-rules", 500), matching(b, "5000-rules", 5000))
}

func BenchmarkMatchWorstCase(b *testing.B) {
	text := "User-agent: *\n"
	for i := range 3000 {
		text += fmt.Sprintf("Disallow: /%s*b%d\n", strings.Repeat("*a", i%200+1), i)
	}
	g, target := robots.Parse(text).Wildcard(), robots.NewTarget("/"+strings.Repeat("a", maxTarget-1), nil)
	for b.Loop() {
		require.True(b, g.Match(target).Abandoned)
	}
}

func BenchmarkParseCorpus(b *testing.B) {
	files := slices.Collect(maps.Values(corpus.Files(b)))
	versus.Run(b,
		versus.Each("temoto", files, func(text string) { _, _ = robotstxt.FromString(text) }), // it refuses a few
		versus.Each("ours", files, func(text string) { robots.Parse(text) }))
}

// BenchmarkParseSize reports the cost of a KiB, in a small file and in the largest.
func BenchmarkParseSize(b *testing.B) {
	rules, _ := realRules(b, 200_000)
	var distinct strings.Builder // there are too few real rules, so number them
	for i, line := range strings.Split(rules, "\n") {
		distinct.WriteString(strings.Replace(line, ": /", fmt.Sprintf(": /%d/", i%97), 1) + "\n")
	}
	sized := func(kib int) versus.Side {
		return versus.Side{Name: fmt.Sprint(kib, "KiB"), Round: func() versus.Cost {
			return versus.Time(4096, func() {
				for range 4096 / kib {
					robots.Parse(distinct.String()[:kib<<10])
				}
			})
		}}
	}
	versus.Run(b, sized(256), sized(4096))
}
