package caddyrobots

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/redis"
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
		"redis": one(&a.Redis),
		"secret": {parse: func(d *caddyfile.Dispenser) error {
			noteWritten("secret", d.Token())
			return one(&a.Secret).parse(d)
		}},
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
			noteWritten("ranges "+args[0], token)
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
			noteWritten(s.Keys, token)
			a.Verify.Signers = append(a.Verify.Signers, s)
			*later = append(*later, func() error { return errorAt(token, a.checkSigner(s)) })
			return nil
		}},
	})
}

var _ caddyfile.Unmarshaler = (*App)(nil)
