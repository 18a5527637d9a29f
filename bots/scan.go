package bots

import "strings"

// A scanner gathers the evidence in a User-Agent.
type scanner struct {
	words wordTable
	ua    string

	// Where the scan is.
	depth      int  // of brackets
	first      bool // at the first product
	fieldStart bool // at the first word after a bracket or semicolon
	field      int  // offset of that word
	compatible bool // after "compatible", with no browser's name since
	model      bool // in a comment that may hold a device's model
	borrowed   bool // after "like"

	// What it has seen.
	mozilla  bool // starts as browsers do
	engine   bool // names a browser somewhere
	device   bool // describes a computer or phone
	handheld bool
	app      bool
	contact  bool // has a URL or an e-mail address

	bots     [certainties]*Bot // the first of each certainty
	tool     *Bot
	ownTool  bool // the tool is the client, not a library that the client names
	declared [certainties]string
	names    [3]int // offsets, plus one, of names outside the catalogue
}

// A certainty is how surely a name is the client's own, and not that of an
// app or a device.
type certainty int

const (
	certain  certainty = iota // it stands in a "compatible" comment
	likely                    // it says "bot", where no device model stands
	doubtful                  // it could be an app's
	certainties
)

func (s *scanner) scan() {
	ua := s.ua
	for at := 0; at < len(ua) && s.bots[certain] == nil; {
		switch c := ua[at]; {
		case c == ' ':
			at++
		case byteClass[c] != nameByte:
			s.punctuation(c)
			at++
		default:
			stop := nameEnd(ua, at)
			end := chunkEnd(ua, stop)
			if stop == end && isDigit(c) && isDigit(ua[end-1]) && !s.fieldStart && !s.first {
				at = end // a version
				continue
			}
			at = s.chunk(at, stop, end)
			s.first, s.fieldStart = false, false
		}
	}
}

func (s *scanner) punctuation(c byte) {
	switch c {
	case '(', '[':
		s.depth++
	case ')', ']':
		// "(compatible) Name" announces a name as well.
		s.compatible = s.compatible && !s.fieldStart && hasPrefixFold(s.ua[s.field:], "compatible)")
		if s.depth = max(s.depth-1, 0); s.depth == 0 {
			s.model = false
		}
	case ';':
	case ',':
		s.fieldStart = true
		return
	default:
		return
	}
	s.fieldStart, s.borrowed = true, false
}

// chunk reads the name ua[start:stop] and its tail, and returns where to go on.
func (s *scanner) chunk(start, stop, end int) int {
	name, tail := s.ua[start:stop], s.ua[stop:end]
	if s.fieldStart || s.first {
		s.field = start
	}
	w := s.words.find(s.ua, start, stop)
	if (w == nil || tail != "" && tail[0] != '/') && isContact(name, tail) {
		s.contact = true
		return end
	}
	if w == nil && len(name) > 4 {
		if bare := withoutVersion(name); len(bare) < len(name) {
			w = s.words.find(s.ua, start, start+len(bare))
		}
	}
	if w != nil {
		s.known(w, tail)
		if start+len(w.text) > stop {
			return chunkEnd(s.ua, start+len(w.text))
		}
	} else if !s.borrowed {
		s.unknown(start, name, tail)
	}
	// A framework may stand in place of a version: "Acme/Nutch-1.7".
	if w == nil && !s.device && len(tail) > 3 && isLetter(tail[1]) && !isDomain(name) {
		if w := s.words.find(s.ua, stop+1, stop+1+len(withoutVersion(s.ua[stop+1:nameEnd(s.ua, stop+1)]))); w != nil {
			s.known(w, "/0")
		}
	}
	return end
}

