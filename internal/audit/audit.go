// Package audit shows from access logs what bots and hidden crawls did, and what that
// cost. It reports the decisions that the logs record, or replays the requests through
// the real decision function, on the logs' own clock. It streams, in bounded memory.
package audit

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"time"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/lint"
	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/safely"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/ratelimit"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A Filter narrows an audit. The zero value keeps every request.
type Filter struct {
	Host         string    // as [enforce.Site] gives it
	Since, Until time.Time // Until itself is left out
	// Network, if it is valid, is the visitor that the report is on. A replay still judges the others, who may
	// have caused a crawl or a ban.
	Network netip.Prefix
}

// Options say what an audit judges by. With neither Rules nor Config, it reports the
// decisions that the logs record.
type Options struct {
	Rules  *snapshot.Rules // are replayed with every option at its default
	Config Config
	Filter Filter
	Format *Format // nil tells the format from each line

	Progress io.Writer // is given the logs' bytes as they are read; it may be nil
}

// A Config is a server's config, which requests can be replayed through.
type Config interface {
	// Route returns the policy that a request would meet, or nil, and the request as
	// that would get it. The policy has one host's rules.
	Route(r *http.Request) (*enforce.Policy, *http.Request)
	// Warnings says what the replay so far has had to do without.
	Warnings() []string
	// Problems says what is wrong with the rules that it has used.
	Problems() []problem.Problem
	// Catalogue returns the bots, with those that the config defines.
	Catalogue() *bots.Catalogue
}

// Run audits the logs, which may be in any order. One that cannot be read is warned
// of, unless none can.
func Run(logs []Log, options Options) (*report.Report, error) {
	a := newAuditor(options)
	m := newMerger(logs, options, a.report)
	if m.isEmpty() {
		return nil, cmp.Or(errors.Join(m.failures...), errors.New("the logs are empty; "+formats))
	}
	// Reading takes as long as judging, so the two run side by side.
	batches := make(chan []entry, 2)
	go func() {
		defer close(batches)
		if err := safely.Try(func() error { m.send(batches); return nil }); err != nil {
			m.failures = append(m.failures, err)
		}
	}()
	for batch := range batches {
		for i := range batch {
			a.add(&batch[i])
		}
	}
	if m.broken != nil {
		return nil, fmt.Errorf("merging the logs in a temporary file failed: %w; set TMPDIR to a directory with room for them", m.broken)
	}
	for len(a.waiting) > 0 {
		a.decideNext()
	}
	for _, err := range m.failures {
		a.report.Warnings = append(a.report.Warnings, "A log could not be read, and the figures lack it: "+err.Error())
	}
	return a.finish(), nil
}

// A line is logged when its request ends, so requests to be replayed wait in a heap to be
// put in the order in which they began. The heap has these bounds.
const (
	maxWaiting      = 1 << 14
	maxWaitingBytes = 32 << 20
)

// An auditor is one run.
//
// A request that is read too late for its turn joins a later pass, which starts
// with fresh budgets. Each pass is in order, and a part of the true sequence, so
// disorder can hide a bot's haste but can never invent it.
type auditor struct {
	Options
	policy  *enforce.Policy // for Rules
	budgets *ratelimit.Memory
	guard   *challenge.Guard // shows what the challenge would do where it is off
	report  *report.Report
	// unguarded is the report to give if the logs record no decision, and there are no rules to replay.
	unguarded *report.Report
	catalogue *bots.Catalogue
	sent      http.Request // see rebuild
	open      openRequests

	read         int      // how many requests
	spare        *request // that has been recorded, and may be used again
	waiting      requests
	waitingBytes int
	pass         int
	clock        time.Time // of the last decision

	estimated       bool // the challenge was replayed on a line without headers
	hasExemptions   bool // a replayed policy has matchers that exempt
	assumedVerified bool // a claim was, on a line without its identity
}

