// Package report is the one model of what bots did, for the status, the metrics, the live
// page and the audit of logs.
package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/verify"
)

// maxUnlisted is how many bots outside the catalogue get a row of their own.
const maxUnlisted = 500

// A Report is the outcome of an audit. Its strings come from logs, and must be
// escaped for wherever they are shown.
type Report struct {
	Lines        int          `json:"lines"`   // all that were read, blank ones aside
	Skipped      int          `json:"skipped"` // those that are not readable requests
	FirstSkipped *SkippedLine `json:"first_skipped,omitempty"`

	// Replayed is false if the figures are those of recorded decisions.
	Replayed bool `json:"replayed"`

	From        time.Time `json:"from,omitzero"`
	To          time.Time `json:"to,omitzero"`
	Requests    uint64    `json:"requests"` // those that the filter kept
	Bytes       uint64    `json:"bytes"`
	Seconds     float64   `json:"seconds"` // spent answering, if the logs say
	BotRequests uint64    `json:"bot_requests"`
	Disallowed  uint64    `json:"disallowed"`
	TooFast     uint64    `json:"too_fast"`
	Challenged  uint64    `json:"challenged"`
	TurnedAway  uint64    `json:"turned_away"` // by people_first
	Unenforced  uint64    `json:"unenforced"`  // refusals that were only reported

	// What enforcement would remove, the shares from 0 to 1.
	RemovedBytes      uint64  `json:"removed_bytes"`
	RemovedSeconds    float64 `json:"removed_seconds"`
	RemovedShare      float64 `json:"removed_share"`
	RemovedBytesShare float64 `json:"removed_bytes_share"`

	Warnings []string `json:"warnings"`
	Notes    []string `json:"notes"`
	Bots     []*Bot   `json:"bots"`     // the worst offender first
	Unlisted []Count  `json:"unlisted"` // bot-like clients that are not in the catalogue
	Timeline Timeline `json:"timeline"`

	Unidentified []*Line      `json:"unidentified"` // the busiest first
	Suggestions  []Suggestion `json:"suggestions"`
	Live         *Live        `json:"live,omitempty"` // only from a running server

	FirstSite string `json:"-"`
	ManySites bool   `json:"-"` // the requests were for several hosts
	Hostless  bool   `json:"-"` // a request named no host

	byName   map[string]*Bot
	others   int
	unlisted top
	timeline timeline
	lines    map[lineKey]*Line
}

// A SkippedLine is a line that could not be read.
type SkippedLine struct {
	File  string `json:"file"`
	Line  int    `json:"line"`
	Cause string `json:"cause"`
	Text  string `json:"text"`
}

// A Bot is what one bot did.
type Bot struct {
	BotCounts
	Listed    bool    `json:"listed"` // in the catalogue
	Operator  string  `json:"operator,omitempty"`
	UserAgent string  `json:"user_agent"` // the first that it sent
	Bytes     uint64  `json:"bytes"`
	Seconds   float64 `json:"seconds"`
	Paths     []Count `json:"top_paths"` // of its refused requests
	Rules     []Count `json:"top_rules"`

	paths, rules top
	genuine      uint64 // its refused requests that were not an impostor's
}

// A Request is what a report needs of one request in a log.
type Request struct {
	Logged                  time.Time     // as the line says; roughly in order within a file
	Start                   time.Time     // the earliest that the request can have begun
	Took                    time.Duration // zero if the log does not say
	Bytes                   uint64
	Host, Target, UserAgent string // the target is empty if the request was not HTTP
	Address                 string // as it was logged
	Name                    string // the first that its User-Agent gives
	Hidden                  bool   // the challenge is off, and would have stopped it
}

// New returns an empty report.
func New() *Report {
	return &Report{
		Suggestions: []Suggestion{}, Warnings: []string{}, Notes: []string{}, Unidentified: []*Line{}, lines: make(map[lineKey]*Line),
		Bots: []*Bot{}, byName: make(map[string]*Bot), unlisted: top{keep: maxUnlisted},
	}
}

// Count adds any request to the totals.
func (r *Report) Count(e Request) {
	if r.Requests == 0 || e.Logged.Before(r.From) {
		r.From = e.Logged
	}
	if e.Logged.After(r.To) {
		r.To = e.Logged
	}
	r.Requests++
	r.Bytes += e.Bytes
	r.Seconds += e.Took.Seconds()
	switch {
	case e.Host == "":
		r.Hostless = true
	case r.FirstSite == "":
		r.FirstSite = strings.Clone(e.Host)
	case r.FirstSite != e.Host:
		r.ManySites = true
	}
}

// Record adds a request and the decision on it.
func (r *Report) Record(req Request, d *enforce.Decision) {
	refused := d.Verdict != "" && d.Verdict != enforce.Allow
	if !d.Listed && req.Name != "" {
		r.unlisted.add(Shorten(req.Name), 1)
	}
	b := r.add(req.Start, d, 1)
	if req.Hidden {
		r.timeline.step(max(req.Start.Unix(), 0)).Hidden++
	}
	if b == nil {
		return
	}
	if b.Requests == 1 {
		b.UserAgent = strings.Clone(Shorten(req.UserAgent))
	}
	b.Bytes += req.Bytes
	b.Seconds += req.Took.Seconds()
	if refused {
		r.RemovedBytes += req.Bytes
		r.RemovedSeconds += req.Took.Seconds()
		b.paths.add(Mask(req.Target), 1)
	}
}

