package enforce

import (
	"cmp"
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/robots"
)

// Programs cannot click, so under the challenge they are judged by what they do.
// One that is served many disallowed pages, or enters a trap, is crawling. The
// wildcard group then binds its name at its address for a while.

// isProgram reports whether the client is a tool, a previewer or an unknown client
// that the challenge may hold to the wildcard group.
func (f *facts) isProgram(target robots.Target) bool {
	if f.Challenge == nil || !f.reads() || f.crawler || f.HTTP.Header["Authorization"] != nil {
		return false
	}
	if f.isPerson() {
		unknown := f.Client.Names[0] != "" || f.ownName() != "" || f.HTTP.UserAgent() == ""
		return unknown && !f.isPageRequest(target) && f.peer().OwnsPublicAddr()
	}
	return (f.category == bots.Tool || f.category == bots.Preview) && f.identity() != verify.Verified &&
		f.peer().OwnsPublicAddr() && f.rules() != nil && f.group() == nil
}

func (f *facts) programName() string {
	return cmp.Or(f.name, clientName(cmp.Or(f.Client.Names[0], f.Client.Program)), "unnamed")
}

func (f *facts) program() challenge.Program {
	return f.Challenge.Program(f.scope(), bans.Network(f.peer().Addr), strings.ToLower(withoutVersion(f.programName())))
}

func (f *facts) isInTrap(target robots.Target) bool {
	return f.Traps != nil && f.Traps.At(target) != ""
}

// asProgram judges a program's request for a target that the wildcard group disallows.
func (f *facts) asProgram(target robots.Target) ruling {
	program := f.program()
	if f.isInTrap(target) || f.Challenge.IsCrawling(program, f.now) {
		r := block(Crawling, f.causeOf(f.wildcardRule(target)))
		r.group = "*"
		if f.isInTrap(target) {
			r.binds = program
		}
		return r
	}
	r := f.unbound()
	if f.isGuarded(target) {
		r.watch.program = program
	}
	return r
}

// isFalseClaim reports whether a forged signature, or under the challenge any impostor, would get
// what a crawler of no name does not. What only a verified block opens, it does not get.
func (f *facts) isFalseClaim(target robots.Target) bool {
	isFalse := f.forged || f.Challenge != nil && f.identity() == verify.Impostor
	return isFalse && f.reads() && !f.callsAPI() && f.wildcardRule(target) != nil &&
		f.match(f.group(), target).Allowed() && f.closedToUnverified(f.groupIn, target) == nil
}

func (f *facts) falseClaim(target robots.Target) ruling {
	r := block(Disallowed, f.causeOf(f.wildcardRule(target)))
	r.group, r.byChallenge = "*", !f.forged
	return r
}
