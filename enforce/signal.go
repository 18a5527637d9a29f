package enforce

import (
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/robots"
)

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
