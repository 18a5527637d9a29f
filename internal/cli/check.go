package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/routes"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
)

type checker struct {
	cmd     *cobra.Command
	server  server
	robots  string
	headers []string
	check   report.Check
}

func checkCommand() *cobra.Command {
	c := new(checker)
	c.cmd = newCommand("check [--robots FILE|URL] (--user-agent UA | --agent TOKEN) [--header 'NAME: VALUE']... TARGET...",
		"Says whether a bot may fetch a path, and which line decides",
		`With --robots, a target is a path or a URL, and options have their defaults.
Without it, a target is a URL, and the running server decides. No budget is spent.

Exits with 1 if any target is refused.`, c.run)
	flags := c.cmd.Flags()
	flags.StringVar(&c.robots, "robots", "", "The robots.txt to judge by")
	flags.StringVar(&c.check.UserAgent, "user-agent", "", "The client's whole User-Agent")
	flags.StringVar(&c.check.Agent, "agent", "", "The client's robots.txt token, such as GPTBot")
	flags.StringVar(&c.check.Method, "method", http.MethodGet, "The request's method")
	flags.StringVar(&c.check.IP, "ip", "", "The client's address, for the running server to verify")
	flags.StringArrayVarP(&c.headers, "header", "H", nil, "A header of the request, as 'Name: value'; it may repeat")
	c.server.addFlags(c.cmd)
	return c.cmd
}

func (c *checker) run(ctx context.Context, out *output, targets []string) error {
	c.check.Headers = make(http.Header)
	for _, field := range c.headers {
		name, value, ok := strings.Cut(field, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) {
			return errors.New("write each --header as 'Name: value'") // the value may be a secret
		}
		c.check.Headers.Add(name, strings.TrimSpace(value))
	}
	inFlag, inHeader := c.cmd.Flags().Changed("user-agent"), c.check.Headers["User-Agent"] != nil
	switch {
	case (inFlag || inHeader) == c.cmd.Flags().Changed("agent"):
		return errors.New("give either --user-agent or --agent")
	case inFlag && inHeader:
		return errors.New("give the User-Agent either with --user-agent or as a --header")
	case c.robots == "" && c.check.IP == "" && routes.NamesAClient(c.check.Headers):
		return errors.New("a forwarding header counts only if a trusted proxy sent it, so give that proxy's address with --ip")
	case len(targets) == 0:
		return errors.New("give at least one path or URL to check")
	case c.robots != "" && c.check.IP != "":
		return errors.New("--ip is for the running server; with --robots no claim is verified")
	}
	c.check.Method = strings.ToUpper(c.check.Method)
	decide, err := c.decider(ctx)
	if err != nil {
		return err
	}
	var results []report.Result
	var found error
	for _, target := range targets {
		c.check.URL, _, _ = strings.Cut(target, "#") // no client sends a fragment
		result, err := decide(c.check)
		if err != nil {
			return err
		}
		if results = append(results, result); result.Verdict != enforce.Allow {
			found = errFound
		}
	}
	if !printJSON(out, results) {
		for _, r := range results {
			out.line("%s: %s: %s", r.Target, r.Verdict, describe(r))
			if r.Reason == enforce.NotVerified && c.check.IP == "" {
				out.line("To have the claim verified, give the client's address with --ip.")
			}
			if r.SkippedAuth {
				out.line("A real request goes through forward_auth first, which was not asked. An exemption that reads its headers may let that request in.")
			}
		}
	}
	return found
}

func (c *checker) decider(ctx context.Context) (func(report.Check) (report.Result, error), error) {
	if c.robots == "" {
		return func(check report.Check) (report.Result, error) {
			if !source.IsURL(check.URL) {
				return report.Result{}, fmt.Errorf("%q is not a URL; to check a path, give --robots", source.Redact(check.URL))
			}
			body, _ := json.Marshal(check) // it has only strings
			return ask[report.Result](&c.server, http.MethodPost, "/robots/check", bytes.NewReader(body))
		}, nil
	}
	rules, err := readRules(ctx, c.robots)
	policy := enforce.NewPolicy(site.Alone(rules, nil), nil)
	return func(check report.Check) (report.Result, error) {
		if !strings.HasPrefix(check.URL, "/") && !source.IsURL(check.URL) {
			return report.Result{}, fmt.Errorf("%q is neither a path that starts with / nor a URL", source.Redact(check.URL))
		}
		client := check.Client(bots.Default())
		request := enforce.NewRequest(&http.Request{Method: check.Method, RequestURI: check.URL, Header: check.Header(client)}, client)
		request.DryRun = true
		return report.NewResult(check.URL, policy.Decide(&request, time.Now())), nil
	}, err
}

// explanations are for the reasons that no line explains by itself.
var explanations = map[enforce.Reason]string{
	report.NotABot:        "not a known bot, so no rule binds it",
	report.Off:            "the mode is off here",
	enforce.NotServed:     "a search engine cannot read this line at /robots.txt",
	enforce.RobotsTxt:     "robots.txt is always open",
	enforce.OpenPath:      "this path is always open",
	enforce.Exempt:        "the config exempts it",
	enforce.NoRules:       "the site's robots.txt cannot be fetched",
	enforce.NotBound:      "no group binds it",
	enforce.Allowed:       "no rule matches",
	enforce.WorkCap:       "matching took too much work",
	enforce.TargetTooLong: "the target is over 16 KiB",
	enforce.NotCrawled:    "a browser is asked to click only while this line is crawled, which it is not",
	enforce.HasPass:       "the browser has a pass",
	enforce.NotVerified:   "the claim was not verified, and the line that opens this is only for one that is",
	enforce.NoPass:        "a browser without a pass is asked to click",
	enforce.Crawling:      "this program has crawled from this address",
}

func describe(r report.Result) string {
	var parts []string
	if r.Bot != "" {
		parts = append(parts, fmt.Sprintf("%s (%s)", r.Bot, r.Category))
	}
	if r.Group != "" {
		parts = append(parts, "group "+r.Group)
	}
	switch {
	case r.Line != 0:
		parts = append(parts, fmt.Sprintf("line %d: %s", r.Line, r.Rule))
	case r.Rule != "":
		parts = append(parts, r.Rule)
	default:
		parts = append(parts, explanations[r.Reason])
	}
	switch r.Reason {
	case enforce.Grace, enforce.Trap, enforce.Banned:
		parts = append(parts, string(r.Reason))
	case enforce.NotCrawled, enforce.HasPass, enforce.NotVerified, enforce.NoPass, enforce.Crawling, enforce.NotServed:
		parts = append(parts, explanations[r.Reason])
	}
	if r.CrawlDelay > 0 {
		parts = append(parts, fmt.Sprintf("one request in %g s", r.CrawlDelay))
	}
	if r.Verdict != enforce.Allow && !r.Enforced {
		parts = append(parts, "reported only")
	}
	return strings.Join(parts, ", ")
}
