package caddyrobots

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"

	"github.com/caddyrobots/caddy-robots/internal/routes"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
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
	if err := h.unmarshal(helper.Dispenser, app, &helper); err != nil {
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
//		preset <app>... {
//			base <path>
//			language <code>...
//		}
//		for <*|category|bot>... {
//			allow <pattern>...
//			disallow <pattern>...
//			crawl_delay <duration>
//			verified
//		}
//		signals
//		zone <name>
//		mode enforce|report|off
//		wildcard_binds <category>...
//		exempt_bots <category|bot>...
//		exempt <@name|path>...  |  exempt { <matchers> }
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
//			exempt <@name|path>...  |  exempt { <matchers> }
//			pass_for <duration>
//			page <file>
//			mode enforce|report
//		}
//		people_first [<n>]
//		contact <text>
//		handle_errors
//	}
func (h *Handler) UnmarshalCaddyfile(d *caddyfile.Dispenser) error { return h.unmarshal(d, nil, nil) }

func (h *Handler) unmarshal(d *caddyfile.Dispenser, app *App, helper *httpcaddyfile.Helper) error {
	d.Next()
	if d.NextArg() {
		if strings.HasPrefix(d.Val(), "@") || d.Val() == "*" {
			return d.Err("robots takes no matcher; to leave some requests alone, put exempt @name in its block")
		}
		if strings.HasPrefix(d.Val(), "/") && strings.ContainsAny(d.Val()[len(d.Val())-1:], "/*") {
			return d.Err("robots takes no matcher; write the path in robots.txt, or leave other requests alone with exempt { … } in its block")
		}
		if slices.Contains([]string{modeEnforce, modeReport, routes.ModeOff}, d.Val()) {
			return d.Errf("robots takes no argument; put \"mode %s\" in its block", d.Val())
		}
		return d.Errf("robots takes no argument; to serve a file, put \"file %s\" in its block", source.Redact(d.Val()))
	}
	// Each line is read and checked by itself, so that a long block takes no longer than its lines.
	line := new(Handler)
	take := func() error {
		err := line.check(app)
		h.add(line)
		*line = Handler{}
		return err
	}
	return parseBlock(d, take, options{
		"file":           fileOption(one(&line.File)),
		"text":           {parse: line.parseText, replaces: "file"},
		"refresh":        positive(&line.Refresh),
		"disallow":       many(&line.Disallow),
		"preset":         {parse: line.parsePreset, repeats: true},
		"for":            {parse: func(d *caddyfile.Dispenser) error { return line.parseFor(d, app) }, repeats: true},
		"signals":        toggle(&line.Signals),
		"zone":           one(&line.Zone),
		"include":        fileOption(many(&line.Include)),
		"mode":           one(&line.Mode),
		"wildcard_binds": many(&line.WildcardBinds),
		"exempt_bots":    many(&line.ExemptBots),
		"exempt":         exemptOption(&line.ExemptRaw, helper),
		"crawl_delay":    {parse: line.parseCrawlDelay},
		"strict":         toggle(&line.Strict),
		"grace":          {parse: line.parseGrace},
		"impostors":      one(&line.Impostors),
		"unmask":         many(&line.Unmask),
		"trap":           many(&line.Traps),
		"ban_for":        positive(&line.BanFor),
		"challenge":      {parse: func(d *caddyfile.Dispenser) error { return line.parseChallenge(d, helper) }},
		"people_first":   {parse: line.parsePeopleFirst},
		"contact":        {parse: line.parseContact},
		"handle_errors":  toggle(&line.HandleErrors),
	})
}

func (h *Handler) parseText(d *caddyfile.Dispenser) error {
	h.Text = new(string)
	if !d.AllArgs(h.Text) {
		return d.Err("text takes one argument: write the robots.txt as a heredoc, or in quotes")
	}
	_, err := site.Compile(*h.Text)
	return errorAt(d.Token(), err)
}

func (h *Handler) parseContact(d *caddyfile.Dispenser) error {
	if h.Contact = strings.Join(d.RemainingArgs(), " "); h.Contact == "" {
		return d.Err("contact needs a text")
	}
	return nil
}

func (h *Handler) parsePeopleFirst(d *caddyfile.Dispenser) (err error) {
	h.PeopleFirst = new(PeopleFirst)
	if args := d.RemainingArgs(); len(args) > 0 {
		if h.PeopleFirst.Slots, err = strconv.Atoi(args[0]); err != nil || len(args) > 1 || h.PeopleFirst.Slots < 1 {
			return d.WrapErr(errSlots)
		}
	}
	return nil
}

func (h *Handler) parseGrace(d *caddyfile.Dispenser) (err error) {
	h.Grace = new(caddy.Duration)
	*h.Grace, err = parseDuration(d)
	return err
}

func (h *Handler) parseCrawlDelay(d *caddyfile.Dispenser) error {
	if args := d.RemainingArgs(); len(args) > 1 {
		last := len(args) - 1
		return d.Errf("crawl_delay takes a block; to slow some bots, write on three lines: for %s { crawl_delay %s }", strings.Join(args[:last], " "), args[last])
	} else if len(args) == 1 {
		return d.Errf("crawl_delay takes a block; for a delay that robots.txt does not give, put \"default %s\" in it, or write on three lines: for * { crawl_delay %[1]s }", args[0])
	}
	delay := new(CrawlDelay)
	h.CrawlDelay = delay
	return parseBlock(d, func() error { return h.check(nil) }, options{
		"burst":   atLeast(1, func(n int) { delay.Burst = n }),
		"default": positive(&delay.Default),
		"max":     positive(&delay.Max),
		"mode":    one(&delay.Mode),
	})
}

func (h *Handler) parseFor(d *caddyfile.Dispenser, app *App) error {
	token := d.Token()
	f := &For{Bots: d.RemainingArgs()}
	h.For = append(h.For, f)
	if err := h.check(app); err != nil {
		return errorAt(token, err)
	}
	line := &For{Bots: f.Bots}
	take := func() error {
		err := line.check()
		f.Allow, f.Disallow, line.Allow, line.Disallow = append(f.Allow, line.Allow...), append(f.Disallow, line.Disallow...), nil, nil
		return err
	}
	err := parseBlock(d, take, options{
		"allow":       many(&line.Allow),
		"disallow":    many(&line.Disallow),
		"crawl_delay": positive(&f.CrawlDelay),
		"verified":    toggle(&f.Verified),
	})
	if err == nil && len(f.Allow)+len(f.Disallow) == 0 && f.CrawlDelay == 0 {
		return errorAt(token, errors.New("for needs a block with allow, disallow or crawl_delay"))
	}
	return err
}

func (h *Handler) parseChallenge(d *caddyfile.Dispenser, helper *httpcaddyfile.Helper) error {
	if d.NextArg() {
		return d.Err("challenge takes no argument; its options, such as after and mode, go in a block")
	}
	h.Challenge = new(Challenge)
	c := new(Challenge) // one line
	take := func() error {
		err := c.check()
		h.Challenge.add(c)
		*c = Challenge{}
		return err
	}
	return parseBlock(d, take, options{
		"after":    atLeast(0, func(n int) { c.After = &n }),
		"except":   many(&c.Except),
		"exempt":   exemptOption(&c.ExemptRaw, helper),
		"pass_for": positive(&c.PassFor),
		"page":     fileOption(one(&c.Page)),
		"mode":     one(&c.Mode),
	})
}

var _ caddyfile.Unmarshaler = (*Handler)(nil)
