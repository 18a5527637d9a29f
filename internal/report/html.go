package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/source"
)

//go:embed report.html
var reportHTML string

var reportPage = template.Must(template.New("").Funcs(template.FuncMap{
	"number":  func(n uint64) string { return humanize.Comma(int64(n)) },
	"bytes":   humanize.Bytes,
	"percent": func(part, whole uint64) string { return fmt.Sprintf("%.1f%%", 100*share(part, whole)) },
	"length": func(part, whole uint64) template.CSS {
		return template.CSS(fmt.Sprintf("%.3f%%", 100*share(part, whole)))
	},
	"text":     Printable,
	"sentence": sentence,
	"seconds":  describeSeconds,
	"state":    source.Health.State,
	"time":     func(t time.Time) string { return t.UTC().Format("2 Jan 2006, 15:04") },
}).Parse(reportHTML))

// WriteHTML draws the report as one page that needs nothing else.
func (r *Report) WriteHTML(w io.Writer) error {
	const maxOffenders = 12
	page := struct {
		*Report
		Site            string
		Offenders       []*Bot
		Breakers, Known int    // how many bots broke the rules, and of how many
		Peak            uint64 // of the timeline
		PeakRefused     uint64
		Step            string
	}{Report: r, Step: describeStep(r.Timeline.StepSeconds)}
	if !r.ManySites {
		page.Site = Shorten(r.FirstSite)
	}
	for _, b := range r.Bots {
		if b.Category == bots.Browser {
			continue
		}
		if page.Known++; b.Broken() > 0 {
			page.Breakers++
			page.Offenders = append(page.Offenders, b)
		}
	}
	page.Offenders = page.Offenders[:min(page.Breakers, maxOffenders)]
	for _, s := range r.Timeline.Steps {
		page.Peak, page.PeakRefused = max(page.Peak, s.Total()), max(page.PeakRefused, s.Against())
	}
	return reportPage.Execute(w, page)
}

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] + "." }

// Plural returns a number with its noun.
func Plural(n uint64, noun string) string { return english.Plural(int(n), noun, "") }

func describeSeconds(seconds float64) string {
	switch {
	case seconds >= 2*3600:
		return fmt.Sprintf("%.1f h", seconds/3600)
	case seconds >= 120:
		return fmt.Sprintf("%.0f min", seconds/60)
	}
	return fmt.Sprintf("%.1f s", seconds)
}

func describeStep(seconds int64) string {
	n, unit := seconds, "second"
	switch {
	case seconds >= day:
		n, unit = seconds/day, "day"
	case seconds >= 3600:
		n, unit = seconds/3600, "hour"
	case seconds >= 60:
		n, unit = seconds/60, "minute"
	}
	if n == 1 {
		return unit
	}
	return fmt.Sprintf("%d %ss", n, unit)
}

// Printable escapes what a terminal or a page would act on, such as a direction mark, or
// could not show.
func Printable(s string) string {
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			quoted := strconv.Quote(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}
