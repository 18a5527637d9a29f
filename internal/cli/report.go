package cli

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/caddyrobots/caddy-robots/internal/report"
)

func printReport(out *output, r *report.Report) {
	out.line("%d lines read, %d skipped.", r.Lines, r.Skipped)
	if p := r.FirstSkipped; p != nil {
		out.line("The first skipped is line %d of %s (%s): %s", p.Line, p.File, p.Cause, p.Text)
	}
	if r.Requests > 0 {
		out.line("%d requests from %s to %s, %d of them by known bots.", r.Requests,
			r.From.UTC().Format(time.RFC3339), r.To.UTC().Format(time.RFC3339), r.BotRequests)
	}
	out.line("")
	rows := [][]string{botHeader("BYTES", "SECONDS")}
	for _, b := range r.Bots {
		rows = append(rows, botRow(b.BotCounts, humanize.Bytes(b.Bytes), seconds(b.Seconds, r)))
	}
	out.table(rows)
	were := "was"
	if r.IsHypothetical() {
		were = "would be"
	}
	const detailed = 10 // --json and --html have them all
	for _, b := range r.Bots[:min(len(r.Bots), detailed)] {
		if b.Refused() > b.Challenged {
			printCounts(out, b.Name+" "+were+" refused by these rules, and on these paths:", append(slices.Clone(b.Rules), b.Paths...))
		}
	}
	if len(r.Unlisted) > 0 {
		printCounts(out, "Bot-like clients that are not in the catalogue:", r.Unlisted)
	}
	printHiddenCrawls(out, r)
	out.line("")
	removed := "removed"
	if r.IsHypothetical() {
		removed = "would remove"
	}
	out.line("Enforcement %s %.1f%% of the requests (%d disallowed, %d too fast, %d challenged).", removed, 100*r.RemovedShare, r.Disallowed, r.TooFast, r.Challenged)
	if r.IsHypothetical() {
		out.line("They had %.1f%% of the bytes.", 100*r.RemovedBytesShare)
	}
	if r.Seconds > 0 {
		out.line("Answering took %.1f s in all, and %.1f s for those requests.", r.Seconds, r.RemovedSeconds)
	}
	if len(r.Suggestions) > 0 {
		out.line("")
		out.line("These open URLs cost most and look crawled. Check that you can do without them in search")
		out.line("results, and paste this into the robots block:")
		out.line("")
		fmt.Fprintf(out.w, "%s", r.Paste())
	}
	for _, note := range r.Notes {
		out.line("")
		out.line("Note: %s", note)
	}
	for _, warning := range r.Warnings {
		out.line("")
		out.line("WARNING: %s", warning)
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
