package caddyrobots

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/internal/problem"
)

var (
	errNoMatcher        = errors.New("exempt needs a matcher; without one it would exempt everyone")
	errNamedAmongOthers = errors.New("a named matcher cannot stand among other matchers; give it an exempt line of its own")
)

// exemptOption reads named matchers, of which any may match, or else matchers that must all match. helper
// knows the names, and is nil outside a site block.
func exemptOption(sets *caddyhttp.RawMatcherSets, helper *httpcaddyfile.Helper) option {
	return option{repeats: true, parse: func(d *caddyfile.Dispenser) error {
		token, segment := d.Token(), d.NextSegment()
		parsed, err := parseExemption(segment, helper)
		if err != nil && strings.Contains(err.Error(), ", at "+token.File) {
			return err
		}
		*sets = append(*sets, parsed...)
		if slices.ContainsFunc(parsed, func(set caddy.ModuleMap) bool { return len(set) == 0 }) {
			err = errNoMatcher
		}
		return errorAt(token, err)
	}}
}

func parseExemption(segment caddyfile.Segment, helper *httpcaddyfile.Helper) (caddyhttp.RawMatcherSets, error) {
	if len(segment) > 1 && isMatcherToken(segment[1]) {
		return lookUpMatchers(segment[1:], helper)
	}
	// Caddy would take a name after "path /a" for one more path.
	for _, token := range segment {
		if _, err := lookUpMatchers([]caddyfile.Token{token}, helper); err == nil && token.Text[0] == '@' {
			return nil, errNamedAmongOthers
		}
	}
	d := caddyfile.NewDispenser(segment)
	d.Next()
	set, err := caddyhttp.ParseCaddyfileNestedMatcherSet(d)
	if err == nil {
		return caddyhttp.RawMatcherSets{set}, nil
	}
	switch unknown := unknownMatcher.FindStringSubmatch(err.Error()); {
	case unknown == nil:
		return nil, err
	case unknown[1][0] == '@':
		return nil, errNamedAmongOthers
	default:
		return nil, fmt.Errorf("%q is no kind of matcher; exempt takes a named matcher with its @, a path that starts with /, or a matcher such as: path *.css", unknown[1])
	}
}

var unknownMatcher = regexp.MustCompile(`not registered: http\.matchers\.([^,]+)`)

func isMatcherToken(token caddyfile.Token) bool {
	isPath := strings.HasPrefix(token.Text, "/") && (!token.Quoted() || !strings.HasPrefix(token.Text, "//")) // or it begins an expression's comment
	return isPath || !token.Quoted() && strings.HasPrefix(token.Text, "@")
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
	copied := new(Handler) // LoadModule needs a field with Caddy's tag, and empties it
	for _, set := range raw {
		set = maps.Clone(set)
		for name, matcher := range set {
			set[name] = comparedSecret.ReplaceAllFunc(matcher, a.disarmIfEmpty)
		}
		copied.ExemptRaw = append(copied.ExemptRaw, set)
	}
	loaded, err := ctx.LoadModule(copied, "ExemptRaw")
	if err == nil {
		err = sets.FromInterface(loaded)
	}
	return sets, err
}

const secretPattern = `\{(?:env|file)\.[^{}"]+\}`

var (
	secretPlaceholder = regexp.MustCompile(secretPattern)
	// comparedSecret finds in a matcher's JSON a secret that is a whole value, or that an expression compares with another placeholder.
	comparedSecret = regexp.MustCompile(`"` + secretPattern + `"[,\]]|\} *== *` + secretPattern + `|` + secretPattern + ` *== *\{`)
)

// disarmIfEmpty keeps a secret that is not set from matching whoever sends none. It puts in its place a value that no client knows.
func (a *App) disarmIfEmpty(text []byte) []byte {
	name := secretPlaceholder.Find(text)
	if expand(string(name)) != "" {
		return text
	}
	a.warnOf(problem.Problem{
		Kind: problem.DeadExemption, Subject: string(name), Fix: "set it in Caddy's environment, and restart Caddy",
		Problem: fmt.Sprintf("a matcher in exempt has the value %s, which is empty, so no request matches it", name),
	})
	return bytes.Replace(text, name, []byte("{http.request.uuid}"), 1)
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
