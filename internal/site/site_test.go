package site

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/compose"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
)

func TestSitesShareOneCompiledCopy(t *testing.T) {
	rules := func() *snapshot.Rules {
		s, err := NewText(strings.Clone(closed), &compose.Additions{Traps: []string{"/trap/"}}, NewHistory().For(""))
		require.NoError(t, err)
		return s.Find(Query{}).Rules
	}
	assert.Same(t, rules(), rules())
}
