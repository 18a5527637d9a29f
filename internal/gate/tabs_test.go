package gate

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// After a restart, all open tabs poll at once, before any page has shown that this costs nothing.
func TestLongPollsOnASiteWithFewPages(t *testing.T) {
	var refusals []string
	others := map[string]crowd{
		"a late page":        {Request: Request{Lane: Page}, rate: 1, from: 12 * time.Second},
		"six pages a minute": {Request: Request{Lane: Page}, rate: 0.1},
		"only writes":        {Request: Request{Lane: Write}, rate: 2},
		"only styles":        {Request: Request{Lane: Part}, rate: 2, costs: 20 * ms},
	}
	lengths := []time.Duration{3 * time.Second, 8 * time.Second, 25 * time.Second, 55 * time.Second}
	for name, other := range others {
		for _, polls := range lengths {
			for seed := range *seeds {
				synctest.Test(t, func(t *testing.T) {
					s := simulation{application: small, gate: New("", 4), end: time.Minute}
					s.run(seed, other, crowd{Request: Request{Lane: Part}, clients: 200, polls: polls})
					if s.gate.Status().TurnedAway > 0 {
						refusals = append(refusals, fmt.Sprintf("%s, polls of %v, seed %d", name, polls, seed))
					}
				})
			}
		}
	}
	expectRare(t, refusals, uint64(len(others)*len(lengths))**seeds)
}

func TestManyMoreTabsOnASiteWithoutPages(t *testing.T) {
	for _, polls := range []time.Duration{5 * time.Second, 25 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			s := simulation{application: small, gate: New("", 4), end: 3 * time.Minute}
			s.run(1, crowd{Request: Request{Lane: Visit}, clients: 20, polls: polls},
				crowd{Request: Request{Lane: Visit}, clients: 300, polls: polls, from: 100 * time.Second})
			assert.Zero(t, s.gate.Status().TurnedAway, "polls of %v", polls)
		})
	}
}

// A scraper with a fixed number of connections stops asking while it waits, as tabs do.
func TestCrowdThatWaitsForCostlyAnswers(t *testing.T) {
	for _, tt := range []struct {
		name    string
		readers float64
		costs   time.Duration
		beside  crowd
	}{
		{"beside quick writes", 0.1, 1500 * ms, crowd{Request: Request{Lane: Write}, rate: 1, polls: 2 * ms}},
		{"among long-polls", 2, time.Second, crowd{Request: Request{Lane: Part}, clients: 300, polls: 25 * time.Second, news: time.Minute}},
		{"each of ten seconds", 1, 10 * time.Second, crowd{Request: Request{Lane: Write}, rate: 0.1}},
	} {
		for seed := range *seeds {
			synctest.Test(t, func(t *testing.T) {
				s := simulation{application: small, gate: New("", 4), countFrom: 3 * time.Minute, end: 5 * time.Minute}
				people := s.run(seed, crowd{Request: Request{Lane: PassedPage}, rate: tt.readers}, tt.beside,
					crowd{Request: Request{Lane: Part}, clients: 64, costs: tt.costs, from: 30 * time.Second})[0]
				// With all of the crowd inside, a page would wait behind 15 rounds of its requests.
				assert.Less(t, people.median()*float64(small.mean), 6*float64(tt.costs), "%s, seed %d", tt.name, seed)
			})
		}
	}
}

func TestTabsBesideCachedPages(t *testing.T) {
	const s = time.Second
	for name, crowds := range map[string][]crowd{
		"polls that news ends early": {{Request: Request{Lane: Visit}, clients: 300, polls: 25 * s, news: 20 * s, from: 40 * s}},
		"polls among quick fetches":  {{Request: Request{Lane: Visit}, clients: 200, polls: 25 * s, from: 40 * s}, {Request: Request{Lane: Visit}, rate: 15, costs: 20 * ms}},
	} {
		for seed := range *seeds {
			synctest.Test(t, func(t *testing.T) {
				sim := simulation{application: small, gate: New("", 4), end: 90 * s}
				sim.run(seed, append(crowds, crowd{Request: Request{Lane: Page}, rate: 2, until: 20 * s}, crowd{Request: Request{Lane: Page}, rate: 2, polls: 2 * ms, from: 20 * s})...)
				assert.Zero(t, sim.gate.Status().TurnedAway, "%s, seed %d", name, seed)
			})
		}
	}
}

func TestTabsAfterAStallThatNoPageEnds(t *testing.T) {
	const s = time.Second
	for seed := range *seeds {
		synctest.Test(t, func(t *testing.T) {
			sim := simulation{application: small, gate: New("", 4), countFrom: 200 * s, end: 5 * time.Minute}
			tabs := sim.run(seed, crowd{Request: Request{Lane: Visit}, clients: 100, polls: 20 * s}, crowd{Request: Request{Lane: Page}, rate: 1, until: 60 * s},
				crowd{Request: Request{Lane: Visit}, clients: 64, costs: s, from: 30 * s, until: 58 * s})[0]
			assert.Zero(t, tabs.refusedLate, "seed %d", seed)
		})
	}
}

func TestTabsAfterAHiccupOfTheDatabase(t *testing.T) {
	const s = time.Second
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			app := application{workers: 8, mean: 100 * ms, spread: 0.4, slowed: between(100*s, 110*s, 50)}
			sim := simulation{application: app, gate: New("", 8), countFrom: 120 * s, end: 3 * time.Minute}
			tallies := sim.run(seed, crowd{Request: Request{Lane: Page}, rate: 1}, crowd{Request: Request{Lane: Visit}, rate: 10, costs: 50 * ms, from: 30 * s},
				crowd{Request: Request{Lane: Visit}, clients: 100, polls: 20 * s})
			assert.Zero(t, tallies[1].refusedLate+tallies[2].refusedLate, "seed %d", seed)
		})
	}
}

func TestMoreTabsAfterTheNumberHasChanged(t *testing.T) {
	const s = time.Second
	for seed := range uint64(2) {
		synctest.Test(t, func(t *testing.T) {
			sim := simulation{application: application{workers: 64, mean: 1200 * ms, spread: 0.4}, gate: New("", 48), end: 3 * time.Minute}
			time.AfterFunc(time.Minute, func() { sim.gate.SetSlots(64) })
			sim.run(seed, crowd{Request: Request{Lane: Page}, rate: 16}, crowd{Request: Request{Lane: Visit}, clients: 100, polls: 20 * s},
				crowd{Request: Request{Lane: Visit}, clients: 200, polls: 20 * s, from: 2 * time.Minute})
			assert.Zero(t, sim.gate.Status().TurnedAway, "seed %d", seed)
		})
	}
}

func TestTabsThatReturnOneByOne(t *testing.T) {
	const s = time.Second
	var refusals []string
	for tabs, within := range map[int]time.Duration{300: 25 * s, 1200: 5 * s} {
		for seed := range *seeds {
			synctest.Test(t, func(t *testing.T) {
				sim := simulation{application: small, gate: New("", 4), end: 90 * s}
				sim.run(seed, crowd{Request: Request{Lane: Page}, rate: 0.06},
					crowd{Request: Request{Lane: Part}, clients: tabs, joinOver: within, polls: 25 * s, news: time.Minute})
				if sim.gate.Status().TurnedAway > 0 {
					refusals = append(refusals, fmt.Sprintf("%d tabs, seed %d", tabs, seed))
				}
			})
		}
	}
	assert.LessOrEqual(t, uint64(len(refusals)), *seeds/20, refusals) // with so few pages, the signs can come too late
}
