package caddyrobots

import (
	"cmp"
	"context"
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
		Language: r.Header.Get("Accept-Language"), Ban: d.Verdict == enforce.Block, Overload: d.Reason == enforce.Overload, Again: isFromItself(r),
		Rule: d.Cause.String(), Line: d.Cause.Line, Contact: e.Contact,
	})
	w.Header()["Content-Length"] = []string{strconv.Itoa(len(p.Body))}
	e.writeFinal(w, d.Status(), func(header http.Header) {
		forbidCaching(header)
		p.SetHeader(header)
	})
	_, _ = w.Write(p.Body) // the client has gone
}

// serveClick answers a press of the button. The site never sees it as a POST.
func (e *enforcer) serveClick(w http.ResponseWriter, r *http.Request, c page.Click, next caddyhttp.Handler) error {
	origin, sender := r.Header.Get("Origin"), e.sender(r)
	turnIntoGet(r)
	var cookie *http.Cookie
	click := enforce.AfterClick
	if c.Lifts {
		e.liftBan(r)
	} else if e.Challenge != nil {
		secure := isSecure(r) || strings.HasPrefix(origin, "https://") // a proxy may not say
		cookie, sender.Pass = e.policy.Challenge.NewPass(enforce.Site(r.Host), secure, time.Now())
		if willBeSentAgain := c.Wants == page.Nothing && !hasWholeReferer(r); !willBeSentAgain {
			click = enforce.Clicked
		}
	}
	if click == enforce.Clicked && e.gate != nil {
		e.gate.CountClick()
	}
	// The trap would ban again whoever went on to it.
	if e.policy.Traps != nil && e.policy.Traps.At(robots.NewTarget(originalTarget(r), nil)) != "" {
		e.publish(r, new(enforce.Decision))
		sendOn(w, c, cookie, "/")
		return nil
	}
	d := e.decide(r, click)
	if d.Verdict != "" {
		cookie = nil // a pass is nothing to a bot
	}
	switch {
	case d.Verdict == "" && e.mayGoOnByGet(r, c, origin):
		var referer *string
		if c.Wants == page.Nothing {
			referer = new(r.Header.Get(page.RefererHeader))
		}
		e.app.state.Challenges.KeepClick(wanted(r), sender, referer, time.Now())
		e.publish(r, &d)
		sendOn(w, c, cookie, r.Referer())
		return nil
	case d.Verdict == "" && c.Wants == page.Nothing:
		e.publish(r, &d)
		makeFinal(w, clickHeader(cookie, ""))
		w.WriteHeader(http.StatusAccepted) // the script then sends the form
		return nil
	}
	e.followClick(r)
	makeFinal(w, clickHeader(cookie, ""))
	return e.respond(answerToGet{newFinalWriter(w, clickHeader(cookie, ""))}, r, &d, next)
}

// turnIntoGet makes a click the request that it is for. Caddy's error routes begin anew from the original.
func turnIntoGet(r *http.Request) {
	original := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	original.Method = http.MethodGet
	*r = *r.WithContext(context.WithValue(r.Context(), caddyhttp.OriginalRequestCtxKey, original))
	r.Method, r.Body, r.ContentLength, r.TransferEncoding = http.MethodGet, http.NoBody, 0, nil
	for _, name := range []string{"Content-Type", "Content-Length", "Origin", "Expect"} {
		r.Header.Del(name)
	}
}

// mayGoOnByGet reports whether a GET can follow a click with no risk of a loop. If that brings the
// button back, its Referer must show that it has followed one.
func (e *enforcer) mayGoOnByGet(r *http.Request, c page.Click, origin string) bool {
	if c.Wants == page.Nothing {
		return hasWholeReferer(r)
	}
	// Browsers that send no Origin may drop the Referer. If a click is still held, a GET has failed already.
	return c.Wants == page.Redirect && origin != "" && isFromItself(r) && !e.app.state.Challenges.HoldsClick(wanted(r), time.Now())
}

// hasWholeReferer reports whether the GET after a click will have the script's mark. A browser may send
// no Referer or only an origin, and it cuts one of over 4,096 bytes down to that.
func hasWholeReferer(r *http.Request) bool {
	const longest = 4096
	_, rest, _ := strings.Cut(r.Referer(), "://")
	_, target, _ := strings.Cut(rest, "/")
	return len(r.Referer()) < longest && (target != "" || isFromItself(r))
}

// sendOn has a browser go on from a click to a URL.
func sendOn(w http.ResponseWriter, c page.Click, cookie *http.Cookie, location string) {
	status := http.StatusSeeOther
	if c.Wants == page.Nothing {
		status = http.StatusNoContent
		if location != "/" {
			location = "" // the script knows the URL, with its fragment
		}
	}
	makeFinal(w, clickHeader(cookie, location))
	w.WriteHeader(status)
}

// clickHeader returns what sets the fields of the answer to a click. Either argument may be missing.
func clickHeader(cookie *http.Cookie, location string) func(http.Header) {
	return func(header http.Header) {
		forbidCaching(header)
		if cookie != nil && !slices.Contains(header["Set-Cookie"], cookie.String()) {
			header.Add("Set-Cookie", cookie.String())
		}
		if location != "" {
			header.Set("Location", location)
			header.Set("Referrer-Policy", "same-origin")
		}
	}
}

// An answerToGet keeps a browser from sending its click again to where the site redirects it.
type answerToGet struct{ *finalWriter }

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

// mayFollowClick reports whether a request may be the GET that a click leads to. The script's mark
// shows that even where a proxy has changed the host or the query.
func mayFollowClick(r *http.Request) bool {
	referer := r.Header["Referer"]
	return referer != nil && r.Method == http.MethodGet && (strings.HasSuffix(referer[0], "?") || strings.HasSuffix(referer[0], "&") || isFromItself(r))
}

func (e *enforcer) sender(r *http.Request) (s challenge.Sender) {
	if e.Challenge != nil {
		s.Pass = e.policy.Challenge.Pass(r.Header, enforce.Site(r.Host), time.Now())
	}
	if peer := routes.PeerOf(r); peer.OwnsPublicAddr() {
		s.Addr = peer.Addr
	}
	return s
}

func wanted(r *http.Request) challenge.Wanted {
	return challenge.Wanted{Host: enforce.Site(r.Host), Target: originalTarget(r), UserAgent: userAgent(r)}
}

// followClick finds whether r follows a click, and then gives it the Referer of the request that was challenged.
func (e *enforcer) followClick(r *http.Request) enforce.Click {
	referer, ok := e.app.state.Challenges.TakeClick(wanted(r), e.sender(r), time.Now())
	switch {
	case !ok:
		return enforce.NoClick
	case referer != nil && *referer == "":
		r.Header.Del("Referer")
	case referer != nil:
		r.Header.Set("Referer", *referer)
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
