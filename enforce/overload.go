package enforce

import (
	"cmp"
	"net/http"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/robots"
)

// retryOverload is when a client that waited in vain is told to come back.
const retryOverload = 10 * time.Second

// onward adds to a decision what a request that goes on to the site needs on its way.
func (f *facts) onward(d *Decision, isDownload bool, target robots.Target) {
	isRefused, hasNoUse := d.Enforced && d.Verdict != Allow, f.Challenge == nil && !f.HasGate
	if isRefused || hasNoUse {
		return
	}
	isPage := f.isPerson() && f.isPageRequest(target)
	if isPage && !isDownload && f.Challenge != nil && f.Visits != nil {
		d.Visit = f.visit()
	}
	if !f.HasGate || d.Reason == RobotsTxt || robots.IsRobotsTxt(f.Target) || isOpen(f.Target, target) || f.isExempt() {
		return
	}
	isBrowser := isPage || f.isPerson() && f.Client.Browser && f.ownName() == ""
	switch {
	case !f.reads():
		d.Gate.Lane = gate.Write
	case isPage:
		d.Gate.Lane = gate.Page
	case isBrowser:
		d.Gate.Lane = gate.Part
	default:
		d.Gate = f.botsLane()
	}
	switch {
	case f.Report:
		d.Gate = d.Gate.Passing(gate.Reporting)
	case !isBrowser:
	case f.Challenge == nil || f.Challenge.Report:
		d.Gate = d.Gate.Passing(gate.NoChallenge)
	case f.Click != NoClick:
		d.Gate = d.Gate.Passing(gate.HasPass)
	default:
		d.mayHavePass, d.isPage = true, isPage
		d.Gate.Lane = f.browsersLane(d.Gate.Lane, isPage && f.isDownload(target), target)
		if d.Gate.Lane == gate.Page && f.isSparedTheButton() {
			d.Gate.Lane, d.wasSpared = gate.Write, true
		}
	}
}

// browsersLane moves a request that could not use the button out of its first lane.
func (f *facts) browsersLane(lane gate.Lane, isDownload bool, target robots.Target) gate.Lane {
	switch {
	case (lane == gate.Part || isDownload) && f.Visits.InProgress(f.visit(), f.now):
		return gate.Visit
	case lane == gate.Page && !f.Challenge.Except.Match(target).Allowed():
		return gate.Write
	}
	return lane
}

// botsLane returns the lane of a GET or HEAD from any client but a browser.
func (f *facts) botsLane() gate.Request {
	ranks := f.category.Ranks() && f.identity() != verify.Impostor
	switch {
	case ranks && f.identity() == verify.Verified:
		return gate.Request{Lane: gate.Engine, Ranks: true}
	case f.hasLeeway() && f.bot != nil:
		return gate.Request{Lane: gate.Program, Name: f.bot.Name, Ranks: true}
	case f.identity() == verify.Impostor || f.forged || f.category.Crawls() && !f.callsAPI():
		return gate.Request{Lane: gate.Crawler, Ranks: ranks}
	case f.bot != nil:
		return gate.Request{Lane: gate.Program, Name: f.bot.Name}
	}
	return gate.Request{Lane: gate.Program}
}

// SpendPass reports whether a request that has found no free slot has a pass, and has kept to its pace.
func (p *Policy) SpendPass(d *Decision, r *http.Request, now time.Time) bool {
	if !d.mayHavePass {
		return false
	}
	pass := p.Challenge.Pass(r.Header, Site(r.Host), now)
	return pass != challenge.PassID{} && p.Challenge.Spend(pass, d.isPage, now)
}

// Refund gives back the Crawl-delay of a request that the site never saw.
func (p *Policy) Refund(d *Decision) {
	if isSpent := d.watch.nextHop == 1; isSpent {
		p.Budgets.Refund(d.watch.budget, d.Delay)
	}
}

// TurnAway returns what becomes of a decision whose request has waited at the gate in vain.
func (d *Decision) TurnAway() Decision {
	refusal := Decision{
		Bot: d.Bot, Listed: d.Listed, Category: cmp.Or(d.Category, bots.Browser), Identity: cmp.Or(d.Identity, verify.Unchecked),
		Verdict: Throttle, Reason: Overload, Enforced: true, Cause: Cause{Key: "people_first"}, RetryAfter: retryOverload,
	}
	if d.Gate.Lane == gate.Page || d.wasSpared { // the button is better than a dead end
		refusal.Verdict = Challenge
	} else if d.Gate.Lane == gate.Program && d.Bot == "" {
		refusal.Category = bots.Tool
	}
	return refusal
}
