package robots

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestJoinAgreesWithParse(t *testing.T) {
	rng := rand.New(rand.NewPCG(9, 10))
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	file := func(names ...string) (text string) {
		for range rng.IntN(8) {
			text += pick("User-agent: "+pick(names...), "User-agent: "+pick(names...), "Disallow: /a", "Allow: /a/b", "Crawl-delay: 2", "",
				pick("# note", "Content-Signal: ai-train=no")) + pick("\n", "\r\n", "\r")
		}
		return text
	}
	joins := 0
	for range 3000 {
		joined := Parse(file("*", "A", "B 2")).Join(Parse("User-agent: C\n" + file("B", "C", "D 2", "A 2", TrainingGroup)))
		if joined == nil {
			continue
		}
		joins++
		parsed := Parse(joined.Text())
		require.True(t, joined.SameRules(parsed))
		require.Equal(t, parsed.Blocks(), joined.Blocks())
		for _, token := range []string{"A", "B", "C", "D", "E"} {
			want, got := parsed.ForCrawler([]string{token}), joined.ForCrawler([]string{token})
			for _, path := range []string{"/a", "/a/b"} {
				target := NewTarget(path, nil)
				require.Equal(t, want.Match(target), got.Match(target), "%s\n%q", token, joined.Text())
				require.Equal(t, parsed.Objection(Training, []string{token}, target), joined.Objection(Training, []string{token}, target))
			}
			if want != nil {
				require.Equal(t, want.Delay, got.Delay)
			}
		}
	}
	require.Greater(t, joins, 1000)
}
