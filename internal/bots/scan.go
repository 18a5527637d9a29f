package bots

import (
	"cmp"
	"strings"
)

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
	mozilla      bool // starts as browsers do
	engine       bool // names a browser somewhere
	device       bool // describes a computer or phone
	handheld     bool
	app          bool
	contact      bool   // has a URL or an e-mail address
	noPages      bool   // names software that cannot show a page
	borrows      bool   // names software that uses bots' names
	signs        bool   // follows its name with a plus, as crawlers do before a contact
	contactClaim string // where the contact says "bot"
	modelClaim   string // a name that says "bot" where a device's model may stand
	suffix       string // the last name, if it follows Chrome's and may be a client's own
	program      string // the first name outside brackets since the last that browsers send

	announced string // the first unknown name in a "compatible" comment after a platform; old browsers put theirs before it

	bots     [certainties]*Bot // the first of each certainty
	firstBot *Bot              // the first product, if that is in the catalogue
	suffixed string            // a catalogue name with more after it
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
	case '+':
		s.signs = s.signs || s.compatible && s.fieldStart
		return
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
	if s.suffix = ""; s.depth == 0 && isLetter(name[0]) && (w == nil || w.role == roleBot) && endsChrome(s.ua[:start]) {
		s.suffix = name
	}
	if s.depth == 0 && w != nil && w.role != roleBot {
		s.program = ""
	} else if s.depth == 0 && isLetter(name[0]) {
		s.program = cmp.Or(s.program, name)
	}
	if (w == nil || tail != "" && tail[0] != '/') && isContact(name, tail) {
		s.contact, s.suffix, s.contactClaim = true, "", cmp.Or(s.contactClaim, contactClaim(s.ua[start:end]))
		return end
	}
	if w == nil && len(name) > 4 {
		if bare := withoutVersion(name); len(bare) < len(name) {
			w = s.words.find(s.ua, start, start+len(bare))
		}
	}
	if w == nil && !s.model {
		if w = s.family(start, name); w != nil {
			s.suffixed = cmp.Or(s.suffixed, name)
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

// endsChrome reports whether text ends as Chrome's User-Agent does. Robots that drive a
// browser add their name there.
func endsChrome(text string) bool {
	return strings.HasSuffix(strings.TrimRight(text, " ;"), "Safari/537.36")
}

// family returns the catalogue's word for a name that has a suffix or a customer's id
// after it, as in "Daumoa-image".
func (s *scanner) family(start int, name string) *word {
	const shortest = 5 // shorter names are parts of too many others
	for i := min(len(name)-1, 40); i >= shortest; i-- {
		if name[i] != '-' && name[i] != '_' {
			continue
		}
		if w := s.words.find(s.ua[:start+i], start, start+i); w != nil && w.role == roleBot && w.bot.Category.Crawls() && !w.bot.Everyday {
			return w
		}
	}
	return nil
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
		s.noPages, s.borrows = s.noPages || w.bot.NoPages, s.borrows || w.bot.BorrowsNames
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
	if s.first {
		s.firstBot = w.bot
	}
	// "Claude-User (claude-code/2)" runs on its user's machine, and not its operator's.
	if first := s.firstBot; first != nil && !first.Many && w.bot.Many && first.Operator != "" && first.Operator == w.bot.Operator {
		s.bots = [certainties]*Bot{}
	}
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
	if s.device && s.compatible && s.fieldStart && s.announced == "" && isLetter(name[0]) {
		s.announced = product(s.ua[start:])
	}
	if s.first || s.compatible && s.fieldStart {
		for i, offset := range s.names {
			if offset == 0 {
				s.names[i] = start + 1
				break
			}
		}
	}
	if s.model && !s.compatible && declaresBot(name) {
		s.modelClaim = cmp.Or(s.modelClaim, name)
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
