package caddyrobots

import (
	"maps"
	"slices"
	"strconv"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddyrobots/caddy-robots/internal/suggest"
)

// options are the lines that a Caddyfile block may have, by their first word.
type options map[string]option

type option struct {
	parse   func(*caddyfile.Dispenser) error // called at the option's name
	repeats bool
}

// parseBlock reads a block, and calls check after each line.
func parseBlock(d *caddyfile.Dispenser, check func() error, known options) error {
	seen := make(map[string]bool)
	for nesting := d.Nesting(); d.NextBlock(nesting); {
		name, token := d.Val(), d.Token()
		o, ok := known[name]
		switch {
		case name == "{":
			return d.Err("this option takes no block")
		case !ok && name == "allow":
			return d.Err("allow belongs in a for block, such as: for GPTBot { allow /blog/ }; to leave a bot alone everywhere, use exempt_bots")
		case !ok:
			nearest, _ := suggest.Nearest(name, slices.Sorted(maps.Keys(known)))
			return d.Errf("unknown option %q; did you mean %q?", name, nearest)
		case seen[name] && !o.repeats:
			return d.Errf("%s is given twice", name)
		}
		seen[name] = true
		if err := o.parse(d); err != nil {
			return err
		}
		if err := check(); err != nil {
			return errorAt(token, err)
		}
	}
	return nil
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
