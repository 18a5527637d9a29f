package report

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Browsers stands for all the clients that are no known bot, among those who made some requests.
const Browsers = "browsers and unknown clients"

// Traffic is some open requests of one site.
type Traffic struct {
	Site      string    `json:"site"` // empty if the log does not say
	Requests  uint64    `json:"requests"`
	Targets   uint64    `json:"targets"`   // different ones; large numbers are estimates
	Addresses uint64    `json:"addresses"` // likewise
	Seconds   float64   `json:"seconds"`
	Share     float64   `json:"share"` // of all the time, or if the log has none, of all requests
	Since     time.Time `json:"since"`
	Until     time.Time `json:"until"`
	Examples  []string  `json:"examples"`
	Clients   []Count   `json:"clients"` // who made them, the busiest first
}

// A Suggestion is an open kind of URL that costs much and looks crawled. It counts what no earlier one closes.
type Suggestion struct {
	Pattern string `json:"pattern"` // for a Disallow line
	Traffic
	NeedsChallenge bool     `json:"needs_challenge"`  // most of its clients are bound by nothing else
	Misses         []string `json:"misses"`           // the bots that a line for * does not bind, since they have their own group
	Preset         string   `json:"preset,omitempty"` // that closes it too

	Reach []string `json:"-"` // those of Misses that a for block can name
}

// A Preset is one that fits a site's URLs, with the open requests that it would close.
type Preset struct {
	Preset string `json:"preset"`
	Base   string `json:"base,omitempty"`
	Traffic
	NeedsChallenge bool `json:"needs_challenge"`
}

// An OpenCrawl is a crawl of pages that look like the site's content, and should stay open.
type OpenCrawl struct {
	Pattern string `json:"pattern"`
	Traffic

	IsGuarded bool `json:"-"` // the site has people_first
}

// Describe says how much the requests cost, and who made them.
func (t Traffic) Describe() string {
	of := "requests"
	if t.Seconds > 0 {
		of = "server's time"
	}
	var clients []string
	for _, c := range t.Clients {
		clients = append(clients, fmt.Sprintf("%s (%d)", c.Name, c.Requests))
	}
	return fmt.Sprintf("%.0f%% of the %s, in %d requests for %d URLs from %d addresses. By %s.",
		100*t.Share, of, t.Requests, t.Targets, t.Addresses, strings.Join(clients, ", "))
}

// isHeavy reports whether the requests are a load, and not only a large share of a quiet site's.
func (t Traffic) isHeavy() bool {
	const longTime, busyShare, fastRate = 600, 0.05, 0.5
	span := max(t.Until.Sub(t.Since).Seconds(), 1)
	if t.Seconds == 0 {
		return float64(t.Requests)/span >= fastRate
	}
	return t.Share >= 0.1 && (t.Seconds >= longTime || t.Seconds/span >= busyShare)
}

// Advice is what to close on one site.
type Advice struct {
	Site        string
	Presets     []Preset
	Suggestions []Suggestion
}

// Advice returns the presets and the suggestions, site by site.
func (r *Report) Advice() (all []*Advice) {
	of := func(site string) *Advice {
		if i := slices.IndexFunc(all, func(a *Advice) bool { return a.Site == site }); i >= 0 {
			return all[i]
		}
		all = append(all, &Advice{Site: site})
		return all[len(all)-1]
	}
	for _, p := range r.Presets {
		a := of(p.Site)
		a.Presets = append(a.Presets, p)
	}
	for _, s := range r.Suggestions {
		a := of(s.Site)
		a.Suggestions = append(a.Suggestions, s)
	}
	return all
}

// Caveats says what else a suggestion needs to have its effect.
func (s Suggestion) Caveats() (all []string) {
	if s.Preset != "" {
		all = append(all, "The preset "+s.Preset+" closes these too.")
	}
	if s.NeedsChallenge {
		all = append(all, "Most of these clients give no bot's name, so the line needs challenge to have an effect.")
	}
	if len(s.Misses) > 0 {
		all = append(all, "A line for * misses the bots that have their own group: "+strings.Join(s.Misses, ", ")+".")
	}
	return all
}

// Paste returns the advice as lines for the site's robots block.
func (a *Advice) Paste() string {
	var presets, lines strings.Builder
	needsChallenge, bound := false, []string{"*"}
	for _, p := range a.Presets {
		needsChallenge = needsChallenge || p.NeedsChallenge
		if p.Base == "" {
			fmt.Fprintf(&presets, "preset %s\n", p.Preset)
		} else {
			fmt.Fprintf(&presets, "preset %s {\n\tbase %s\n}\n", p.Preset, p.Base)
		}
	}
	for _, s := range a.Suggestions {
		needsChallenge = needsChallenge || s.NeedsChallenge
		if s.Preset != "" {
			continue
		}
		fmt.Fprintf(&lines, "\tdisallow %s\n", s.Pattern)
		for _, name := range s.Reach {
			if !slices.Contains(bound, quoted(name)) {
				bound = append(bound, quoted(name))
			}
		}
	}
	text := presets.String()
	if lines.Len() > 0 {
		text += "for " + strings.Join(bound, " ") + " {\n" + lines.String() + "}\n"
	}
	if needsChallenge {
		text += "challenge\n"
	}
	return text
}

// quoted returns a word as a Caddyfile needs it.
func quoted(word string) string {
	if strings.Contains(word, " ") {
		return `"` + word + `"`
	}
	return word
}
