package cache

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFloodSparesUsedEntries(t *testing.T) {
	c := New[int, int](10, 0)
	evicted := 0
	c.OnEvict = func(int, int) { evicted++ }
	c.Set(-1, 7, 0)
	c.Get(-1)
	for i := range 1000 {
		c.Set(i, i, 0)
	}
	assert.Equal(t, 10, c.Len())
	assert.Equal(t, 991, evicted)
	value, _ := c.Peek(-1)
	assert.Equal(t, 7, value)
}

func TestSizeBound(t *testing.T) {
	c := New[string, int](10, 100)
	c.Set("a", 1, 40)
	c.Get("a")
	c.Set("b", 2, 60)
	assert.Equal(t, map[string]int{"a": 1, "b": 2}, contents(c))
	c.Set("c", 3, 1)
	assert.Equal(t, map[string]int{"a": 1, "c": 3}, contents(c))
	c.Set("a", 4, 500)
	assert.Equal(t, map[string]int{"a": 4}, contents(c))
	c.Set("d", 5, 500)
	assert.Equal(t, map[string]int{"d": 5}, contents(c))
	c.Delete("d")
	assert.Zero(t, c.Len())
}

func contents(c *Cache[string, int]) map[string]int {
	all := make(map[string]int)
	for _, key := range append(c.fresh.Keys(), c.protected.Keys()...) {
		all[key], _ = c.Peek(key)
	}
	return all
}
