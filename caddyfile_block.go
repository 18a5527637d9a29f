package caddyrobots

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/suggest"
)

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
		case !ok && placeOf(name) != "":
			return d.Errf("%s belongs %s", name, placeOf(name))
		case !ok:
			return d.Errf("unknown option %q%s", source.Redact(name), suggest.HintOrList(name, slices.Sorted(maps.Keys(known))))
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

// places says where each option belongs, for an error about one that stands elsewhere.
var places = []struct{ options, place string }{
	{"allow", "in a for block, such as this, on three lines: for GPTBot { allow /blog/ }; to leave a bot alone everywhere, use exempt_bots"},
	{"verified", "in a for block of a site's robots directive"},
	{"redis secret verify bot", "directly in the global robots block, at the top of the Caddyfile"},
	{"ranges signer resolver", "in the verify block of the global robots block"},
	{"after except pass_for page", "in the challenge block of a site's robots directive"},
	{"burst default max", "in the crawl_delay block of a site's robots directive"},
	{"base language", "in the block of a preset in a site's robots directive"},
	{"file text refresh disallow preset for signals zone include mode wildcard_binds exempt_bots exempt crawl_delay strict grace impostors " +
		"unmask trap ban_for challenge people_first contact handle_errors",
		"directly in the robots directive of a site block; to give it to many sites, write that directive in a snippet and import it"},
}

func placeOf(name string) string {
	for _, p := range places {
		if slices.Contains(strings.Fields(p.options), name) {
			return p.place
		}
	}
	return ""
}

// written holds the caddyfile.Token of each file that a Caddyfile names, until that config is loaded. The files
// are read only then, since it may be adapted on another machine, and its JSON has no place for a line.
var written sync.Map

func noteWritten(name string, token caddyfile.Token) { written.Store(name, token) }

// whereWritten adds the Caddyfile's line to an error about a file, if this process has read that Caddyfile.
func whereWritten(name string, err error) error {
	if token, ok := written.Load(name); ok {
		return errorAt(token.(caddyfile.Token), err)
	}
	return err
}

// fileOption returns an option whose arguments name files or URLs.
func fileOption(o option) option {
	parse := o.parse
	o.parse = func(d *caddyfile.Dispenser) error {
		token, names := d.Token(), d.RemainingArgs()
		for _, name := range names {
			d.Prev()
			noteWritten(name, token)
			// "caddy reload" sends only the JSON to the server, so this is all that can give it the line.
			if _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) && !source.IsURL(name) && !strings.Contains(name, "{") {
				caddy.Log().Named(appName).Warn(errorAt(token, source.At(name).NotOpened(err)).Error(), zap.String("option", token.Text))
			}
		}
		return parse(d)
	}
	return o
}
