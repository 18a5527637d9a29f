package audit

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"time"

	"github.com/dustin/go-humanize"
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
	"time": func(t time.Time) string { return t.UTC().Format("2 Jan 2006, 15:04") },
}).Parse(reportHTML))

// WriteHTML draws the report as one page that needs nothing else.
func (r *Report) WriteHTML(w io.Writer) error {
	const maxOffenders = 12
	page := struct {
		*Report
		Site        string
		Removed     uint64
		Offenders   []*Bot
		Refused     int    // how many bots
		Peak        uint64 // of the timeline
		PeakRefused uint64
		Step        string
	}{Report: r, Removed: r.Disallowed + r.TooFast, Step: describeStep(r.Timeline.StepSeconds)}
	if !r.sites {
		page.Site = shorten(r.site)
	}
	for _, b := range r.Bots {
		if b.Refused() > 0 {
			page.Refused++
		}
	}
	page.Offenders = r.Bots[:min(page.Refused, maxOffenders)]
	for _, s := range r.Timeline.Steps {
		page.Peak, page.PeakRefused = max(page.Peak, s.Total()), max(page.PeakRefused, s.Disallowed+s.TooFast)
	}
	return reportPage.Execute(w, page)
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
