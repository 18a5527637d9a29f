package enforce

import (
	"github.com/caddyrobots/caddy-robots/internal/asset"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/robots"
)

// needsLeeway reports whether refusing such a bot could cost the site its ranking
// or its ads: Google drops a page on a 403, and after two days of 429s.
func needsLeeway(category bots.Category) bool { return category == bots.Search || category == bots.Ads }

func (f *facts) hasLeeway() bool {
	return !f.Strict && needsLeeway(f.category) && f.identity() != verify.Impostor
}

// inGrace reports whether rules that the crawler may still hold allow the target.
func (f *facts) inGrace(target robots.Target) bool {
	if f.Grace == 0 || !f.hasLeeway() || f.identity() != verify.Verified {
		return false
	}
	for _, earlier := range f.Rules.Earlier(f.Site, f.now.Add(-f.Grace)) {
		if f.match(f.groupIn(earlier.File), target).Allowed() {
			return true
		}
	}
	return false
}

// mayBeAnother reports whether this may be another bot that sends the same User-Agent, and
// fetches what the owner's group for it allows. Google News sends Googlebot's.
func (f *facts) mayBeAnother(target robots.Target) bool {
	if f.bot == nil || f.bot.SentFor == "" || f.identity() != verify.Verified || !f.hasLeeway() {
		return false
	}
	return f.found.Owner.ForToken(f.bot.SentFor) != nil && f.rules().ForToken(f.bot.SentFor).Match(target).Allowed()
}

// cannotReadTheLine reports whether a search engine is disallowed only by a name that
// was read as it was meant.
func (f *facts) cannotReadTheLine(target robots.Target) bool {
	written := f.rules().AsWritten()
	return needsLeeway(f.category) && written != f.rules().File && f.match(f.groupIn(written), target).Allowed()
}

// asksForAsset reports whether the request's headers say that it is for part of a page.
func (f *facts) asksForAsset() bool {
	switch f.HTTP.Header.Get("Sec-Fetch-Dest") {
	case "style", "script", "font", "image":
		return true
	}
	return asset.IsType(f.HTTP.Header.Get("Accept")) || !challenge.AsksForHTML(f.HTTP.Header) && f.hasOwnReferer()
}
