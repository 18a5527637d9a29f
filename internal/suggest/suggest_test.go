package suggest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNearest(t *testing.T) {
	for word, want := range map[string]int{"GPTBOT": 0, "gtpbot": 1, "gpt-bot": 1, "gptb": 2, strings.Repeat("gptbot", 100): 58} {
		nearest, edits := Nearest(word, []string{"CCBot", "GPTBot"})
		assert.Equal(t, "GPTBot", nearest)
		assert.Equal(t, want, edits, word)
	}
}
