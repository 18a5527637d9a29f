package gate

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestLongPollsLeavePagesAlone(t *testing.T) {
	for i, polls := range []time.Duration{25 * time.Second, 25 * time.Second, 5 * time.Second, 5 * time.Second} {
		slots := i % 2 * 4
		synctest.Test(t, func(t *testing.T) {
			s := simulation{application: small, gate: New("", slots), countFrom: 90 * time.Second, end: 2 * time.Minute}
			people := s.run(1, crowd{Request: Request{Lane: Page}, rate: 10, from: 40 * time.Second},
				crowd{Request: Request{Lane: Page}, rate: 400, from: 10 * time.Second, until: 28 * time.Second},
				crowd{Request: Request{Lane: Part}, clients: 200, polls: polls})[0]
			assert.Zero(t, people.refused, slots)
			assert.Less(t, people.mean(), 1.25, slots)
		})
	}
}

func TestSteadyLaneDoesNotStarveAFloodedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulation{application: small, gate: New("", 4), end: 2 * time.Minute}
		people := s.run(1, crowd{Request: Request{Lane: Page}, rate: 15}, crowd{Request: Request{Lane: Program}, clients: 8},
			crowd{Request: Request{Lane: Page}, rate: 400, from: 10 * time.Second, until: 13 * time.Second})[0]
		assert.Less(t, people.refused, 90, "those of six seconds")
	})
}

func TestSlowRequestsOnAnIdleSite(t *testing.T) {
	for _, c := range []crowd{{Request: Request{Lane: Visit}, clients: 200, polls: 20 * time.Second}, {Request: Request{Lane: Write}, rate: 6, polls: 8 * time.Second}} {
		synctest.Test(t, func(t *testing.T) {
			s := simulation{application: application{workers: 8, mean: 200 * ms, spread: 0.4}, gate: New("", 8), end: 90 * time.Second}
			c.from = 5 * time.Second
			people := s.run(1, crowd{Request: Request{Lane: Page}, rate: 3}, c)[0]
			assert.Zero(t, s.gate.Status().TurnedAway)
			assert.Less(t, people.mean(), 1.25)
		})
	}
}

func TestCachedPagesDoNotHideAFlood(t *testing.T) {
	// Writes and visits give their slots back sooner, since they may be uploads or polls.
	for lane, limit := range map[Lane]float64{Write: 20, Visit: 20, Part: 1.5} {
		for seed := range 2 * *seeds {
			synctest.Test(t, func(t *testing.T) {
				s := simulation{application: small, gate: New("", 4), countFrom: 100 * time.Second, end: 4 * time.Minute}
				people := s.run(seed, crowd{Request: Request{Lane: PassedPage}, rate: 0.5}, crowd{Request: Request{Lane: Page}, rate: 5, polls: 2 * ms},
					crowd{Request: Request{Lane: lane}, rate: 25, costs: 1500 * ms, from: 30 * time.Second})[0]
				assert.Less(t, people.median(), limit, "%s, seed %d", laneNames[lane], seed)
			})
		}
	}
}

func TestWritesThatNeedNoWorkerDoNotHideAFlood(t *testing.T) {
	for seed := range *seeds {
		synctest.Test(t, func(t *testing.T) {
			s := simulation{application: small, gate: New("", 4), end: 3 * time.Minute}
			people := s.run(seed, crowd{Request: Request{Lane: PassedPage}, rate: 0.5, from: 2 * time.Minute},
				crowd{Request: Request{Lane: Write}, rate: 1, polls: 3 * ms}, crowd{Request: Request{Lane: Part}, rate: 20, costs: 1500 * ms, from: 30 * time.Second})[0]
			assert.Less(t, people.median(), 1.5, "seed %d", seed)
		})
	}
}

func TestLongPollsBesideASlowerDatabase(t *testing.T) {
	for seed := range 3 * *seeds {
		synctest.Test(t, func(t *testing.T) {
			app := application{mean: 100 * ms, spread: 0.4, slowed: between(time.Minute, time.Hour, 5)}
			s := simulation{application: app, gate: New("", 8), end: 5 * time.Minute}
			s.run(seed, crowd{Request: Request{Lane: Page}, rate: 2}, crowd{Request: Request{Lane: Visit}, rate: 2},
				crowd{Request: Request{Lane: Visit}, clients: 200, polls: 5 * time.Second, from: 10 * time.Second})
			assert.Zero(t, s.gate.Status().TurnedAway, "seed %d", seed)
		})
	}
}

