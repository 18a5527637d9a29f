package caddyrobots

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/enforce"
)

const plainText = "text/plain; charset=utf-8"

// serveRobotsTxt answers with the snapshot that is enforced, and reports whether
// it did.
func (h *Handler) serveRobotsTxt(w http.ResponseWriter, r *http.Request) bool {
	if r.Method != http.MethodGet && r.Method != http.MethodHead || h.static == nil && r.Header[loopHeader] != nil {
		return false
	}
	rules, _ := h.policy.Source.Rules(r, enforce.Site(r.Host), time.Now())
	if rules == nil {
		return false
	}
	w.Header().Set("Content-Type", plainText)
	w.Header().Set("Etag", `"`+rules.Hash+`"`)
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(rules.Text()))
	return true
}

// refuse answers a request that must not reach the site.
func (h *Handler) refuse(w http.ResponseWriter, r *http.Request, d *enforce.Decision) error {
	header := w.Header()
	// A CDN must never serve a bot's refusal to people.
	header["Cache-Control"] = []string{"no-store"}
	if d.Verdict == enforce.Throttle {
		header["Retry-After"] = []string{wholeSeconds(d.RetryAfter)}
	}
	if d.Bot == "" {
		// It may be a person, who needs the page's button whatever handle_errors says.
		h.writeBanPage(w, r, d)
		return nil
	}
	if h.HandleErrors {
		return caddyhttp.Error(d.Status(), errors.New(explain(d)))
	}
	body := explain(d) + "\n"
	if h.Contact != "" {
		body += "Contact: " + h.Contact + "\n"
	}
	header["Content-Type"] = []string{plainText}
	w.WriteHeader(d.Status())
	_, _ = io.WriteString(w, body) // the client has gone
	return nil
}

func wholeSeconds(d time.Duration) string {
	return strconv.FormatInt(int64((d+time.Second-1)/time.Second), 10)
}

// explain says in one line why a bot is refused.
func explain(d *enforce.Decision) string {
	cause := d.Cause.String() + " (line " + strconv.Itoa(d.Cause.Line) + " of /robots.txt)"
	if d.Cause.Line == 0 {
		cause = d.Cause.String() + " (a setting of this site; see also /robots.txt)"
	}
	switch d.Reason {
	case enforce.CrawlDelay:
		return d.Bot + " is too fast, and may retry in " + wholeSeconds(d.RetryAfter) + " s: " + cause
	case enforce.Impostor:
		return "This address is not one of " + d.Bot + "'s: " + cause
	case enforce.Trap, enforce.Banned:
		return d.Bot + "'s address is banned for a while, for a request that ignored " + cause
	case enforce.TargetTooLong:
		return d.Bot + " sent a URL of over 16 KiB, too long to check against /robots.txt"
	}
	return d.Bot + " may not fetch this: " + cause
}
