package released

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"time"
	"weak"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A Snapshot is one version of a robots.txt: what is served, and what is
// enforced. It is immutable. As a [Source], it is the rules of every site.
type Snapshot struct {
	*robots.File
	Hash string
}

// compiled holds the snapshots that are in use, by the hash of their text.
var compiled sync.Map // of [sha256.Size]byte to weak.Pointer[Snapshot]

// Compile returns the snapshot of a robots.txt. Sites with the same text share one.
func Compile(text string) *Snapshot {
	sum := sha256.Sum256([]byte(text))
	if held, ok := compiled.Load(sum); ok {
		if s := held.(weak.Pointer[Snapshot]).Value(); s != nil {
			return s
		}
	}
	s := &Snapshot{robots.Parse(text), hex.EncodeToString(sum[:8])}
	pointer := weak.Make(s)
	compiled.Store(sum, pointer)
	runtime.AddCleanup(s, func(pointer weak.Pointer[Snapshot]) { compiled.CompareAndDelete(sum, pointer) }, pointer)
	return s
}

// maxLogged bounds the lists in a log entry.
const maxLogged = 10

// announce logs a new version of a site's rules.
func (c *composition) announce(log *zap.Logger, catalogue *bots.Catalogue, site string) {
	log = log.With(zap.String("site", site))
	var lintErrors []string
	for _, f := range c.owner.Lint(knowledge(catalogue)) {
		if f.Severity == robots.Error && len(lintErrors) < maxLogged {
			lintErrors = append(lintErrors, fmt.Sprintf("line %d: %s: %s", f.Line, f.Code, f.Message))
		} else if f.Code == "too-large" {
			log.Warn("robots.txt is over 500 KiB, where crawlers stop reading", zap.Int("bytes", len(c.owner.Text())))
		}
	}
	groups, rules := c.served.Counts()
	log.Info("new robots.txt rules", zap.String("hash", c.served.Hash), zap.Int("bytes", len(c.served.Text())),
		zap.Int("groups", groups), zap.Int("rules", rules), zap.Strings("lint_errors", lintErrors))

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

// Rules implements [Source].
func (s *Snapshot) Rules(*http.Request, string, time.Time) (*Snapshot, time.Duration) { return s, 0 }
