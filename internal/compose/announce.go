package compose

import (
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/lint"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/robots"
)

// maxLogged bounds the lists in a log entry.
const maxLogged = 10

// Announce logs a new version of a site's rules.
func (c *Composition) Announce(log *zap.Logger, a *Additions, site string) {
	catalogue := a.Catalogue
	log = log.With(zap.String("site", site))
	if size := len(c.Served.Text()); size > robots.CrawlerLimit {
		log.Warn("robots.txt is over 500 KiB, where crawlers stop reading, so the rest binds no search engine",
			zap.Int("bytes", size), zap.Int("added_bytes", size-len(c.Owner.Text())))
	}
	groups, rules := c.Served.Counts()
	log.Info("new robots.txt rules", zap.String("hash", c.Served.Hash), zap.Int("bytes", len(c.Served.Text())),
		zap.Int("groups", groups), zap.Int("rules", rules), zap.Strings("lint_errors", c.LintErrors(catalogue)))

	for _, b := range catalogue.All() {
		if !b.Major {
			continue
		}
		if m := c.Served.ForCrawler(b.Tokens).Match(home); !m.Allowed() {
			log.Warn("robots.txt closes / to "+b.Name+", so the site will drop out of its search results", zap.Stringer("rule", m.Rule), zap.Int("line", m.Rule.Line))
		}
	}
	if len(c.kept) > 0 {
		log.Info("robots.txt names these bots itself, so they keep its rules and nothing is added for them", zap.Strings("bots", c.kept))
	}
	if len(c.sensitive) > 0 {
		log.Warn("an included list names search engines or link previewers; name them in robots.txt to give them your own rules",
			zap.Strings("bots", slices.Compact(slices.Sorted(slices.Values(c.sensitive)))))
	}
	if len(c.spared) > 0 {
		log.Info("a list from a URL closes nothing to search engines and link previewers, so these are left out; disallow can name them",
			zap.Strings("bots", slices.Compact(slices.Sorted(slices.Values(c.spared)))))
	}
	if len(c.dropped)+len(c.overruled) > 0 {
		log.Warn("parts of an included list are left out", zap.Strings("dropped", c.dropped[:min(len(c.dropped), maxLogged)]), zap.Int("dropped_count", len(c.dropped)),
			zap.Strings("closed_by_disallow", c.overruled))
	}
	if len(c.unreached) > 0 {
		log.Warn("robots.txt has groups for these crawlers, so the lines of for * do not reach them", zap.Strings("bots", c.unreached),
			zap.String("fix", "name them in a for block, or remove their groups"))
	}
	if len(c.leftOut) > 0 {
		log.Warn("some Allow lines of a preset are left out, since they would open what your own lines close, so some content with an awkward name may be closed",
			zap.Strings("lines", c.leftOut), zap.String("fix", "give the preset its base, or narrow your Disallow lines; if you mean to close this content, do nothing"))
	}
	if len(c.outranked) > 0 {
		log.Warn("lines of robots.txt overrule these added lines", zap.Strings("lines", c.outranked))
	}
	if closed := c.closedEngines(catalogue); len(closed) > 0 {
		log.Warn("added lines close / to search engines, so the site will drop out of their results", zap.Strings("bots", closed))
	}
	if c.Served.HasSignals() && !a.Signals {
		log.Info("robots.txt states usage preferences, which bind nobody without the signals option")
	}
}

// closedEngines returns the search engines that the added lines keep from the home page.
func (c *Composition) closedEngines(catalogue *bots.Catalogue) (names []string) {
	if c.Served == c.Owner {
		return nil
	}
	for _, b := range catalogue.All() {
		if b.Category == bots.Search && !c.Served.ForCrawler(b.Tokens).Match(home).Allowed() && c.Owner.ForCrawler(b.Tokens).Match(home).Allowed() {
			names = append(names, b.Name)
		}
	}
	return names
}

// linting lets one large file be linted at a time.
var linting sync.Mutex

// LintErrors returns the first errors in the owner's file. It skips a large file while it is
// busy with another, so that no queue of them can build up.
func (c *Composition) LintErrors(catalogue *bots.Catalogue) []string {
	if found := c.lintErrors.Load(); found != nil {
		return *found
	}
	if len(c.Owner.Text()) > snapshot.Large {
		if !linting.TryLock() {
			return nil
		}
		defer linting.Unlock()
	}
	found := lint.Errors(c.Owner.File, catalogue, maxLogged)
	c.lintErrors.Store(&found)
	return found
}
