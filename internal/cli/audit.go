package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/audit"
	"github.com/caddyrobots/caddy-robots/internal/ownfile"
	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/source"
)

type auditor struct {
	robots, config, adapter, format string
	html, host, ip, since, until    string
}

func auditCommand() *cobra.Command {
	a := new(auditor)
	cmd := newCommand("audit [--robots FILE|URL] [--config FILE] [LOG...]", "Shows from access logs what crawlers did, and what it cost",
		`By itself it reports the decisions that the logs record. With --robots or --config it
replays the requests, to show what those rules would have done. A site that has no
robots.txt needs neither.

It reads the logs of Caddy, Apache, nginx, Traefik, Nginx Proxy Manager and Cloudflare,
compressed or not, in any order. With no log, or "-", it reads standard input.

A time is a date (2026-12-01, in UTC), an RFC 3339 time, or an age such as 7d.`, a.run)
	flags := cmd.Flags()
	flags.StringVar(&a.robots, "robots", "", "The robots.txt to judge by; with --config, it stands for each site's own")
	flags.StringVarP(&a.config, "config", "c", "", "The Caddyfile or JSON config to judge by")
	flags.StringVarP(&a.adapter, "adapter", "a", "", "The name of the config's adapter")
	flags.StringVar(&a.format, "format", "", "The logs' format, written as for nginx's log_format")
	flags.StringVar(&a.html, "html", "", "Also draw the report as a page in this file")
	flags.StringVar(&a.host, "host", "", "Only requests for this host")
	flags.StringVar(&a.ip, "ip", "", "Say why this address, or this CIDR prefix, was refused")
	flags.StringVar(&a.since, "since", "", "Only requests from this time on")
	flags.StringVar(&a.until, "until", "", "Only requests before this time")
	return cmd
}

func (a *auditor) run(ctx context.Context, out *output, paths []string) error {
	if len(paths) == 0 && !term.IsTerminal(int(os.Stdin.Fd())) {
		paths = []string{"-"}
	}
	switch {
	case len(paths) == 0:
		return errors.New("give at least one access log")
	case a.robots == "-" && slices.Contains(paths, "-"):
		return errors.New("standard input cannot be both the robots.txt and a log")
	case slices.ContainsFunc(append([]string{a.robots, a.config}, paths...), func(path string) bool { return sameFile(path, a.html) }):
		return fmt.Errorf("--html would overwrite %s, which is an input", a.html)
	}
	options, err := a.options(ctx)
	if err != nil {
		return err
	}
	report, err := runAudit(paths, options)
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

func (a *auditor) options(ctx context.Context) (o audit.Options, err error) {
	since, err1 := parseTime("--since", a.since)
	until, err2 := parseTime("--until", a.until)
	if err := errors.Join(err1, err2); err != nil {
		return o, err
	}
	o.Filter = audit.Filter{Host: enforce.Site(a.host), Since: since, Until: until}
	if o.Filter.Network, err = parseVisitor(a.ip); err != nil {
		return o, err
	}
	if a.format != "" {
		if o.Format, err = audit.ParseFormat(a.format); err != nil {
			return o, fmt.Errorf("--format: %w", err)
		}
	}
	if a.robots != "" {
		if o.Rules, err = readSitesRules(ctx, a.robots); err != nil {
			return o, err
		}
	}
	if a.config == "" {
		return o, nil
	}
	if a.adapter == "" && !strings.HasSuffix(a.config, ".json") {
		a.adapter = "caddyfile"
	}
	config, _, _, err := caddycmd.LoadConfig(a.config, a.adapter)
	if err == nil {
		o.Config, err = loadForReplay(config, o.Rules)
	}
	if err != nil {
		return o, fmt.Errorf("%s: %w", a.config, err)
	}
	return o, nil
}

// readSitesRules is readRules for a site that may have none. Crawlers take any 4xx but 429 for that.
func readSitesRules(ctx context.Context, location string) (*snapshot.Rules, error) {
	rules, err := readRules(ctx, location)
	status, _ := errors.AsType[source.StatusError](err)
	switch {
	case status/100 == 4 && !ownfile.IsFailure(int(status)):
		fmt.Fprintf(os.Stderr, "warning: %s, so crawlers take the site to have no rules; if it has some, give them as a file\n", report.Printable(err.Error()))
		return snapshot.Empty, nil
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w; if the site has no robots.txt, leave out --robots", err)
	}
	return rules, err
}

// parseVisitor reads an address, a CIDR prefix or nothing.
func parseVisitor(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil || text == "" {
		return netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()), nil
	}
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return network, fmt.Errorf("--ip %q is not an address or a CIDR prefix", text)
	}
	return network, nil
}

func (a *auditor) writePage(report *report.Report) error {
	if a.html == "" {
		return nil
	}
	var html bytes.Buffer
	if err := report.WriteHTML(&html); err != nil {
		return err
	}
	return writeReport(a.html, html.Bytes())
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

// runAudit audits the logs, and shows its progress on a terminal.
func runAudit(paths []string, options audit.Options) (*report.Report, error) {
	// What the audit holds is bounded, and this bounds the garbage beside it.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(200 << 20)
	}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		bar := progressbar.NewOptions64(totalSize(paths), progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowBytes(true),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSetDescription("reading"))
		defer func() { _ = bar.Close() }() // it only clears the line
		options.Progress = meter{bar}
	}
	var logs []audit.Log
	for _, path := range paths {
		f, err := open(path)
		if err != nil {
			logs = append(logs, audit.Log{Name: path, Err: err})
			continue
		}
		defer f.Close()
		if path == "-" {
			path = "standard input"
		}
		logs = append(logs, audit.Log{Name: path, Reader: f})
	}
	return audit.Run(logs, options)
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
