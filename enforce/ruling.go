package enforce

import (
	"cmp"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A ruling is what judge finds: a verdict, and what commit must do about it. The
// zero value passes a request without a word.
type ruling struct {
	verdict Verdict
	reason  Reason
	cause   Cause
	group   string

	hit        *bans.Ban // the ban that refuses the request
	earnsBan   bool
	pace       pace
	onLine     bool              // it is a page request on a Disallow line
	isDownload bool              // and may be for a file
	spendsPass bool              // only its pass lets it past a ban
	binds      challenge.Program // has entered a trap
	watch      watch
	reader     *bots.Bot

	byChallenge  bool // only the challenge option refuses it
	isUnverified bool // its delay would be shorter if it were verified

	retryAfter time.Duration // set by commit
}

func allow(reason Reason) ruling { return ruling{verdict: Allow, reason: reason} }

func block(reason Reason, cause Cause) ruling {
	return ruling{verdict: Block, reason: reason, cause: cause}
}

// causeOf returns a rule as the cause of a decision.
func (f *facts) causeOf(r *robots.Rule) Cause {
	if r == nil {
		return Cause{}
	}
	cause := Cause{"Disallow", r.Value, r.Line}
	if r.Allow {
		cause.Key = "Allow"
	}
	return cause
}

// asServed returns a cause without its line, if /robots.txt does not have it there.
func (f *facts) asServed(c Cause) Cause {
	if c.Line == 0 {
		return c
	}
	if public := f.public(site.Never); public != f.found.Rules && !public.Has(c.Line, c.Value) {
		c.Line = 0
	}
	return c
}

// decision describes a ruling. A person's request is reported only if it is stopped.
func (f *facts) decision(r *ruling) Decision {
	isExplained := f.DryRun && r.explainsPerson()
	if passes := r.verdict == "" || r.verdict == Allow; f.isPerson() && passes && !isExplained {
		return Decision{watch: r.watch}
	}
	d := Decision{
		Bot: f.name, Listed: f.bot != nil, Category: cmp.Or(f.category, bots.Browser), Identity: cmp.Or(f.verified, verify.Unchecked),
		Verdict: r.verdict, Reason: r.reason, Enforced: f.enforces(r),
		Group: r.group, Cause: r.cause, Delay: r.pace.limit.Delay, RetryAfter: r.retryAfter, Reader: r.reader, watch: r.watch,
	}
	if f.isPerson() && r.reason == Crawling {
		d.Bot, d.Category = f.programName(), bots.Crawler
	}
	return d
}

// enforces reports whether a ruling is carried out, and not only reported.
func (f *facts) enforces(r *ruling) bool {
	switch {
	case f.Report:
		return false
	case r.verdict == Throttle:
		return !f.ReportDelay
	case r.verdict == Challenge || r.reason == Crawling || r.byChallenge:
		return !f.Challenge.Report
	}
	return true
}

// explainsPerson reports whether a reason to pass says more than that the client is no bot.
func (r *ruling) explainsPerson() bool {
	return r.reason == NotCrawled || r.reason == HasPass || r.reason == Exempt
}
