package caddyrobots

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/ownfile"
	"github.com/caddyrobots/caddy-robots/internal/routes"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/verify"
)

// serveRules answers a request for /robots.txt, and notes what a search engine was given.
func (e *enforcer) serveRules(w http.ResponseWriter, r *http.Request, d *enforce.Decision, next caddyhttp.Handler) error {
	routes.SkipLogIfWanted(r)
	rules := e.policy.Rules
	q := site.Query{Host: enforce.Site(r.Host), HTTP: r, Now: time.Now()}
	// Any client can send the header that keeps the lines out, so that must gain a mere claim nothing.
	isMarked := r.Header[routes.LoopHeader] != nil
	isEngine := d.Reader != nil && (!isMarked || d.Identity == verify.Verified)
	note := func(served *snapshot.Rules, hops ...string) {
		if isEngine {
			rules.NoteReading(q, d.Reader, d.Identity == verify.Verified, served, hops)
		}
	}
	if !rules.IsOwn() {
		served := rules.Serve(q, nil)
		note(served)
		writeRules(w, r, served)
		return nil
	}

	// An answer that lacks the added lines must not reach others through a cache.
	keepFromCaches := func() {
		if rules.Serves() {
			makeFinal(w, forbidCaching)
		}
	}
	adds := rules.Serves() && !isMarked
	if routes.IsInternal(r) || !adds && !isEngine && !rules.IsPaused(q) {
		if rules.Serves() {
			keepFromCaches()
			w = newFinalWriter(w, forbidCaching)
		}
		return next.ServeHTTP(w, r)
	}
	reply, err := e.app.routes.Ask(w, r, next, adds, keepFromCaches)
	if reply == nil {
		return err
	}
	q.Now = time.Now()
	own := reply.Answer
	if errors.Is(own.Problem, ownfile.ErrRedirects) {
		note(snapshot.Empty)
	}
	if own.Kind == ownfile.Failed {
		reply.Send(r)
		return nil
	}
	served := rules.Serve(q, own.Rules)
	// A search engine must get the file, so it is not sent where it may be refused.
	if !adds && (!isEngine || !own.Strays) || own.Kind == ownfile.Moved {
		note(own.Rules, own.Hops...)
		reply.Send(r)
		return nil
	}
	note(served)
	if isCacheable := reply.KeepHeader(); !isCacheable {
		makeFinal(w, forbidCaching)
	}
	writeRules(w, r, served)
	return nil
}

func writeRules(w http.ResponseWriter, r *http.Request, rules *snapshot.Rules) {
	w.Header().Set("Content-Type", plainText)
	w.Header().Set("Etag", `"`+rules.Hash+`"`)
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(rules.Text()))
}
