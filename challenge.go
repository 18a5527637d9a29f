package caddyrobots

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/page"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/robots"
)

// Challenge makes the Disallow lines of the `*` group bind scrapers that pose as
// browsers. While a line is being crawled, a visitor who wants one of its pages
// must press a button once. Open pages and search engines are never challenged.
type Challenge struct {
	// How many different URLs of one line may be asked for in a minute before the
	// line counts as crawled. With 0 the button is always shown. Default: 30.
	After *int `json:"after,omitempty"`

	// Patterns, as in robots.txt, that are never challenged or counted. Known bots
	// stay bound there.
	Except []string `json:"except,omitempty"`

	// How long a click lasts. Default: 30 days.
	PassFor caddy.Duration `json:"pass_for,omitempty"`

	// The path of a Go template that replaces the page, for bans too. It must
	// contain `{{.Form}}`, and is read at load.
	Page string `json:"page,omitempty"`

	// "enforce", the default, or "report": count and log, but show no page.
	Mode string `json:"mode,omitempty"`
}

func (c *Challenge) check() error {
	switch {
	case c.After != nil && (*c.After < 0 || *c.After > challenge.MaxAfter):
		return fmt.Errorf("after must be from 0 to %d", challenge.MaxAfter)
	case c.PassFor < 0:
		return errors.New("a duration cannot be negative")
	}
	for _, pattern := range c.Except {
		if err := checkPattern(pattern); err != nil {
			return fmt.Errorf("except: %w", err)
		}
	}
	return checkMode(c.Mode)
}

// provisionChallenge sets up the page, which bans use too, and the challenge if
// there is one.
func (h *Handler) provisionChallenge() error {
	h.page = page.BuiltIn()
	c := h.Challenge
	if c == nil {
		return nil
	}
	if c.Page != "" {
		path := expand(c.Page)
		file, err := source.OpenFile(path, page.MaxSize, func(text string) (*page.Template, error) { return page.Parse(path, text) })
		if err != nil {
			return fmt.Errorf("challenge: page: %w", err)
		}
		h.page = file.Copy().Value
	}
	except := slices.Clone(c.Except)
	for _, p := range h.site.Additions().Presets {
		except = append(except, p.Except...)
	}
	h.policy.Challenge = &challenge.Guard{
		After: *cmp.Or(c.After, new(challenge.DefaultAfter)), PassFor: cmp.Or(time.Duration(c.PassFor), challenge.DefaultPassFor),
		Except: robots.Parse(robots.Parse("").DisallowEverywhere(except)).Wildcard(), Report: c.Mode == modeReport,
		Keys: h.app.keys, State: h.app.state.challenges, Past: h.site.Past(),
	}
	return nil
}

// serveClick answers a press of the page's button. The site never sees it as a POST.
func (h *Handler) serveClick(w http.ResponseWriter, r *http.Request, click page.Click, next caddyhttp.Handler) error {
	makeUncacheable(w)
	guard, host, now := h.policy.Challenge, enforce.Site(r.Host), time.Now()
	r.Method, r.Body, r.ContentLength, r.TransferEncoding = http.MethodGet, http.NoBody, 0, nil
	for _, name := range []string{"Content-Type", "Content-Length", "Origin", "Expect"} {
		r.Header.Del(name)
	}
	switch {
	case click == page.GetPass:
		http.SetCookie(w, guard.NewPass(host, isSecure(r), now))
	case click == page.TryPass && guard.Pass(r.Header, host, now) == challenge.PassID{}:
		w.WriteHeader(http.StatusForbidden)
		return nil
	case click == page.TryPass:
		// The script's request stands for the page, so that the click is counted.
		r.Header.Set("Sec-Fetch-Dest", "document")
		h.decide(r, true)
		guard.State.KeepReferer(guard.Pass(r.Header, host, now), r.Header.Get(page.RefererHeader))
	default:
		// The browser may keep no cookie, so the answer is the page itself.
		d := h.decide(r, true)
		h.publish(r, d)
		if d == nil || d.Verdict == "" {
			http.SetCookie(w, guard.NewPass(host, isSecure(r), now))
		}
		return h.respond(uncacheable{&caddyhttp.ResponseWriterWrapper{ResponseWriter: w}}, r, d, next)
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// restoreReferer gives the reload that follows a click the Referer of the request
// that was challenged.
func (h *Handler) restoreReferer(r *http.Request) {
	if referer := r.Header["Referer"]; referer == nil || !strings.HasSuffix(referer[0], originalTarget(r)) {
		return
	}
	guard := h.policy.Challenge
	switch referer, ok := guard.State.TakeReferer(guard.Pass(r.Header, enforce.Site(r.Host), time.Now())); {
	case ok && referer == "":
		r.Header.Del("Referer")
	case ok:
		r.Header.Set("Referer", referer)
	}
}

// loadKeys chooses the keys that sign passes.
func (a *App) loadKeys() error {
	const shortSecret = 16
	a.keys = a.state.keys
	if a.Secret == "" {
		return nil
	}
	secret := expand(a.Secret)
	if secret == "" {
		return errors.New("secret is empty once its placeholder is filled in")
	}
	if len(secret) < shortSecret {
		a.log.Warn("the secret is short enough to be guessed", zap.String("fix", "use 32 or more random characters"))
	}
	a.keys = challenge.FixedKeyring(secret)
	return nil
}

// announceCrawls logs the news of crawled lines, and emits an event for each crawl.
// An event holds nothing that a client wrote, since it may reach a command line.
func (a *App) announceCrawls(now time.Time) {
	for _, n := range a.state.challenges.Poll(now) {
		log := a.log.With(zap.String("site", n.Host), zap.String("rule", n.Rule), zap.Int("line", n.Line))
		data := map[string]any{"site": n.Site, "rule": n.Rule, "line": n.Line}
		//exhaustive:enforce
		switch n.Kind {
		case challenge.Began:
			log.Info("a crawl has begun on a Disallow line")
			a.events.Emit(a.ctx, "robots_crawl_begin", data)
		case challenge.Ended:
			log.Info("the crawl of a Disallow line has ended", zap.Uint64("shown", n.Shown), zap.Uint64("clicks", n.Clicks))
			a.events.Emit(a.ctx, "robots_crawl_end", data)
		case challenge.HitsPeople:
			log.Warn("most pages on this line are clicked, so those who see them are people",
				zap.Uint64("shown", n.Shown), zap.Uint64("clicks", n.Clicks), zap.String("fix", n.Advice))
		}
	}
}
