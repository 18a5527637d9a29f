package report

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTopIsBoundedAndKeepsTheFrequent(t *testing.T) {
	names := Top{Keep: 32}
	for i := range 2000 {
		names.Add("often", 1)
		names.Add(fmt.Sprint(i), 1)
	}
	assert.LessOrEqual(t, len(names.counts), 64)
	assert.Equal(t, []Count{{"often", 2000}}, names.First(1))
}
