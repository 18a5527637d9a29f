package caddyrobots

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/internal/routes"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/robots"
)

// CrawlDelay configures the pacing of bots.
type CrawlDelay struct {
	// How many requests a bot may make at once. Default: 1.
	Burst int `json:"burst,omitempty"`

	// The delay for a bound bot whose group has none. Default: none.
	Default caddy.Duration `json:"default,omitempty"`

	// The longest delay that is enforced. Default: 24h.
	Max caddy.Duration `json:"max,omitempty"`

	// "enforce", the default, or "report": throttle nothing, but still block.
	Mode string `json:"mode,omitempty"`
}

// Challenge makes the Disallow lines of the `*` group bind scrapers that pose as
// browsers. While a line is being crawled, a visitor who wants one of its pages
// must press a button once. Search engines are never challenged, and open pages only under PeopleFirst.
type Challenge struct {
	// How many different URLs of one line may be asked for in a minute before the
	// line counts as crawled. With 0 the button is always shown. Default: 30.
	After *int `json:"after,omitempty"`

	// Patterns, as in robots.txt, that are never challenged or counted. Known bots
	// stay bound there.
	Except []string `json:"except,omitempty"`

	// Requests that match any of these sets, such as those of signed-in users, are never
	// challenged or counted. Known bots stay bound, and bans hold.
	ExemptRaw caddyhttp.RawMatcherSets `json:"exempt,omitempty" caddy:"namespace=http.matchers"`

	// How long a click lasts. Default: 30 days.
	PassFor caddy.Duration `json:"pass_for,omitempty"`

	// The path of a Go template that replaces the page, for bans too. It must
	// contain `{{.Form}}`, and is read at load.
	Page string `json:"page,omitempty"`

	// "enforce", the default, or "report": count and log, but show no page.
	Mode string `json:"mode,omitempty"`

	exempt caddyhttp.MatcherSets
}

// PeopleFirst keeps a site up under any crawl. When the application is full, requests
// wait their turn by kind, and a person is at most one click from full speed.
type PeopleFirst struct {
	// How many requests the application works on at once. Default: found by experiment.
	Slots int `json:"slots,omitempty"`
}

// For gives some bots lines on top of those that they had. The lines are written
// into the served robots.txt, and the longest pattern wins, as ever.
type For struct {
	// Categories or bots, or "*" for all that the `*` group binds.
	Bots []string `json:"bots"`

	// The lines open nothing to a claim that is not verified. The served file shows them all the same.
	Verified bool `json:"verified,omitempty"`

	// Patterns, as in robots.txt, that these bots may fetch.
	Allow []string `json:"allow,omitempty"`

	// Patterns that they may not fetch.
	Disallow []string `json:"disallow,omitempty"`

	// The time that they must leave between requests.
	CrawlDelay caddy.Duration `json:"crawl_delay,omitempty"`
}

// Bot adds a bot to the catalogue, or corrects the one of that name.
type Bot struct {
	// The name that it sends in its User-Agent.
	Name string `json:"name"`

	// Its category, which decides whether the `*` group binds it.
	Category string `json:"category"`

	// The robots.txt names that it obeys, in order. Default: as in the
	// catalogue, or else its name.
	Tokens []string `json:"tokens,omitempty"`
}

// Verify configures the verification of bots' claims.
type Verify struct {
	// Verify nothing, and make no connection for it.
	Off bool `json:"off,omitempty"`

	// By bot, the URLs, files and CIDR prefixes that replace its built-in methods.
	Ranges map[string][]string `json:"ranges,omitempty"`

	// Signers of Web Bot Auth, besides the built-in ones.
	Signers []Signer `json:"signers,omitempty"`

	// The DNS server to ask, as host:port. Default: the system's resolver.
	Resolver string `json:"resolver,omitempty"`
}

// A Signer is a bot that signs its requests.
type Signer struct {
	// The bot's name in the catalogue.
	Bot string `json:"bot"`

	// The URL that it sends as its Signature-Agent.
	URL string `json:"url"`

	// The URL or file of its keys. Default: where its Signature-Agent points.
	Keys string `json:"keys,omitempty"`
}

