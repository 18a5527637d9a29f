package enforce

import (
	"hash/maphash"
	"net/url"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/caddyrobots/caddy-robots/internal/asset"
	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/ratelimit"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A pace is the delay that a request is held to. The zero value is none.
type pace struct {
	delay  robots.Delay
	limit  ratelimit.Limit
	spends bool
	url    uint64 // see urlOf
}

// delay returns the bot's Crawl-delay, which has no line if it is the default. For a search engine
// it is the shortest in the files that it may be going by.
func (f *facts) delay() robots.Delay {
	delay := f.delayIn(f.rules().File)
	if delay.Duration == 0 || !f.category.Ranks() {
		return delay
	}
	files := []*robots.File{f.rules().AsWritten()}
	if f.hasLeeway() && !f.bot.IgnoresDelay {
		for _, rules := range append(f.lastRead(), f.public(site.Never)) {
			files = append(files, rules.Readable())
		}
	}
	for _, file := range files {
		if other := f.delayIn(file); other.Duration < delay.Duration {
			delay = other
		}
	}
	return delay
}

func (f *facts) delayIn(file *robots.File) robots.Delay {
	if g := f.groupIn(file); g != nil && g.Delay.Line != 0 {
		return g.Delay
	}
	return robots.Delay{Duration: f.DefaultDelay}
}

// paced adds the bot's delay to a ruling that allows its request.
func (f *facts) paced(r ruling, target robots.Target) ruling {
	if r.verdict != Allow {
		return r
	}
	delay := f.delay()
	if longer := f.unverifiedDelay(); longer.Duration > delay.Duration {
		delay, r.isUnverified = longer, true
	}
	limit := ratelimit.Limit{Delay: min(delay.Duration, f.MaxDelay), Burst: f.Burst, Slack: f.Slack}
	if limit.Delay <= 0 {
		return r
	}
	if f.signed && f.Client.Browser && (challenge.Classify(f.HTTP.Header, f.Secure) == challenge.NoPage || asset.IsPath(target.Path())) {
		return r // a page that it may have must render
	}
	if f.hasLeeway() {
		if f.bot.MaxDelay > 0 {
			limit.Delay = min(limit.Delay, time.Duration(f.bot.MaxDelay)*time.Second)
		}
		if f.bot.IgnoresDelay || asset.IsPath(target.Path()) || f.asksForAsset() {
			return r
		}
		r.watch.asset = maphash.String(assetSeed, f.Site) ^ maphash.Bytes(assetSeed, target.Path()) | 1
		if isAsset, _ := f.assets.Get(r.watch.asset); isAsset {
			return r
		}
		// Bing counts in windows, so two of its requests may come together.
		limit.Burst = max(limit.Burst, 2)
	}
	limit.Awaited = f.category == bots.AIAssistant
	// Requests that waited together for the rules go on in no order, which says
	// nothing of the bot's pace.
	waited := f.found.Waited
	r.pace = pace{delay, limit, waited == 0 || waited < limit.Delay-limit.Tolerance(), urlOf(f.Site, target)}
	return r
}

// spend takes a request from the bot's budget, and throttles it if there is none.
func (f *facts) spend(r *ruling) {
	key := ratelimit.Key{Site: f.scope(), Bot: f.name, Verified: f.verified == verify.Verified}
	if f.hasLeeway() {
		key.Site = f.Site // it obeys each host's delay, and knows of no zone
	}
	if f.bot == nil {
		key.Bot = strings.ToLower(withoutVersion(f.name))
	} else if f.bot.Many || f.category.Ranks() && f.verified == verify.Unknown {
		key.Network = bans.Network(f.peer().Claimed())
		// A client may write another's address first, and a proxy then adds the true one.
		if others := f.peer().Others; others != nil && others[len(others)-1] != f.peer().Claimed() {
			key.Bot += " via " + bans.Network(others[len(others)-1]).String()
		}
	}
	var hop int
	if r.retryAfter, hop = f.Budgets.Admit(key, r.pace.url, r.pace.limit, f.now); r.retryAfter == 0 {
		if hop < maxHops {
			r.watch.budget, r.watch.nextHop = key, hop+1
		}
		return
	}
	delay := r.pace.delay
	if f.hasLeeway() && !r.isUnverified && f.mayHaveRead(func(file *snapshot.Rules) bool { return f.delayIn(file.Readable()).Duration < delay.Duration }) {
		r.retryAfter = 0
		return
	}
	r.watch = watch{}
	r.verdict, r.reason, r.cause = Throttle, CrawlDelay, f.asServed(Cause{"Crawl-delay", delay.Value, delay.Line})
	if delay.Line == 0 {
		r.cause = Cause{Key: "crawl_delay default", Value: f.DefaultDelay.String()}
	} else if r.isUnverified && !f.rules().Has(delay.Line, delay.Value) {
		r.cause.Line = 0
	}
	if r.isUnverified {
		r.reason = NotVerified
	}
}

// maxHops is how many redirects in a row count as the request that led to them.
const maxHops = 3

// urlOf returns a hash of a URL, without its scheme and port, that all instances agree on.
func urlOf(site string, target robots.Target) uint64 {
	return xxhash.Sum64String(site) ^ xxhash.Sum64(target.Resolved())
}

// Redirected tells the policy that the request of a decision that watches is being answered with a
// redirect from one URL to another. The bot may then follow it at once.
func (p *Policy) Redirected(d *Decision, site, target, location string, now time.Time) {
	from, err := url.Parse("//" + site + robots.OriginForm(target))
	if err != nil || d.watch.nextHop == 0 {
		return
	}
	if to, err := from.Parse(location); err == nil {
		p.Budgets.Redirect(d.watch.budget, urlOf(Site(to.Host), robots.NewTarget(to.RequestURI(), nil)), d.watch.nextHop, now)
	}
}
