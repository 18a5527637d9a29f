package gate

import (
	"cmp"
	"flag"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

var seeds = flag.Uint64("seeds", 1, "how many times each simulation is run; the documented figures are for 100")

const ms = time.Millisecond

var (
	small  = application{workers: 4, mean: 100 * ms, spread: 0.4}
	slow   = application{workers: 3, mean: 600 * ms, spread: 0.4}
	reader = crowd{Request: Request{Lane: Page}, rate: 2, clicks: true}
)

// A flood is ten times an application's capacity, unless its crowds have a size of their own.
type flood struct {
	name   string
	app    application
	crowds []crowd
	cached float64       // the pages a second that people get from a slow cache
	cold   bool          // it is under way when the gate is made
	takes  time.Duration // to be brought under control, if not 20 s
	stalls bool          // its search keeps the others waiting past their patience
	limit  float64       // of a reader's wait, if not 1.5
}

func of(lanes ...Lane) (crowds []crowd) {
	for _, lane := range lanes {
		crowds = append(crowds, crowd{Request: Request{Lane: lane}})
	}
	return crowds
}

var floods = []flood{
	{name: "fake browsers", app: small, crowds: of(Page)},
	{name: "crawlers", app: small, crowds: of(Crawler)},
	{name: "fetches", app: small, crowds: of(Part)},
	{name: "libraries", app: small, crowds: of(Program)},
	{name: "three kinds", app: small, crowds: of(Page, Part, Crawler)},
	{name: "after a restart", app: small, crowds: of(Page), cold: true},
	{name: "clients that hang up", app: small, crowds: []crowd{{Request: Request{Lane: Page}, hangsUp: 30 * ms}}},
	{name: "clients that wait", app: small, crowds: []crowd{{Request: Request{Lane: Page}, clients: 24}}},
	{name: "crawlers that wait", app: small, crowds: []crowd{{Request: Request{Lane: Crawler}, clients: 40}}},
	{name: "crawlers that wait on a fast application", app: application{workers: 4, mean: 20 * ms, spread: 0.4}, crowds: []crowd{{Request: Request{Lane: Crawler}, clients: 30}}},
	{name: "twice the capacity", app: small, crowds: []crowd{{Request: Request{Lane: Page}, rate: 80}}},
	{name: "a little over capacity", app: small, crowds: []crowd{{Request: Request{Lane: Page}, rate: 48}}, takes: time.Minute},
	{name: "even pages", app: application{workers: 4, mean: 100 * ms}, crowds: of(Crawler)},
	{name: "uneven pages", app: application{workers: 8, mean: 100 * ms, spread: 1}, crowds: of(Page)},
	{name: "two workers", app: application{workers: 2, mean: 50 * ms, spread: 0.2}, crowds: of(Crawler)},
	{name: "one worker", app: application{workers: 1, mean: 25 * ms, spread: 0.4}, crowds: of(Page), limit: 2},
	{name: "many workers", app: application{workers: 48, mean: 400 * ms, spread: 0.4}, crowds: of(Page)},
	{name: "a slow application", app: slow, crowds: of(Page), takes: 3 * time.Minute},
	{name: "crawlers on a slow application", app: slow, crowds: of(Crawler), takes: 3 * time.Minute},
	{name: "libraries on costly pages", app: small, crowds: []crowd{{Request: Request{Lane: Program}, rate: 50, costs: 600 * ms}}, takes: 2 * time.Minute, limit: 4},
	{name: "many slow workers", app: application{workers: 32, mean: time.Second, spread: 0.6}, crowds: []crowd{{Request: Request{Lane: Page}, rate: 200}}, takes: 100 * time.Second, stalls: true},
	{name: "beside cached pages", app: small, crowds: []crowd{{Request: Request{Lane: Page}, rate: 100}}, cached: 10, takes: time.Minute},
	{name: "shared processors", app: application{workers: 4, shares: true, mean: 50 * ms, spread: 0.4}, crowds: of(Page)},
	{name: "fetches on shared processors", app: application{workers: 4, shares: true, mean: 100 * ms, spread: 0.4}, crowds: of(Part)},
}

// run reports whether, from 20 s after the flood begins, a reader has a quick page for at most one click,
// and git, a search engine and forms are all served.
func (f flood) run(t *testing.T, seed uint64, slots int) (wait, used float64, ok bool) {
	begins := 20 * time.Second
	if f.cold {
		begins = 0
	}
	capacity := float64(f.app.workers) / f.app.mean.Seconds()
	crowds := []crowd{reader}
	crowds[0].rate = min(reader.rate, capacity/10)
	for _, r := range []Request{{Lane: Program, Name: "git"}, {Lane: Engine}, {Lane: Write}} {
		crowds = append(crowds, crowd{Request: r, rate: crowds[0].rate / 4})
	}
	if f.cached > 0 {
		crowds = append(crowds, crowd{Request: Request{Lane: Page}, rate: f.cached, polls: 20 * ms})
	}
	for _, c := range f.crowds {
		c.from, c.rate = begins, cmp.Or(c.rate, 10*capacity/float64(len(f.crowds)))
		crowds = append(crowds, c)
	}
	synctest.Test(t, func(*testing.T) {
		s := simulation{application: f.app, gate: New("", slots), countFrom: begins + cmp.Or(f.takes, 20*time.Second)}
		s.end = s.countFrom + 40*time.Second
		tallies := s.run(seed, crowds...)
		wait, used = tallies[0].median(), s.used()
		isRefused := func(t *tally) bool { return t.refusedLate > 0 || t.refused > 0 && !f.stalls }
		ok = wait <= cmp.Or(f.limit, 1.5) && !slices.ContainsFunc(tallies[1:4], isRefused) && used > 0.4
	})
	return wait, used, ok
}

func TestFloods(t *testing.T) {
	for _, f := range floods {
		for kind, slots := range map[string]int{"found": 0, "given": f.app.workers} {
			t.Run(f.name+"/"+kind, func(t *testing.T) {
				t.Parallel()
				var waits, uses []float64
				var failed []uint64
				for seed := range *seeds {
					wait, used, ok := f.run(t, seed, slots)
					if waits, uses = append(waits, wait), append(uses, used); !ok {
						failed = append(failed, seed)
					}
				}
				slices.Sort(waits)
				slices.Sort(uses)
				t.Logf("%s: passed %d of %d; wait %.2f, at worst %.2f; capacity used %.0f%%, at least %.0f%%",
					t.Name(), len(waits)-len(failed), len(waits), waits[len(waits)/2], slices.Max(waits), 100*uses[len(uses)/2], 100*uses[0])
				assert.LessOrEqual(t, len(failed), len(waits)/20, "seeds %v", failed)
			})
		}
	}
}

// between slows an application for a time.
func between(from, until time.Duration, factor float64) func(time.Duration) float64 {
	return func(at time.Duration) float64 {
		if from <= at && at < until {
			return factor
		}
		return 1
	}
}

func TestHealthySites(t *testing.T) {
	const s = time.Second
	people := func(rate float64) crowd { return crowd{Request: Request{Lane: Page}, rate: rate} }
	roomy := func(slowed func(time.Duration) float64) application {
		return application{mean: 100 * ms, spread: 0.5, slowed: slowed}
	}
	for _, tt := range []struct {
		name   string
		app    application
		crowds []crowd // the first is timed
		limit  float64 // of their mean wait, on 95 of 100 seeds
	}{
		{"busy", roomy(nil), []crowd{people(400)}, 1.25},
		{"a sudden crowd", roomy(nil), []crowd{people(5), {Request: Request{Lane: Page}, rate: 1000, from: 20 * s, until: 35 * s}}, 1.25},
		{"clients that wait", roomy(nil), []crowd{{Request: Request{Lane: Page}, clients: 50}}, 1.25},
		{"pages with many parts", roomy(nil), []crowd{{Request: Request{Lane: Visit}, rate: 1, burst: 80}, people(5)}, 1.25},
		{"five times slower", roomy(between(20*s, time.Hour, 5)), []crowd{people(100)}, 1.25},
		{"five times slower with few people", roomy(between(20*s, time.Hour, 5)), []crowd{people(30)}, 1.25},
		{"five times slower in a pool", application{workers: 64, mean: 100 * ms, spread: 0.5, slowed: between(20*s, time.Hour, 5)}, []crowd{people(80)}, 1.25},
		{"a hundred times slower", roomy(between(20*s, time.Hour, 100)), []crowd{people(100)}, 4},
		{"a crowd on slow pages", application{mean: 5 * s, spread: 0.5}, []crowd{people(1), {Request: Request{Lane: Page}, rate: 200, from: 20 * s}}, 4},
		{"a crowd on slow pages with quick parts", application{mean: 5 * s, spread: 0.5}, []crowd{
			people(1), {Request: Request{Lane: Page}, rate: 200, from: 20 * s}, {Request: Request{Lane: Visit}, rate: 20, polls: 2 * ms},
		}, 4},
		{"a crowd on one slow page", roomy(nil), []crowd{{Request: Request{Lane: Page}, rate: 50, costs: 5 * s, from: 20 * s}, people(5)}, 5},
		{"a large crowd on one slow page", roomy(nil), []crowd{{Request: Request{Lane: Page}, rate: 200, costs: 2 * s, from: 20 * s}, people(5)}, 5},
		{"a crowd on slow pages, of which a few are usual", application{mean: 100 * ms, spread: 0.3}, []crowd{
			people(10), {Request: Request{Lane: Page}, rate: 1, costs: 2 * s}, {Request: Request{Lane: Page}, rate: 15, costs: 4 * s, from: 30 * s},
		}, 2},
		{"a crowd while five times slower", roomy(between(20*s, time.Hour, 5)), []crowd{{Request: Request{Lane: Page}, rate: 300, from: 20 * s}, people(5)}, 2},
		{"slow pages after a restart", application{mean: 5 * s, spread: 0.5}, []crowd{people(100)}, 6},
		{"fits of slowness after a restart", application{mean: 300 * ms, spread: 0.5, slowed: func(at time.Duration) float64 {
			return between(0, 1500*ms, 10)(at % (3 * s))
		}}, []crowd{people(60)}, 15},
		{"twenty times slower", roomy(between(20*s, time.Hour, 20)), []crowd{people(100)}, 2},
		{"slower for a while", roomy(between(20*s, 24*s, 20)), []crowd{people(100)}, 4},
		{"ever slower", roomy(func(at time.Duration) float64 { return 1 + max(0, at.Seconds()-20) }), []crowd{people(100)}, 1.5},
		{"slower now and then", roomy(func(at time.Duration) float64 { return between(0, 2*s, 10)(at % (5 * s)) }), []crowd{people(100)}, 2},
		{"long-polls", small, []crowd{people(10), {Request: Request{Lane: Part}, clients: 500, polls: 25 * s, from: 10 * s}}, 1.25},
		{"short long-polls", small, []crowd{people(10), {Request: Request{Lane: Visit}, clients: 200, polls: 4 * s, from: 10 * s}}, 1.25},
		{"fetches among long-polls", roomy(nil), []crowd{{Request: Request{Lane: Visit}, rate: 20}, {Request: Request{Lane: Visit}, rate: 50, polls: 25 * s}}, 1.25},
		// These queue in the application too, so only their refusals are judged.
		{"a pool at 85%", application{workers: 8, mean: 100 * ms, spread: 0.5}, []crowd{people(68)}, 10},
		{"a burst on a pool", application{workers: 8, mean: 100 * ms, spread: 0.5}, []crowd{people(10), {Request: Request{Lane: Page}, rate: 1000, from: 20 * s, until: 20*s + 300*ms}}, 10},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			var waits []float64
			for seed := range *seeds {
				synctest.Test(t, func(t *testing.T) {
					sim := simulation{application: tt.app, gate: New("", 0), end: time.Minute}
					waits = append(waits, sim.run(seed, tt.crowds...)[0].mean())
					assert.Zero(t, sim.gate.Status().TurnedAway, "seed %d", seed)
				})
			}
			slices.Sort(waits)
			t.Logf("%s: wait %.2f, at worst %.2f", t.Name(), waits[len(waits)/2], slices.Max(waits))
			assert.LessOrEqual(t, waits[len(waits)*95/100], tt.limit)
		})
	}
}

