package caddyrobots

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
)

var errNoMatcher = errors.New("exempt needs a matcher; without one it would exempt everyone")

// exemptOption reads named matchers, of which any may match, or else matchers that must all match. helper
// knows the names, and is nil outside a site block.
func exemptOption(sets *caddyhttp.RawMatcherSets, helper *httpcaddyfile.Helper) option {
	return option{repeats: true, parse: func(d *caddyfile.Dispenser) error {
		token, segment := d.Token(), d.NextSegment()
		var parsed caddyhttp.RawMatcherSets
		var err error
		if len(segment) > 1 && isMatcherToken(segment[1]) {
			parsed, err = lookUpMatchers(segment[1:], helper)
		} else {
			d := caddyfile.NewDispenser(segment)
			d.Next()
			parsed = make(caddyhttp.RawMatcherSets, 1)
			parsed[0], err = caddyhttp.ParseCaddyfileNestedMatcherSet(d)
		}
		if err != nil && strings.Contains(err.Error(), "http.matchers.@") {
			err = errors.New("a named matcher cannot stand among other matchers; give it an exempt line of its own")
		}
		if err == nil && slices.ContainsFunc(parsed, func(set caddy.ModuleMap) bool { return len(set) == 0 }) {
			err = errNoMatcher
		}
		*sets = append(*sets, parsed...)
		return errorAt(token, err)
	}}
}

func isMatcherToken(token caddyfile.Token) bool {
	return !token.Quoted() && (strings.HasPrefix(token.Text, "@") || strings.HasPrefix(token.Text, "/"))
}

func lookUpMatchers(tokens []caddyfile.Token, helper *httpcaddyfile.Helper) (sets caddyhttp.RawMatcherSets, _ error) {
	for _, token := range tokens {
		if !isMatcherToken(token) || helper == nil {
			return nil, errors.New("after a named matcher or a path, exempt takes only more of those; give other matchers an exempt line of their own")
		}
		set, _, err := helper.WithDispenser(caddyfile.NewDispenser([]caddyfile.Token{token})).MatcherToken()
		if err != nil {
			return nil, fmt.Errorf("%w; define it in the site block, outside the robots block", err)
		}
		sets = append(sets, set)
	}
	return sets, nil
}

func (h *Handler) loadExemptions(ctx caddy.Context) (err error) {
	if h.exempt, err = h.app.loadMatchers(ctx, h.ExemptRaw); err != nil {
		return fmt.Errorf("exempt: %w", err)
	}
	if c := h.Challenge; c != nil {
		if c.exempt, err = h.app.loadMatchers(ctx, c.ExemptRaw); err != nil {
			return fmt.Errorf("challenge: exempt: %w", err)
		}
	}
	return nil
}

func (a *App) loadMatchers(ctx caddy.Context, raw caddyhttp.RawMatcherSets) (sets caddyhttp.MatcherSets, _ error) {
	if len(raw) == 0 {
		return nil, nil
	}
	loaded, err := ctx.LoadModule(&Handler{ExemptRaw: raw}, "ExemptRaw")
	if err == nil {
		err = sets.FromInterface(loaded)
	}
	for _, matcher := range slices.Concat(sets...) {
		if header, ok := matcher.(*caddyhttp.MatchHeader); ok {
			a.disarmEmptySecrets(*header)
		}
	}
	return sets, err
}

// disarmEmptySecrets keeps a header matcher whose secret is not set from matching whoever sends that header empty.
func (a *App) disarmEmptySecrets(matcher caddyhttp.MatchHeader) {
	for name, values := range matcher {
		for i, value := range values {
			if value != "" && expand(value) == "" {
				a.log.Warn("the value of a header matcher in exempt is empty once its placeholder is filled in, so it exempts nobody",
					zap.String("header", name), zap.String("value", value), zap.String("fix", "set that variable in Caddy's environment"))
				values[i] = "\n" // which no header can hold
			}
		}
	}
}

// matchAny returns what reports whether a request matches one of some sets, or nil if there are none.
func (a *App) matchAny(sets caddyhttp.MatcherSets) func(*http.Request) bool {
	if len(sets) == 0 {
		return nil
	}
	return func(r *http.Request) bool {
		match, err := sets.AnyMatchWithError(r)
		if err != nil {
			a.warnOfMatcher(err)
		}
		return match || err != nil // when unsure, let it through
	}
}
