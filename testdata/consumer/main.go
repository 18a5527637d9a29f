// Consumer uses the exported API as a program in another module does.
package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/ratelimit"
	"github.com/caddyrobots/caddy-robots/robots"
	"github.com/caddyrobots/caddy-robots/verify"
)

const (
	rules   = "User-agent: *\nDisallow: /private/\n"
	browser = "Mozilla/5.0 (X11; Linux x86_64; rv:144.0) Gecko/20100101 Firefox/144.0"
)

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func show(p *enforce.Policy, userAgent, target string, live *http.Request) {
	d := p.Decide(&enforce.Request{
		Client: bots.Default().Identify(userAgent), Site: "a.test", Method: http.MethodGet, Target: target,
		Peer: verify.Peer{Addr: netip.MustParseAddr("192.0.2.1")}, HTTP: live,
	}, time.Now())
	fmt.Println(d.Status(), d.Identity, d.Reason, d.Cause)
}

func main() {
	history := enforce.NewHistory()
	additions := &enforce.Additions{Catalogue: bots.Default(), Traps: []string{"/trap/"}}
	static, err := enforce.NewText(rules, additions, history.For(":80"))
	check(err)
	static.Poll(zap.NewNop(), time.Now())
	static.Remember(time.Now())
	fmt.Println(static.Status().Rules, static.Announced() == static.Status().Hash)

	// The same site later closes everything, and a verified search engine has grace.
	p := enforce.NewPolicy(enforce.Compile("User-agent: *\nDisallow: /\n"), ratelimit.NewMemory())
	p.History, p.Verifier = history.For(":80"), verify.New(bots.Default(), verify.NewCache(), verify.Env{}, "")
	check(p.Verifier.SetRanges(bots.Default().Lookup("Googlebot"), []string{"192.0.2.0/24"}))
	show(p, "Googlebot/2.1", "/page", nil)

	bans := enforce.NewBans()
	p = enforce.NewPolicy(static, ratelimit.NewMemory())
	p.Traps = enforce.NewTraps(additions.Traps, bans, time.Hour, func(enforce.Ban, string) {})
	p.Advisor.Forgeable()
	show(p, browser, "/trap/", nil)
	fmt.Println(bans.Count(time.Now()))

	hosts := enforce.NewHosts(context.Background())
	p = enforce.NewPolicy(&enforce.Origin{
		Hosts: hosts, Additions: new(enforce.Additions), History: history.For(":81"), Refresh: time.Minute, Log: zap.NewNop(),
		Prepare: func(*http.Request, string) enforce.Fetch {
			return func(context.Context) (int, string, error) { return http.StatusOK, rules, nil }
		},
	}, ratelimit.NewMemory())
	show(p, "GPTBot/1.2", "/private/", httptest.NewRequest(http.MethodGet, "/", nil))
	hosts.Remember(history)
	fmt.Println(hosts.Status()[0].Site, hosts.Status()[0].Source == enforce.SiteSource)

	fmt.Println(robots.Parse("User-agent: Acme\nDisallow: private").Lint(robots.Knowledge{})[0].Code)
}
