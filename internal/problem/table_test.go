package problem

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTableRemembersWhenAProblemBegan(t *testing.T) {
	var table Table
	noon := time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)
	update := func(minute int, found ...Problem) []Problem {
		return table.Update(noon.Add(time.Duration(minute)*time.Minute), func() []Problem { return found })
	}
	redis, overload := Problem{Kind: RedisDown, Problem: "refused"}, Problem{Site: "a.test", Kind: Overload}

	assert.Len(t, update(0, redis, redis), 1)
	assert.Len(t, table.News(), 1)

	redis.Problem = "timed out"
	lasting := update(1, redis, overload)
	overload.Since, redis.Since = noon.Add(time.Minute), noon
	assert.Equal(t, []Problem{overload, redis}, lasting, "the urgent one is first, and new words are no new problem")
	assert.Equal(t, []Change{{overload, false}}, table.News())

	update(2, overload)
	assert.Equal(t, []Change{{redis, true}}, table.News())
	assert.Equal(t, noon.Add(3*time.Minute), update(3, redis)[0].Since)
}
