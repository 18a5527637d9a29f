package caddyrobots

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/redis"
	"github.com/caddyrobots/caddy-robots/internal/routes"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/suggest"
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
//		preset <app>... {
//			base <path>
//			language <code>...
//		}
//		for <*|category|bot>... {
//			allow <pattern>...
//			disallow <pattern>...
//			crawl_delay <duration>
//		}
//		signals
//		zone <name>
//		mode enforce|report|off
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
//		people_first [<n>]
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
		"file":           one(&line.File),
		"text":           {parse: line.parseText, replaces: "file"},
		"refresh":        positive(&line.Refresh),
		"disallow":       many(&line.Disallow),
		"preset":         {parse: line.parsePreset, repeats: true},
		"for":            {parse: func(d *caddyfile.Dispenser) error { return line.parseFor(d, app) }, repeats: true},
		"signals":        toggle(&line.Signals),
		"zone":           one(&line.Zone),
		"include":        many(&line.Include),
		"mode":           one(&line.Mode),
		"wildcard_binds": many(&line.WildcardBinds),
		"exempt_bots":    many(&line.ExemptBots),
		"exempt":         {parse: line.parseExempt, repeats: true},
		"crawl_delay":    {parse: line.parseCrawlDelay},
		"strict":         toggle(&line.Strict),
		"grace":          {parse: line.parseGrace},
		"impostors":      one(&line.Impostors),
		"unmask":         many(&line.Unmask),
		"trap":           many(&line.Traps),
		"ban_for":        positive(&line.BanFor),
		"challenge":      {parse: line.parseChallenge},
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
	return nil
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

func (h *Handler) parseCrawlDelay(d *caddyfile.Dispenser) error {
	if args := d.RemainingArgs(); len(args) > 1 {
		last := len(args) - 1
		return d.Errf("crawl_delay takes a block; to slow some bots, write: for %s { crawl_delay %s }", strings.Join(args[:last], " "), args[last])
	} else if len(args) == 1 {
		return d.Errf("crawl_delay takes a block; for a delay that robots.txt does not give, put \"default %s\" in it, or write: for * { crawl_delay %[1]s }", args[0])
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
	})
	if err == nil && len(f.Allow)+len(f.Disallow) == 0 && f.CrawlDelay == 0 {
		return errorAt(token, errors.New("for needs a block with allow, disallow or crawl_delay"))
	}
	return err
}

func (h *Handler) parseChallenge(d *caddyfile.Dispenser) error {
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

func parseGlobalOption(d *caddyfile.Dispenser, existing any) (any, error) {
	if existing != nil {
		d.Next()
		return nil, d.Err("the global robots block is given twice; merge the two")
	}
	app := new(App)
	if err := app.UnmarshalCaddyfile(d); err != nil {
		return nil, err
	}
	return httpcaddyfile.App{Name: appName, Value: caddyconfig.JSON(app, nil)}, nil
}

// UnmarshalCaddyfile sets up the app from the global option. Syntax:
//
//	robots {
//		redis <url>
//		secret <text>
//		verify off
//		verify {
//			ranges <bot> <url|file|cidr>...
//			signer <bot> <url> [<url|file>]
//			resolver <host:port>
//		}
//		bot <name> <category> [<token>...]
//	}
func (a *App) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if d.NextArg() {
		return d.Err("the global robots option takes a block, and no argument")
	}
	a.catalogue = bots.Default()
	// A line of verify may name a bot that a later line adds, so it is checked last.
	var later []func() error
	err := parseBlock(d, a.checkRedis, options{
		"redis":  one(&a.Redis),
		"secret": one(&a.Secret),
		"verify": {parse: func(d *caddyfile.Dispenser) error { return a.parseVerify(d, &later) }},
		"bot":    {parse: a.parseBot, repeats: true},
	})
	for i := 0; err == nil && i < len(later); i++ {
		err = later[i]()
	}
	return err
}

// checkRedis checks a URL that does not depend on the environment.
func (a *App) checkRedis() error {
	if a.Redis == "" || strings.Contains(a.Redis, "{") {
		return nil
	}
	if _, err := redis.New(a.Redis, nil, nil); err != nil {
		return fmt.Errorf("redis: %w", err)
	}
	return nil
}

func (a *App) parseBot(d *caddyfile.Dispenser) error {
	args := d.RemainingArgs()
	if len(args) < 2 {
		return d.Err("bot takes a name, a category, and perhaps tokens")
	}
	b := Bot{Name: args[0], Category: args[1], Tokens: args[2:]}
	a.Bots = append(a.Bots, b)
	return errorAt(d.Token(), a.addBot(b))
}

