package caddyrobots

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/page"
	"github.com/caddyrobots/caddy-robots/internal/routes"
	"github.com/caddyrobots/caddy-robots/robots"
)

// writePage answers a request with the button.
func (e *enforcer) writePage(w http.ResponseWriter, r *http.Request, d *enforce.Decision) {
	p := e.page.Draw(page.Content{
		Language: r.Header.Get("Accept-Language"), Ban: d.Verdict == enforce.Block, Again: isFromItself(r),
		Rule: d.Cause.String(), Line: d.Cause.Line, Contact: e.Contact,
	})
	makeFinal(w, func(header http.Header) {
		forbidCaching(header)
		p.SetHeader(header)
	})
	w.Header()["Content-Length"] = []string{strconv.Itoa(len(p.Body))}
	w.WriteHeader(d.Status())
	_, _ = w.Write(p.Body) // the client has gone
}

// serveClick answers a press of the button. The site never sees it as a POST.
func (e *enforcer) serveClick(w http.ResponseWriter, r *http.Request, c page.Click, next caddyhttp.Handler) error {
	origin := r.Header.Get("Origin")
	r.Method, r.Body, r.ContentLength, r.TransferEncoding = http.MethodGet, http.NoBody, 0, nil
	for _, name := range []string{"Content-Type", "Content-Length", "Origin", "Expect"} {
		r.Header.Del(name)
	}
	var held challenge.Click
	var cookie *http.Cookie
	click := enforce.AfterClick
	if c.Lifts {
		e.liftBan(r)
	} else if e.Challenge != nil {
		secure := isSecure(r) || strings.HasPrefix(origin, "https://") // a proxy may not say
		cookie, held.Pass = e.policy.Challenge.NewPass(enforce.Site(r.Host), secure, time.Now())
		click = enforce.Clicked
	}

	// The trap would ban again whoever went on to it.
	inTrap := e.policy.Traps != nil && e.policy.Traps.At(robots.NewTarget(originalTarget(r), nil)) != ""
	var d enforce.Decision
	if !inTrap {
		d = e.decide(r, click)
	}
	if d.Verdict != "" {
		cookie = nil // a pass is nothing to a bot
	}
	status, location := 0, ""
	// A GET is known to follow a click by its Referer, which browsers that send no Origin may drop.
	// If an earlier click is still held, that has failed already.
	switch mayGet := !inTrap && d.Verdict == "" && isFromItself(r); {
	case c.Wants == page.Nothing && mayGet:
		status, held.Referer, held.HasReferer = http.StatusNoContent, r.Header.Get(page.RefererHeader), true
		e.app.state.Challenges.KeepClick(wanted(r), held, time.Now())
	case c.Wants == page.Nothing:
		status = http.StatusAccepted // the script then sends the form
	case inTrap:
		status, location = http.StatusSeeOther, "/"
	case c.Wants == page.Redirect && mayGet && origin != "" && !e.app.state.Challenges.HoldsClick(wanted(r)):
		status, location = http.StatusSeeOther, r.Referer()
		e.app.state.Challenges.KeepClick(wanted(r), held, time.Now())
	}

	finish := func(header http.Header) {
		forbidCaching(header)
		if cookie != nil && !slices.Contains(header["Set-Cookie"], cookie.String()) {
			header.Add("Set-Cookie", cookie.String())
		}
		if location != "" {
			header.Set("Location", location)
			header.Set("Referrer-Policy", "same-origin")
		}
	}
	makeFinal(w, finish)
	if status == 0 {
		e.followClick(r)
		return e.respond(answerToGet{newFinalWriter(w, finish)}, r, &d, next)
	}
	e.publish(r, &d)
	w.WriteHeader(status)
	return nil
}

// An answerToGet keeps a browser from sending its click again to where the site redirects it.
type answerToGet struct{ finalWriter }

func (w answerToGet) WriteHeader(status int) {
	if status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect {
		status = http.StatusSeeOther
	}
	w.finalWriter.WriteHeader(status)
}

// isFromItself reports whether a request's Referer is its own URL, as it is for a click and for the
// request that follows. The script adds a character to it.
func isFromItself(r *http.Request) bool {
	referer := r.Header["Referer"]
	if referer == nil || !strings.HasSuffix(strings.TrimRight(referer[0], "?&"), strings.TrimRight(robots.OriginForm(originalTarget(r)), "?&")) {
		return false
	}
	// A browser sends a % as it finds it, and url.Parse would refuse that.
	scheme, rest, _ := strings.Cut(referer[0], "://")
	host, _, _ := strings.Cut(rest, "/")
	return (scheme == "https" || scheme == "http") && !strings.Contains(host, "@") && enforce.Site(host) == enforce.Site(r.Host)
}

func wanted(r *http.Request) challenge.Wanted {
	return challenge.Wanted{Host: enforce.Site(r.Host), Target: originalTarget(r), UserAgent: userAgent(r)}
}

// followClick finds whether r follows a click, and then gives it the Referer of the request that was challenged.
func (e *enforcer) followClick(r *http.Request) enforce.Click {
	var pass challenge.PassID
	if e.Challenge != nil {
		pass = e.policy.Challenge.Pass(r.Header, enforce.Site(r.Host), time.Now())
	}
	held, ok := e.app.state.Challenges.TakeClick(wanted(r), pass, time.Now())
	switch {
	case !ok:
		return enforce.NoClick
	case held.HasReferer && held.Referer == "":
		r.Header.Del("Referer")
	case held.HasReferer:
		r.Header.Set("Referer", held.Referer)
	}
	return enforce.AfterClick
}

// liftBan lifts the ban on the client's own address, if there is one.
func (e *enforcer) liftBan(r *http.Request) {
	if ban := e.app.state.Bans.Find(cmp.Or(e.policy.Zone, enforce.Site(r.Host)), routes.ClientAddr(r), time.Now()); ban != nil && e.policy.Traps != nil {
		lifted := *ban
		lifted.Lifted = true
		e.app.changeBan(lifted)
	}
}
