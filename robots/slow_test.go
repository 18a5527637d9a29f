package robots

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

// slowUnits splits s into the characters and escapes that it is compared by.
func slowUnits(s string, special string) []string {
	var units []string
	for i := 0; i < len(s); i++ {
		c, escaped := s[i], false
		if decoded, err := url.PathUnescape(s[i:min(i+3, len(s))]); c == '%' && err == nil {
			c, escaped = decoded[0], true
			i += 2
		}
		switch {
		case c == '*' && !escaped && special != "":
			units = append(units, special)
		case c == '*' || c == '$', isLetter(c) || isDigit(c) || strings.Contains("-._~", string(c)), !escaped && c > ' ' && c < 0x7f:
			units = append(units, string(c))
		default:
			units = append(units, strings.Split(fmt.Sprintf("%%%02X", c), "")...)
		}
	}
	return units
}

func slowGlob(pattern, target []string, anchored bool) bool {
	switch {
	case len(pattern) == 0:
		return !anchored || len(target) == 0
	case pattern[0] == "any":
		return slowGlob(pattern[1:], target, anchored) || len(target) > 0 && slowGlob(pattern, target[1:], anchored)
	}
	return len(target) > 0 && pattern[0] == target[0] && slowGlob(pattern[1:], target[1:], anchored)
}

func slowSpellings(target string) []string {
	sentPath, _, _ := strings.Cut(target, "?")
	decoded, _ := url.PathUnescape(sentPath)
	clean := path.Clean(decoded)
	if strings.HasSuffix(decoded, "/") && clean != "/" {
		clean += "/"
	}
	resolved := strings.NewReplacer("%", "%25", "?", "%3F").Replace(clean) + target[len(sentPath):]
	if segments := strings.Split(decoded, "/"); slices.Contains(segments, ".") || slices.Contains(segments, "..") {
		return []string{resolved}
	}
	return []string{resolved, target}
}

// slowMatch tries every rule on every spelling, and returns the winner.
func slowMatch(rules []Rule, target string) (winner Rule) {
	best := -1
	for _, r := range rules {
		body, anchored := strings.CutSuffix(r.Value, "$")
		pattern := slowUnits(body, "any")
		rank := 2 * (len(pattern) + len(r.Value) - len(body) + 2*strings.Count(body, "%2A"))
		if r.Allow {
			rank++
		}
		for _, spelling := range slowSpellings(target) {
			if rank > best && slowGlob(pattern, slowUnits(spelling, ""), anchored) {
				best, winner = rank, r
			}
		}
	}
	return winner
}

func TestMatchAgreesWithSlowMatcher(t *testing.T) {
	testenv.Slow(t)
	rng := rand.New(rand.NewPCG(1, 2))
	pieces := strings.Split("a a a b b / / / ab . .. ? * * * $ %61 %2F %2f %2A %2e %3F %25 é %C3%A9", " ")
	random := func(n int) string {
		s := "/"
		for range rng.IntN(n) {
			s += pieces[rng.IntN(len(pieces))]
		}
		return s
	}
	matched := 0
	for range 3000 {
		text := "User-agent: *\n"
		for range rng.IntN(12) {
			text += []string{"Allow: ", "Disallow: ", "User-agent: x\nUser-agent: *\nDisallow: "}[rng.IntN(3)] + random(6) + "\n"
		}
		f := Parse(text)
		for range 20 {
			target, got := random(10), Rule{}
			if m := f.Wildcard().Match(NewTarget(target, make([]byte, 0, rng.IntN(32)))); m.Rule != nil {
				got = *m.Rule
				matched++
			}
			want := slowMatch(f.rules, target)
			// An earlier line stands for one that repeats it with more stars.
			repeats := func(r Rule) bool {
				return r.Allow == got.Allow && shapeOf(r).glob == shapeOf(got).glob && shapeOf(r).length == shapeOf(want).length
			}
			if got.Line >= want.Line || got.Allow != want.Allow || !slices.ContainsFunc(f.rules, repeats) {
				require.Equal(t, want, got, "%s on\n%s", target, text)
			}
		}
	}
	require.Greater(t, matched, 10000)
}