// known notes a word of the grammar or the catalogue.
func (s *scanner) known(w *word, tail string) {
	switch w.role {
	case roleMozilla:
		s.mozilla = s.mozilla || s.first
	case roleCompatible:
		s.compatible = true
	case roleLike:
		s.borrowed = true
	case roleBrowser:
		// Bots borrow the engine's name, but not the browser's own place.
		if own := s.first || s.compatible && !s.borrowed; own {
			s.device, s.compatible = true, false
			s.mozilla = s.mozilla || s.first && w.text == "Opera"
		}
		s.engine, s.borrowed = true, false
	case roleHandheld:
		s.device, s.handheld, s.model = true, true, s.depth > 0
		s.compatible, s.borrowed = false, false
	case roleApp:
		s.device, s.app, s.model = true, true, s.depth > 0
	case roleDesktop:
		s.device, s.borrowed = true, false
	case roleBot:
		if !s.borrowed {
			s.bot(w, tail)
		}
	}
}

func (s *scanner) bot(w *word, tail string) {
	level := doubtful
	switch {
	case w.bot.Category == Tool:
		if s.tool == nil && (s.first || s.fieldStart || tail != "") {
			s.tool, s.ownTool = w.bot, s.first || s.compatible
		}
		return
	case s.compatible && (s.fieldStart || w.declares || s.depth == 0):
		level = certain
	case w.bot.Everyday, s.model && tail == "":
		return
	case w.declares || w.bot.InBrowser:
		level = likely
	case s.device && !s.fieldStart && !s.first && s.depth > 0 && !hasVersion(tail):
		return // one word of a longer name
	}
	for _, earlier := range s.bots[:level] {
		if earlier != nil {
			return
		}
	}
	if s.bots[level] == nil {
		s.bots[level] = w.bot
	}
}

// unknown notes a name that is not in the catalogue.
func (s *scanner) unknown(start int, name, tail string) {
	if s.first || s.compatible && s.fieldStart {
		for i, offset := range s.names {
			if offset == 0 {
				s.names[i] = start + 1
				break
			}
		}
	}
	if s.model && !s.compatible || isDomain(name) && !hasVersion(tail) && !s.first {
		return
	}
	// The claim may stand in place of a version: "Acme/ImageBot".
	if !declaresBot(name) && (!s.first || isDomain(name) || strings.ContainsAny(tail, ".@") || !declaresBot(tail)) {
		return
	}
	level := doubtful
	if s.compatible {
		level = certain
	} else if s.first || s.mozilla && (s.depth == 0 || hasVersion(tail)) {
		level = likely
	}
	if s.declared[level] == "" {
		// Prefer "Acme News Crawler" to "Crawler".
		if whole := product(s.ua[s.field:]); s.field+len(whole) >= start+len(name) {
			name = whole
		}
		s.declared[level] = name
	}
}

// client weighs the evidence.
func (s *scanner) client() Client {
	// An app's name is never followed by a way to reach its maker.
	unlikeApp := !s.device || s.contact
	bot := s.bots[doubtful]
	if !unlikeApp {
		bot = nil
	}
	if bot == nil && s.bots[likely] != nil && (!s.app || s.contact || s.bots[likely].InBrowser) {
		bot = s.bots[likely]
	}
	if bot == nil {
		bot = s.bots[certain]
	}
	if bot != nil {
		// iMessage previews a link from a person's phone, under two bots' names.
		if bot.Category == Preview && strings.Contains(s.ua, "Facebot Twitterbot") {
			return Client{}
		}
		return Client{Bot: bot}
	}

	c := Client{Declared: s.declared[certain]}
	if !s.device && !s.engine && !s.mozilla || s.ownTool && !s.handheld {
		c.Bot = s.tool
	}
	if c.Declared == "" && (unlikeApp || !s.handheld && !s.app) {
		c.Declared = s.declared[likely]
	}
	if c.Declared == "" && (!s.device || s.contact && !s.handheld) {
		c.Declared = s.declared[doubtful]
	}
	if c.Declared != "" {
		c.Bot = nil
	}
	if c.Declared != "" || !s.device {
		s.addNames(&c)
	}
	c.Browser = s.mozilla && c.IsPerson()
	return c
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
