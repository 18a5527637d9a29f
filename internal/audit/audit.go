// Package audit shows from access logs what bots and hidden crawls did, and what that
// cost. It reports the decisions that the logs record, or replays the requests through
// the real decision function, on the logs' own clock. It streams, in bounded memory.
package audit

import (
	"cmp"
	"container/heap"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/safely"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/ratelimit"
)

// A Filter narrows an audit. The zero value keeps every request.
type Filter struct {
	Host         string    // as [enforce.Site] gives it
	Since, Until time.Time // Until itself is left out
}

// Options say what an audit judges by. With neither Rules nor Config, it reports the
// decisions that the logs record.
type Options struct {
	Rules  *snapshot.Rules // are replayed with every option at its default
	Config Config
	Filter Filter
	Format *Format // nil tells the format from each line
}

// A Config is a server's config, which requests can be replayed through.
type Config interface {
	// Route returns the policy that a request would meet, or nil, and the request as
	// that would get it. The policy has one host's rules.
	Route(r *http.Request) (*enforce.Policy, *http.Request)
	// Warnings says what the replay so far has had to do without.
	Warnings() []string
}

// Run audits the logs, which may be in any order. One that cannot be read is warned
// of, unless none can.
func Run(logs []Log, options Options) (*report.Report, error) {
	a := newAuditor(options)
	var open []*reader
	var failures []error
	for _, log := range logs {
		r, err := newReader(log, options.Format)
		more := false
		if err == nil {
			more, err = r.advance(a.report)
		}
		if err != nil {
			failures = append(failures, err)
		} else if more {
			open = append(open, r)
		}
	}
	if len(open) == 0 {
		return nil, cmp.Or(errors.Join(failures...), errors.New("the logs are empty; "+formats))
	}
	// Reading takes as long as judging, so the two run side by side.
	batches := make(chan []entry, 2)
	go func() {
		defer close(batches)
		err := safely.Try(func() error {
			failures = append(failures, merge(open, a.report, batches)...)
			return nil
		})
		if err != nil {
			failures = append(failures, err)
		}
	}()
	for batch := range batches {
		for i := range batch {
			a.add(&batch[i])
		}
	}
	for len(a.waiting) > 0 {
		a.decideNext()
	}
	for _, err := range failures {
		a.report.Warnings = append(a.report.Warnings, "A log could not be read, and the figures lack it: "+err.Error())
	}
	return a.finish()
}

// merge sends the entries of some logs in order of time, since the logs of several servers
// overlap, and share bots' budgets. Of report it changes only what [reader.advance] does.
func merge(open []*reader, report *report.Report, batches chan<- []entry) (failures []error) {
	const batchEntries, batchBytes = 256, 1 << 20
	byTime := func(r *reader, t time.Time) int { return r.next.Logged.Compare(t) }
	slices.SortStableFunc(open, func(a, b *reader) int { return byTime(a, b.next.Logged) })
	batch, size := make([]entry, 0, batchEntries), 0
	for len(open) > 0 {
		r := open[0]
		batch, size = append(batch, r.next), size+r.next.size
		if len(batch) == batchEntries || size > batchBytes {
			batches <- batch
			batch, size = make([]entry, 0, batchEntries), 0
		}
		more, err := r.advance(report)
		if err != nil {
			failures = append(failures, err)
		}
		if !more {
			open = open[1:]
			continue
		}
		i, _ := slices.BinarySearchFunc(open[1:], r.next.Logged, byTime)
		copy(open, open[1:i+1])
		open[i] = r
	}
	batches <- batch
	return failures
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
	sent    http.Request // see rebuild
	shapes  shapes

	waiting      requests
	waitingBytes int
	pass         int
	clock        time.Time // of the last decision

	recorded  bool // a line had a decision
	estimated bool // the challenge was replayed on a line without headers
}

func newAuditor(options Options) *auditor {
	a := &auditor{Options: options, budgets: ratelimit.NewMemory(), report: report.New()}
	a.sent.Header = make(http.Header)
	a.report.Replayed = options.Rules != nil || options.Config != nil
	a.policy = enforce.NewPolicy(site.Alone(options.Rules, nil), nil)
	a.guard = &challenge.Guard{After: challenge.DefaultAfter, Keys: challenge.FixedKeyring(""), State: challenge.NewState()}
	return a
}

