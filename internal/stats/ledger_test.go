package stats

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var noon = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

func TestMadeUpNamesHideNoCrawlerAndLoseNoCount(t *testing.T) {
	var l Ledger
	const flood = 20 * keptDetails
	for i := range flood {
		now := noon.Add(time.Duration(i) * time.Second)
		l.Add(Kind{Bot: Other, Detail: Detail{Name: fmt.Sprint("Bot", i)}}, now)
		if i >= flood/2 && i%10 == 0 {
			l.Add(Kind{Bot: Other, Detail: Detail{Name: "Latecomer"}}, now)
		}
	}
	assert.LessOrEqual(t, len(l.All()), 2*keptDetails+1)
	for _, all := range [][]Series{l.All(), Sum(l.All(), noon.Add(24*time.Hour))} {
		totals, sum := make(map[string]uint64), uint64(0)
		for _, s := range all {
			totals[s.Name], sum = s.Total, sum+s.Total
		}
		assert.EqualValues(t, flood/20, totals["Latecomer"])
		assert.EqualValues(t, flood+flood/20, sum)
	}
}

func TestSince(t *testing.T) {
	var l Ledger
	early, late := Kind{Category: "search", Bot: "early"}, Kind{Category: "search", Bot: "late"}
	l.Add(early, noon)
	l.Add(late, noon.Add(time.Minute))
	l.Add(Kind{Category: "seo"}, noon.Add(time.Minute))
	assert.Equal(t, []Kind{late}, l.Since(noon.Add(time.Second), "search"))
}

func TestStorageGetsOnlyFrequentNames(t *testing.T) {
	var l Ledger
	l.Add(Kind{Detail: Detail{Name: "Once", Host: "junk.test"}}, noon)
	for i := range 10 {
		l.Add(Kind{Detail: Detail{Name: "Often", Host: fmt.Sprint(i, ".test")}}, noon)
	}
	hours := func(n uint64) []Hour { return []Hour{{noon.Unix() / 3600, n}} }
	assert.ElementsMatch(t, []Series{{Total: 1, Hours: hours(1)}, {Kind: Kind{Detail: Detail{Name: "Often"}}, Total: 10, Hours: hours(10)}}, ForStorage(l.All(), noon))
}
