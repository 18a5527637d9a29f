// Package report is the one model of what bots did, for the status, the metrics, the live
// page and the audit of logs.
package report

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/problem"
)

// A Report says what is wrong, what was refused, and who came. Its strings come from clients,
// and must be escaped for wherever they are shown.
type Report struct {
	Problems []problem.Problem `json:"problems"`
	Visitor  *Visitor          `json:"visitor,omitempty"` // if the report is on one address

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
	Refusals

	// What the rules refused or would refuse, with the shares from 0 to 1.
	RemovedBytes      uint64  `json:"removed_bytes"`
	RemovedSeconds    float64 `json:"removed_seconds"`
	RemovedShare      float64 `json:"removed_share"`
	RemovedBytesShare float64 `json:"removed_bytes_share"`
	// What the site spent on the requests that only would have been refused.
	WouldSaveBytes   uint64  `json:"would_save_bytes"`
	WouldSaveSeconds float64 `json:"would_save_seconds"`

	Warnings []string `json:"warnings"`
	Notes    []string `json:"notes"`
	Bots     []*Bot   `json:"bots"`     // the worst offender first
	Unlisted []Count  `json:"unlisted"` // bot-like clients that are not in the catalogue
	Timeline Timeline `json:"timeline"`

	Unidentified []*Line      `json:"unidentified"` // the busiest first
	Suggestions  []Suggestion `json:"suggestions"`
	Presets      []Preset     `json:"presets"`
	OpenCrawls   []OpenCrawl  `json:"open_crawls"`
	Live         *Live        `json:"live,omitempty"` // only from a running server

	FirstSite string `json:"-"`
	ManySites bool   `json:"-"` // the requests were for several hosts
	Hostless  bool   `json:"-"` // a request named no host

	catalogue *bots.Catalogue
	byName    map[botKey]*Bot
	others    []*Bot // the rows with a name of a client's choosing
	unlisted  Top
	timeline  timeline
	harms     []*harm

	engineWarnings []string // those of Warnings
	lines          map[lineKey]*Line
}

// A SkippedLine is a line that could not be read.
type SkippedLine struct {
	File  string `json:"file"`
	Line  int    `json:"line"`
	Cause string `json:"cause"`
	Text  string `json:"text"`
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
	Reported                bool   // the challenge would have stopped it, but for mode report
}

// New returns an empty report on the bots of a catalogue.
func New(catalogue *bots.Catalogue) *Report {
	return &Report{
		Problems: []problem.Problem{}, Warnings: []string{}, Notes: []string{}, Bots: []*Bot{}, Unidentified: []*Line{},
		Suggestions: []Suggestion{}, Presets: []Preset{}, OpenCrawls: []OpenCrawl{},
		catalogue: catalogue, byName: make(map[botKey]*Bot), unlisted: Top{Keep: maxUnlisted}, lines: make(map[lineKey]*Line),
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
	if !d.Listed && req.Name != "" {
		r.unlisted.Add(Shorten(req.Name), 1)
	}
	b := r.add(req.Host, req.Start, d, 1)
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
	if !d.Refuses() {
		return
	}
	b.paths.Add(Mask(req.Target), 1)
	r.RemovedBytes += req.Bytes
	r.RemovedSeconds += req.Took.Seconds()
	if !d.Enforced {
		r.WouldSaveBytes += req.Bytes
		r.WouldSaveSeconds += req.Took.Seconds()
	}
}

// add counts n equal decisions, and returns the bot that they are about, if any.
func (r *Report) add(site string, at time.Time, d *enforce.Decision, n uint64) *Bot {
	r.timeline.add(at, d, n)
	if d.Verdict == "" {
		return nil
	}
	r.Refusals.add(d, n)
	if d.Category != bots.Browser {
		r.BotRequests += n
	}
	r.noteHarm(site, at, d, n)
	b := r.bot(d)
	b.add(d, n)
	return b
}

// Finish works out the sums and the order. Nothing may be added after it.
func (r *Report) Finish() {
	r.dropRareNames()
	slices.SortFunc(r.Bots, worstFirst)
	for _, b := range r.Bots {
		b.Paths, b.Rules = b.paths.First(5), b.rules.First(5)
	}
	r.Unlisted, r.Timeline = r.unlisted.First(25), r.timeline.finish()
	r.RemovedShare, r.RemovedBytesShare = share(r.Broken(), r.Requests), share(r.RemovedBytes, r.Bytes)
	r.finishLines()
	r.warnOfEngines()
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

var (
	tokens = regexp.MustCompile(`[0-9a-fA-F-]{24,}|\w{20,}`)
	// In a title such as List_of_films_of_2019, a number is short and stands by itself.
	unlikeATitle = regexp.MustCompile(`\d[a-zA-Z]|[a-zA-Z]\d|\d{8}`)
)

// MaskTokens hides the parts of a path that look like a token, as a reset link has.
func MaskTokens(path string) string {
	return tokens.ReplaceAllStringFunc(path, func(word string) string {
		if unlikeATitle.MatchString(word) {
			return "…"
		}
		return word
	})
}