const (
	defaultRefresh = time.Minute
	defaultBanFor  = time.Hour
	modeEnforce    = "enforce"
	modeReport     = "report"
	impostorsBlock = "block"
)

var errTwoSources = errors.New("file and text are two sources of rules; keep one")

var errSlots = fmt.Errorf("people_first takes no argument, or how many requests the application works on at once: a whole number from 1 to %d", gate.MaxSlots)

var zoneName = regexp.MustCompile(`^[\w.-]{0,64}$`)

// add takes in the options of a later directive, or of a later line. Lists add up, and of two single
// values the later wins.
func (h *Handler) add(later *Handler) {
	if later.File != "" || later.Text != nil {
		h.File, h.Text, h.file, h.text = later.File, later.Text, later.file, later.text
	}
	h.Refresh, h.Grace, h.BanFor = cmp.Or(later.Refresh, h.Refresh), cmp.Or(later.Grace, h.Grace), cmp.Or(later.BanFor, h.BanFor)
	h.Zone, h.Mode, h.Impostors = cmp.Or(later.Zone, h.Zone), cmp.Or(later.Mode, h.Mode), cmp.Or(later.Impostors, h.Impostors)
	h.Contact, h.page = cmp.Or(later.Contact, h.Contact), cmp.Or(later.page, h.page)
	h.Signals, h.Strict, h.HandleErrors = h.Signals || later.Signals, h.Strict || later.Strict, h.HandleErrors || later.HandleErrors

	h.Disallow, h.Presets, h.For = append(h.Disallow, later.Disallow...), append(h.Presets, later.Presets...), append(h.For, later.For...)
	h.Include, h.lists = append(h.Include, later.Include...), append(h.lists, later.lists...)
	h.ExemptRaw, h.exempt = append(h.ExemptRaw, later.ExemptRaw...), append(h.exempt, later.exempt...)
	h.ExemptBots, h.WildcardBinds = append(h.ExemptBots, later.ExemptBots...), append(h.WildcardBinds, later.WildcardBinds...)
	h.Unmask, h.Traps = append(h.Unmask, later.Unmask...), append(h.Traps, later.Traps...)

	if later := later.CrawlDelay; later != nil {
		d := cmp.Or(h.CrawlDelay, new(CrawlDelay))
		h.CrawlDelay = &CrawlDelay{cmp.Or(later.Burst, d.Burst), cmp.Or(later.Default, d.Default), cmp.Or(later.Max, d.Max), cmp.Or(later.Mode, d.Mode)}
	}
	if later := later.PeopleFirst; later != nil {
		h.PeopleFirst = &PeopleFirst{cmp.Or(later.Slots, cmp.Or(h.PeopleFirst, later).Slots)}
	}
	if later.Challenge != nil {
		h.Challenge = cmp.Or(h.Challenge, new(Challenge))
		h.Challenge.add(later.Challenge)
	}
}

func (c *Challenge) add(later *Challenge) {
	c.After, c.PassFor, c.Except = cmp.Or(later.After, c.After), cmp.Or(later.PassFor, c.PassFor), append(c.Except, later.Except...)
	c.Page, c.Mode = cmp.Or(later.Page, c.Page), cmp.Or(later.Mode, c.Mode)
	c.ExemptRaw, c.exempt = append(c.ExemptRaw, later.ExemptRaw...), append(c.exempt, later.exempt...)
}

