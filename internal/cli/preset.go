package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/caddyrobots/caddy-robots/internal/preset"
)

func presetCommand() *cobra.Command {
	return newCommand("preset [APP]", "Prints the rules of a preset, or lists the presets",
		"The rules are printed as a for block, which you can paste into a Caddyfile and change.", runPreset)
}

func runPreset(_ context.Context, out *output, args []string) error {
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
	p, err := preset.Get(args[0])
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
		out.write(out.w, p.String())
	}
	return nil
}
