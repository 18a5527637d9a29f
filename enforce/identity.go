package enforce

import (
	"cmp"
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/robots"
)

const maxBotName = 64

// isPerson reports whether the client is no bot that robots.txt can bind.
func (f *facts) isPerson() bool { return f.name == "" }

// identify finds the request's one identity: a bot that its
// address gives away, a catalogue bot that is not a tool, a name that the file knows, a
// self-declaration, or else a tool.
func (f *facts) identify(target robots.Target) {
	f.bot, f.verified = f.Client.Bot, f.Identity
	name := f.Client.Declared
	if unmasked := f.byAddress(); unmasked != nil {
		f.bot, f.verified = unmasked, verify.Unknown
		if f.peer().IsCertain() {
			f.verified = verify.Verified
		}
	} else if f.Client.Purpose != "" {
		name = f.Client.Names[0]
	} else if name == "" && (f.Client.Names[0] != "" || f.Client.Suffix != "") {
		f.open = robots.IsRobotsTxt(f.Target) || isOpen(f.Target, target)
		if f.bot != nil {
			f.category = f.bot.Category
		}
		if name, _ = f.namedGroup(nil); name != "" {
			f.bot = nil
		}
	}
	f.classify(name)
}

// classify finds what kind of client the catalogue bot is, or else the client with a name.
func (f *facts) classify(name string) {
	switch {
	case f.bot != nil:
		f.name, f.category = f.bot.Name, f.bot.Category
		f.crawler = f.bot.FollowsWildcard() || f.WildcardBinds[f.category] && !f.category.Crawls()
	case name != "":
		f.name, f.category = clientName(name), cmp.Or(f.Client.Purpose, bots.Crawler)
		f.crawler = f.Client.Declared != "" || f.WildcardBinds[f.Client.Purpose]
	}
}

// callsAPI reports whether an assistant or a bot outside the catalogue sends credentials or asks
// for an event stream. That is no crawl, which is what the wildcard group is for.
func (f *facts) callsAPI() bool {
	h := f.HTTP.Header
	return (f.bot == nil && f.Client.Declared != "" || f.category == bots.AIAssistant) &&
		(h["Authorization"] != nil || h["Accept"] != nil && strings.Contains(h["Accept"][0], "text/event-stream"))
}

// byAddress returns the bot that the request's address gives away, or nil.
func (f *facts) byAddress() *bots.Bot {
	if f.Unmasker == nil {
		return nil
	}
	return f.Unmasker.Find(f.peer(), f.bot, f.now)
}

// namedGroup returns the first of the client's own names that a file has a group
// for, with or without a version that is attached to it. A nil file is the site's rules.
func (f *facts) namedGroup(file *robots.File) (string, *robots.Group) {
	for _, name := range [...]string{cmp.Or(f.Client.Names[0], f.Client.Suffix), f.Client.Names[1], f.Client.Names[2]} {
		if name == "" || f.rules() == nil {
			break
		}
		file = cmp.Or(file, f.rules().File)
		if g := file.Named(name); g != nil {
			return name, g
		}
		if bare := withoutVersion(name); bare != name && file.Named(bare) != nil {
			return name, file.Named(bare)
		}
	}
	return "", nil
}

// withoutVersion returns a name without the version at its end, so that
// ZorkBot-1.0, ZorkBot_v2 and ZorkBot3.1 are one bot. The 1 of Crawler1 stays.
func withoutVersion(name string) string {
	for i := 1; i < len(name); i++ {
		rest := name[i:]
		if rest[0] == '-' || rest[0] == '_' {
			if rest = strings.TrimLeft(rest[1:], "vV."); rest != "" && isDigit(rest[0]) {
				return name[:i]
			}
		} else if after := strings.TrimLeft(rest, "0123456789"); isDigit(rest[0]) && len(after) > 1 && after[0] == '.' && isDigit(after[1]) {
			return name[:i]
		}
	}
	return name
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// identity returns what is known of the client's claim to be a catalogue bot.
func (f *facts) identity() verify.Identity {
	if f.bot != nil && f.verified == "" {
		f.verified, f.checked = f.Verifier.Check(f.bot, f.peer(), f.now), true
	}
	return f.verified
}

// clientName returns a name from a User-Agent as it is reported.
func clientName(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), maxBotName)], "?")
}