func TestSlowPagesLeaveQuickOnesAlone(t *testing.T) {
	for _, slow := range []crowd{{rate: 8, costs: 12 * time.Second}, {rate: 15, costs: 4 * time.Second}} {
		var waits []float64
		for seed := range *seeds {
			synctest.Test(t, func(t *testing.T) {
				s := simulation{application: application{mean: 200 * ms, spread: 0.3}, gate: New("", 0), end: 80 * time.Second}
				slow.Lane, slow.from = Page, 20*time.Second
				waits = append(waits, s.run(seed, crowd{Request: Request{Lane: Page}, rate: 5}, slow)[0].mean())
				assert.Zero(t, s.gate.Status().TurnedAway, "seed %d", seed)
			})
		}
		slices.Sort(waits)
		t.Logf("beside pages of %v: wait %.2f, at worst %.2f", slow.costs, waits[len(waits)/2], slices.Max(waits))
		assert.Less(t, waits[len(waits)*95/100], 2.0)
	}
}

func TestStatusShowsTheSearch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulation{application: small, gate: New("", 0), end: 30 * time.Second}
		var during, after Status
		time.AfterFunc(2*time.Second, func() { during = s.gate.Status() })
		time.AfterFunc(25*time.Second, func() { after = s.gate.Status() })
		s.run(1, crowd{Request: Request{Lane: Page}, rate: 400})
		synctest.Wait()
		assert.True(t, during.Searching && !during.Overloaded, "%+v", during)
		assert.True(t, !after.Searching && after.Overloaded, "%+v", after)
	})
}

func TestCostlyWritesStayHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulation{application: small, gate: New("", 0), countFrom: 2 * time.Minute, end: 3 * time.Minute}
		people := s.run(1, crowd{Request: Request{Lane: PassedPage}, rate: 1}, crowd{Request: Request{Lane: Write}, rate: 66, costs: 600 * ms, from: 20 * time.Second})[0]
		assert.Less(t, people.median(), 5.0)
	})
}
