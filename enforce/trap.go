package enforce

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/robots"
)

// Traps are paths that only a client which ignores robots.txt requests.
type Traps struct {
	group  *robots.Group // disallows the paths
	bans   *bans.Bans
	banFor time.Duration
	onBan  func(bans.Ban)
}

// NewTraps returns traps that put their catch in bans, and then call onBan.
// Each path must pass [CheckTrap].
func NewTraps(paths []string, bans *bans.Bans, banFor time.Duration, onBan func(bans.Ban)) *Traps {
	return &Traps{group: robots.Disallowing(paths), bans: bans, banFor: banFor, onBan: onBan}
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

// BanFor returns how long a ban lasts.
func (t *Traps) BanFor() time.Duration { return t.banFor }

// At returns the trap that covers target, or "".
func (t *Traps) At(target robots.Target) string {
	if rule := t.group.Match(target).Rule; rule != nil {
		return rule.Value
	}
	return ""
}

// isCaught reports whether a browser is banned or in a trap.
func (f *facts) isCaught(target robots.Target) bool {
	return f.Traps != nil && f.Client.Browser && f.reads() && (f.Traps.At(target) != "" || f.banOnAddress() != nil)
}

// mayBeTrapped reports whether traps and bans are for this kind of request.
func (f *facts) mayBeTrapped() bool {
	if f.Traps == nil || !f.reads() || !f.crawler && (!f.isPerson() || !f.Client.Browser || f.asksForFeed()) {
		return false
	}
	switch f.identity() {
	case verify.Impostor:
		return true
	case verify.Verified:
		return false
	case verify.Unknown:
		// An address that was banned cannot become a proxy's by naming another.
		return !f.peer().IsCertain() && f.banOnAddress() != nil
	}
	return f.category != bots.Search
}

// asksForFeed reports whether a browser's request is a feed reader's, which knows of no traps.
func (f *facts) asksForFeed() bool {
	return strings.HasPrefix(f.HTTP.Header.Get("Accept"), "application/rss") || strings.HasPrefix(f.HTTP.Header.Get("Accept"), "application/atom")
}

// banOnAddress returns the ban on the client's address, or nil. It holds even if that address
// is not certain, or any client could end its ban with a header.
func (f *facts) banOnAddress() *bans.Ban {
	if !f.banSought && f.Traps.bans.Any() {
		f.heldBy, f.banSought = f.Traps.bans.Find(f.scope(), f.addr(), f.now), true
	}
	if f.heldBy == nil || !f.peer().HasPublicAddr() {
		return nil
	}
	return f.heldBy
}

// isBanned reports whether a ban holds the request. An address may be shared, so of a browser's
// requests it holds only those that can show the button.
func (f *facts) isBanned(target robots.Target) bool {
	if !f.mayBeTrapped() || f.banOnAddress() == nil {
		return false
	}
	return !f.isPerson() || f.showsPage(target) && !f.mayBePart() && !f.hasPassToSpend()
}

// mayBePart reports whether a request that does not say what it is for has the marks of another site's
// fetch, or of an image in Apple Mail.
func (f *facts) mayBePart() bool {
	h := f.HTTP.Header
	return challenge.Classify(h, f.Secure) == challenge.PageOrPart && (h["Origin"] != nil || h["Referer"] != nil || f.HTTP.UserAgent() == "Mozilla/5.0")
}

// hasPassToSpend reports whether a browser has a pass, and has kept to its pace.
func (f *facts) hasPassToSpend() bool {
	return f.Challenge != nil && f.Challenge.IsWithinPace(f.Challenge.Pass(f.HTTP.Header, f.Site, f.now), f.now)
}

func (f *facts) banned() ruling {
	ban := f.banOnAddress()
	r := block(Banned, Cause{Key: ban.Rule, Line: ban.Line})
	r.hit = ban
	return r
}

// earnsBan reports whether the request is for a trap that its client could have read of.
func (f *facts) earnsBan(target robots.Target) bool {
	if !f.mayBeTrapped() {
		return false
	}
	trap := f.Traps.At(target)
	f.inTrap = trap != ""
	if trap == "" || !f.deservesBan(trap) || f.rules() == nil || f.trapMatch(target).Allowed() {
		return false
	}
	return f.isPerson() || !f.anyAllows(target, f.public(site.Never)) && !f.wasOpen(target) && !f.inGrace(target)
}

func (f *facts) trapMatch(target robots.Target) robots.Match {
	if f.isPerson() {
		return f.rules().Wildcard().Match(target)
	}
	return f.group().Match(target)
}

func (f *facts) trapped(target robots.Target) ruling {
	r := block(Trap, f.causeOf(f.trapMatch(target).Rule))
	r.earnsBan = true
	return r
}

// deservesBan reports whether the request for a trap is surely the doing of
// whoever has its address.
func (f *facts) deservesBan(trap string) bool {
	if !f.peer().OwnsPublicAddr() || incidental(f.HTTP, f.Site) {
		return false
	}
	// A named bot may hold a robots.txt from before the trap.
	return f.isPerson() || f.Rules.TrapAge(f.Site, trap, f.now) >= f.Grace
}

func (f *facts) banAddress(cause Cause) {
	ban := bans.Ban{
		Site: strings.Clone(f.scope()), Network: bans.Network(f.peer().Addr), Until: f.now.Add(f.Traps.banFor),
		Rule: cause.String(), Line: cause.Line,
	}
	if f.bot != nil {
		ban.Bot = f.bot.Name
	}
	if change, isNew := f.Traps.bans.Change(ban, f.now); isNew {
		f.Traps.onBan(change)
	}
}

// incidental reports whether a browser may have sent r without its user's
// choice: for another site, as part of a page, or ahead of a click. Early TLS
// data counts too, since its address is not proven.
func incidental(r *http.Request, site string) bool {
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