// check reports the first option that is wrong. The Caddyfile calls it for
// each line, so that its error has that line. Names are checked against app's
// catalogue, unless app is nil.
func (h *Handler) check(app *App) error {
	delay := cmp.Or(h.CrawlDelay, new(CrawlDelay))
	switch {
	case h.File != "" && h.Text != nil:
		return errTwoSources
	case !slices.Contains([]string{"", modeEnforce, modeReport, routes.ModeOff}, h.Mode):
		return fmt.Errorf(`mode must be "enforce" or "report" or "off", not %q`, h.Mode)
	case h.Impostors != "" && h.Impostors != impostorsBlock:
		return fmt.Errorf(`impostors must be "block", not %q`, h.Impostors)
	case min(h.Refresh, h.BanFor, delay.Default, delay.Max, *cmp.Or(h.Grace, new(caddy.Duration))) < 0:
		return errors.New("a duration cannot be negative")
	case !zoneName.MatchString(h.Zone):
		return fmt.Errorf("zone %q must be a name of up to 64 letters, digits, dots, hyphens or underscores", h.Zone)
	case h.PeopleFirst != nil && (h.PeopleFirst.Slots < 0 || h.PeopleFirst.Slots > gate.MaxSlots):
		return errSlots
	case delay.Burst < 0:
		return errors.New("burst must be at least 1")
	}
	if err := cmp.Or(checkMode(delay.Mode), cmp.Or(h.Challenge, new(Challenge)).check()); err != nil {
		return err
	}
	for _, f := range h.For {
		if err := cmp.Or(f, new(For)).check(); err != nil {
			return err
		}
	}
	for _, p := range h.Presets {
		if _, err := p.get(); err != nil {
			return fmt.Errorf("preset: %w", err)
		}
	}
	for _, path := range h.Traps {
		if err := enforce.CheckTrap(path); err != nil {
			return err
		}
	}
	for _, location := range h.Include {
		if source.IsURL(location) && !strings.Contains(location, "{") {
			if err := source.CheckURL(location); err != nil {
				return fmt.Errorf("include: %w", err)
			}
		}
	}
	for _, name := range h.WildcardBinds {
		if category, err := bots.ParseCategory(name); err != nil {
			return fmt.Errorf("wildcard_binds: %w", err)
		} else if category == bots.Browser {
			return errors.New("wildcard_binds: nothing binds people's browsers")
		}
	}
	if app == nil {
		return nil
	}
	return h.checkNames(app)
}

func checkMode(mode string) error {
	if mode != "" && mode != modeEnforce && mode != modeReport {
		return fmt.Errorf(`mode must be "enforce" or "report", not %q`, mode)
	}
	return nil
}

func (h *Handler) checkNames(app *App) error {
	var inFor []string
	for _, f := range h.For {
		inFor = append(inFor, f.names()...)
	}
	for option, names := range map[string][]string{"for": inFor, "disallow": h.Disallow, "exempt_bots": h.ExemptBots, "unmask": h.Unmask} {
		for _, name := range names {
			selected, err := app.catalogue.Select(name)
			switch {
			case err != nil && option == "disallow" && strings.ContainsAny(name, "/*"):
				return fmt.Errorf("disallow takes categories and bots; to close a path, write on three lines: for * { disallow %s }", name)
			case err != nil:
				return unknownBot(option, name, err)
			case (option == "disallow" || option == "for") && len(selected) > 0 && selected[0].Category == bots.Browser:
				return fmt.Errorf("%s %s: nothing binds people's browsers", option, name)
			case option == "unmask" && !app.canUnmask(selected):
				return fmt.Errorf("unmask %s: no address list is known for it; leave verification on, and give one with verify's ranges", name)
			}
		}
	}
	return nil
}

// unknownBot adds to the catalogue's error how to add a bot to it.
func unknownBot(option, name string, err error) error {
	if strings.IndexAny(name, "/@") == 0 {
		return fmt.Errorf("%s takes categories and bots, and %q is a path or a matcher", option, name)
	}
	if strings.Contains(name, " ") {
		name = "`" + name + "`"
	}
	return fmt.Errorf(`%s: %w To add a bot that the catalogue lacks, write "bot %s crawler" in the global robots block`, option, err, name)
}

func (c *Challenge) check() error {
	switch {
	case c.After != nil && (*c.After < 0 || *c.After > challenge.MaxAfter):
		return fmt.Errorf("after must be from 0 to %d", challenge.MaxAfter)
	case c.PassFor < 0:
		return errors.New("a duration cannot be negative")
	}
	for _, pattern := range c.Except {
		if err := checkPattern(pattern); err != nil {
			return fmt.Errorf("except: %w", err)
		}
	}
	return checkMode(c.Mode)
}

func (f *For) check() error {
	switch {
	case len(f.Bots) == 0:
		return errors.New("for needs *, a category or a bot")
	case f.CrawlDelay < 0:
		return errors.New("a duration cannot be negative")
	}
	for _, pattern := range slices.Concat(f.Allow, f.Disallow) {
		if err := checkPattern(pattern); err != nil {
			return fmt.Errorf("for %s: %w", strings.Join(f.Bots, " "), err)
		}
	}
	return nil
}

