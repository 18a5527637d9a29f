package released

import (
	"bytes"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/robots"
	"github.com/caddyrobots/caddy-robots/verify"
)

// needsLeeway reports whether refusing such a bot could cost the site its ranking
// or its ads: Google drops a page on a 403, and after two days of 429s.
func needsLeeway(category bots.Category) bool { return category == bots.Search || category == bots.Ads }

func (c *inquiry) hasLeeway() bool {
	return !c.Strict && needsLeeway(c.decision.Category) && c.decision.Identity != verify.Impostor
}

// inGrace reports whether rules that the crawler may still hold allow the target.
func (c *inquiry) inGrace(target robots.Target) bool {
	if !c.hasLeeway() || c.decision.Identity != verify.Verified {
		return false
	}
	for _, earlier := range c.History.since(c.Site, c.now.Add(-c.Grace)) {
		if c.groupIn(earlier.File).Match(target).Allowed() {
			return true
		}
	}
	return false
}

// mayBeNews reports whether this may be Google News fetching what its own group
// allows. It sends the plain Googlebot's User-Agent.
func (c *inquiry) mayBeNews(target robots.Target) bool {
	if c.decision.Bot != "Googlebot" || c.decision.Identity != verify.Verified || !c.hasLeeway() {
		return false
	}
	news := c.snapshot.ForToken("Googlebot-News")
	return news != nil && news.Match(target).Allowed()
}

// isAsset reports whether path is that of a style, script, font or image, which
// a search engine fetches in a burst to render a page.
func isAsset(path []byte) bool {
	var buf [5]byte
	extension := path[bytes.LastIndexByte(path, '.')+1:]
	if len(extension) > len(buf) {
		return false
	}
	for i, c := range extension {
		buf[i] = c | 0x20
	}
	switch string(buf[:len(extension)]) {
	case "css", "js", "mjs", "woff", "woff2", "ttf", "otf", "eot",
		"png", "apng", "jpg", "jpeg", "gif", "webp", "avif", "jxl", "svg", "ico", "bmp":
		return true
	}
	return false
}
