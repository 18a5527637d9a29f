package corpus

import (
	_ "embed"
	"strings"
	"testing"
)

// agents is written for this project, and model-labelled.
//
//go:embed agents.tsv
var agents string

// EachSample runs test on User-Agents of one kind ("people" or "tools"): first on
// the project's own, and then on those of a third-party data set.
func EachSample(t *testing.T, kind, dataSet string, test func(t *testing.T, userAgents []string)) {
	t.Run("own", func(t *testing.T) { test(t, Own(t, kind)) })
	t.Run(dataSet, func(t *testing.T) {
		var userAgents []string
		for _, row := range Rows(t, dataSet) {
			userAgents = append(userAgents, row[0])
		}
		test(t, userAgents)
	})
}

// Own returns the project's own User-Agents of one kind, of which there must be some.
func Own(tb testing.TB, kind string) (userAgents []string) {
	for line := range strings.Lines(agents) {
		if userAgent, ok := strings.CutPrefix(line, kind+"\t"); ok {
			userAgents = append(userAgents, strings.TrimSpace(userAgent))
		}
	}
	if userAgents == nil {
		tb.Fatalf("agents.tsv has no %s", kind)
	}
	return userAgents
}
