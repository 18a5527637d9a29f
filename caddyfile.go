package caddyrobots

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

func init() {
	// RegisterHandlerDirective would take "robots /etc/robots.txt" for a path
	// matcher, and silently guard that one URL.
	httpcaddyfile.RegisterDirective(appName, parseDirective)
	httpcaddyfile.RegisterDirectiveOrder(appName, httpcaddyfile.Before, "redir")
	httpcaddyfile.RegisterGlobalOption(appName, parseGlobalOption)
}

func parseDirective(helper httpcaddyfile.Helper) ([]httpcaddyfile.ConfigValue, error) {
	app, err := globalApp(helper)
	if err != nil {
		return nil, err
	}
	h := new(Handler)
	if err := h.unmarshal(helper.Dispenser, app); err != nil {
		return nil, err
	}
	return helper.NewRoute(nil, h), nil
}

// globalApp returns the global block, which may add bots whose names a directive
// then uses. Each such bot costs a new catalogue, so all sites share the result.
func globalApp(helper httpcaddyfile.Helper) (*App, error) {
	if app, ok := helper.State[appName].(*App); ok {
		return app, nil
	}
	app := new(App)
	if global, ok := helper.Option(appName).(httpcaddyfile.App); ok {
		if err := json.Unmarshal(global.Value, app); err != nil {
			return nil, err
		}
	}
	if err := app.loadCatalogue(); err != nil {
		return nil, err
	}
	helper.State[appName] = app
	return app, nil
}

// UnmarshalCaddyfile sets up the handler from Caddyfile tokens. Syntax:
//
//	robots {
//		file <path>  |  text <robots.txt>
//		refresh <duration>
//		disallow <category|bot>...
//		include <path|url>
//		preset <app>...
//		for <*|category|bot>... {
//			allow <pattern>...
//			disallow <pattern>...
//			crawl_delay <duration>
//		}
//		signals
//		zone <name>
//		mode enforce|report
//		wildcard_binds <category>...
//		exempt_bots <category|bot>...
//		exempt { <matchers> }
//		crawl_delay {
//			burst <n>
//			default <duration>
//			max <duration>
//			mode enforce|report
//		}
//		strict
//		grace <duration>
//		impostors block
//		unmask <category|bot>...
//		trap <path>...
//		ban_for <duration>
//		challenge {
//			after <n>
//			except <pattern>...
//			pass_for <duration>
//			page <file>
//			mode enforce|report
//		}
//		contact <text>
//		handle_errors
//	}
func (h *Handler) UnmarshalCaddyfile(d *caddyfile.Dispenser) error { return h.unmarshal(d, nil) }

func (h *Handler) unmarshal(d *caddyfile.Dispenser, app *App) error {
	d.Next()
	if d.NextArg() {
		if strings.HasPrefix(d.Val(), "@") || d.Val() == "*" {
			return d.Err("robots takes no matcher; to leave requests alone, put exempt { … } in its block")
		}
		return d.Errf("robots takes no argument; to serve a file, put \"file %s\" in its block", d.Val())
	}
	check := func() error { return h.check(app) }
	return parseBlock(d, check, options{
		"file":           one(&h.File),
		"text":           {parse: h.parseText},
		"refresh":        positive(&h.Refresh),
		"disallow":       many(&h.Disallow),
		"preset":         many(&h.Presets),
		"for":            {parse: func(d *caddyfile.Dispenser) error { return h.parseFor(d, check) }, repeats: true},
		"signals":        toggle(&h.Signals),
		"zone":           one(&h.Zone),
		"include":        many(&h.Include),
		"mode":           one(&h.Mode),
		"wildcard_binds": many(&h.WildcardBinds),
		"exempt_bots":    many(&h.ExemptBots),
		"exempt":         {parse: h.parseExempt, repeats: true},
		"crawl_delay":    {parse: func(d *caddyfile.Dispenser) error { return h.parseCrawlDelay(d, check) }},
		"strict":         toggle(&h.Strict),
		"grace":          {parse: h.parseGrace},
		"impostors":      one(&h.Impostors),
		"unmask":         many(&h.Unmask),
		"trap":           many(&h.Traps),
		"ban_for":        positive(&h.BanFor),
		"challenge":      {parse: func(d *caddyfile.Dispenser) error { return h.parseChallenge(d, check) }},
		"contact":        {parse: h.parseContact},
		"handle_errors":  toggle(&h.HandleErrors),
	})
}

