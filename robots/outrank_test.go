package robots

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// rulesIn reads rules such as "+/open -/closed".
func rulesIn(text string) (rules []Rule) {
	for word := range strings.FieldsSeq(text) {
		rules = append(rules, Rule{Allow: word[0] == '+', Value: word[1:]})
	}
	return rules
}

func groupOf(rules ...[]Rule) *Group {
	var blocks []Block
	for _, some := range rules {
		blocks = append(blocks, Block{Agents: []string{"*"}, Rules: some})
	}
	return Parse(Parse("").Append(blocks)).Wildcard()
}

func TestInOrder(t *testing.T) {
	assert.Equal(t, rulesIn("-/*/commit/ -/other/long/path +/a/*/src/** -/*?q=******* +/a$ +/a/*****.css$"),
		InOrder(rulesIn("-/*/commit/ -/other/long/path +/a/*/src/ -/*?q= +/a$ +/a/*.css$")))
}

func TestBeside(t *testing.T) {
	for _, tt := range []struct{ own, added, further, leftOut string }{
		{"", "+/*/src/", "", ""},
		{"+/ -/a/long/one -/a$", "+/*/src/", "", ""},
		{"-/a/ -/*.c$", "+/*/src/", "-/a/***** -/****.c$", ""},
		{"-/a/ +/a/b +/c/d", "+/*/src/", "-/a/***** +/a/b*****", ""},
		{"-/a/", "+/git/*/src/", "", ""},
		{"-/ +/git/", "+/git/*/src/ +/*/raw/", "+/git/*/raw/ +/git/raw/", "+/*/raw/"},
		{"-/*.c +/shop/", "-/*?sort= +/*?sort=new", "-/*.c******** +/shop/******* -/shop/*?sort=* +/shop/*?sort=new", ""},
		{"-/*?", "+/*/src/ +/*?key=", "-/*?*****", "+/*?key="},
		{"-/a/ +/a/$", "+/*/src/", "", "+/*/src/"},
		{"-/a/ +/a/index.html", "+/*/src/", "", "+/*/src/"},
	} {
		restated, leftOut := Beside(rulesIn(tt.own), rulesIn(tt.added))
		assert.Equal(t, rulesIn(tt.further), restated, tt.own)
		assert.ElementsMatch(t, rulesIn(tt.leftOut), leftOut, tt.own)
	}
}

func TestBesideChangesNoVerdictOfTheGroups(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	slashes := regexp.MustCompile("/+")
	word := func(letters string, most int) string {
		text := "/"
		for range rng.IntN(most + 1) {
			text += string(letters[rng.IntN(len(letters))])
		}
		return slashes.ReplaceAllString(text, "/") // or it would have two spellings
	}
	restated := 0
	for range 3000 {
		var own, allows []Rule
		for range rng.IntN(6) {
			own = append(own, Rule{Allow: rng.IntN(3) == 0, Value: word("a/*", 4) + []string{"", "", "$"}[rng.IntN(3)]})
		}
		for range 1 + rng.IntN(3) {
			allows = append(allows, Rule{Allow: true, Value: word("a/*", 7) + []string{"", "", "$"}[rng.IntN(3)]})
		}
		added, leftOut := Beside(own, allows)
		restated += len(added)
		added = append(added, slices.DeleteFunc(allows, func(r Rule) bool { return slices.Contains(leftOut, r) })...)
		before, after := groupOf(own), groupOf(own, added)
		for range 60 {
			path := word("aa/", 7)
			was, is := before.Match(NewTarget(path, nil)), after.Match(NewTarget(path, nil))
			require.Equal(t, was.Allowed(), is.Allowed(), "%s\n%v\n%v", path, own, added)
			if !is.Allowed() {
				require.LessOrEqual(t, is.Rule.Line, 1+len(own), "a refusal names the group's own line")
			}
		}
	}
	require.Greater(t, restated, 500)
}

func TestWithin(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	word := func(pieces ...string) (text string) {
		for range rng.IntN(4) {
			text += pieces[rng.IntN(len(pieces))]
		}
		return text
	}
	for range 3000 {
		rule, dir := Rule{Value: "/" + word("a", "a/", "b/", "*", "*/") + word("", "", "b", "*") + []string{"", "$"}[rng.IntN(2)]}, "/"+word("a/", "b/")
		var parts []Rule
		for _, part := range shapeOf(rule).within(shapeOf(Rule{Allow: true, Value: dir})) {
			parts = append(parts, part.Rule)
		}
		whole, inside := groupOf([]Rule{rule}), groupOf(parts)
		for range 20 {
			path := "/" + word("a/", "b/") + word("a/", "b/") + word("a", "b")
			want := strings.HasPrefix(path, dir) && !whole.Match(NewTarget(path, nil)).Allowed()
			require.Equal(t, want, !inside.Match(NewTarget(path, nil)).Allowed(), "%s: %v in %s is %v", path, rule, dir, parts)
		}
	}
}