// names returns the categories and bots, without the star.
func (f *For) names() []string {
	return slices.DeleteFunc(slices.Clone(f.Bots), func(name string) bool { return name == "*" })
}

// checkPattern reports why a pattern from the config could match no URL.
func checkPattern(pattern string) error {
	switch {
	case pattern == "":
		return errors.New("a pattern cannot be empty")
	case source.IsURL(pattern):
		return fmt.Errorf("%q is a URL, and a pattern is a path; did you mean %q?", source.Redact(pattern), robots.OriginForm(pattern))
	case pattern[0] == '@':
		return fmt.Errorf("%q is a named matcher, and a pattern is a path; only exempt takes matchers", pattern)
	case strings.ContainsAny(pattern[:1], "?&."):
		return fmt.Errorf("%q does not start with / or *, so it matches nothing; did you mean %q?", pattern, "/*"+pattern)
	case pattern[0] != '/' && pattern[0] != '*':
		return fmt.Errorf("%q does not start with / or *, so it matches nothing; did you mean %q?", pattern, "/"+strings.TrimLeft(pattern, "^/"))
	case strings.Contains(pattern, "#"):
		path, _, _ := strings.Cut(pattern, "#")
		return fmt.Errorf("%q has a #, and that part of a URL never reaches a server; did you mean %q?", pattern, path)
	case strings.ContainsFunc(pattern, func(r rune) bool { return r <= ' ' }):
		return fmt.Errorf("%q has a space, which no URL has; did you mean %q?", pattern, strings.Join(strings.Fields(pattern), "%20"))
	}
	return nil
}

func (a *App) checkVerify() error {
	for name, locations := range a.Verify.Ranges {
		if err := a.checkRanges(name, locations); err != nil {
			return err
		}
	}
	for _, s := range a.Verify.Signers {
		if err := a.checkSigner(s); err != nil {
			return err
		}
	}
	return checkResolver(a.Verify.Resolver)
}

func (a *App) checkSigner(s Signer) error {
	if _, err := a.catalogue.Select(s.Bot); err != nil {
		return unknownBot("signer", s.Bot, err)
	}
	if b := a.catalogue.Lookup(s.Bot); b == nil || b.Category == bots.Browser {
		return fmt.Errorf("signer %s: give one bot", s.Bot)
	}
	if !strings.Contains(s.URL, "{") && (!source.IsURL(s.URL) || source.CheckURL(s.URL) != nil) {
		return fmt.Errorf("signer %s: %q is not a URL like https://bot.example.com", s.Bot, source.Redact(s.URL))
	}
	return nil
}

func (a *App) checkRanges(name string, locations []string) error {
	if _, err := a.catalogue.Select(name); err != nil {
		return unknownBot("ranges", name, err)
	}
	if a.catalogue.Lookup(name) == nil || len(locations) == 0 {
		return fmt.Errorf("ranges %s: give one bot, and its URLs, files or CIDR prefixes", name)
	}
	for _, location := range locations {
		if err := verify.CheckRange(source.At(location)); err != nil && !strings.Contains(location, "{") {
			return fmt.Errorf("ranges %s: %w", name, err)
		}
	}
	return nil
}

func checkResolver(address string) error {
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil && address != "" && !strings.Contains(address, "{") {
		return fmt.Errorf("resolver must be a host and port, such as 127.0.0.1:53, not %q", source.Redact(address))
	}
	return nil
}

// rangesOf returns the configured lists for a bot, under any spelling of its name.
func (a *App) rangesOf(b *bots.Bot) (all []string) {
	for name, locations := range a.Verify.Ranges {
		if a.catalogue.Lookup(name) == b {
			all = append(all, locations...)
		}
	}
	return all
}

func (a *App) canUnmask(selected []*bots.Bot) bool {
	return !a.Verify.Off && slices.ContainsFunc(selected, func(b *bots.Bot) bool { return verify.CanUnmask(b) || a.rangesOf(b) != nil })
}
