package caddyrobots

import (
	"errors"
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
	body := explain(make([]byte, 0, 128), d)
	if h.HandleErrors {
		return caddyhttp.Error(d.Status(), errors.New(string(body)))
	}
	if h.Contact != "" {
		body = append(append(body, "\nContact: "...), h.Contact...)
	}
	header["Content-Type"] = []string{plainText}
	w.WriteHeader(d.Status())
	_, _ = w.Write(append(body, '\n')) // the client has gone
	return nil
}

func wholeSeconds(d time.Duration) string {
	return strconv.FormatInt(int64((d+time.Second-1)/time.Second), 10)
}

// explain appends one line that says why a bot is refused. It runs for each
// request of a flood, so it makes no string.
func explain(b []byte, d *enforce.Decision) []byte {
	add := func(parts ...string) {
		for _, part := range parts {
			b = append(b, part...)
		}
	}
	switch d.Reason {
	case enforce.TargetTooLong:
		add(d.Bot, " sent a URL of over 16 KiB, too long to check against /robots.txt")
		return b
	case enforce.CrawlDelay:
		add(d.Bot, " is too fast, and may retry in ", wholeSeconds(d.RetryAfter), " s: ")
	case enforce.Impostor:
		add("This address is not one of ", d.Bot, "'s: ")
	case enforce.Trap, enforce.Banned:
		add(d.Bot, "'s address is banned for a while, for a request that ignored ")
	default:
		add(d.Bot, " may not fetch this: ")
	}
	if add(d.Cause.Key); d.Cause.Value != "" {
		add(": ", d.Cause.Value)
	}
	if d.Cause.Line == 0 {
		return append(b, " (a setting of this site; see also /robots.txt)"...)
	}
	b = strconv.AppendInt(append(b, " (line "...), int64(d.Cause.Line), 10)
	return append(b, " of /robots.txt)"...)
}
