package robots

import (
	"iter"
	"math"
	"strconv"
	"strings"
	"time"
)

// A key is what the word before a line's colon stands for.
type key uint8

const (
	keyUnknown key = iota
	keyAgent
	keyAllow
	keyDisallow
	keyDelay
	keySitemap
	keySignal
	keyUsage
	keyHint     // for some crawlers, such as Request-rate: it ends a list of agents, and enforces nothing
	keyTraining // such as DisallowAITraining, which Google takes for a rule
)

// spellings lists the prefixes that make a key, common mistakes included.
var spellings = []struct {
	prefix string
	key    key
}{
	{"disallow", keyDisallow},
	{"user-agent", keyAgent},
	{"allow", keyAllow},
	{"crawl-delay", keyDelay},
	{"sitemap", keySitemap},
	{"content-signal", keySignal},
	{"content-usage", keyUsage},
	{"request-rate", keyHint},
	{"visit-time", keyHint},
	{"clean-param", keyHint},
	{"useragent", keyAgent},
	{"user agent", keyAgent},
	{"dissallow", keyDisallow},
	{"dissalow", keyDisallow},
	{"disalow", keyDisallow},
	{"diasllow", keyDisallow},
	{"disallaw", keyDisallow},
	{"diallow", keyDisallow},
	{"site-map", keySitemap},
}

// String returns the key's proper spelling.
func (k key) String() string {
	return [...]string{"", "User-agent", "Allow", "Disallow", "Crawl-delay", "Sitemap", "Content-Signal", "Content-Usage", "", ""}[k]
}

// A line is a line of the file that holds more than a comment.
type line struct {
	number    int
	end       int    // offset of the next line
	text      string // without its comment and outer space
	name      string // the key as written
	value     string
	key       key
	noColon   bool
	commented bool // a comment follows with no space before it
}

// lines yields the lines of text. The parser and the linter both read a file
// through it, so they cannot disagree.
func lines(text string) iter.Seq[line] {
	return func(yield func(line) bool) {
		// Like Google, skip what is left of a damaged byte order mark.
		const bom = "\xef\xbb\xbf"
		at := 0
		for at < len(bom) && at < len(text) && text[at] == bom[at] {
			at++
		}
		for number := 1; at < len(text); number++ {
			start := at
			for at < len(text) && text[at] != '\n' && text[at] != '\r' {
				at++
			}
			content, _, hasComment := strings.Cut(text[start:at], "#")
			if strings.HasPrefix(text[at:], "\r\n") {
				at++
			}
			at = min(at+1, len(text))
			l := line{number: number, end: at, text: trim(content)}
			if l.text == "" {
				continue
			}
			l.commented = hasComment && strings.HasSuffix(content, l.text)
			l.split()
			if !yield(l) {
				return
			}
		}
	}
}

// countLines returns the number of line ends in text.
func countLines(text string) int {
	return strings.Count(text, "\n") + strings.Count(text, "\r") - strings.Count(text, "\r\n")
}

// split finds the line's key and value.
func (l *line) split() {
	name, value, ok := strings.Cut(l.text, ":")
	if !ok {
		words := strings.Fields(l.text)
		if len(words) != 2 {
			return
		}
		name, value, l.noColon = words[0], words[1], true
	}
	l.name, l.value = trim(name), trim(value)
	l.key = keyOf(l.name)
}

func keyOf(name string) key {
	for _, s := range spellings {
		if len(name) >= len(s.prefix) && strings.EqualFold(name[:len(s.prefix)], s.prefix) {
			if (s.key == keyAllow || s.key == keyDisallow) && len(name) > len(s.prefix) && strings.Contains(lower(name), "train") {
				return keyTraining
			}
			return s.key
		}
	}
	return keyUnknown
}

// trim removes the characters around s that its author could not see.
func trim(s string) string { return strings.TrimFunc(s, invisible) }

func invisible(r rune) bool {
	switch r {
	case ' ', '\t', '\v', '\f', '\u00a0', '\u202f': // spaces
		return true
	case '\u061c', '\u200e', '\u200f', '\u202a', '\u202b', '\u202c', '\u202d', '\u202e',
		'\u2066', '\u2067', '\u2068', '\u2069': // direction marks
		return true
	}
	return false
}

// longestDelay keeps arithmetic on a delay far from overflow.
const longestDelay = 365 * 24 * time.Hour

// parseDelay reads the value of a Crawl-delay line: seconds, with a decimal
// point or comma, and perhaps the unit.
func parseDelay(value string) (time.Duration, bool) {
	unit := strings.TrimLeft(value, "0123456789.,")
	number := value[:len(value)-len(unit)]
	switch lower(trim(unit)) {
	case "", "s", "sec", "secs", "second", "seconds":
	default:
		return 0, false
	}
	// "1,000" is a thousand in some countries and one in others.
	if whole, fraction, ok := strings.Cut(number, ","); ok && len(fraction) == 3 && strings.Trim(whole, "0") != "" {
		return 0, false
	}
	seconds, err := strconv.ParseFloat(strings.Replace(number, ",", ".", 1), 64)
	if err != nil {
		return 0, false
	}
	return time.Duration(math.Round(min(seconds, longestDelay.Seconds()) * float64(time.Second))), true
}
