package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/internal/report"
)

func statusCommand() *cobra.Command {
	var s server
	var page, host, period string
	var check bool
	cmd := newCommand("status", "Shows what is wrong on the running server, and who has obeyed it",
		`The counts are of the last seven days, from all instances that share its storage.

With --check it prints only the problems, and exits with 1 if there are any.`, func(_ context.Context, out *output, args []string) error {
			if len(args) > 0 {
				return errors.New("status takes no argument")
			}
			if page != "" && check {
				return errors.New("give either --check or --html")
			}
			if page != "" {
				return saveReport(&s, page, url.Values{"site": {host}, "period": {period}, "saved": {"true"}})
			}
			status, err := ask[report.Status](&s, http.MethodGet, "/robots/status", nil)
			switch {
			case err != nil:
				return err
			case out.json:
				printJSON(out, status)
			case check:
				printProblems(out, status.Problems, "") // cron mails whatever is printed
			default:
				printStatus(out, status)
			}
			if check && len(status.Problems) > 0 {
				return errFound
			}
			return nil
		})
	cmd.Flags().BoolVar(&check, "check", false, "Print only the problems, and exit with 1 if there are any")
	cmd.Flags().StringVar(&page, "html", "", "Save the live report as a page in this file")
	cmd.Flags().StringVar(&host, "site", "", "With --html, only this site")
	cmd.Flags().StringVar(&period, "period", "day", `With --html, the last "day" or "week"`)
	s.addFlags(cmd)
	return cmd
}

func saveReport(s *server, path string, query url.Values) error {
	page, err := s.call(http.MethodGet, "/robots/report?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	return writeReport(path, page)
}

func botHeader(more ...string) []string {
	return append([]string{"BOT", "CATEGORY", "REQUESTS", "DISALLOWED", "TOO FAST", "READ ROBOTS.TXT"}, more...)
}

func nameOf(b report.BotCounts) string {
	if b.Category == bots.Browser {
		return "(browsers)"
	}
	return b.Name
}

func botRow(b report.BotCounts, more ...string) []string {
	return append([]string{nameOf(b), string(b.Category), number(b.Requests), number(b.Disallowed), number(b.TooFast), yesNo(b.ReadRobots)}, more...)
}

func printStatus(out *output, status report.Status) {
	printProblems(out, status.Problems, "Nothing is wrong now.")
	out.line("")
	out.line("Since %s:", status.Since.Format(time.RFC3339))
	printTotals(out, status.Refusals, false)
	rows := [][]string{botHeader("VERIFIED", "IMPOSTORS", "CHALLENGED", "REFUSED", "WOULD REFUSE")}
	for _, b := range status.Bots {
		rows = append(rows, botRow(b, number(b.Verified), number(b.Impostors), number(b.Challenged), number(b.Refused), number(b.WouldRefuse)))
	}
	out.table(rows)

	out.line("")
	rows = [][]string{{"SITE", "REQUESTS", "MODE", "SOURCE", "GROUPS", "RULES", "HASH", "STATE"}}
	for _, s := range status.Sites {
		rows = append(rows, []string{s.Site, number(s.Requests), s.Mode, s.Source, strconv.Itoa(s.Groups), strconv.Itoa(s.Rules), s.Hash, s.State})
	}
	out.table(rows)
	for _, s := range status.Sites {
		if s.Advice != "" && s.Up { // or it is among the problems
			out.line("%s has no rules, which is no fault. If you want some, %s.", s.Site, s.Advice)
		}
	}

	printLines(out, status.Lines)
	printGates(out, status.Gates)
	for _, b := range status.Bots {
		if b.TurnedAway > 0 {
			out.line("Turned away as %s (%s): %s", nameOf(b), b.Category, number(b.TurnedAway))
		}
	}

	out.line("")
	for _, list := range status.Lists {
		out.line("List %s: %s", list.Source, list.State())
	}
	if r := status.Redis; r != nil && r.Up && r.Problem != "" {
		out.line("Redis %s: paces bots, but shares no bans: %s", r.Address, r.Problem)
	} else if r != nil && r.Up {
		out.line("Redis %s: ok", r.Address)
	} else if r != nil {
		out.line("Redis %s: failing: %s", r.Address, r.Problem)
	}
	out.line("Bans: %d", status.Bans)
}

func printLines(out *output, lines []challenge.LineStatus) {
	if len(lines) == 0 {
		return
	}
	out.line("")
	rows := [][]string{{"SITE", "LINE", "RULE", "CRAWLED NOW", "PAGES SHOWN", "CLICKS", "WOULD SHOW"}}
	for _, l := range lines {
		rows = append(rows, []string{l.Site, strconv.Itoa(l.Line), l.Rule, yesNo(l.Crawled), number(l.ReallyShown()), number(l.Clicks), number(l.WouldShow)})
	}
	out.table(rows)
}

func printGates(out *output, gates []gate.Status) {
	if len(gates) == 0 {
		return
	}
	out.line("")
	rows := [][]string{{"PEOPLE FIRST", "OVERLOADED", "SLOTS", "IN USE", "PEAK", "WAITING", "LONGEST WAIT", "TURNED AWAY", "CLICKS"}}
	for _, g := range gates {
		slots := strconv.Itoa(g.Slots)
		if g.Searching {
			slots = "searching"
		} else if g.Slots == 0 {
			slots = "not known"
		} else if !g.Given {
			slots += " (found)"
		}
		overloaded := yesNo(g.Overloaded || g.Full)
		if g.GaveUp && !g.Overloaded {
			overloaded = "not known"
		}
		rows = append(rows, []string{
			g.Site, overloaded, slots, strconv.Itoa(g.InUse), strconv.Itoa(g.Peak), strconv.Itoa(g.Waiting),
			fmt.Sprintf("%.1f s", g.Wait), number(g.TurnedAway), number(g.Clicks),
		})
	}
	out.table(rows)
	for _, g := range gates {
		for _, l := range g.Lanes {
			if l.TurnedAway > 0 {
				out.line("Turned away on %s from the lane %s: %s", g.Site, l.Lane, number(l.TurnedAway))
			}
		}
	}
}