func newAuditor(options Options) *auditor {
	a := &auditor{Options: options, budgets: ratelimit.NewMemory(), catalogue: bots.Default(), open: newOpenRequests()}
	if options.Config != nil {
		a.catalogue = options.Config.Catalogue()
	}
	a.report, a.sent.Header = report.New(a.catalogue), make(http.Header)
	if a.report.Replayed = options.Rules != nil || options.Config != nil; !a.report.Replayed {
		a.unguarded = report.New(a.catalogue)
	}
	if network := options.Filter.Network; network.IsSingleIP() {
		a.report.Visitor = report.NewVisitor(network.Addr().String())
	} else if network.IsValid() {
		a.report.Visitor = report.NewVisitor(network.String())
	}
	a.policy = enforce.NewPolicy(site.Alone(cmp.Or(options.Rules, snapshot.Empty), nil), nil)
	a.guard = &challenge.Guard{After: challenge.DefaultAfter, Keys: challenge.FixedKeyring(""), State: challenge.NewState()}
	return a
}

type request struct {
	entry
	client   bots.Client
	isWanted bool // the report is on it, and not on another visitor

	// What a replay knows of it.
	policy *enforce.Policy
	rule   *robots.Rule // of the wildcard group, that decides on it
}

func (a *auditor) add(e *entry) {
	e.Host = enforce.Site(e.Host)
	if f := a.Filter; e.Logged.Before(f.Since) || !f.Until.IsZero() && !e.Logged.Before(f.Until) || f.Host != "" && e.Host != "" && e.Host != f.Host {
		return
	}
	r := a.spare
	if r == nil {
		r = new(request)
	}
	*r, a.spare = request{entry: *e, client: a.catalogue.Identify(e.UserAgent), isWanted: true}, nil
	a.read++
	isOwnFetch := e.UserAgent == source.UserAgent && e.Target == "/robots.txt" // it has only borrowed its address
	if isOwnFetch {
		r.client = bots.Client{}
	}
	if a.report.Visitor != nil {
		r.isWanted = !isOwnFetch && a.Filter.Network.Contains(e.addr())
	}
	if r.Name = r.client.Names[0]; r.isWanted {
		a.report.Count(r.Request)
	}
	if d := e.recorded; d != nil {
		bot := a.catalogue.Lookup(d.Bot)
		d.Listed, a.unguarded = bot != nil && bot.Name == d.Bot, nil
	}
	if a.unguarded != nil && r.isWanted {
		a.unguarded.Count(r.Request)
		a.unguarded.Record(r.Request, a.withoutRules(r))
	}
	switch {
	case !a.report.Replayed:
		a.record(r, cmp.Or(e.recorded, &passed))
	case e.Target == "":
		a.record(r, &passed)
	case a.Config == nil && r.client.IsPerson() && !r.judgeBy(a.policy):
		a.record(r, &passed)
	default:
		a.queue(r)
	}
}

// withoutRules returns the decision on a request to a site that has no rules.
func (a *auditor) withoutRules(r *request) *enforce.Decision {
	if r.client.IsPerson() || r.Target == "" {
		return &passed
	}
	request := enforce.NewRequest(a.rebuild(r), r.client)
	request.DryRun = true
	return new(a.policy.Decide(&request, r.Start))
}

// record adds a request and the decision on it to the report.
func (a *auditor) record(r *request, d *enforce.Decision) {
	a.spare = r
	if v := a.report.Visitor; v != nil {
		// A trap bans the whole /64, so a neighbour's request may be the answer.
		isCause := d.Reason == enforce.Trap && bans.Network(r.addr()).Overlaps(a.Filter.Network)
		if r.isWanted || isCause {
			v.Add(r.Request, r.addr().String(), r.status, d)
		}
	}
	if !r.isWanted {
		return
	}
	if !a.report.Replayed && d.Refuses() && d.Category == bots.Browser && d.Reason != enforce.Overload {
		r.Reported = d.Verdict == enforce.Challenge && !d.Enforced
		a.report.AddToLine(r.Request, r.addr(), d.Cause, d)
	}
	a.report.Record(r.Request, d)
	if a.report.Visitor == nil {
		a.open.add(r, d)
	}
}

// passed is the decision on a person who is left alone.
var passed enforce.Decision

func (a *auditor) queue(r *request) {
	t := turn{r, a.pass, r.Start.UnixNano(), a.read}
	if r.Start.Before(a.clock) {
		t.pass++
	}
	heap.Push(&a.waiting, t)
	a.waitingBytes += len(r.line)
	for len(a.waiting) > maxWaiting || a.waitingBytes > maxWaitingBytes {
		a.decideNext()
	}
}

