package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/internal/report"
)

func printReport(out *output, r *report.Report) {
	if r.Visitor != nil {
		printVisitor(out, r.Visitor)
	} else {
		printProblems(out, r.Problems, "The logs show no problem.")
	}
	for _, warning := range r.OtherWarnings() {
		out.line("WARNING: %s", warning)
	}
	if r.Visitor == nil {
		printAdvice(out, r)
		printRefusals(out, r)
		printVisitors(out, r)
	}
	out.line("")
	out.line("%d lines read, %d skipped.", r.Lines, r.Skipped)
	if p := r.FirstSkipped; p != nil {
		out.line("The first skipped is line %d of %s (%s): %s", p.Line, p.File, p.Cause, p.Text)
	}
	for _, note := range r.Notes {
		out.line("Note: %s", note)
	}
}

func printProblems(out *output, problems []problem.Problem, none string) {
	if len(problems) == 0 && none != "" {
		out.line("%s", none)
	}
	for _, p := range problems {
		out.line("%s", p)
	}
}

func printVisitor(out *output, v *report.Visitor) {
	out.line("%s", v.Answer)
	for _, e := range v.Refusals {
		out.line("")
		out.line("%s", e.Describe())
		out.line("  User-Agent: %s", e.UserAgent)
		out.line("  %s", e.Why)
	}
}

func printAdvice(out *output, r *report.Report) {
	printTraffic := func(heading string, t report.Traffic, more ...string) {
		out.line("  %s: %s", heading, t.Describe())
		for _, example := range t.Examples {
			out.line("      such as %s", example)
		}
		for _, line := range more {
			out.line("      %s", line)
		}
	}
	for _, a := range r.Advice() {
		out.line("")
		out.line("On %s, these open URLs cost most and look crawled:", cmp.Or(a.Site, "the site"))
		for _, p := range a.Presets {
			printTraffic("Those that the preset "+p.Preset+" closes", p.Traffic)
		}
		for _, s := range a.Suggestions {
			printTraffic(s.Pattern, s.Traffic, s.Caveats()...)
		}
		out.line("Check that you can do without them in search results, and paste this into the robots block:")
		out.line("")
		fmt.Fprintf(out.w, "%s", a.Paste())
	}
	if len(r.OpenCrawls) > 0 {
		out.line("")
		out.line("These crawled pages look like content, and should stay open. people_first keeps a site up under such a crawl.")
	}
	for _, c := range r.OpenCrawls {
		printTraffic(c.Site+c.Pattern, c.Traffic)
	}
}

func printRefusals(out *output, r *report.Report) {
	out.line("")
	printTotals(out, r.Refusals, r.Replayed)
	if r.WouldRefuse > 0 {
		out.line("Refusing those would remove %.1f%% of the requests, with %s and %.1f s of answering.",
			100*float64(r.WouldRefuse)/float64(r.Requests), humanize.Bytes(r.WouldSaveBytes), r.WouldSaveSeconds)
	}
	const detailed = 10 // --json and --html have them all
	for _, b := range r.Bots[:min(len(r.Bots), detailed)] {
		if b.Broken() > b.Challenged {
			printCounts(out, nameOf(b.BotCounts)+" broke these rules, and on these paths:", slices.Concat(b.Rules, b.Paths))
		}
	}
	printHiddenCrawls(out, r)
}

func printTotals(out *output, r report.Refusals, isReplay bool) {
	switch {
	case isReplay:
		out.line("These rules would have refused %s.", report.Plural(r.WouldRefuse, "request"))
	case r.WouldRefuse > 0:
		out.line("The module refused %s. But for mode report, it would have refused %d more.", report.Plural(r.Refused, "request"), r.WouldRefuse)
	default:
		out.line("The module refused %s.", report.Plural(r.Refused, "request"))
	}
	if r.Refused+r.WouldRefuse > 0 {
		out.line("In all, %d were disallowed, %d too fast, %d challenged and %d turned away in an overload.", r.Disallowed, r.TooFast, r.Challenged, r.TurnedAway)
	}
}

func printVisitors(out *output, r *report.Report) {
	if r.Requests == 0 {
		return
	}
	out.line("")
	out.line("%d requests from %s to %s, %d of them by bots.", r.Requests,
		r.From.UTC().Format(time.RFC3339), r.To.UTC().Format(time.RFC3339), r.BotRequests)
	if r.Seconds > 0 {
		out.line("Answering took %.1f s in all.", r.Seconds)
	}
	rows := [][]string{botHeader("BYTES", "SECONDS", "REFUSED", "WOULD REFUSE")}
	for _, b := range r.Bots {
		rows = append(rows, botRow(b.BotCounts, humanize.Bytes(b.Bytes), cmp.Or(seconds(b.Seconds, r), "-"), number(b.Refused), number(b.WouldRefuse)))
	}
	if len(r.Bots) > 0 {
		out.table(rows)
	}
	if len(r.Unlisted) > 0 {
		printCounts(out, "Bot-like clients that are not in the catalogue:", r.Unlisted)
	}
}

func printCounts(out *output, heading string, counts []report.Count) {
	out.line("")
	out.line("%s", heading)
	for _, c := range counts {
		out.line("%8d  %s", c.Requests, c.Name)
	}
}

func seconds(n float64, r *report.Report) string {
	if r.Seconds == 0 {
		return "" // the log has no durations
	}
	return strconv.FormatFloat(n, 'f', 1, 64)
}

func printHiddenCrawls(out *output, r *report.Report) {
	const detailed = 3
	if len(r.Unidentified) == 0 {
		return
	}
	out.line("")
	out.line("Clients that are no known bot, on Disallow lines:")
	rows := [][]string{{"LINE", "RULE", "REQUESTS", "URLS", "ADDRESSES", "CHALLENGED", "SECONDS", "SITE"}}
	for _, l := range r.Unidentified {
		rows = append(rows, []string{strconv.Itoa(l.Line), l.Rule, number(l.Requests), number(l.Targets), number(l.Addresses), number(l.Challenged), seconds(l.Seconds, r), l.Site})
	}
	out.table(rows)
	for _, l := range r.Unidentified[:min(len(r.Unidentified), detailed)] {
		if l.Challenged > 0 {
			printCounts(out, "The busiest networks and User-Agents on "+l.Rule, slices.Concat(l.Networks, l.UserAgents))
		}
	}
}
