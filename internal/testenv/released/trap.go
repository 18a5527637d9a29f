package released

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/robots"
	"github.com/caddyrobots/caddy-robots/verify"
)

// Traps are paths that only a client which ignores robots.txt requests.
type Traps struct {
	paths  []string
	group  *robots.Group // disallows the paths
	laid   atomic.Pointer[map[string]time.Time]
	bans   *Bans
	banFor time.Duration
	onBan  func(ban Ban, bot string)
}

// NewTraps returns traps that put their catch in bans, and then call onBan with
// the bot's catalogue name, if it has one. Each path must pass [CheckTrap].
func NewTraps(paths []string, bans *Bans, banFor time.Duration, onBan func(ban Ban, bot string)) *Traps {
	group := robots.Parse(robots.Parse("").DisallowEverywhere(paths)).Wildcard()
	return &Traps{paths: paths, group: group, bans: bans, banFor: banFor, onBan: onBan}
}

// CheckTrap reports why path would be no safe trap.
func CheckTrap(path string) error {
	resolved := string(robots.NewTarget(path, nil).Path())
	switch {
	case !strings.HasPrefix(path, "/") || strings.ContainsAny(path, "*$?#") || strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' }):
		return fmt.Errorf("trap %q must be a plain path that starts with /, such as /hidden/", path)
	case strings.Contains(path, "//") || strings.Contains(path+"/", "/./") || strings.Contains(path+"/", "/../"):
		return fmt.Errorf("trap %q has an empty or dot segment; write %q", path, resolved)
	case strings.HasPrefix("/robots.txt", resolved) || strings.HasPrefix("/favicon.ico", resolved) || isOpenPath([]byte(resolved)):
		return fmt.Errorf("trap %q covers paths that everyone may request; choose one that the site does not use", path)
	}
	return nil
}

// Lay notes when each trap arrived: as in earlier, or else now.
func (t *Traps) Lay(earlier map[string]time.Time, now time.Time) {
	laid := make(map[string]time.Time)
	for _, path := range t.paths {
		if laid[path] = now; !earlier[path].IsZero() {
			laid[path] = earlier[path]
		}
	}
	t.laid.Store(&laid)
}

// Laid returns when each trap arrived. The caller must not change the map.
func (t *Traps) Laid() map[string]time.Time {
	if t == nil || t.laid.Load() == nil {
		return nil
	}
	return *t.laid.Load()
}

// At returns the trap that covers target, or "".
func (t *Traps) At(target robots.Target) string {
	if rule := t.group.Match(target).Rule; rule != nil {
		return rule.Value
	}
	return ""
}

// caught reports whether a client that is no known bot is banned or in a trap.
// It takes no lock.
func (c *inquiry) caught(target robots.Target) bool {
	return c.Traps != nil && c.Client.Browser && c.reads() &&
		(c.Traps.bans.Find(c.Site, c.Peer.Addr, c.now) != nil || c.Traps.At(target) != "")
}

// trapped refuses a request from a banned address, or one that earns a ban, and
// reports whether it did.
func (c *inquiry) trapped(target robots.Target) bool {
	d := &c.decision
	if c.Traps == nil || !c.reads() || !c.crawler && !c.person() ||
		d.Identity == verify.Verified || d.Identity == verify.Unknown || d.Category == bots.Search && d.Identity != verify.Impostor {
		return false
	}
	if ban := c.Traps.bans.Find(c.Site, c.Peer.Addr, c.now); ban != nil && c.Peer.Public() {
		c.Traps.bans.touch(ban)
		c.refuse(Banned, Cause{Key: ban.Rule, Line: ban.Line})
		return true
	}
	trap := c.Traps.At(target)
	if trap == "" || !c.deservesBan(trap) || c.rules() == nil {
		return false
	}
	group := c.snapshot.Wildcard()
	if !c.person() {
		group = c.groupIn(c.snapshot.File)
	}
	m := group.Match(target)
	if m.Allowed() {
		return false
	}
	c.refuse(Trap, causeOf(m.Rule))
	if d.Enforced && !c.DryRun {
		c.ban()
	}
	return true
}

// deservesBan reports whether the request for a trap is surely the doing of
// whoever has its address.
func (c *inquiry) deservesBan(trap string) bool {
	c.Advisor.route(c.Peer)
	if !c.Peer.Public() || c.Peer.Forgeable || incidental(c.HTTP, c.Site) {
		return false
	}
	// A named bot may hold a robots.txt from before the trap.
	laid, ok := c.Traps.Laid()[trap]
	return c.person() || ok && c.now.Sub(laid) >= c.Grace
}

func (c *inquiry) ban() {
	d := &c.decision
	ban := Ban{
		Site: strings.Clone(c.Site), Network: Network(c.Peer.Addr), Until: c.now.Add(c.Traps.banFor),
		Rule: d.Cause.String(), Line: d.Cause.Line,
	}
	if c.Traps.bans.Apply(ban, c.now) {
		name := ""
		if c.bot != nil {
			name = c.bot.Name
		}
		c.Traps.onBan(ban, name)
	}
}

// incidental reports whether a browser may have sent r without its user's
// choice: for another site, as part of a page, or ahead of a click. Early TLS
// data counts too, since its address is not proven.
func incidental(r *http.Request, site string) bool {
	if r == nil {
		return false
	}
	if r.TLS != nil && !r.TLS.HandshakeComplete {
		return true
	}
	h := r.Header
	if s := h.Get("Sec-Fetch-Site"); s == "cross-site" || s == "same-site" {
		return true
	}
	if dest := h.Get("Sec-Fetch-Dest"); dest != "" && dest != "document" {
		return true
	}
	for _, name := range []string{"Sec-Purpose", "Purpose", "X-Purpose", "X-Moz"} {
		if h.Get(name) != "" {
			return true
		}
	}
	// Over plain HTTP, browsers send no Sec-Fetch headers.
	for _, name := range []string{"Referer", "Origin"} {
		if value := h.Get(name); value != "" {
			if u, err := url.Parse(value); err != nil || Site(u.Host) != site {
				return true
			}
		}
	}
	accept := h.Get("Accept")
	return strings.HasPrefix(accept, "image/") || strings.HasPrefix(accept, "text/css") ||
		strings.HasPrefix(accept, "video/") || strings.HasPrefix(accept, "audio/")
}
