package bots

import (
	"cmp"
	"strings"
)

// client weighs the evidence of a scan.
func (s *scanner) client() Client {
	if s.borrows {
		return Client{}
	}
	bot := s.catalogueBot()
	if name := s.sdk(bot); name != "" {
		return Client{Names: [3]string{name}, Purpose: Tool}
	}
	if bot != nil {
		return s.asBot(bot)
	}
	c := Client{Declared: s.declaredName()}
	if c.Declared == "" && (!s.device && !s.engine && !s.mozilla || s.ownTool && !s.handheld) {
		c.Bot = s.tool
	}
	if c.Declared != "" || !s.device {
		s.addNames(&c)
	}
	if c.Declared != "" {
		if c.Purpose = purposeOf(s.ua); c.Purpose != "" {
			c.Declared = ""
		}
	}
	c.Browser = s.mozilla && c.IsPerson() && !s.noPages
	if c.Browser && !s.handheld && !s.app && len(s.suffix) > 3 && !saysAny(s.suffix, browserWord) {
		c.Suffix = s.suffix
	}
	if c.Browser && !s.app && s.announced != "" {
		c.Suffix = s.announced
	}
	// Apps add their names to the browser that they have inside.
	if isInApp := s.engine && (s.handheld || s.app); c.Browser && !isInApp && !saysAny(s.program, browserWord) {
		c.Program = cmp.Or(s.program, s.announced)
	}
	return c
}

var browserWord, uptimeWord = []string{"browser", "toolbar"}, []string{"uptime"}

// isUnlikeApp reports whether the client cannot be a person's app, whose name is never
// followed by a way to reach its maker.
func (s *scanner) isUnlikeApp() bool { return !s.device || s.contact }

// sdk returns the name of a client that is a vendor's library, or "". Where the vendor's name is
// not that of its assistant, the language must follow a slash: "Sky-Go" is an app.
func (s *scanner) sdk(bot *Bot) string {
	isVendor := bot != nil && bot.Category == AIAssistant && strings.EqualFold(bot.Name, bot.Operator)
	if s.mozilla || s.engine || s.handheld || s.app || !isVendor && (bot != nil || s.tool != nil) {
		return ""
	}
	if name := sdkName(s.ua); (isVendor || strings.Contains(name, "/")) && s.declaredName() == "" {
		return name
	}
	return ""
}

// catalogueBot returns the bot that the User-Agent surely names, or nil.
func (s *scanner) catalogueBot() *Bot {
	doubted, probable := s.bots[doubtful], s.bots[likely]
	switch {
	case doubted != nil && s.isUnlikeApp():
		return doubted
	case probable != nil && (!s.app || s.contact || probable.InBrowser):
		return probable
	case s.bots[certain] != nil:
		return s.bots[certain]
	case doubted != nil && doubted == s.firstBot && !s.handheld && !s.app && !s.engine &&
		doubted.Category.Crawls() && doubted.Category != AIAssistant: // assistants have desktop apps
		return doubted
	}
	return nil
}

func (s *scanner) asBot(bot *Bot) Client {
	c := Client{Bot: bot}
	switch {
	case (bot.Category == SEO || bot.Category == Crawler) && saysAny(s.ua, uptimeWord):
		return Client{Names: [3]string{bot.nameIn(s.ua)}, Purpose: Monitor}
	case s.suffixed != "":
		c.Names[0] = s.suffixed
	case bot.Many && bot.Category.Crawls() && !s.device:
		s.addNames(&c) // whoever runs a framework may give it a name of their own
	}
	return c
}

// nameIn returns the bot's name as a User-Agent spells it.
func (b *Bot) nameIn(ua string) string {
	for at := range len(ua) {
		for _, name := range b.Agents {
			if hasPrefixFold(ua[at:], name) {
				return ua[at : at+len(name)]
			}
		}
	}
	return ""
}

// declaredName returns the name of a client that says it is a bot, or "".
func (s *scanner) declaredName() string {
	switch {
	case s.declared[certain] != "":
		return s.declared[certain]
	case s.declared[likely] != "" && (s.isUnlikeApp() || !s.handheld && !s.app):
		return s.declared[likely]
	case s.declared[doubtful] != "" && (!s.device || s.contact && !s.handheld):
		return s.declared[doubtful]
	case s.app || s.ownTool && s.contactClaim == "":
		return ""
	case s.modelClaim != "" && s.contact:
		return s.modelClaim
	}
	var own Client
	if !s.device {
		s.addNames(&own)
	}
	switch name := own.Names[0]; {
	case s.contactClaim != "":
		return cmp.Or(name, s.contactClaim)
	case name == "":
	case s.signs && !s.contact, (s.contact || s.mozilla) && saysAny(s.ua, crawlWords) && purposeOf(s.ua) == "":
		return name
	}
	return ""
}

func (s *scanner) addNames(c *Client) {
	names := c.Names[:0]
	if c.Declared != "" {
		names = append(names, c.Declared)
	}
	for _, offset := range s.names {
		// What comes before a browser's name is an app or a phone.
		if offset == 0 || offset == 1 && s.engine && c.Declared == "" || len(names) == cap(names) {
			continue
		}
		if name := product(s.ua[offset-1:]); name != "" && name != c.Declared && !strings.HasPrefix(name, "__usage_") {
			names = append(names, name)
		}
	}
}
