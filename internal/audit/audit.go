// Package audit replays access logs through the real decision function, on the
// logs' own clock, to show who obeyed a robots.txt and who did not. It streams,
// in bounded memory.
package audit

import (
	"container/heap"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/ratelimit"
	"github.com/caddyrobots/caddy-robots/verify"
)

// A Filter narrows an audit. The zero value keeps every request.
type Filter struct {
	Host         string    // as [enforce.Site] gives it
	Since, Until time.Time // Until itself is left out
}

// Run audits the logs, which may be in any order, with every option of the
// handler at its default.
func Run(rules *enforce.Snapshot, logs []Log, filter Filter) (*Report, error) {
	a := &auditor{filter: filter, policy: enforce.NewPolicy(rules, ratelimit.NewMemory()), report: newReport()}
	var open []*reader
	for _, log := range logs {
		r, err := newReader(log)
		if err != nil {
			return nil, err
		}
		if more, err := r.advance(a.report); err != nil {
			return nil, err
		} else if more {
			open = append(open, r)
		}
	}
	if len(open) == 0 {
		return nil, errors.New("the logs are empty; " + formats)
	}
	// Merge by time: logs of several servers overlap, and share bots' budgets.
	byTime := func(r *reader, t time.Time) int { return r.next.logged.Compare(t) }
	slices.SortStableFunc(open, func(a, b *reader) int { return byTime(a, b.next.logged) })
	for len(open) > 0 {
		r := open[0]
		a.add(&r.next)
		more, err := r.advance(a.report)
		if err != nil {
			return nil, err
		}
		if !more {
			open = open[1:]
			continue
		}
		i, _ := slices.BinarySearchFunc(open[1:], r.next.logged, byTime)
		copy(open, open[1:i+1])
		open[i] = r
	}
	for len(a.waiting) > 0 {
		a.decideNext()
	}
	a.report.finish(filter)
	return a.report, nil
}

// A line is logged when its request ends, so bots' requests wait in a heap to be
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
	filter Filter
	policy *enforce.Policy
	report *Report

	waiting      requests
	waitingBytes int
	pass         int
	clock        time.Time // of the last decision
}

type request struct {
	entry
	client      bots.Client
	pass, order int
}

func (a *auditor) add(e *entry) {
	e.host = enforce.Site(e.host)
	if f := a.filter; e.logged.Before(f.Since) || !f.Until.IsZero() && !e.logged.Before(f.Until) || f.Host != "" && e.host != "" && e.host != f.Host {
		return
	}
	a.report.count(e)
	client := bots.Default().Identify(e.userAgent)
	if client.IsPerson() || e.target == "" {
		a.report.timeline.add(e.start, "")
		return
	}
	r := &request{*e, client, a.pass, int(a.report.Requests)}
	if e.start.Before(a.clock) {
		r.pass++
	}
	heap.Push(&a.waiting, r)
	a.waitingBytes += e.size
	for len(a.waiting) > maxWaiting || a.waitingBytes > maxWaitingBytes {
		a.decideNext()
	}
}

func (a *auditor) decideNext() {
	r := heap.Pop(&a.waiting).(*request)
	a.waitingBytes -= r.size
	if r.pass != a.pass {
		a.pass, a.policy.Budgets = r.pass, ratelimit.NewMemory()
	}
	a.clock = r.start
	addr, _ := netip.ParseAddr(r.address) // a host name is no address
	d := a.policy.Decide(&enforce.Request{
		Client: r.client, Site: r.host, Method: r.method, Target: r.target,
		Peer: verify.Peer{Addr: addr.Unmap()}, Slack: r.slack,
	}, r.start)
	a.report.record(r, &d)
}

// requests is a [heap.Interface], earliest first.
type requests []*request

func (h requests) Len() int      { return len(h) }
func (h requests) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *requests) Push(r any)   { *h = append(*h, r.(*request)) }

func (h requests) Less(i, j int) bool {
	a, b := h[i], h[j]
	switch {
	case a.pass != b.pass:
		return a.pass < b.pass
	case !a.start.Equal(b.start):
		return a.start.Before(b.start)
	}
	return a.order < b.order
}

func (h *requests) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return r
}
