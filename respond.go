package caddyrobots

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/robots"
)

const plainText = "text/plain; charset=utf-8"

// respond answers a request as was decided, or lets it go on.
func (e *enforcer) respond(w http.ResponseWriter, r *http.Request, d *enforce.Decision, next caddyhttp.Handler) error {
	if d.Gate.Lane != gate.None {
		return e.throughGate(w, r, d, next)
	}
	return e.carryOut(w, r, d, next)
}

// carryOut shows a final decision to the access log, and acts on it.
func (e *enforcer) carryOut(w http.ResponseWriter, r *http.Request, d *enforce.Decision, next caddyhttp.Handler) error {
	e.publish(r, d)
	if !d.Enforced {
		return e.pass(w, r, d, next)
	}
	if d.RetryAfter > 0 {
		w.Header()["Retry-After"] = []string{wholeSeconds(d.RetryAfter)}
	}
	//exhaustive:enforce
	switch d.Verdict {
	case enforce.Allow:
		return e.pass(w, r, d, next)
	case enforce.Throttle, enforce.Block:
		return e.refuse(w, r, d)
	case enforce.Challenge:
		e.writePage(w, r, d)
		return nil
	}
	return fmt.Errorf("unknown verdict %q", d.Verdict)
}

// pass lets a request go on, or answers it if it is for /robots.txt.
func (e *enforcer) pass(w http.ResponseWriter, r *http.Request, d *enforce.Decision, next caddyhttp.Handler) error {
	if reads := r.Method == http.MethodGet || r.Method == http.MethodHead; reads && robots.IsRobotsTxt(originalTarget(r)) {
		return e.serveRules(w, r, d, next)
	}
	if d.Visit != 0 {
		e.policy.Visits.Note(d.Visit, time.Now())
	}
	if d.Watches() {
		return e.passWatched(w, r, *d, next)
	}
	return next.ServeHTTP(w, r)
}

// passWatched passes a request, and tells the policy what it was answered with.
func (e *enforcer) passWatched(w http.ResponseWriter, r *http.Request, d enforce.Decision, next caddyhttp.Handler) error {
	site := enforce.Site(r.Host)
	// The bot may follow a redirect before the handlers have returned.
	response := caddyhttp.NewResponseRecorder(w, nil, func(status int, header http.Header) (buffers bool) {
		if location := header["Location"]; status/100 == 3 && len(location) > 0 {
			e.policy.Redirected(&d, site, originalTarget(r), location[0], time.Now())
		}
		return false
	})
	err := next.ServeHTTP(response, r)
	if status := cmp.Or(response.Status(), http.StatusOK); err == nil && status/100 == 2 {
		e.policy.Served(&d, originalTarget(r), w.Header().Get("Content-Type"), time.Now())
	}
	return err
}

// refuse answers a request that must not reach the site.
func (e *enforcer) refuse(w http.ResponseWriter, r *http.Request, d *enforce.Decision) error {
	if d.Bot == "" && d.Verdict == enforce.Block {
		// It may be a person, who needs the page's button whatever handle_errors says.
		e.writePage(w, r, d)
		return nil
	}
	header, body := w.Header(), explain(d)
	if e.HandleErrors {
		makeFinal(w, forbidCaching)
		// The error routes may set Cache-Control anew, but no cache reuses this.
		header["Vary"] = []string{"*"}
		return caddyhttp.Error(d.Status(), errors.New(body))
	}
	if e.Contact != "" {
		body += "\nContact: " + e.Contact
	}
	header["Content-Type"] = []string{plainText}
	e.writeFinal(w, d.Status(), forbidCaching)
	_, _ = w.Write([]byte(body + "\n")) // the client has gone
	return nil
}

func wholeSeconds(d time.Duration) string {
	return strconv.FormatInt(int64((d+time.Second-1)/time.Second), 10)
}

