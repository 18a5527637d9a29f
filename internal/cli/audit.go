package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/audit"
)

type auditor struct{ robots, html, host, since, until string }

func auditCommand() *cobra.Command {
	a := new(auditor)
	cmd := newCommand("audit --robots FILE|URL [LOG...]", "Shows from access logs who obeyed a robots.txt",
		`Replays the logs through the same decision as the handler's, with default options
and no verification. It reads Caddy's JSON and Apache's or nginx's combined format,
gzipped or not, in any order. With no log, or "-", it reads standard input.

A time is a date (2026-12-01, in UTC), an RFC 3339 time, or an age such as 7d.`, a.run)
	flags := cmd.Flags()
	flags.StringVar(&a.robots, "robots", "", "The robots.txt to judge by")
	flags.StringVar(&a.html, "html", "", "Also draw the report as a page in this file")
	flags.StringVar(&a.host, "host", "", "Only requests for this host")
	flags.StringVar(&a.since, "since", "", "Only requests from this time on")
	flags.StringVar(&a.until, "until", "", "Only requests before this time")
	return cmd
}

func (a *auditor) run(ctx context.Context, out *output, paths []string) error {
	if len(paths) == 0 && !term.IsTerminal(int(os.Stdin.Fd())) {
		paths = []string{"-"}
	}
	switch {
	case a.robots == "":
		return errors.New("give the robots.txt to judge by, with --robots")
	case len(paths) == 0:
		return errors.New("give at least one access log")
	case a.robots == "-" && slices.Contains(paths, "-"):
		return errors.New("standard input cannot be both the robots.txt and a log")
	case slices.ContainsFunc(append([]string{a.robots}, paths...), func(path string) bool { return sameFile(path, a.html) }):
		return fmt.Errorf("--html would overwrite %s, which is an input", a.html)
	}
	since, err1 := parseTime("--since", a.since)
	until, err2 := parseTime("--until", a.until)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	rules, err := readRules(ctx, a.robots)
	if err != nil {
		return err
	}
	report, err := replay(rules, paths, audit.Filter{Host: enforce.Site(a.host), Since: since, Until: until})
	if err != nil {
		return err
	}
	// The page comes first, since a pipe into head ends the process.
	err = a.writePage(report)
	if !printJSON(out, report) {
		printReport(out, report)
	}
	return err
}

func (a *auditor) writePage(report *audit.Report) error {
	if a.html == "" {
		return nil
	}
	var page bytes.Buffer
	if err := report.WriteHTML(&page); err != nil {
		return err
	}
	return os.WriteFile(a.html, page.Bytes(), 0o666)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func parseTime(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly, time.DateTime, "2006-01-02T15:04:05", "2006-01-02T15:04", "2006-01-02 15:04"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	if age, err := caddy.ParseDuration(text); err == nil && age >= 0 {
		return time.Now().Add(-age), nil
	}
	return time.Time{}, fmt.Errorf("%s %q is not like 2026-12-01, 2026-12-01T08:00:00Z or 7d", flag, text)
}

// replay audits the logs, and shows its progress on a terminal.
func replay(rules *enforce.Snapshot, paths []string, filter audit.Filter) (*audit.Report, error) {
	progress := io.Discard
	if term.IsTerminal(int(os.Stderr.Fd())) {
		bar := progressbar.NewOptions64(totalSize(paths), progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowBytes(true),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSetDescription("reading"))
		defer func() { _ = bar.Close() }() // it only clears the line
		progress = meter{bar}
	}
	var logs []audit.Log
	for _, path := range paths {
		f, err := open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		if path == "-" {
			path = "standard input"
		}
		logs = append(logs, audit.Log{Name: path, Reader: io.TeeReader(f, progress)})
	}
	return audit.Run(rules, logs, filter)
}

// A meter moves a progress bar, which objects if a live log outgrows it.
type meter struct{ bar *progressbar.ProgressBar }

func (m meter) Write(p []byte) (int, error) {
	_ = m.bar.Add(len(p))
	return len(p), nil
}

// totalSize returns the size of the files, or -1 if that is unknown.
func totalSize(paths []string) (total int64) {
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			return -1
		}
		total += info.Size()
	}
	return max(total, 1)
}

func printReport(out *output, r *audit.Report) {
	out.line("%d lines read, %d skipped.", r.Lines, r.Skipped)
	if p := r.FirstSkipped; p != nil {
		out.line("The first skipped is line %d of %s (%s): %s", p.Line, p.File, p.Cause, p.Text)
	}
	if r.Requests > 0 {
		out.line("%d requests from %s to %s, %d of them by known bots.", r.Requests,
			r.From.UTC().Format(time.RFC3339), r.To.UTC().Format(time.RFC3339), r.BotRequests)
	}
	out.line("")
	rows := [][]string{botHeader("BYTES")}
	for _, b := range r.Bots {
		rows = append(rows, botRow(b.BotCounts, humanize.Bytes(b.Bytes)))
	}
	out.table(rows)
	const detailed = 10 // --json and --html have them all
	for _, b := range r.Bots[:min(len(r.Bots), detailed)] {
		if b.Refused() > 0 {
			printCounts(out, b.Name+" would be refused by these rules, and on these paths:", append(slices.Clone(b.Rules), b.Paths...))
		}
	}
	if len(r.Unlisted) > 0 {
		printCounts(out, "Bot-like clients that are not in the catalogue:", r.Unlisted)
	}
	out.line("")
	out.line("Enforcement would remove %.1f%% of the requests (%d disallowed, %d too fast) and %.1f%% of the bytes.",
		100*r.RemovedShare, r.Disallowed, r.TooFast, 100*r.RemovedBytesShare)
	for _, warning := range r.Warnings {
		out.line("")
		out.line("WARNING: %s", warning)
	}
}

func printCounts(out *output, heading string, counts []audit.Count) {
	out.line("")
	out.line("%s", heading)
	for _, c := range counts {
		out.line("%8d  %s", c.Requests, c.Name)
	}
}
