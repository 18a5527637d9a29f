package enforce

import (
	"net/http"
	"slices"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/robots"
)

// maxTarget bounds the work of matching.
const maxTarget = 16 << 10

// Concerns reports whether the policy could stop a client at all. Most requests are people's,
// and on most sites this is all that they cost, so a caller may ask before it makes a Request.
func (p *Policy) Concerns(client *bots.Client, header http.Header) bool {
	mayBeBot := !client.IsPerson() || client.Suffix != "" || p.Unmasker != nil || header["Signature-Agent"] != nil
	mayBeTrapped := p.Traps != nil && client.Browser
	return mayBeBot || mayBeTrapped || p.Challenge != nil || p.HasGate
}

// Decide returns what should happen to a request that came at now. It writes no
// response.
//
// A decision has three parts. The facts are gathered as they are needed, which may
// mean a wait for rules or for verification. judge reads them, and changes nothing.
// commit alone bans, spends and counts, so a dry run leaves it out.
func (p *Policy) Decide(r *Request, now time.Time) (d Decision) {
	if !p.Concerns(&r.Client, r.HTTP.Header) {
		return d
	}
	// The target is passed beside the facts. Inside them, its buffer would move to the heap.
	var buf [256]byte
	target := robots.NewTarget(r.Target, buf[:])
	f := facts{Policy: p, Request: *r, now: now}
	signer := f.signer()
	if signer.Name != "" {
		return f.conclude(f.judgeSigned(signer, target), target)
	}
	f.identify(target)
	if f.isFree(target) { // as most requests are
		f.onward(&d, false, target)
		return d
	}
	return f.conclude(f.judge(target), target)
}

// conclude commits a ruling, and returns its decision.
func (f *facts) conclude(r ruling, target robots.Target) Decision {
	if r.onLine || r.verdict == Block && r.hit == nil {
		r.cause = f.asServed(r.cause)
	}
	if !f.DryRun {
		f.commit(&r)
	}
	d := f.decision(&r)
	f.onward(&d, r.isDownload, target)
	if !f.DryRun && d.Gate.Lane == gate.None {
		f.Count(&d, f.Site, f.now)
	}
	return d
}

// judge is the table in docs/rules.md. The first step that applies decides.
func (f *facts) judge(target robots.Target) ruling {
	switch {
	case f.isFree(target):
		return ruling{}
	case robots.IsRobotsTxt(f.Target):
		return f.readsRules()
	case isOpen(f.Target, target):
		return allow(OpenPath)
	case f.isExempt():
		return allow(Exempt)
	case f.identity() == verify.Impostor && f.BlockImpostors:
		return block(Impostor, Cause{Key: "impostors block"})
	case f.isBanned(target):
		return f.banned()
	case f.earnsBan(target):
		return f.trapped(target)
	case f.isFalseClaim(target):
		return f.falseClaim(target)
	case f.isProgram(target) && f.wildcardRule(target) != nil:
		return f.asProgram(target)
	case f.isPerson():
		return f.asPerson(target)
	case f.isAction():
		return allow(NotBound)
	case f.rules() == nil:
		return allow(NoRules)
	case slices.Contains(f.found.Hops, robots.OriginForm(f.Target)):
		return allow(RobotsTxt)
	case !f.isBound():
		return f.unbound()
	case len(f.Target) > maxTarget:
		return f.inGroup(block(TargetTooLong, Cause{}))
	}
	return f.inGroup(f.paced(f.byRules(target), target))
}

// isFree reports whether this is a person's request that no step can stop.
func (f *facts) isFree(target robots.Target) bool {
	return f.isPerson() && !f.isCaught(target) && (f.Challenge == nil || f.wildcardRule(target) == nil)
}