func TestFloodOfPagesDuringALookGetsTheButtonInTime(t *testing.T) {
	for seed := range 2 * *seeds {
		synctest.Test(t, func(t *testing.T) {
			s := simulation{application: small, gate: New("", 4), end: time.Minute}
			var longest time.Duration
			for at := 38 * time.Second; at < s.end; at += time.Second {
				time.AfterFunc(at, func() {
					now := s.gate.lock()
					defer s.gate.unlock(now)
					if oldest := s.gate.lanes[Page].oldest(); oldest != nil {
						longest = max(longest, now-oldest.since)
					}
				})
			}
			s.run(seed, crowd{Request: Request{Lane: Page}, rate: 5}, crowd{Request: Request{Lane: Part}, rate: 20, costs: 1500 * ms, from: 30 * time.Second},
				crowd{Request: Request{Lane: Page}, rate: 80, from: 35 * time.Second})
			now := s.gate.lock()
			defer s.gate.unlock(now)
			assert.Less(t, longest, 3*time.Second, "seed %d", seed)
		})
	}
}

func TestLongPollsAfterSlowPages(t *testing.T) {
	for _, usual := range []time.Duration{200 * ms, 400 * ms} {
		synctest.Test(t, func(t *testing.T) {
			s := simulation{application: application{workers: 4, mean: usual}, gate: New("", 4), end: time.Minute}
			tallies := s.run(1, crowd{Request: Request{Lane: Page}, rate: 2},
				crowd{Request: Request{Lane: Page}, clients: 2, polls: 12 * time.Second, from: 5 * time.Second, until: 6 * time.Second},
				crowd{Request: Request{Lane: Visit}, clients: 30, polls: 20 * time.Second, from: 18 * time.Second})
			assert.Equal(t, []int{0, 0}, []int{tallies[0].refused, tallies[2].refused}, "pages and polls, where pages take %v", usual)
		})
	}
}

func TestOneSlowPageDoesNotStarveLongPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulation{application: application{workers: 8, mean: 100 * ms, spread: 0.4}, gate: New("", 8), end: 2 * time.Minute}
		s.run(1, crowd{Request: Request{Lane: Page}, rate: 10}, crowd{Request: Request{Lane: Visit}, rate: 10},
			crowd{Request: Request{Lane: Page}, clients: 1, polls: 25 * time.Second, from: time.Minute, until: 61 * time.Second},
			crowd{Request: Request{Lane: Visit}, clients: 300, polls: 20 * time.Second, from: 10 * time.Second})
		assert.Zero(t, s.gate.Status().TurnedAway)
	})
}

func TestFloodedLanesShareTheNumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulation{application: application{workers: 8, mean: 200 * ms, spread: 0.4}, gate: New("", 8), countFrom: 40 * time.Second, end: 100 * time.Second}
		people := s.run(1, reader, crowd{Request: Request{Lane: Program}, rate: 40, costs: 1500 * ms, from: 20 * time.Second},
			crowd{Request: Request{Lane: Part}, rate: 40, costs: 1500 * ms, from: 20 * time.Second})[0]
		assert.Less(t, people.median(), 1.5)
	})
}

func TestUploadsOfAFewSeconds(t *testing.T) {
	for seed := range *seeds {
		synctest.Test(t, func(t *testing.T) {
			s := simulation{application: application{workers: 8, mean: 400 * ms, spread: 0.4}, gate: New("", 8), end: 2 * time.Minute}
			s.run(seed, crowd{Request: Request{Lane: Page}, rate: 10}, crowd{Request: Request{Lane: Write}, rate: 10, polls: 3 * time.Second, from: 10 * time.Second})
			assert.Zero(t, s.gate.Status().TurnedAway, "seed %d", seed)
		})
	}
}

