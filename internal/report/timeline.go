package report

import (
	"time"

	"github.com/caddyrobots/caddy-robots/enforce"
)

// A Timeline is requests over time, in steps of one length.
type Timeline struct {
	StepSeconds int64  `json:"step_seconds"`
	Steps       []Step `json:"steps"`
}

// A Step counts the requests that began in it.
type Step struct {
	Start   time.Time `json:"start"`
	Others  uint64    `json:"others"` // from people, and whoever else is no known bot
	Hidden  uint64    `json:"hidden"` // those of the others that the challenge would have stopped
	Allowed uint64    `json:"allowed"`
	Refusals
}

// Total returns the number of requests in the step.
func (s Step) Total() uint64 { return s.Others + s.Allowed + s.Against() }

// People returns the number of the others that do not look like a crawl.
func (s Step) People() uint64 { return s.Others - s.Hidden }

// Against returns the number that were refused, or would have been.
func (s Step) Against() uint64 { return s.Refused + s.WouldRefuse }

const (
	maxSteps = 96
	day      = 24 * 60 * 60
)

// widths are the lengths of a step in seconds, each a multiple of the last. The
// longest covers every time that a log may hold.
var widths = []int64{1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, day, 7 * day, 28 * day, 364 * day, 3640 * day}

// A timeline widens its steps as the log's span grows. The zero value is empty.
type timeline struct {
	width       int   // an index of widths
	first, last int64 // Unix times
	steps       map[int64]*Step
}

func (t *timeline) add(at time.Time, d *enforce.Decision, n uint64) {
	second := max(at.Unix(), 0)
	if t.steps == nil {
		t.steps, t.first = make(map[int64]*Step), second
	}
	t.first, t.last = min(t.first, second), max(t.last, second)
	for t.last/widths[t.width]-t.first/widths[t.width] >= maxSteps {
		narrow := t.steps
		t.width, t.steps = t.width+1, make(map[int64]*Step)
		for _, o := range narrow {
			s := t.step(o.Start.Unix())
			*s = Step{s.Start, s.Others + o.Others, s.Hidden + o.Hidden, s.Allowed + o.Allowed, s.plus(o.Refusals)}
		}
	}
	switch s := t.step(second); d.Verdict {
	case "":
		s.Others += n
	case enforce.Allow:
		s.Allowed += n
	default:
		s.add(d, n)
	}
}

func (t *timeline) step(second int64) *Step {
	start := second - second%widths[t.width]
	s := t.steps[start]
	if s == nil {
		s = &Step{Start: time.Unix(start, 0).UTC()}
		t.steps[start] = s
	}
	return s
}

func (t *timeline) finish() Timeline {
	width := widths[t.width]
	result := Timeline{StepSeconds: width, Steps: []Step{}}
	for second := t.first - t.first%width; t.steps != nil && second <= t.last; second += width {
		result.Steps = append(result.Steps, *t.step(second))
	}
	return result
}