func (a *App) parseVerify(d *caddyfile.Dispenser, later *[]func() error) error {
	a.Verify = &Verify{Ranges: make(map[string][]string)}
	if args := d.RemainingArgs(); len(args) > 0 {
		if a.Verify.Off = slices.Equal(args, []string{"off"}); !a.Verify.Off {
			return d.Err(`verify takes "off", or a block`)
		}
		return nil
	}
	return parseBlock(d, func() error { return checkResolver(a.Verify.Resolver) }, options{
		"resolver": one(&a.Verify.Resolver),
		"ranges": {repeats: true, parse: func(d *caddyfile.Dispenser) error {
			args := d.RemainingArgs()
			if len(args) < 2 {
				return d.Err("ranges takes a bot, and its URLs, files or CIDR prefixes")
			}
			token := d.Token()
			a.Verify.Ranges[args[0]] = append(a.Verify.Ranges[args[0]], args[1:]...)
			*later = append(*later, func() error { return errorAt(token, a.checkRanges(args[0], args[1:])) })
			return nil
		}},
		"signer": {repeats: true, parse: func(d *caddyfile.Dispenser) error {
			args, token := append(d.RemainingArgs(), ""), d.Token()
			if len(args) != 3 && len(args) != 4 {
				return d.Err("signer takes a bot, its Signature-Agent URL, and perhaps the URL or file of its keys")
			}
			s := Signer{Bot: args[0], URL: args[1], Keys: args[2]}
			a.Verify.Signers = append(a.Verify.Signers, s)
			*later = append(*later, func() error { return errorAt(token, a.checkSigner(s)) })
			return nil
		}},
	})
}

// options are the lines that a Caddyfile block may have, by their first word.
type options map[string]option

type option struct {
	parse    func(*caddyfile.Dispenser) error // called at the option's name
	repeats  bool
	replaces string // the option that cannot stand beside it
}

// parseBlock reads a block, and calls check after each line. An option with one value may be given
// again only by another snippet, or by the block that imports it.
func parseBlock(d *caddyfile.Dispenser, check func() error, known options) error {
	type setting struct{ option, importedBy string }
	seen := make(map[setting]string) // the name that it was given under
	for nesting := d.Nesting(); d.NextBlock(nesting); {
		name, token := d.Val(), d.Token()
		o, ok := known[name]
		key := setting{cmp.Or(o.replaces, name), importChain(token)}
		switch {
		case name == "{":
			return d.Err("this option takes no block")
		case !ok && name == "allow":
			return d.Err("allow belongs in a for block, such as: for GPTBot { allow /blog/ }; to leave a bot alone everywhere, use exempt_bots")
		case !ok && slices.Contains([]string{"redis", "secret", "verify", "bot"}, name):
			return d.Errf("%s belongs directly in the global robots block, at the top of the Caddyfile", name)
		case !ok:
			nearest, _ := suggest.Nearest(name, slices.Sorted(maps.Keys(known)))
			return d.Errf("unknown option %q; did you mean %q?", source.Redact(name), nearest)
		case seen[key] == name && !o.repeats:
			return d.Errf("%s is given twice", name)
		case seen[key] != "" && !o.repeats:
			return d.WrapErr(errTwoSources)
		}
		seen[key] = name
		if err := o.parse(d); err != nil {
			return err
		}
		if err := check(); err != nil {
			return errorAt(token, err)
		}
	}
	return nil
}

// importChain returns the import lines that brought a token in. Caddy tells them only in errors.
func importChain(token caddyfile.Token) string {
	_, chain, _ := strings.Cut(errorAt(token, io.EOF).Error(), " import chain ")
	return chain
}

// errorAt adds a token's file and line to err, if that is not nil.
func errorAt(token caddyfile.Token, err error) error {
	if err == nil {
		return nil
	}
	d := caddyfile.NewDispenser([]caddyfile.Token{token})
	d.Next()
	return d.WrapErr(err)
}

func one(value *string) option {
	return option{parse: func(d *caddyfile.Dispenser) error {
		if name := d.Val(); !d.AllArgs(value) || *value == "" {
			return d.Errf("%s takes one argument", name)
		}
		return nil
	}}
}

func many(values *[]string) option {
	return option{repeats: true, parse: func(d *caddyfile.Dispenser) error {
		name, args := d.Val(), d.RemainingArgs()
		if len(args) == 0 {
			return d.Errf("%s takes one or more arguments", name)
		}
		*values = append(*values, args...)
		return nil
	}}
}

func toggle(value *bool) option {
	return option{parse: func(d *caddyfile.Dispenser) error {
		if name := d.Val(); d.NextArg() {
			return d.Errf("%s takes no argument", name)
		}
		*value = true
		return nil
	}}
}

func atLeast(least int, set func(int)) option {
	return option{parse: func(d *caddyfile.Dispenser) error {
		name, text := d.Val(), ""
		ok := d.AllArgs(&text)
		n, err := strconv.Atoi(text)
		if !ok || err != nil || n < least {
			return d.Errf("%s takes a whole number of at least %d", name, least)
		}
		set(n)
		return nil
	}}
}

func positive(value *caddy.Duration) option {
	return option{parse: func(d *caddyfile.Dispenser) (err error) {
		name := d.Val()
		if *value, err = parseDuration(d); err == nil && *value <= 0 {
			return d.Errf("%s must be longer than zero", name)
		}
		return err
	}}
}

func parseDuration(d *caddyfile.Dispenser) (caddy.Duration, error) {
	name, text := d.Val(), ""
	ok := d.AllArgs(&text)
	duration, err := caddy.ParseDuration(text)
	if !ok || err != nil {
		return 0, d.Errf("%s takes one duration with its unit, such as 30s or 1h", name)
	}
	return caddy.Duration(duration), nil
}
