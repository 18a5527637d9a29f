package enforce

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
	"github.com/caddyrobots/caddy-robots/internal/testenv/versus"
	"github.com/caddyrobots/caddy-robots/robots"
)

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
