package enforce

import (
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/robots"
)

// isAction reports whether the request may be a webhook, a form or an MCP call, which
// robots.txt does not speak of.
func (f *facts) isAction() bool {
	return !f.reads() && (!f.category.Crawls() || f.category == bots.AIAssistant)
}

// isBound reports whether the bot is subject to the rules, which there must be.
func (f *facts) isBound() bool { return f.underWildcard() || f.group() != nil }

func (f *facts) underWildcard() bool {
	return f.followsWildcard() && !f.found.Provisional
}

// unbound passes a bot that no group binds.
func (f *facts) unbound() ruling {
	if f.found.Provisional || f.found.Withheld {
		return allow(NoRules)
	}
	return allow(NotBound)
}

// group returns the group of the site's rules that binds the bot, or nil.
func (f *facts) group() *robots.Group {
	if f.bindingGroup == nil {
		f.bindingGroup = f.groupIn(f.rules().File)
	}
	return f.bindingGroup
}

// groupIn returns the group of a file that binds the bot, or nil.
func (f *facts) groupIn(file *robots.File) (g *robots.Group) {
	if f.bot != nil {
		g = file.ForTokens(f.bot.Tokens)
	} else {
		_, g = f.namedGroup(file)
	}
	if g == nil && f.followsWildcard() {
		g = file.Wildcard()
	}
	return g
}

func (f *facts) followsWildcard() bool {
	return f.crawler && (f.bot != nil || f.reads()) && !f.callsAPI()
}

// inGroup adds the name of the bot's group to a ruling.
func (f *facts) inGroup(r ruling) ruling {
	if g := f.group(); g != nil {
		r.group = g.Name
	}
	return r
}

// match returns a group's verdict on the target, in every spelling that a backend
// may see.
func (f *facts) match(g *robots.Group, target robots.Target) robots.Match {
	m := g.Match(target)
	if m.Allowed() && hidesDots(f.Target) {
		if literal := g.Match(withLiteralSlashes(f.Target)); !literal.Allowed() {
			return literal
		}
	}
	return m
}

// byRules judges the target by the bot's group.
func (f *facts) byRules(target robots.Target) ruling {
	m := f.match(f.group(), target)
	r := ruling{verdict: Allow, reason: Allowed, cause: f.causeOf(m.Rule)}
	switch closed := f.closedToUnverified(f.groupIn, target); {
	case m.Abandoned:
		r.reason = WorkCap
	case closed != nil:
		return block(NotVerified, f.causeOf(closed))
	case m.Allowed() && f.objection(target).Line != 0:
		return block(Signal, f.objection(target))
	case m.Allowed():
		if f.found.Provisional || f.found.Withheld && m.Rule == nil {
			r.reason = NoRules
		}
	case f.mayBeAnother(target) || f.cannotReadTheLine(target):
		r.cause = Cause{}
	case f.isNotServed(target):
		r.reason, r.cause.Line = NotServed, 0
	case f.inGrace(target):
		r.reason = Grace
	default:
		r.verdict, r.reason = Block, Disallowed
	}
	return r
}

// objection returns the line that says no to what the bot does with the target, or
// the zero value. Only a bot with one purpose can be held to that, which a search
// engine is not.
func (f *facts) objection(target robots.Target) Cause {
	var s robots.Signal
	switch {
	case !f.Signals:
	case f.category == bots.AITraining:
		s = f.rules().Objection(robots.Training, f.bot.Tokens, target)
	case f.category == bots.AISearch || f.category == bots.AIAssistant:
		s = f.rules().Objection(robots.AIInput, f.bot.Tokens, target)
	}
	return Cause{s.Key, s.Value, s.Line}
}
