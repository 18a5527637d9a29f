// Package bots knows the web's bots, and tells from a User-Agent whether a
// client is one of them, calls itself one, or is a person.
//
// Where the two errors compete, it takes a bot for a person.
package bots

import (
	"fmt"
	"slices"

	"github.com/caddyrobots/caddy-robots/internal/suggest"
)

// A Category says what a bot is for, and so which groups bind it.
type Category string

// The categories. The wildcard group binds the first seven.
const (
	Search      Category = "search"       // a search engine's crawler
	AITraining  Category = "ai_training"  // collects data to train models
	AISearch    Category = "ai_search"    // indexes for an AI's answers
	AIAssistant Category = "ai_assistant" // fetches when a user asks an AI
	SEO         Category = "seo"          // backlink and site audit crawlers
	Archive     Category = "archive"      // keeps copies of the web
	Crawler     Category = "crawler"      // any other crawler
	Ads         Category = "ads"          // checks pages that carry or receive ads
	Preview     Category = "preview"      // shows a shared link
	Feed        Category = "feed"         // reads feeds and podcasts
	Monitor     Category = "monitor"      // watches uptime, speed or validity
	Service     Category = "service"      // webhooks, certificates and the like
	Tool        Category = "tool"         // a library or command
	Browser     Category = "browser"      // a person's software: never bound
)

var categories = []Category{
	Search, AITraining, AISearch, AIAssistant, SEO, Archive, Crawler,
	Ads, Preview, Feed, Monitor, Service, Tool, Browser,
}

// ParseCategory returns the category of that name. Its error suggests the
// nearest one.
func ParseCategory(name string) (Category, error) {
	if slices.Contains(categories, Category(name)) {
		return Category(name), nil
	}
	return "", fmt.Errorf("unknown category %q%s", name, suggest.HintOrList(name, categoryNames()))
}

func categoryNames() []string {
	names := make([]string, len(categories))
	for i, c := range categories {
		names[i] = string(c)
	}
	return names
}

// Crawls reports whether the wildcard group binds the category by default.
func (c Category) Crawls() bool {
	switch c {
	case Search, AITraining, AISearch, AIAssistant, SEO, Archive, Crawler:
		return true
	}
	return false
}

// Ranks reports whether refusing the category's bots could cost a site its ranking or its ads:
// Google drops a page on a 403, and after two days of 429s.
func (c Category) Ranks() bool { return c == Search || c == Ads }

// A Bot is an entry of the catalogue. It must not be changed once it is in one.
type Bot struct {
	Name     string   `json:"name"`
	Operator string   `json:"operator"` // empty if unknown
	Category Category `json:"category"`
	// Agents are the names that it sends in its User-Agent.
	Agents []string `json:"agents"`
	// Tokens are the robots.txt names that it obeys: the first that has a group.
	Tokens []string `json:"tokens"`

	// Control marks a token that states a preference and binds no request.
	Control bool `json:"control,omitempty"`
	// Many marks software that is run by many people, each with their own pace.
	Many bool `json:"run_by_many,omitempty"`
	// IgnoresDelay marks a crawler whose operator says it ignores Crawl-delay.
	IgnoresDelay bool `json:"ignores_crawl_delay,omitempty"`
	// IgnoresWildcard marks a crawler whose operator says it follows only a group that names it.
	IgnoresWildcard bool `json:"ignores_wildcard,omitempty"`
	// InBrowser marks a bot that adds its name to a browser's User-Agent, with
	// no contact address and no "compatible" to tell it from an app's name.
	InBrowser bool `json:"in_browser,omitempty"`
	// Everyday marks a name that is also a common word, and so counts only in a
	// "compatible" comment.
	Everyday bool `json:"everyday,omitempty"`
	// MaxDelay is the longest Crawl-delay that its operator says it follows, in seconds.
	// It is zero if there is no such limit.
	MaxDelay int `json:"max_crawl_delay,omitempty"`
	// SentFor is the token of another bot that sends this one's User-Agent, if any.
	SentFor string `json:"sent_for,omitempty"`
	// Major marks a search engine that nearly every site wants to be listed in.
	Major bool `json:"major,omitempty"`
	// NoPages marks a person's software that cannot show a page, such as a mail client.
	NoPages bool `json:"no_pages,omitempty"`
	// BorrowsNames marks a person's software whose User-Agent has bots' names in it.
	BorrowsNames bool `json:"borrows_names,omitempty"`
}

// FollowsWildcard reports whether the wildcard group binds the bot by default.
func (b *Bot) FollowsWildcard() bool { return b.Category.Crawls() && !b.IgnoresWildcard }