func (a *auditor) decideNext() {
	r := heap.Pop(&a.waiting).(turn)
	a.waitingBytes -= len(r.line)
	if r.pass != a.pass {
		a.pass, a.budgets = r.pass, ratelimit.NewMemory()
	}
	a.clock = r.Start
	a.replay(r.request)
}

func (a *auditor) finish() *report.Report {
	r := a.report
	if u := a.unguarded; u != nil {
		u.Lines, u.Skipped, u.FirstSkipped, u.Warnings, u.Visitor = r.Lines, r.Skipped, r.FirstSkipped, r.Warnings, r.Visitor
		r = u
	}
	r.Finish()
	a.open.advise(r)
	if r.Visitor != nil {
		r.Visitor.Finish(r)
	}
	if a.Config != nil {
		r.Problems = append(r.Problems, a.Config.Problems()...)
	} else if a.Rules != nil {
		r.Problems = append(r.Problems, ProblemsOf(a.Rules, a.Filter.Host, a.catalogue)...)
	}
	r.Diagnose()
	warn := func(applies bool, text string) {
		if applies {
			r.Warnings = append(r.Warnings, text)
		}
	}
	warn(a.unguarded != nil && a.read > 0, "The logs record no decision of the robots directive, so they were read as those of a site without rules. "+
		"If the site has a robots.txt, give --robots or --config.")
	warn(r.ManySites && r.Replayed && a.Config == nil, "The logs cover several hosts, and all were judged by the one robots.txt. Choose one with --host.")
	warn(r.Hostless && a.Filter.Host != "", "Some lines name no host, so --host kept them.")
	warn(a.read == 0, "No request matches --host, --since and --until.")
	if a.Config != nil {
		r.Warnings = append(r.Warnings, a.Config.Warnings()...)
	}
	if groups, _ := cmp.Or(a.Rules, snapshot.Empty).Counts(); a.Rules != nil && groups == 0 {
		r.Notes = append(r.Notes, "The site has no robots.txt with rules, so crawlers may fetch everything.")
	}
	if a.estimated {
		r.Notes = append(r.Notes, "The log lacks requests' headers, so the figures for the challenge are an estimate: every URL that is no asset was taken for a page.")
	}
	if a.hasExemptions {
		r.Notes = append(r.Notes, "A log lacks the cookies and secrets that an exemption may read. So a request is exempt if the log says that it was, "+
			"and the challenge's exempt spares any browser that sent a cookie and was let in.")
	}
	if a.assumedVerified {
		r.Notes = append(r.Notes, "The log does not say which bots were verified, so what a verified block opens was taken to be open to every claim.")
	}
	if r.Replayed && len(r.Unidentified) > 0 {
		r.Notes = append(r.Notes, "A replay cannot know who would have pressed the button, so people on a crawled line count as challenged.")
	}
	if !r.Replayed && a.unguarded == nil && len(r.Advice()) > 0 {
		r.Notes = append(r.Notes, "The logs show only the lines that have refused someone. Give --robots or --config, so that no other line in force is suggested again.")
	}
	return r
}

// ProblemsOf returns what is wrong with a site's robots.txt.
func ProblemsOf(rules *snapshot.Rules, site string, catalogue *bots.Catalogue) []problem.Problem {
	if groups, _ := rules.Counts(); groups == 0 {
		return nil // which is normal
	}
	if found := lint.Errors(rules.File, catalogue, 2); found != nil {
		return []problem.Problem{lint.Problem(site, found)}
	}
	return nil
}

// A turn is a request's place in the order of a replay.
type turn struct {
	*request
	pass  int
	start int64
	order int
}

// requests is a [heap.Interface], earliest first.
type requests []turn

func (h requests) Len() int      { return len(h) }
func (h requests) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *requests) Push(t any)   { *h = append(*h, t.(turn)) }

func (h requests) Less(i, j int) bool {
	switch a, b := &h[i], &h[j]; {
	case a.pass != b.pass:
		return a.pass < b.pass
	case a.start != b.start:
		return a.start < b.start
	default:
		return a.order < b.order
	}
}

func (h *requests) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h = turn{}, (*h)[:last]
	return t
}
