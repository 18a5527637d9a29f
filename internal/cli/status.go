package cli

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/caddyrobots/caddy-robots/internal/api"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
)

func statusCommand() *cobra.Command {
	var s server
	cmd := newCommand("status", "Shows who has obeyed the running server, and its health",
		"The counts are this instance's, since it started.", func(_ context.Context, out *output, args []string) error {
			if len(args) > 0 {
				return errors.New("status takes no argument")
			}
			status, err := ask[api.Status](&s, http.MethodGet, "/robots/status", nil)
			if err == nil && !printJSON(out, status) {
				printStatus(out, status)
			}
			return err
		})
	s.addFlags(cmd)
	return cmd
}

func botHeader(more ...string) []string {
	return append([]string{"BOT", "CATEGORY", "REQUESTS", "DISALLOWED", "TOO FAST", "READ ROBOTS.TXT"}, more...)
}

func botRow(b api.BotCounts, more ...string) []string {
	return append([]string{b.Name, string(b.Category), number(b.Requests), number(b.Disallowed), number(b.TooFast), yesNo(b.ReadRobots)}, more...)
}

func printStatus(out *output, status api.Status) {
	out.line("Since %s:", status.Since.Format(time.RFC3339))
	rows := [][]string{botHeader("VERIFIED", "IMPOSTORS")}
	for _, b := range status.Bots {
		rows = append(rows, botRow(b, number(b.Verified), number(b.Impostors)))
	}
	out.table(rows)

	out.line("")
	rows = [][]string{{"SITE", "SOURCE", "GROUPS", "RULES", "HASH", "STATE"}}
	for _, s := range status.Sites {
		rows = append(rows, []string{s.Site, s.Source, strconv.Itoa(s.Groups), strconv.Itoa(s.Rules), s.Hash, siteState(s)})
	}
	out.table(rows)
	for _, s := range status.Sites {
		if s.Advice != "" {
			out.line("To do for %s: %s.", s.Site, s.Advice)
		}
	}

	printLines(out, status.Lines)

	out.line("")
	for _, list := range status.Lists {
		out.line("List %s: %s", list.Source, state(list))
	}
	if r := status.Redis; r != nil && r.Up {
		out.line("Redis %s: ok", r.Address)
	} else if r != nil {
		out.line("Redis %s: down, so this instance paces by itself", r.Address)
	}
	out.line("Bans: %d", status.Bans)
}

func printLines(out *output, lines []challenge.LineStatus) {
	if len(lines) == 0 {
		return
	}
	out.line("")
	rows := [][]string{{"SITE", "LINE", "RULE", "CRAWLED NOW", "PAGES SHOWN", "CLICKS"}}
	for _, l := range lines {
		rows = append(rows, []string{l.Site, strconv.Itoa(l.Line), l.Rule, yesNo(l.Crawled), number(l.Shown), number(l.Clicks)})
	}
	out.table(rows)
	for _, l := range lines {
		if l.Advice != "" {
			out.line("People see the button on %s: %s.", l.Site, l.Advice)
		}
	}
}

func siteState(s site.Status) string {
	switch {
	case s.Up && s.Groups == 0 && s.Problem != "":
		return "no rules: " + s.Problem
	case s.Up && s.Groups == 0:
		return "no rules"
	case s.Up && s.Problem != "":
		return "added lines only: " + s.Problem
	}
	return state(s.Health)
}

func state(h source.Health) string {
	switch {
	case h.Up:
		return "ok"
	case h.Problem == "":
		return "loading"
	}
	return "failing: " + h.Problem
}
