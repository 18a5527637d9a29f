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
		{"among long-polls", 2, time.Second, crowd{Request: Request{Lane: Part}, clients: 100, polls: 20 * time.Second}},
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
