package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/preset"
)

func botsCommand() *cobra.Command {
	return newCommand("bots [NAME|CATEGORY]", "Lists the built-in catalogue of bots",
		"A bot obeys the first of its tokens that has a group, and * if that is shown.", runBots)
}

func runBots(_ context.Context, out *output, args []string) (err error) {
	selected := bots.Default().All()
	if len(args) > 1 {
		return errors.New("give one name or category; put a name with spaces in quotes")
	}
	if len(args) == 1 {
		if selected, err = bots.Default().Select(args[0]); err != nil {
			return err
		}
	}
	if printJSON(out, selected) {
		return nil
	}
	rows := [][]string{{"NAME", "CATEGORY", "OPERATOR", "OBEYS", "HABITS"}}
	for _, b := range selected {
		obeys := strings.Join(b.Tokens, " > ")
		if b.Category == bots.Browser {
			obeys = "nothing"
		} else if b.FollowsWildcard() && !b.Control {
			obeys += " > *"
		}
		var habits []string
		if b.Control {
			habits = append(habits, "control token")
		}
		if b.Many {
			habits = append(habits, "run by many")
		}
		if b.IgnoresDelay {
			habits = append(habits, "ignores Crawl-delay")
		}
		rows = append(rows, []string{b.Name, string(b.Category), cmp.Or(b.Operator, "-"), obeys, cmp.Or(strings.Join(habits, ", "), "-")})
	}
	out.table(rows)
	return nil
}

func presetCommand() *cobra.Command {
	var base string
	var languages []string
	cmd := newCommand("preset [APP]", "Prints the rules of a preset, or lists the presets",
		"The rules are printed as a for block, which you can paste into a Caddyfile and change.",
		func(_ context.Context, out *output, args []string) error {
			return printPreset(out, args, base, languages)
		})
	cmd.Flags().StringVar(&base, "base", "", "The path that the application lives under")
	cmd.Flags().StringSliceVar(&languages, "language", nil, "The codes of the languages that its URLs are in")
	return cmd
}

func printPreset(out *output, args []string, base string, languages []string) error {
	if len(args) > 1 {
		return errors.New("give one app, or none to list them")
	}
	if len(args) == 0 {
		if !printJSON(out, preset.Names()) {
			for _, name := range preset.Names() {
				out.line("%s", name)
			}
		}
		return nil
	}
	p, err := preset.Get(args[0], base, languages...)
	if err != nil {
		return err
	}
	reply := struct {
		Name     string   `json:"name"`
		Allow    []string `json:"allow"`
		Disallow []string `json:"disallow"`
		Except   []string `json:"except"`
	}{p.Name, []string{}, []string{}, append([]string{}, p.Except...)}
	for _, r := range p.Rules {
		if r.Allow {
			reply.Allow = append(reply.Allow, r.Value)
		} else {
			reply.Disallow = append(reply.Disallow, r.Value)
		}
	}
	if !printJSON(out, reply) {
		fmt.Fprintf(out.w, "%s", p.String())
	}
	return nil
}