// explain returns one line that says why a bot is refused.
func explain(d *enforce.Decision) string {
	refusal := " may not fetch this: "
	switch {
	case d.Reason == enforce.Overload:
		return "This site is overloaded, and its " + d.Cause.String() + " setting has held this request back. Please retry in " + wholeSeconds(d.RetryAfter) + " s."
	case d.Reason == enforce.TargetTooLong:
		return d.Bot + " sent a URL of over 16 KiB, too long to check against /robots.txt"
	case d.Reason == enforce.NotVerified && d.Verdict == enforce.Throttle:
		return withCause("The claim to be "+d.Bot, " was not verified, so it is too fast, and may retry in "+wholeSeconds(d.RetryAfter)+" s: ", d.Cause)
	case d.Reason == enforce.NotVerified:
		return withCause("The claim to be "+d.Bot, " was not verified, so it may not fetch this: ", d.Cause)
	case d.Reason == enforce.CrawlDelay:
		refusal = " is too fast, and may retry in " + wholeSeconds(d.RetryAfter) + " s: "
	case d.Reason == enforce.Crawling:
		refusal = " has crawled disallowed pages from this address, so for ten minutes it may not fetch this: "
	case d.Reason == enforce.Impostor:
		return withCause("This address is not one of "+d.Bot, "'s: ", d.Cause)
	case d.Cause.Key == manualBan:
		return d.Bot + "'s address is banned for a while, by this site's owner"
	case d.Reason == enforce.Trap || d.Reason == enforce.Banned:
		refusal = "'s address is banned for a while, for a request that ignored "
	}
	return withCause(d.Bot, refusal, d.Cause)
}

func withCause(bot, refusal string, c enforce.Cause) string {
	if c.Line == 0 {
		return bot + refusal + c.String() + " (a setting of this site; see also /robots.txt)"
	}
	var digits [20]byte // so that the whole is one allocation
	return bot + refusal + c.String() + " (line " + string(strconv.AppendInt(digits[:0], int64(c.Line), 10)) + " of /robots.txt)"
}

// publish shows a decision to the placeholders and the access log. For a person
// the placeholders are empty: unknown ones would stay as braces.
func (e *enforcer) publish(r *http.Request, d *enforce.Decision) {
	repl := replacerOf(r)
	if d.Verdict == "" {
		repl.Map(personPlaceholders)
		return
	}
	shown := new(published(*d)) // a copy, so that a person's decision stays off the heap
	repl.Map(shown.placeholder)
	if e.server != nil && e.server.Logs == nil {
		return
	}
	if fields, ok := r.Context().Value(caddyhttp.ExtraLogFieldsCtxKey).(*caddyhttp.ExtraLogFields); ok {
		fields.Set(zap.Object("robots", shown))
	}
}

func replacerOf(r *http.Request) *caddy.Replacer {
	return r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
}

var personPlaceholders = new(published).placeholder

type published enforce.Decision

// placeholder returns a field of the access log as text. A person's are all empty.
func (d *published) placeholder(key string) (any, bool) {
	name, ok := strings.CutPrefix(key, "http.robots.")
	if !ok {
		return nil, false
	}
	fields := zapcore.NewMapObjectEncoder()
	_ = d.MarshalLogObject(fields) // it cannot fail
	value, ok := fields.Fields[name]
	if d.Verdict == "" || value == 0 {
		return "", ok
	}
	return fmt.Sprint(value), ok
}

// MarshalLogObject implements [zapcore.ObjectMarshaler].
func (d *published) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	enc.AddString("bot", d.Bot)
	enc.AddString("category", string(d.Category))
	enc.AddString("identity", string(d.Identity))
	enc.AddString("verdict", string(d.Verdict))
	enc.AddString("reason", string(d.Reason))
	enc.AddString("rule", d.Cause.String())
	enc.AddInt("line", d.Cause.Line)
	enc.AddBool("enforced", d.Enforced)
	return nil
}
