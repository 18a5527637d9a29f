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
	"github.com/caddyrobots/caddy-robots/internal/corpus"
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
	var probes []probe
	for _, row := range corpus.Rows(b, "verdicts.tsv.gz") {
		if p, ok := sites[row[0]]; ok {
			p.token, p.userAgent, p.target = row[1], userAgents[row[1]], row[2]
			probes = append(probes, p)
		}
	}
	catalogue, now := bots.Default(), time.Now()
	run := func(name string, decide func(*probe)) {
		b.Run(name, func(b *testing.B) {
			round := func() {
				for i := range probes {
					decide(&probes[i])
				}
			}
			round() // makes the budgets
			round()
			b.ReportAllocs()
			for b.Loop() {
				round()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(probes)), "ns/op")
		})
	}
	run("ours", func(p *probe) {
		p.policy.Decide(&Request{Client: catalogue.Identify(p.userAgent), Site: p.site, Method: "GET", Target: p.target}, now)
	})
	run("ours-match", func(p *probe) { // the same job as the peer's
		var buf [256]byte
		groupFor(p.policy.Source.(*Snapshot).File, []string{p.token}).Match(robots.NewTarget(p.target, buf[:]))
	})
	run("temoto", func(p *probe) { p.peer.TestAgent(p.target, p.token) })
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

func BenchmarkMatch(b *testing.B) {
	for _, n := range []int{12, 500, 5000} {
		text, targets := realRules(b, n)
		b.Run(fmt.Sprint("rules=", n), func(b *testing.B) {
			g := robots.Parse(text).Wildcard()
			var buf [512]byte
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				g.Match(robots.NewTarget(targets[i%len(targets)], buf[:]))
			}
		})
	}
	b.Run("temoto/rules=12", func(b *testing.B) {
		text, targets := realRules(b, 12)
		peer, err := robotstxt.FromString(text)
		require.NoError(b, err)
		g := peer.FindGroup("*")
		for i := 0; b.Loop(); i++ {
			g.Test(targets[i%len(targets)])
		}
	})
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
	files := corpus.Files(b)
	b.Run("ours", func(b *testing.B) {
		for b.Loop() {
			for _, text := range files {
				robots.Parse(text)
			}
		}
	})
	b.Run("temoto", func(b *testing.B) {
		for b.Loop() {
			for _, text := range files {
				_, _ = robotstxt.FromString(text) // it refuses a few
			}
		}
	})
}

func BenchmarkParseSize(b *testing.B) {
	rules, _ := realRules(b, 200_000)
	var distinct strings.Builder // there are too few real rules, so number them
	for i, line := range strings.Split(rules, "\n") {
		distinct.WriteString(strings.Replace(line, ": /", fmt.Sprintf(": /%d/", i%97), 1) + "\n")
	}
	for _, kib := range []int{256, 4096} {
		b.Run(fmt.Sprint("KiB=", kib), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				robots.Parse(distinct.String()[:kib<<10])
			}
		})
	}
}
