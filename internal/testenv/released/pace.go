package released

import (
	"strings"

	"github.com/caddyrobots/caddy-robots/ratelimit"
	"github.com/caddyrobots/caddy-robots/robots"
	"github.com/caddyrobots/caddy-robots/verify"
)

// pace spends a request of the bot's budget, or throttles it.
func (c *inquiry) pace(target robots.Target) {
	var delay robots.Delay
	if c.group != nil {
		delay = c.group.Delay
	}
	if delay.Line == 0 {
		delay.Duration = c.DefaultDelay
	}
	limit := ratelimit.Limit{Delay: min(delay.Duration, c.MaxDelay), Burst: c.Burst, Slack: c.Slack}
	if limit.Delay <= 0 {
		return
	}
	if c.hasLeeway() {
		if c.bot.IgnoresDelay || isAsset(target.Path()) {
			return
		}
		// Bing counts in windows, and a redirect is two requests.
		limit.Burst = max(limit.Burst, 2)
	}

	d := &c.decision
	d.Delay = limit.Delay
	// Requests that waited together for the rules go on in no order, which says
	// nothing of the bot's pace.
	if c.DryRun || c.waited > 0 && c.waited >= limit.Delay-limit.Tolerance() {
		return
	}
	key := ratelimit.Key{Site: c.Site, Bot: d.Bot, Verified: d.Identity == verify.Verified}
	if c.bot == nil {
		key.Bot = strings.ToLower(d.Bot)
	} else if c.bot.Many {
		key.Network = Network(c.Peer.Addr)
	}
	if d.RetryAfter = c.Budgets.Take(key, limit, c.now); d.RetryAfter > 0 {
		d.Verdict, d.Reason, d.Enforced = Throttle, CrawlDelay, !c.Report && !c.ReportDelay
		d.Cause = Cause{"Crawl-delay", delay.Value, delay.Line}
		if delay.Line == 0 {
			d.Cause = Cause{Key: "crawl_delay default", Value: c.DefaultDelay.String()}
		}
	}
}
