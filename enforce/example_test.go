package enforce_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/ratelimit"
)

func ExamplePolicy_Decide() {
	rules := site.Alone(snapshot.Compile("User-agent: *\nDisallow: /private/\nCrawl-delay: 10\n"), nil)
	policy, now := enforce.NewPolicy(rules, ratelimit.NewMemory()), time.Now()
	client := bots.Default().Identify("GPTBot/1.2")
	for _, target := range []string{"/private/a", "/a", "/b"} {
		request := enforce.NewRequest(httptest.NewRequest(http.MethodGet, target, nil), client)
		d := policy.Decide(&request, now)
		fmt.Println(d.Status(), d.Reason, d.Cause.Line)
	}
	// Output:
	// 403 disallowed 2
	// 200 allowed 0
	// 429 crawl_delay 3
}
