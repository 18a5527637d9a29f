package cli

import (
	"context"
	"errors"
	"net/url"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/lint"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/robots"
)

func lintCommand() *cobra.Command {
	return newCommand("lint FILE|URL", "Finds the mistakes in a robots.txt",
		`Each finding has its line, its consequence, its fix and a stable code.
A URL with no path stands for its /robots.txt.

Exits with 1 if any finding is an error.`, runLint)
}

func runLint(ctx context.Context, out *output, args []string) error {
	if len(args) != 1 {
		return errors.New("give one file or URL")
	}
	location := withDefaultPath(args[0])
	rules, err := readRobots(ctx, location)
	if err != nil {
		return err
	}
	path := filepath.ToSlash(location)
	if u, err := url.Parse(location); err == nil && source.IsURL(location) {
		path = u.Path
	}
	findings := append([]robots.Finding{}, robots.LintPath(path, source.IsURL(location))...)
	findings = append(findings, lint.All(rules.File, bots.Default())...)
	if !printJSON(out, findings) {
		for _, f := range findings {
			out.line("%s:%d: %s: %s; fix: %s [%s]", source.Redact(location), f.Line, f.Severity, f.Message, f.Fix, f.Code)
		}
	}
	if slices.ContainsFunc(findings, func(f robots.Finding) bool { return f.Severity == robots.Error }) {
		return errFound
	}
	return nil
}

// withDefaultPath turns a site's URL into that of its robots.txt.
func withDefaultPath(location string) string {
	if u, err := url.Parse(location); err == nil && source.IsURL(location) && len(u.Path) <= 1 {
		u.Path = "/robots.txt"
		return u.String()
	}
	return location
}