// expectRare fails if polls were refused in over one run in a hundred. Where the usual time of a
// page rests on very few, an unusual one can hold polls back.
func expectRare(t *testing.T, refusals []string, runs uint64) {
	t.Helper()
	assert.LessOrEqual(t, uint64(len(refusals)), runs/100, refusals)
}

func TestLongPollsDuringAndAfterAFlood(t *testing.T) {
	var refusals []string
	for seed := range 2 * *seeds {
		for _, pagesFrom := range []time.Duration{0, 40 * time.Second} {
			synctest.Test(t, func(t *testing.T) {
				s := simulation{application: small, gate: New("", int(seed%2*4)), countFrom: time.Minute, end: 2 * time.Minute}
				polls := s.run(seed, crowd{Request: Request{Lane: Part}, clients: 200, polls: 5 * time.Second},
					crowd{Request: Request{Lane: Page}, rate: 5, from: pagesFrom},
					crowd{Request: Request{Lane: Page}, rate: 400, from: 10 * time.Second, until: 28 * time.Second})[0]
				if polls.refusedLate > 0 {
					refusals = append(refusals, fmt.Sprintf("seed %d, with pages from %v", seed, pagesFrom))
				}
			})
		}
	}
	expectRare(t, refusals, 4**seeds)
}

func TestLooksAtACostlyFloodLeavePagesQuick(t *testing.T) {
	for name, app := range map[string]application{
		"workers": small, "more workers than the number": {workers: 8, mean: 100 * ms, spread: 0.4},
		"shared processors": {workers: 4, shares: true, mean: 100 * ms, spread: 0.4},
	} {
		for seed := range *seeds {
			synctest.Test(t, func(t *testing.T) {
				s := simulation{application: app, gate: New("", 4), countFrom: time.Minute, end: 5 * time.Minute}
				people := s.run(seed, crowd{Request: Request{Lane: Page}, rate: 2}, crowd{Request: Request{Lane: Part}, rate: 20, costs: 1500 * ms, from: 30 * time.Second})[0]
				assert.Less(t, people.median(), 1.5, "%s, seed %d", name, seed)
				assert.Less(t, people.refusedLate, len(people.waits)/50, "few get the button: %s, seed %d", name, seed)
			})
		}
	}
}

func TestLongFloodOfSlowFetchesRefusesNoPage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulation{application: small, gate: New("", 4), countFrom: 90 * time.Second, end: 5 * time.Minute}
		people := s.run(0, crowd{Request: Request{Lane: Page}, rate: 10}, crowd{Request: Request{Lane: PassedPage}, rate: 2},
			crowd{Request: Request{Lane: Write}, rate: 0.5}, crowd{Request: Request{Lane: Part}, rate: 15, costs: time.Second, from: 30 * time.Second})[0]
		assert.Zero(t, people.refusedLate)
	})
}

func TestFloodAmongLongPolls(t *testing.T) {
	for _, flood := range []crowd{{rate: 200}, {rate: 20, costs: 1500 * ms}} {
		for seed := range *seeds {
			synctest.Test(t, func(t *testing.T) {
				s := simulation{application: small, gate: New("", 4), countFrom: time.Minute, end: 2 * time.Minute}
				flood.Lane, flood.from = Part, 40*time.Second
				people := s.run(seed, reader, crowd{Request: Request{Lane: Part}, clients: 200, polls: 25 * time.Second}, flood)[0]
				assert.Less(t, people.median(), 1.6, "%v a second, seed %d", flood.rate, seed)
				assert.Less(t, s.mostQueued, 400, "%v a second, seed %d", flood.rate, seed)
			})
		}
	}
}

func TestSearchWarnsOfAFloodThatItTakesForLongPolls(t *testing.T) {
	for costly, long := range map[bool]crowd{true: {rate: 20, costs: 1500 * ms}, false: {clients: 500, polls: 25 * time.Second}} {
		synctest.Test(t, func(t *testing.T) {
			s := simulation{application: small, gate: New("", 0), end: time.Minute}
			long.Lane, long.from = Part, 10*time.Second
			var troubles []Trouble
			time.AfterFunc(s.end, func() { troubles = s.gate.Status().Troubles })
			s.run(1, reader, long, crowd{Request: Request{Lane: Page}, clients: 1, polls: 15 * time.Second})
			s.gate.Poll()
			assert.Equal(t, costly, slices.Contains(troubles, NumberUnknown))
		})
	}
}

func TestSearchAmongLongPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulation{application: small, gate: New("", 0), countFrom: time.Minute, end: 2 * time.Minute}
		people := s.run(1, reader, crowd{Request: Request{Lane: Part}, rate: 8, polls: 25 * time.Second}, crowd{Request: Request{Lane: Part}, rate: 200, from: 40 * time.Second})[0]
		assert.Less(t, people.median(), 1.5)
	})
}

func TestHealthySitesWithLongPolls(t *testing.T) {
	const s = time.Second
	pages := func(rate float64) crowd { return crowd{Request: Request{Lane: Page}, rate: rate} }
	polls := func(rate float64, last, from, until time.Duration) crowd {
		return crowd{Request: Request{Lane: Visit}, rate: rate, polls: last, from: from, until: until}
	}
	styles := crowd{Request: Request{Lane: Visit}, rate: 0.5, burst: 10, costs: 10 * ms}
	for _, tt := range []struct {
		name   string
		app    application
		crowds []crowd
	}{
		{"polls that do not wait for each other", small, []crowd{pages(0.5), polls(8, 25*s, 20*s, 0)}},
		{"short polls", small, []crowd{pages(1), polls(8, 1500*ms, 20*s, 0)}},
		{"polls that come and go", small, []crowd{pages(0.5), polls(1, 20*s, 0, 0), polls(10, 20*s, 40*s, 80*s), polls(10, 20*s, 120*s, 160*s)}},
		{"uneven pages", application{workers: 4, mean: 100 * ms, spread: 1.2}, []crowd{pages(3), polls(8, 20*s, 20*s, 0)}},
		{"mostly cached pages", small, []crowd{pages(0.3), {Request: Request{Lane: Page}, rate: 3, polls: 2 * ms}, polls(8, 20*s, 20*s, 0)}},
		{"a slower database", application{mean: 100 * ms, spread: 0.4, slowed: between(time.Minute, time.Hour, 5)}, []crowd{pages(2), polls(10, 5*s, 10*s, 0)}},
	} {
		for seed := range *seeds {
			synctest.Test(t, func(t *testing.T) {
				sim := simulation{application: tt.app, gate: New("", 4), end: 3 * time.Minute}
				sim.run(seed, append(tt.crowds, styles)...)
				assert.Zero(t, sim.gate.Status().TurnedAway, "%s, seed %d", tt.name, seed)
			})
		}
	}
}

func TestSearchKeepsItsNumberAgainstSlowWrites(t *testing.T) {
	for seed := range uint64(8) {
		synctest.Test(t, func(t *testing.T) {
			s := simulation{application: application{workers: 8, mean: 100 * ms, spread: 0.4}, gate: New("", 0), end: 10 * time.Minute}
			s.run(seed, crowd{Request: Request{Lane: Page}, rate: 2}, crowd{Request: Request{Lane: Write}, rate: 30, costs: 800 * ms, from: 55 * time.Second})
			assert.Less(t, s.mostQueued, 1000, "seed %d", seed)
		})
	}
}

func TestSearchTakesOverAQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulation{application: small, gate: New("", 4), end: 70 * time.Second}
		time.AfterFunc(time.Minute, func() { s.gate.SetSlots(0) })
		s.run(1, reader, crowd{Request: Request{Lane: Write}, rate: 60, from: 10 * time.Second})
		assert.NotContains(t, s.gate.Status().Troubles, NumberUnknown)
	})
}

func TestTrialLeavesKnownLongPollsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulation{application: small, gate: New("", 0), countFrom: time.Minute, end: 2 * time.Minute}
		time.AfterFunc(s.countFrom, func() {
			now := s.gate.lock()
			defer s.gate.unlock(now)
			s.gate.beginTrial(Visit, minCeiling, now)
		})
		polls := s.run(1, reader, crowd{Request: Request{Lane: Visit}, rate: 20, polls: 8 * time.Second})[1]
		assert.Less(t, polls.mean(), 1.01)
	})
}
