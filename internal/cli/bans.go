package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/caddyrobots/caddy-robots/internal/api"
)

type banLister struct {
	server     server
	site, lift string
}

func bansCommand() *cobra.Command {
	b := new(banLister)
	cmd := newCommand("bans [--site HOST] [--lift ADDRESS|CIDR|all]", "Lists or lifts the running server's bans",
		"With Redis, a ban is lifted on every instance.", b.run)
	cmd.Flags().StringVar(&b.site, "site", "", "Only the bans on this host")
	cmd.Flags().StringVar(&b.lift, "lift", "", `Lift the bans on an address, in a CIDR prefix, or "all"`)
	b.server.addFlags(cmd)
	return cmd
}

func (b *banLister) run(_ context.Context, out *output, args []string) error {
	if len(args) > 0 {
		return errors.New("bans takes no argument; to lift a ban, give --lift ADDRESS")
	}
	method, query, heading := http.MethodDelete, url.Values{"site": {b.site}}, "Bans lifted"
	switch b.lift {
	case "":
		method, heading = http.MethodGet, "Bans in force"
	case "all":
		query.Set("all", "true")
	default:
		query.Set("ip", b.lift)
	}
	reply, err := ask[api.Bans](&b.server, method, "/robots/bans?"+query.Encode(), nil)
	if err != nil || printJSON(out, reply) {
		return err
	}
	out.line("%s: %d", heading, reply.Total)
	rows := [][]string{{"ADDRESS", "SITE", "UNTIL", "CAUSE"}}
	for _, ban := range reply.Bans {
		rows = append(rows, []string{ban.Network.String(), ban.Site, ban.Until.Format(time.RFC3339), fmt.Sprintf("line %d: %s", ban.Line, ban.Rule)})
	}
	if reply.Total > 0 {
		out.table(rows)
	}
	if more := reply.Total - len(reply.Bans); more > 0 {
		out.line("and %d more", more)
	}
	return nil
}
