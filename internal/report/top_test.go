package report

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTopIsBoundedAndKeepsTheFrequent(t *testing.T) {
	names := top{keep: 32}
	for i := range 2000 {
		names.add("often", 1)
		names.add(fmt.Sprint(i), 1)
	}
	assert.LessOrEqual(t, len(names.counts), 64)
	assert.Equal(t, []Count{{"often", 2000}}, names.first(1))
}
