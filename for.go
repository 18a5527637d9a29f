package caddyrobots

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/robots"
)

// For gives some bots lines on top of those that they had. The lines are written
// into the served robots.txt, and the longest pattern wins, as ever.
type For struct {
	// Categories or bots, or "*" for all that the `*` group binds.
	Bots []string `json:"bots"`

	// Patterns, as in robots.txt, that these bots may fetch.
	Allow []string `json:"allow,omitempty"`

	// Patterns that they may not fetch.
	Disallow []string `json:"disallow,omitempty"`

	// The time that they must leave between requests.
	CrawlDelay caddy.Duration `json:"crawl_delay,omitempty"`
}

func (f *For) check() error {
	switch {
	case len(f.Bots) == 0:
		return errors.New("for needs *, a category or a bot")
	case f.CrawlDelay < 0:
		return errors.New("a duration cannot be negative")
	}
	for _, pattern := range slices.Concat(f.Allow, f.Disallow) {
		if err := checkPattern(pattern); err != nil {
			return fmt.Errorf("for %s: %w", strings.Join(f.Bots, " "), err)
		}
	}
	return nil
}

// names returns the categories and bots, without the star.
func (f *For) names() []string {
	return slices.DeleteFunc(slices.Clone(f.Bots), func(name string) bool { return name == "*" })
}

func (h *Handler) grants() (grants []site.Grant) {
	for _, f := range h.For {
		g := site.Grant{Wildcard: slices.Contains(f.Bots, "*"), Bots: h.selectAll(f.names()), Delay: time.Duration(f.CrawlDelay)}
		// Allow comes first, for the simple crawlers that stop at the first match.
		for _, pattern := range f.Allow {
			g.Rules = append(g.Rules, robots.Rule{Allow: true, Value: pattern})
		}
		for _, pattern := range f.Disallow {
			g.Rules = append(g.Rules, robots.Rule{Value: pattern})
		}
		grants = append(grants, g)
	}
	return grants
}

// checkPattern reports why a pattern from the config could match no URL.
func checkPattern(pattern string) error {
	switch {
	case pattern == "":
		return errors.New("a pattern cannot be empty")
	case source.IsURL(pattern):
		return fmt.Errorf("%q is a URL, and a pattern is a path; did you mean %q?", pattern, robots.OriginForm(pattern))
	case strings.ContainsAny(pattern[:1], "?&."):
		return fmt.Errorf("%q does not start with / or *, so it matches nothing; did you mean %q?", pattern, "/*"+pattern)
	case pattern[0] != '/' && pattern[0] != '*':
		return fmt.Errorf("%q does not start with / or *, so it matches nothing; did you mean %q?", pattern, "/"+strings.TrimLeft(pattern, "^/"))
	case strings.Contains(pattern, "#"):
		path, _, _ := strings.Cut(pattern, "#")
		return fmt.Errorf("%q has a #, and that part of a URL never reaches a server; did you mean %q?", pattern, path)
	case strings.ContainsFunc(pattern, func(r rune) bool { return r <= ' ' }):
		return fmt.Errorf("%q has a space, which no URL has; did you mean %q?", pattern, strings.Join(strings.Fields(pattern), "%20"))
	}
	return nil
}