// add counts n equal decisions, and returns the bot that they are about, if any.
func (r *Report) add(at time.Time, d *enforce.Decision, n uint64) *Bot {
	r.timeline.add(at, d.Verdict, n)
	if d.Verdict == "" {
		return nil
	}
	b := r.bot(d)
	b.Add(d.Verdict, d.Reason, d.Identity, n)
	if d.Verdict == enforce.Allow || d.Reason == enforce.Overload {
		return b
	}
	if d.Identity != verify.Impostor {
		b.genuine += n
	}
	if !d.Enforced {
		r.Unenforced += n
	}
	if d.Cause.Line != 0 {
		b.rules.add(fmt.Sprintf("line %d: %s", d.Cause.Line, Shorten(d.Cause.String())), n)
	}
	return b
}

// bot returns the row for a decision. As in the metrics, browsers that were stopped
// share the row "other" of their category.
func (r *Report) bot(d *enforce.Decision) *Bot {
	name, key := d.Bot, d.Bot
	if d.Category == bots.Browser {
		name, key = "other", ""
	} else if !d.Listed {
		if key = " " + strings.ToLower(name); r.byName[key] == nil && r.others >= maxUnlisted {
			name, key = "other", " "
		}
	}
	b := r.byName[key]
	if b != nil {
		return b
	}
	b = &Bot{Listed: d.Listed, paths: top{keep: 32}, rules: top{keep: 32}}
	b.Name, b.Category = strings.Clone(Shorten(name)), bots.Category(strings.Clone(string(d.Category)))
	if listed := bots.Default().Lookup(name); d.Listed && listed != nil {
		b.Operator = listed.Operator
	} else {
		r.others++
	}
	r.byName[strings.Clone(key)], r.Bots = b, append(r.Bots, b)
	return b
}

// Refused returns the number of requests that were stopped, or would be.
func (r *Report) Refused() uint64 { return r.Disallowed + r.TooFast + r.Challenged }

// IsHypothetical reports whether the refusals did not really happen.
func (r *Report) IsHypothetical() bool {
	return r.Replayed || r.Unenforced > 0 && r.Unenforced == r.Refused()
}

// Finish works out the sums and the order. Nothing may be added after it.
func (r *Report) Finish() {
	slices.SortFunc(r.Bots, func(a, b *Bot) int { return a.Compare(b.BotCounts) })
	var engines []string
	for _, b := range r.Bots {
		b.Paths, b.Rules = b.paths.first(5), b.rules.first(5)
		if b.Category != bots.Browser {
			r.BotRequests += b.Requests
		}
		r.Disallowed += b.Disallowed
		r.TooFast += b.TooFast
		r.Challenged += b.Challenged
		r.TurnedAway += b.TurnedAway
		if b.Category == bots.Search && b.genuine > 0 {
			engines = append(engines, fmt.Sprintf("%s (%d of %d requests)", b.Name, b.genuine, b.Requests))
		}
	}
	if len(engines) > 0 {
		opening := "A search engine was refused: "
		if r.IsHypothetical() {
			opening = "A search engine would be refused: "
		}
		r.Warnings = append(r.Warnings, opening+strings.Join(engines, ", ")+". Search engines drop the pages that they are refused, so check these rules.")
	}
	r.Unlisted, r.Timeline = r.unlisted.first(25), r.timeline.finish()
	r.RemovedShare, r.RemovedBytesShare = share(r.Refused(), r.Requests), share(r.RemovedBytes, r.Bytes)
	r.finishLines()
}

func share(part, whole uint64) float64 { return float64(part) / float64(max(whole, 1)) }

// Shorten cuts text from a log to a length that is worth showing.
func Shorten(s string) string {
	const limit = 200
	if len(s) > limit {
		s = s[:limit] + "…"
	}
	return strings.ToValidUTF8(s, "\ufffd")
}

var queryValues = regexp.MustCompile(`([?&;#]|\\u0026)(?:([^=&\s"\\]+=)[^=&\s"\\][^&\s"\\]*|[^&\s"\\]+)`)

// Mask is Shorten for a text with URLs in it. It hides the values in their queries, which may be
// visitors' tokens, and a word that stands there alone.
func Mask(s string) string { return queryValues.ReplaceAllString(Shorten(s), "$1$2…") }

// A Suggestion is an open kind of URL that costs much and looks crawled.
type Suggestion struct {
	Pattern string `json:"pattern"` // for a Disallow line
	// The rest counts what no earlier suggestion closes.
	Requests uint64  `json:"requests"`
	Targets  uint64  `json:"targets"` // different ones
	Seconds  float64 `json:"seconds"`
	Share    float64 `json:"share"` // of all the time, or if the log has none, of all requests
}

// Paste returns the suggestions as a block for the robots directive.
func (r *Report) Paste() string {
	of := "requests"
	if r.Seconds > 0 {
		of = "time"
	}
	text := "for * {\n"
	for _, s := range r.Suggestions {
		text += fmt.Sprintf("\tdisallow %-24s # %.0f%% of the %s, %d URLs\n", s.Pattern, 100*s.Share, of, s.Targets)
	}
	return text + "}\n"
}
