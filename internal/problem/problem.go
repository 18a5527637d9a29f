// Package problem describes what is wrong in a way that an owner can act on.
//
// The status, the live page, the log, the gauge and the events all show these values. Whoever
// knows of a fault makes the value, and a [Table] remembers since when each has lasted.
package problem

import (
	"cmp"
	"slices"
	"time"

	"go.uber.org/zap"
)

// A Kind is a stable name for a kind of problem.
type Kind string

// The kinds of problem. docs/monitoring.md explains each.
const (
	Overload         Kind = "overload"
	NoChallenge      Kind = "no_challenge"
	NoNumber         Kind = "no_number"
	WouldHold        Kind = "would_hold"
	Crawl            Kind = "crawl"
	OpenCrawl        Kind = "open_crawl"
	EngineRefused    Kind = "search_engine_refused"
	EngineTurnedAway Kind = "search_engine_turned_away"
	PeopleSeeButton  Kind = "people_see_button"
	RulesMissing     Kind = "rules_missing"
	RulesStale       Kind = "rules_stale"
	LintErrors       Kind = "lint_errors"
	NoDirective      Kind = "no_directive"
	Unreached        Kind = "unreached"
	NotServed        Kind = "not_served"
	SubSite          Kind = "sub_site"
	DeadExemption    Kind = "dead_exemption"
	ListFailing      Kind = "list_failing"
	StorageReadOnly  Kind = "storage_read_only"
	StorageFailing   Kind = "storage_failing"
	KeyNotKept       Kind = "key_not_kept"
	RedisDown        Kind = "redis_down"
	RedisOutOfMemory Kind = "redis_out_of_memory"
	RedisRefuses     Kind = "redis_refuses"
)

// urgent are the kinds that visitors or search engines feel, the worst first. The others follow them.
var urgent = []Kind{Overload, NoChallenge, NoNumber, WouldHold, Crawl, OpenCrawl, EngineRefused, EngineTurnedAway, PeopleSeeButton, RulesMissing, RulesStale, LintErrors}

// A Problem is something that the owner should act on.
type Problem struct {
	Site    string    `json:"site"` // as the config names it; empty for the whole server
	Kind    Kind      `json:"kind"`
	Since   time.Time `json:"since,omitzero"`
	Where   string    `json:"where,omitempty"` // the matchers that lead to the directive
	Problem string    `json:"problem"`
	Fix     string    `json:"fix"`

	// Subject tells apart the problems of one site and kind, such as those of two lines.
	Subject string `json:"-"`
	// LoggedByFinder reports that whoever finds the problem calls Warn, at once.
	LoggedByFinder bool `json:"-"`
}

// String returns the problem as two sentences.
func (p Problem) String() string {
	place := "Problem"
	if p.Site != "" {
		place += " on " + p.Site
	}
	if p.Where != "" {
		place += ", under " + p.Where
	}
	return place + ": " + p.Problem + ". To do: " + p.Fix + "."
}

// Warn logs that the problem has begun.
func (p Problem) Warn(log *zap.Logger) {
	log.Warn(p.Problem, append(p.Fields(), zap.String("fix", p.Fix))...)
}

// Fields returns what names the problem in a log entry.
func (p Problem) Fields() []zap.Field {
	fields := []zap.Field{zap.String("site", p.Site), zap.String("kind", string(p.Kind))}
	if p.Where != "" {
		fields = append(fields, zap.String("where", p.Where))
	}
	return fields
}

// Sort puts the most urgent problem first.
func Sort(problems []Problem) {
	rank := func(p Problem) uint { return uint(slices.Index(urgent, p.Kind)) } // -1 becomes the largest
	slices.SortStableFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Site, b.Site), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject))
	})
}
