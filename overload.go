package caddyrobots

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/gate"
)

// statusHungUp is what Caddy logs for a client that has gone.
const statusHungUp = 499

// throughGate carries out a decision once its request has a slot, or has waited in vain.
func (e *enforcer) throughGate(w http.ResponseWriter, r *http.Request, d *enforce.Decision, next caddyhttp.Handler) error {
	g := &gatedWriter{ResponseWriterWrapper: caddyhttp.ResponseWriterWrapper{ResponseWriter: w}, ticket: gate.Ticket{Request: d.Gate}}
	entered := e.gate.TryEnter(&g.ticket)
	if !entered {
		if hasPass := e.policy.SpendPass(d, r, time.Now()); hasPass {
			g.ticket.Request = d.Gate.Passing(gate.HasPass)
		}
		entered = e.gate.Enter(r.Context(), &g.ticket)
	}
	if !entered {
		return e.turnAway(w, r, d, next)
	}
	if d.Verdict != "" {
		e.policy.Count(d, enforce.Site(r.Host), time.Now())
	}
	if g.ticket.IsWatched() {
		var cancel func()
		r, cancel = g.outlastClient(r)
		defer cancel()
	}
	defer g.end(r.Context())
	return e.carryOut(g, r, d, next)
}

func (e *enforcer) turnAway(w http.ResponseWriter, r *http.Request, d *enforce.Decision, next caddyhttp.Handler) error {
	e.policy.Refund(d)
	if r.Context().Err() != nil {
		e.publish(r, new(enforce.Decision))
		w.WriteHeader(statusHungUp)
		return nil
	}
	refusal := d.TurnAway()
	e.policy.Count(&refusal, enforce.Site(r.Host), time.Now())
	return e.carryOut(w, r, &refusal, next)
}

// A gatedWriter gives a slot back when the response begins.
type gatedWriter struct {
	caddyhttp.ResponseWriterWrapper
	ticket   gate.Ticket
	begun    bool
	onAnswer func() // may be nil
}

func (g *gatedWriter) WriteHeader(status int) {
	if isFinal := status >= http.StatusOK || status == http.StatusSwitchingProtocols; isFinal && status != statusHungUp {
		g.begin()
	}
	g.ResponseWriterWrapper.WriteHeader(status)
}

func (g *gatedWriter) Write(p []byte) (int, error) {
	g.begin()
	return g.ResponseWriterWrapper.Write(p)
}

func (g *gatedWriter) ReadFrom(r io.Reader) (int64, error) {
	g.begin()
	return g.ResponseWriterWrapper.ReadFrom(r)
}

func (g *gatedWriter) begin() {
	if g.begun {
		return
	}
	g.begun = true
	g.ticket.Answered()
	if g.onAnswer != nil {
		g.onAnswer()
	}
}

// end is called when the handlers have returned.
func (g *gatedWriter) end(ctx context.Context) {
	if !g.begun && ctx.Err() != nil {
		g.ticket.Abandoned()
	} else {
		g.begin()
	}
}

// outlastClient returns r with a context that a client who hangs up ends only when the response begins.
func (g *gatedWriter) outlastClient(r *http.Request) (_ *http.Request, cancel func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	unanswered, answer := context.WithTimeout(ctx, gate.LongestHold)
	g.onAnswer = answer
	context.AfterFunc(r.Context(), func() {
		<-unanswered.Done()
		cancel()
	})
	return r.WithContext(ctx), cancel
}
