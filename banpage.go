package caddyrobots

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/robots"
)

// liftParam marks the POST of the ban page's button, and holds the page's own
// query. The button posts to the page's path, the one URL that is sure to reach
// this handler.
const liftParam = "robots_lift_ban"

func (h *Handler) writeBanPage(w http.ResponseWriter, r *http.Request, d *enforce.Decision) {
	_, query, _ := strings.Cut(originalTarget(r), "?")
	content := h.pageContent(r, d)
	content.Ban, content.Action = true, "?"+liftParam+"="+url.QueryEscape(query)
	h.page.Write(w, content)
}

func isLift(r *http.Request) bool {
	return r.Method == http.MethodPost && strings.Contains(originalTarget(r), "?"+liftParam+"=")
}

// liftBan lifts the ban on the client's own address, and sends it back to the
// page that it wanted, unless that is the trap.
func (h *Handler) liftBan(w http.ResponseWriter, r *http.Request) {
	site := enforce.Site(r.Host)
	if ban := h.app.state.bans.Find(cmp.Or(h.policy.Zone, site), clientAddr(r), time.Now()); ban != nil {
		h.app.liftBan(*ban)
	}
	path, escaped, _ := strings.Cut(robots.OriginForm(originalTarget(r)), "?"+liftParam+"=")
	back := &url.URL{Path: "/"}
	// A browser takes //host for another site; String escapes the backslash of /\host.
	if u, err := url.ParseRequestURI(path); err == nil && !strings.HasPrefix(path, "//") && h.policy.Traps.At(robots.NewTarget(path, nil)) == "" {
		back = u
		back.RawQuery, _ = url.QueryUnescape(escaped)
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Location", back.String())
	w.WriteHeader(http.StatusSeeOther)
}
