package site

import (
	"fmt"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/internal/lint"
	"github.com/caddyrobots/caddy-robots/robots"
)

// maxLogged bounds the lists in a log entry.
const maxLogged = 10

// announce logs a new version of a site's rules.
func (c *composition) announce(log *zap.Logger, catalogue *bots.Catalogue, site string) {
	log = log.With(zap.String("site", site))
	if size := len(c.owner.Text()); size > 500<<10 {
		log.Warn("robots.txt is over 500 KiB, where crawlers stop reading", zap.Int("bytes", size))
	}
	groups, rules := c.served.Counts()
	log.Info("new robots.txt rules", zap.String("hash", c.served.Hash), zap.Int("bytes", len(c.served.Text())),
		zap.Int("groups", groups), zap.Int("rules", rules), zap.Strings("lint_errors", lintErrors(c.owner, catalogue)))

	google := c.served.ForCrawler([]string{"Googlebot"})
	if m := google.Match(robots.NewTarget("/", nil)); !m.Allowed() {
		log.Warn("robots.txt closes / to Googlebot, so the site will drop out of Google",
			zap.Stringer("rule", m.Rule), zap.Int("line", m.Rule.Line))
	}
	if len(c.kept) > 0 {
		log.Info("robots.txt names these bots itself, so they keep its rules and nothing is added for them", zap.Strings("bots", c.kept))
	}
	if len(c.sensitive) > 0 {
		log.Warn("an included list names search engines or link previewers; name them in robots.txt to give them your own rules",
			zap.Strings("bots", slices.Compact(slices.Sorted(slices.Values(c.sensitive)))))
	}
}

// linting lets one large file be linted at a time.
var linting sync.Mutex

// lintErrors returns the first errors in a file. It skips a large file while it is
// busy with another, so that no queue of them can build up.
func lintErrors(file *Snapshot, catalogue *bots.Catalogue) (found []string) {
	if len(file.Text()) > LargeFile {
		if !linting.TryLock() {
			return nil
		}
		defer linting.Unlock()
	}
	for _, f := range file.Lint(lint.Knowledge(catalogue)) {
		if f.Severity == robots.Error && len(found) < maxLogged {
			found = append(found, fmt.Sprintf("line %d: %s: %s", f.Line, f.Code, f.Message))
		}
	}
	return found
}