func (h *Handler) parseText(d *caddyfile.Dispenser) error {
	h.Text = new(string)
	if !d.AllArgs(h.Text) {
		return d.Err("text takes one argument: write the robots.txt as a heredoc, or in quotes")
	}
	return nil
}

func (h *Handler) parseContact(d *caddyfile.Dispenser) error {
	if h.Contact = strings.Join(d.RemainingArgs(), " "); h.Contact == "" {
		return d.Err("contact needs a text")
	}
	return nil
}

func (h *Handler) parseGrace(d *caddyfile.Dispenser) (err error) {
	h.Grace = new(caddy.Duration)
	*h.Grace, err = parseDuration(d)
	return err
}

func (h *Handler) parseExempt(d *caddyfile.Dispenser) error {
	token := d.Token()
	matchers, err := caddyhttp.ParseCaddyfileNestedMatcherSet(d)
	if err == nil && len(matchers) == 0 {
		err = errors.New("exempt needs a matcher; without one it would exempt everyone")
	}
	if err != nil {
		return errorAt(token, err)
	}
	h.ExemptRaw = append(h.ExemptRaw, matchers)
	return nil
}

func (h *Handler) parseCrawlDelay(d *caddyfile.Dispenser, check func() error) error {
	if args := d.RemainingArgs(); len(args) > 1 {
		last := len(args) - 1
		return d.Errf("crawl_delay takes a block; to slow some bots, write: for %s { crawl_delay %s }", strings.Join(args[:last], " "), args[last])
	} else if len(args) == 1 {
		return d.Errf("crawl_delay takes a block; for a delay that robots.txt does not give, put \"default %s\" in it, or write: for * { crawl_delay %[1]s }", args[0])
	}
	delay := new(CrawlDelay)
	h.CrawlDelay = delay
	return parseBlock(d, check, options{
		"burst":   atLeast(1, func(n int) { delay.Burst = n }),
		"default": positive(&delay.Default),
		"max":     positive(&delay.Max),
		"mode":    one(&delay.Mode),
	})
}

func (h *Handler) parseFor(d *caddyfile.Dispenser, check func() error) error {
	token := d.Token()
	f := &For{Bots: d.RemainingArgs()}
	h.For = append(h.For, f)
	if err := check(); err != nil {
		return errorAt(token, err)
	}
	err := parseBlock(d, check, options{
		"allow":       many(&f.Allow),
		"disallow":    many(&f.Disallow),
		"crawl_delay": positive(&f.CrawlDelay),
	})
	if err == nil && len(f.Allow)+len(f.Disallow) == 0 && f.CrawlDelay == 0 {
		return errorAt(token, errors.New("for needs a block with allow, disallow or crawl_delay"))
	}
	return err
}

func (h *Handler) parseChallenge(d *caddyfile.Dispenser, check func() error) error {
	if d.NextArg() {
		return d.Err("challenge takes no argument; its options, such as after and mode, go in a block")
	}
	c := new(Challenge)
	h.Challenge = c
	return parseBlock(d, check, options{
		"after":    atLeast(0, func(n int) { c.After = &n }),
		"except":   many(&c.Except),
		"pass_for": positive(&c.PassFor),
		"page":     one(&c.Page),
		"mode":     one(&c.Mode),
	})
}

// Interface guards.
var (
	_ caddyfile.Unmarshaler = (*Handler)(nil)
	_ caddyfile.Unmarshaler = (*App)(nil)
)
