package enforce

import (
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/asset"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
)

// A watch is what is to be learnt from a response. The zero value is nothing.
type watch struct {
	program challenge.Program // is counted if the answer is a page
	asset   uint64            // the path, which is free in future if the answer is an asset
}

// Watches reports whether [Policy.Served] should be told of the response.
func (d *Decision) Watches() bool { return d.watch != watch{} }

// Served tells the policy that the request of a decision that watches has had a
// successful response.
func (p *Policy) Served(d *Decision, target, contentType string, now time.Time) {
	contentType = strings.ToLower(contentType)
	if d.watch.asset != 0 {
		p.Rules.Assets.Note(d.watch.asset, asset.IsType(contentType))
	} else if strings.HasPrefix(contentType, "text/html") {
		p.Challenge.Served(d.watch.program, target, now)
	}
}
