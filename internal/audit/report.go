package audit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/bots"
	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/api"
)

// maxUnlisted is how many bots outside the catalogue get a row of their own.
const maxUnlisted = 500

// A Report is the outcome of an audit. Its strings come from logs, and must be
// escaped for wherever they are shown.
type Report struct {
	Lines        int      `json:"lines"`   // all that were read, blank ones aside
	Skipped      int      `json:"skipped"` // those that are not readable requests
	FirstSkipped *Problem `json:"first_skipped,omitempty"`

	From        time.Time `json:"from,omitzero"`
	To          time.Time `json:"to,omitzero"`
	Requests    uint64    `json:"requests"` // those that the filter kept
	Bytes       uint64    `json:"bytes"`
	BotRequests uint64    `json:"bot_requests"`
	Disallowed  uint64    `json:"disallowed"`
	TooFast     uint64    `json:"too_fast"`

	// What enforcement would remove, the shares from 0 to 1.
	RemovedBytes      uint64  `json:"removed_bytes"`
	RemovedShare      float64 `json:"removed_share"`
	RemovedBytesShare float64 `json:"removed_bytes_share"`

	Warnings []string `json:"warnings"`
	Bots     []*Bot   `json:"bots"`     // the worst offender first
	Unlisted []Count  `json:"unlisted"` // bot-like clients that are not in the catalogue
	Timeline Timeline `json:"timeline"`

	byName   map[string]*Bot
	others   int
	unlisted top
	timeline timeline
	site     string // the first that was seen
	sites    bool   // there was another
	hostless bool   // a line named no site
}

// A Problem is a line that could not be read.
type Problem struct {
	File  string `json:"file"`
	Line  int    `json:"line"`
	Cause string `json:"cause"`
	Text  string `json:"text"`
}

// A Bot is what one bot did.
type Bot struct {
	api.BotCounts
	Listed    bool    `json:"listed"` // in the catalogue
	Operator  string  `json:"operator,omitempty"`
	UserAgent string  `json:"user_agent"` // the first that it sent
	Bytes     uint64  `json:"bytes"`
	Paths     []Count `json:"top_paths"` // of its refused requests
	Rules     []Count `json:"top_rules"`

	paths, rules top
}

func newReport() *Report {
	return &Report{Warnings: []string{}, Bots: []*Bot{}, byName: make(map[string]*Bot), unlisted: top{keep: maxUnlisted}}
}

// count adds any request to the totals.
func (r *Report) count(e *entry) {
	if r.Requests == 0 || e.logged.Before(r.From) {
		r.From = e.logged
	}
	if e.logged.After(r.To) {
		r.To = e.logged
	}
	r.Requests++
	r.Bytes += e.bytes
	switch {
	case e.host == "":
		r.hostless = true
	case r.site == "":
		r.site = strings.Clone(e.host)
	case r.site != e.host:
		r.sites = true
	}
}

// record adds a decision.
func (r *Report) record(req *request, d *enforce.Decision) {
	r.timeline.add(req.start, d.Verdict)
	if !d.Listed {
		r.unlisted.add(shorten(req.client.Names[0]))
	}
	if d.Verdict == "" {
		return
	}
	b := r.bot(req, d)
	b.Add(d.Verdict, d.Reason, d.Identity, 1)
	b.Bytes += req.bytes
	if d.Verdict != enforce.Allow {
		r.RemovedBytes += req.bytes
		b.paths.add(shorten(req.target))
		if d.Cause.Line != 0 {
			b.rules.add(fmt.Sprintf("line %d: %s", d.Cause.Line, shorten(d.Cause.String())))
		}
	}
}

func (r *Report) bot(req *request, d *enforce.Decision) *Bot {
	name, key := d.Bot, d.Bot
	if !d.Listed {
		if key = " " + strings.ToLower(name); r.byName[key] == nil && r.others >= maxUnlisted {
			name, key = "other", " "
		}
	}
	b := r.byName[key]
	if b != nil {
		return b
	}
	b = &Bot{Listed: d.Listed, UserAgent: strings.Clone(shorten(req.userAgent)), paths: top{keep: 32}, rules: top{keep: 32}}
	b.Name, b.Category = strings.Clone(name), d.Category
	if d.Listed {
		b.Operator = bots.Default().Lookup(name).Operator
	} else {
		r.others++
	}
	r.byName[key], r.Bots = b, append(r.Bots, b)
	return b
}

func (r *Report) finish(filter Filter) {
	slices.SortFunc(r.Bots, func(a, b *Bot) int { return a.Compare(b.BotCounts) })
	var engines []string
	for _, b := range r.Bots {
		b.Paths, b.Rules = b.paths.first(5), b.rules.first(5)
		r.BotRequests += b.Requests
		r.Disallowed += b.Disallowed
		r.TooFast += b.TooFast
		if b.Category == bots.Search && b.Refused() > 0 {
			engines = append(engines, fmt.Sprintf("%s (%d of %d requests)", b.Name, b.Refused(), b.Requests))
		}
	}
	if len(engines) > 0 {
		r.Warnings = append(r.Warnings, "A search engine would be refused: "+strings.Join(engines, ", ")+
			". Search engines drop the pages that they are refused, so check these rules before you enforce.")
	}
	r.Unlisted, r.Timeline = r.unlisted.first(25), r.timeline.finish()
	r.RemovedShare, r.RemovedBytesShare = share(r.Disallowed+r.TooFast, r.Requests), share(r.RemovedBytes, r.Bytes)
	if r.sites {
		r.Warnings = append(r.Warnings, "The logs cover several hosts, and all were judged by the one robots.txt. Choose one with --host.")
	}
	if r.hostless && filter.Host != "" {
		r.Warnings = append(r.Warnings, "Some lines name no host, so --host kept them.")
	}
	if r.Requests == 0 {
		r.Warnings = append(r.Warnings, "No request matches --host, --since and --until.")
	}
}

func share(part, whole uint64) float64 { return float64(part) / float64(max(whole, 1)) }
