package gate

import (
	"math"
	"time"
)

// A sample is the answers of one level.
type sample struct {
	n, seconds, logs, squares, company float64
	usual                              float64 // of n, the pages that took as long as on the quiet site
}

func (s *sample) add(took, cached time.Duration, company int) {
	log := math.Log(max(took, cached, time.Microsecond).Seconds()) // or a few answers from a cache would blur the rest
	*s = sample{s.n + 1, s.seconds + took.Seconds(), s.logs + log, s.squares + log*log, s.company + float64(company), s.usual}
}

func (s sample) mean() float64 { return s.seconds / s.n }

// typical returns the geometric mean, which a few slow answers hardly move.
func (s sample) typical() float64 { return math.Exp(s.logs / s.n) }

func (s sample) slots() float64 { return s.company / s.n }

func (s sample) isSlowerThan(other sample) bool { return s.typical() > markedly*other.typical() }

// isPrecise reports whether the typical time is known to about 8%.
func (s sample) isPrecise() bool {
	variance := (s.squares - s.logs*s.logs/s.n) / s.n
	return variance/s.n < 0.08*0.08
}

// An average is the mean of about the last 32 values, or 0 if there were none.
type average struct {
	mean time.Duration
	n    int
}

func (a *average) add(value time.Duration) {
	a.n = min(a.n+1, 32)
	a.mean += (value - a.mean) / time.Duration(a.n)
}
