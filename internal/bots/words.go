package bots

import (
	"slices"
	"strings"
)

// A role is what a known word says about the client.
type role uint8

const (
	roleNone       role = iota // common in browsers, and says nothing
	roleBot                    // a catalogue name
	roleControl                // a control token
	roleBrowser                // a browser or its engine
	roleMozilla                // what nearly every User-Agent starts with
	roleCompatible             // the comment's other fields are names
	roleLike                   // the names that follow are borrowed
	roleDesktop                // a platform that servers run too
	roleHandheld               // a platform whose comment holds a free-form model name
	roleApp                    // a framework of installed apps
)

// A word is a name or keyword of one or more words.
type word struct {
	text     string
	role     role
	bot      *Bot
	declares bool // the name itself says that it is a bot
}

// grammar is the vocabulary that gives a User-Agent its structure. Letter case
// and the longer phrases only save time: they are as today's browsers send them.
var grammar = slices.Concat(
	wordsOf(roleMozilla, "Mozilla"),
	wordsOf(roleCompatible, "compatible"),
	wordsOf(roleLike, "like|not|unlike"),
	wordsOf(roleNone, "KHTML|KHTML, like Gecko|like Mac OS X|Version|Mobile|Build|Intel|CPU|Win64|Win64; x64|WOW64|x86_64|SpiderMonkey"),
	wordsOf(roleDesktop, "Windows|Windows NT|Win32|Win95|Win98|WinNT|Macintosh|Macintosh; Intel Mac OS X|Mac|macOS|OSX|"+
		"Mac_PowerPC|X11|Linux|Ubuntu|CrOS|FreeBSD|OpenBSD|NetBSD|SunOS|Haiku|BeOS|AmigaOS|RISC OS"),
	wordsOf(roleHandheld, "Android|Adr|iPhone|iPhone; CPU iPhone OS|iPad|iPod|iOS|iPadOS|watchOS|tvOS|visionOS|"+
		"Windows Phone|Windows CE|IEMobile|WP7|WP8|HarmonyOS|OpenHarmony|KAIOS|Tizen|webOS|Web0S|Bada|BlackBerry|BB10|"+
		"Symbian|SymbianOS|SymbOS|Series40|Series60|S40Version|S60Version|J2ME|MIDP|Profile/MIDP|Brew|MAUI|PalmOS|Kindle|"+
		"SMART-TV|SmartTV|HbbTV|AppleTV|Apple TV|HomePod|Roku|CrKey|PlayStation|Xbox|Nintendo|CUBOT"),
	wordsOf(roleApp, "CFNetwork|Darwin|Dalvik|Electron|FBAN|FB_IAB|QtWebEngine"),
)

func wordsOf(r role, list string) []word {
	var words []word
	for text := range strings.SplitSeq(list, "|") {
		words = append(words, word{text: text, role: r})
	}
	return words
}

// A wordTable finds the known word at a place in a User-Agent. It holds the entries
// by their first word in lower case, and the longest of a group first.
type wordTable map[string][]*word

func newWordTable(bots []*Bot) wordTable {
	words := slices.Clone(grammar)
	for _, b := range bots {
		r := roleBot
		if b.Control {
			r = roleControl
		} else if b.Category == Browser {
			r = roleBrowser
		}
		for _, name := range b.Agents {
			words = append(words, word{name, r, b, declaresBot(name)})
		}
	}
	slices.SortStableFunc(words, func(a, b word) int { return len(b.text) - len(a.text) })
	t := make(wordTable, len(words))
	for i, w := range words {
		first := string(appendFolded(nil, w.text[:nameEnd(w.text, 0)]))
		t[first] = append(t[first], &words[i])
	}
	return t
}

// find returns the longest entry that stands whole at ua[start:], whose first
// word ends at end. A version may be attached, as in "Nutch-1.7".
func (t wordTable) find(ua string, start, end int) *word {
	var buf [64]byte
	if end-start < 2 {
		return nil
	}
	for _, w := range t[string(appendFolded(buf[:0], ua[start:end]))] {
		if stop := start + len(w.text); stop <= len(ua) && equalFold(ua[start:stop], w.text) &&
			(stop == end || stop == len(ua) || byteClass[ua[stop]] != nameByte || startsVersion(ua[stop:])) {
			return w
		}
	}
	return nil
}

// appendFolded appends the first 64 bytes of s in lower case. Only ASCII is folded.
func appendFolded(dst []byte, s string) []byte {
	for i := range min(len(s), 64) {
		dst = append(dst, folded[s[i]])
	}
	return dst
}

// equalFold compares two strings of the same length, folding ASCII letters only.
func equalFold(s, t string) bool {
	for i := range len(s) {
		if folded[s[i]] != folded[t[i]] {
			return false
		}
	}
	return true
}

var folded = func() (f [256]byte) {
	for i := range f {
		if f[i] = byte(i); isLetter(f[i]) {
			f[i] |= 0x20
		}
	}
	return f
}()

// declaresBot reports whether name calls itself a bot, crawler, spider or
// scraper. "Bot" must end a word, so that Abbott and Bottle do not.
func declaresBot(name string) bool {
	for i := 0; i+3 <= len(name); i++ {
		rest := name[i:]
		switch folded[rest[0]] {
		case 'b':
			if equalFold(rest[:3], "bot") && (len(rest) == 3 || !isLetter(rest[3]) || rest[2] == 't' && rest[3] < 'a') {
				return true
			}
		case 'c':
			if hasPrefixFold(rest, "crawl") {
				return true
			}
		case 's':
			if hasPrefixFold(rest, "spider") || hasPrefixFold(rest, "scraper") {
				return true
			}
		}
	}
	return false
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && equalFold(s[:len(prefix)], prefix)
}

func isLetter(c byte) bool { return c|0x20-'a' < 26 }
func isDigit(c byte) bool  { return c-'0' < 10 }
