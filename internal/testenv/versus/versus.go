// Package versus lets a benchmark compare costs on a noisy machine. The sides
// take turns in many short rounds, so that whatever slows one slows its
// neighbours too, and the result is the median of the rounds' ratios.
package versus

import (
	"runtime"
	"slices"
	"testing"
	"time"
)

// A Side is one of the things that are compared.
type Side struct {
	Name string
	// Round does a round's work, and returns what one operation cost.
	Round func() Cost
}

// A Cost is the price of one operation.
type Cost struct {
	Nanoseconds   float64
	Allocs, Bytes float64 // negative if unknown
}

// Time runs f, which does ops operations, and returns the cost of one.
func Time(ops int, f func()) Cost {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	f()
	elapsed, n := time.Since(start), float64(ops)
	runtime.ReadMemStats(&after)
	return Cost{float64(elapsed) / n, float64(after.Mallocs-before.Mallocs) / n, float64(after.TotalAlloc-before.TotalAlloc) / n}
}

// Each returns a side whose round calls f for each of items.
func Each[T any](name string, items []T, f func(T)) Side {
	return Side{name, func() Cost {
		return Time(len(items), func() {
			for _, item := range items {
				f(item)
			}
		})
	}}
}

// Run plays one round for each iteration of b, after one to warm up. It reports
// each side's cost, and how many times the first side's each other's is.
func Run(b *testing.B, sides ...Side) {
	b.Helper()
	for _, side := range sides {
		side.Round()
	}
	var rounds [][]Cost
	for b.Loop() {
		costs := make([]Cost, len(sides))
		for turn := range sides {
			i := (turn + len(rounds)) % len(sides) // no side is always first
			costs[i] = sides[i].Round()
		}
		rounds = append(rounds, costs)
	}
	report := func(unit string, of func([]Cost) float64) {
		var values []float64
		for _, costs := range rounds {
			values = append(values, of(costs))
		}
		slices.Sort(values)
		if median := values[len(values)/2]; median >= 0 {
			b.ReportMetric(median, unit)
		}
	}
	b.ReportMetric(0, "ns/op") // hides the time of a whole round
	for i, side := range sides {
		report(side.Name+":ns", func(c []Cost) float64 { return c[i].Nanoseconds })
		report(side.Name+":allocs", func(c []Cost) float64 { return c[i].Allocs })
		report(side.Name+":B", func(c []Cost) float64 { return c[i].Bytes })
		if i > 0 {
			report(side.Name+"/"+sides[0].Name, func(c []Cost) float64 { return c[i].Nanoseconds / c[0].Nanoseconds })
		}
	}
}
