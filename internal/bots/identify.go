package bots

import (
	"hash/maphash"
	"sync/atomic"
)

// maxUserAgent is how much of a User-Agent is read.
const maxUserAgent = 1 << 10

// A Client is what a User-Agent says about its sender. The zero value is a
// client that nothing can bind.
type Client struct {
	// Bot is the first catalogue bot that is not a tool. Failing that, and
	// failing a declaration, it is the first tool.
	Bot *Bot
	// Declared is the name of a client outside the catalogue that calls itself
	// a bot, crawler, spider or scraper.
	Declared string
	// Names are the names by which a robots.txt can address a client that is
	// not in the catalogue, or is built on a tool. The unused ones are empty.
	Names [3]string
	// Purpose is what a client outside the catalogue says that it does, if it calls itself
	// a bot but does not crawl. Its name is then the first of Names.
	Purpose Category
	// Suffix is an unknown name at the end of a desktop browser's User-Agent, or in its
	// "compatible" comment. Only a group with exactly that name binds the client, which is
	// otherwise a person.
	Suffix string
	// Program is a name that follows "Mozilla/5.0" and is no known browser's. It may be a program's
	// or a rare browser's, which only the request's other headers can tell.
	Program string
	// Browser reports a person's client that can show a page.
	Browser bool
}

// IsPerson reports whether the client gives no sign of being a bot or a tool.
func (c *Client) IsPerson() bool { return c.Bot == nil && c.Names[0] == "" }

// A memo remembers recent User-Agents, which saves a person's request a tenth of Caddy's time. It
// takes no lock and only 32 KiB, which stay in the processor's cache. An entry is 48 bits of hash
// and an index of plain. The seed is secret, so a client cannot aim at another's entry.
type memo [1024][4]atomic.Uint64

var memoSeed = maphash.MakeSeed()

// Identify reads a User-Agent, in one pass and without allocating. Any bytes
// are safe. The result refers to userAgent's memory.
//
// Where a name stands matters as much as the name. In
//
//	Mozilla/5.0 (Linux; Android 9; Yeti Build/P) Chrome/90 (compatible; Yeti/1.1)
//
// the first Yeti is a phone's model, and the second is a crawler.
func (c *Catalogue) Identify(userAgent string) Client {
	userAgent = userAgent[:min(len(userAgent), maxUserAgent)]
	hash := maphash.String(memoSeed, userAgent)
	set := &c.memo[hash%uint64(len(c.memo))]
	for i := range set {
		if entry := set[i].Load(); entry>>16 == hash>>16 {
			return c.plain[uint16(entry)]
		}
	}
	s := scanner{words: c.words, ua: userAgent, first: true}
	s.scan()
	client := s.client()
	if index, ok := c.indexOf[client]; ok {
		entry := hash>>16<<16 | uint64(index)
		for i := range set {
			entry = set[i].Swap(entry)
		}
	}
	return client
}

// ForToken returns the client that obeys a robots.txt token: the catalogue's bot
// of that name, or else a crawler with that one token.
func (c *Catalogue) ForToken(token string) Client {
	switch b := c.Lookup(token); {
	case b == nil && !c.IsPersonWord(token):
		return Client{Bot: &Bot{Name: token, Category: Crawler, Tokens: []string{token}}}
	case b == nil || b.Control || b.Category == Browser:
		return Client{}
	default:
		return Client{Bot: b}
	}
}
