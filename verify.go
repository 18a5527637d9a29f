package caddyrobots

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/verify"
)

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

func (a *App) checkSigner(s Signer) error {
	if _, err := a.catalogue.Select(s.Bot); err != nil {
		return fmt.Errorf("signer: %w; add a new bot with the bot option", err)
	}
	if b := a.catalogue.Lookup(s.Bot); b == nil || b.Category == bots.Browser {
		return fmt.Errorf("signer %s: give one bot", s.Bot)
	}
	if !strings.Contains(s.URL, "{") && (!source.IsURL(s.URL) || source.CheckURL(s.URL) != nil) {
		return fmt.Errorf("signer %s: %q is not a URL like https://bot.example.com", s.Bot, s.URL)
	}
	return nil
}

func (a *App) checkVerify() error {
	if a.Verify == nil {
		return nil
	}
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

func (a *App) checkRanges(name string, locations []string) error {
	if _, err := a.catalogue.Select(name); err != nil {
		return fmt.Errorf("ranges: %w", err)
	}
	if a.catalogue.Lookup(name) == nil || len(locations) == 0 {
		return fmt.Errorf("ranges %s: give one bot, and its URLs, files or CIDR prefixes", name)
	}
	for _, location := range locations {
		if err := verify.CheckRange(location); err != nil && !strings.Contains(location, "{") {
			return fmt.Errorf("ranges %s: %w", name, err)
		}
	}
	return nil
}

func checkResolver(address string) error {
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil && address != "" && !strings.Contains(address, "{") {
		return fmt.Errorf("resolver must be a host and port, such as 127.0.0.1:53, not %q", address)
	}
	return nil
}

// rangesOf returns the configured lists for a bot, under any spelling of its name.
func (a *App) rangesOf(b *bots.Bot) []string {
	var all []string
	if a.Verify != nil {
		for name, locations := range a.Verify.Ranges {
			if a.catalogue.Lookup(name) == b {
				all = append(all, locations...)
			}
		}
	}
	return all
}

func (a *App) canUnmask(selected []*bots.Bot) bool {
	return (a.Verify == nil || !a.Verify.Off) &&
		slices.ContainsFunc(selected, func(b *bots.Bot) bool { return verify.CanUnmask(b) || a.rangesOf(b) != nil })
}

func (a *App) loadVerifier() error {
	var options Verify
	if a.Verify != nil {
		options = *a.Verify
	}
	if options.Off {
		return nil
	}
	a.verifier = verify.New(a.catalogue, a.state.verified, a.env, expand(options.Resolver))
	for _, s := range options.Signers {
		if err := a.verifier.SetSigner(a.catalogue.Lookup(s.Bot), expand(s.URL), expand(s.Keys)); err != nil {
			return fmt.Errorf("signer %s: %w", s.Bot, err)
		}
	}
	for name := range options.Ranges {
		b := a.catalogue.Lookup(name)
		locations := a.rangesOf(b)
		for i := range locations {
			locations[i] = expand(locations[i])
		}
		if err := a.verifier.SetRanges(b, locations); err != nil {
			return fmt.Errorf("ranges %s: %w", name, err)
		}
	}
	return nil
}
