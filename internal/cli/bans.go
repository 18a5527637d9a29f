package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/caddyrobots/caddy-robots/internal/report"
)

type banLister struct {
	server                  server
	site, lift, add, length string
}

func bansCommand() *cobra.Command {
	b := new(banLister)
	cmd := newCommand("bans [--site HOST] [--lift ADDRESS|CIDR|all | --add ADDRESS [--for DURATION]]", "Lists, adds or lifts the running server's bans",
		"A change reaches the instances that share a Redis at once, and those that share a storage within a minute.", b.run)
	cmd.Flags().StringVar(&b.site, "site", "", "Only the bans on this host")
	cmd.Flags().StringVar(&b.lift, "lift", "", `Lift the bans on an address, in a CIDR prefix, or "all"`)
	cmd.Flags().StringVar(&b.add, "add", "", "Ban an address on the sites that have a trap")
	cmd.Flags().StringVar(&b.length, "for", "", "How long an added ban lasts, if not ban_for")
	b.server.addFlags(cmd)
	return cmd
}

func (b *banLister) run(_ context.Context, out *output, args []string) error {
	if len(args) > 0 {
		return errors.New("bans takes no argument; to lift a ban, give --lift ADDRESS")
	}
	method, query, heading := http.MethodDelete, url.Values{"site": {b.site}}, "Bans lifted"
	switch {
	case b.add != "" && b.lift != "":
		return errors.New("give either --add or --lift")
	case b.add != "":
		method, heading = http.MethodPost, "Bans added"
		query.Set("ip", b.add)
		query.Set("for", b.length)
	case b.lift == "":
		method, heading = http.MethodGet, "Bans in force"
	case b.lift == "all":
		query.Set("all", "true")
	default:
		query.Set("ip", b.lift)
	}
	reply, err := ask[report.Bans](&b.server, method, "/robots/bans?"+query.Encode(), nil)
	if err != nil || printJSON(out, reply) {
		return err
	}
	out.line("%s: %d", heading, reply.Total)
	rows := [][]string{{"ADDRESS", "SITE", "UNTIL", "BOT", "HITS", "CAUSE"}}
	for _, ban := range reply.Bans {
		cause := ban.Rule
		if ban.Line != 0 {
			cause = fmt.Sprintf("line %d: %s", ban.Line, ban.Rule)
		}
		rows = append(rows, []string{ban.Network.String(), ban.Site, ban.Until.Format(time.RFC3339), cmp.Or(ban.Bot, "-"), number(ban.Hits), cause})
	}
	if reply.Total > 0 {
		out.table(rows)
	}
	if more := reply.Total - len(reply.Bans); more > 0 {
		out.line("and %d more", more)
	}
	return nil
}