type request struct {
	entry
	client      bots.Client
	pass, order int
	closed      bool // a Disallow line covers it
}

func (a *auditor) add(e *entry) {
	e.Host = enforce.Site(e.Host)
	if f := a.Filter; e.Logged.Before(f.Since) || !f.Until.IsZero() && !e.Logged.Before(f.Until) || f.Host != "" && e.Host != "" && e.Host != f.Host {
		return
	}
	a.recorded = a.recorded || e.recorded != nil
	r := request{entry: *e, client: bots.Default().Identify(e.UserAgent), pass: a.pass, order: int(a.report.Requests)}
	a.report.Count(r.Request)
	if e.UserAgent == source.UserAgent && e.Target == "/robots.txt" {
		r.client = bots.Client{} // the handler's own fetch, which it does not count
	}
	r.Name = r.client.Names[0]
	switch {
	case !a.report.Replayed:
		a.record(&r, cmp.Or(e.recorded, &passed))
	case e.Target == "" || a.Config == nil && r.client.IsPerson() && closedBy(a.policy, e) == nil:
		a.record(&r, &passed)
	default:
		a.queue(new(r))
	}
}

// record adds a request and the decision on it to the report.
func (a *auditor) record(r *request, d *enforce.Decision) {
	refused := d.Verdict != "" && d.Verdict != enforce.Allow
	if !a.report.Replayed && refused && d.Category == bots.Browser && d.Reason != enforce.Overload {
		a.report.AddToLine(r.Request, r.addr(), d.Cause, d.Verdict == enforce.Challenge)
	}
	if !r.closed && (!refused || d.Verdict == enforce.Throttle || d.Reason == enforce.Overload) {
		a.shapes.add(&r.entry)
	}
	a.report.Record(r.Request, d)
}

// passed is the decision on a person who is left alone.
var passed enforce.Decision

func (a *auditor) queue(r *request) {
	if r.Start.Before(a.clock) {
		r.pass++
	}
	heap.Push(&a.waiting, r)
	a.waitingBytes += r.size
	for len(a.waiting) > maxWaiting || a.waitingBytes > maxWaitingBytes {
		a.decideNext()
	}
}

func (a *auditor) decideNext() {
	r := heap.Pop(&a.waiting).(*request)
	a.waitingBytes -= r.size
	if r.pass != a.pass {
		a.pass, a.budgets = r.pass, ratelimit.NewMemory()
	}
	a.clock = r.Start
	a.replay(r)
}

func (a *auditor) finish() (*report.Report, error) {
	r := a.report
	if !r.Replayed && !a.recorded && r.Requests > 0 {
		return nil, errors.New("the logs record no decision of the robots directive; to replay them, give --robots or --config")
	}
	r.Finish()
	r.Suggestions = a.shapes.suggest(r.Seconds, r.Requests)
	warn := func(applies bool, text string) {
		if applies {
			r.Warnings = append(r.Warnings, text)
		}
	}
	warn(r.ManySites && r.Replayed && a.Config == nil, "The logs cover several hosts, and all were judged by the one robots.txt. Choose one with --host.")
	warn(r.Hostless && a.Filter.Host != "", "Some lines name no host, so --host kept them.")
	warn(r.Requests == 0, "No request matches --host, --since and --until.")
	if a.Config != nil {
		r.Warnings = append(r.Warnings, a.Config.Warnings()...)
	}
	if a.estimated {
		r.Notes = append(r.Notes, "The log lacks requests' headers, so the figures for the challenge are an estimate: every URL that is no asset was taken for a page.")
	}
	if r.Replayed && len(r.Unidentified) > 0 {
		r.Notes = append(r.Notes, "A replay cannot know who would have pressed the button, so people on a crawled line count as challenged.")
	}
	return r, nil
}

// requests is a [heap.Interface], earliest first.
type requests []*request

func (h requests) Len() int      { return len(h) }
func (h requests) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *requests) Push(r any)   { *h = append(*h, r.(*request)) }

func (h requests) Less(i, j int) bool {
	a, b := h[i], h[j]
	return cmp.Or(cmp.Compare(a.pass, b.pass), a.Start.Compare(b.Start), cmp.Compare(a.order, b.order)) < 0
}

func (h *requests) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return r
}
