package enforce

import (
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A for block may say verified, which a served file cannot. So the site has a second file, without what
// those blocks open, and a claim that is not verified must keep to both. The owner has asked for that,
// so a search engine's leeway does not reach it.

// unverifiedRules returns that second file, or nil if it does not bind the client.
func (f *facts) unverifiedRules() *robots.File {
	if f.rules() == nil || f.found.Unverified == nil || f.identity() == verify.Verified {
		return nil
	}
	return f.found.Unverified.File
}

// closedToUnverified returns the Disallow line that covers a target for this client, although the served
// file opens it. It is nil if there is none. groupIn picks the group in each file.
func (f *facts) closedToUnverified(groupIn func(*robots.File) *robots.Group, target robots.Target) *robots.Rule {
	file := f.unverifiedRules()
	if file == nil {
		return nil
	}
	served, m := groupIn(f.rules().File), f.match(groupIn(file), target)
	if m.Allowed() || !f.match(served, target).Allowed() {
		return nil
	}
	return &robots.Rule{Value: m.Rule.Value, Line: served.LineOf(m.Rule)}
}

// unverifiedDelay returns the delay that the client's claim would have but for the blocks that say verified.
func (f *facts) unverifiedDelay() robots.Delay {
	file := f.unverifiedRules()
	if file == nil {
		return robots.Delay{}
	}
	delay := f.delayIn(file)
	if g := f.rules().Wildcard(); g != nil && delay.Line != 0 && g.Delay.Value == delay.Value {
		return g.Delay // the bot's group has only a copy of it, which the served file lacks
	}
	return delay
}
