package robots

import "strings"

// Rules and targets are compared in one encoding: unreserved characters stand
// as themselves, other escapes are in upper case, and spaces, controls and
// bytes outside ASCII are escaped. That frees two control bytes to stand for a
// literal star and dollar, so that '*' and '$' are always a pattern's own.
const (
	literalStar   = 1
	literalDollar = 2
)

// Classes of bytes.
const (
	unreserved = 1 << iota // means the same whether escaped or not
	inPath                 // may stand unescaped in a path
	verbatim               // left alone by the encoding
	slash
	slashOrDot // after a slash, may need resolving; one bit above slash
)

var classes = func() (c [256]uint8) {
	for i := range c {
		b := byte(i)
		if isLetter(b) || isDigit(b) || strings.IndexByte("-._~", b) >= 0 {
			c[b] |= unreserved | inPath
		}
		if strings.IndexByte("/:@!$&'()*+,;=", b) >= 0 {
			c[b] |= inPath
		}
		if b > ' ' && b < 0x7f && b != '%' && b != '*' && b != '$' {
			c[b] |= verbatim
		}
	}
	c['/'] |= slash | slashOrDot
	c['.'] |= slashOrDot
	return c
}()

// appendEncoded appends s, in which '*' and '$' are literal, in the common encoding.
func appendEncoded(dst []byte, s string) []byte {
	for i := 0; i < len(s); i++ {
		if decoded, ok := unescape(s[i:]); ok {
			dst = appendByte(dst, decoded, unreserved)
			i += 2
		} else if s[i] == '%' {
			dst = append(dst, '%')
		} else {
			dst = appendByte(dst, s[i], verbatim)
		}
	}
	return dst
}

// appendByte appends c, escaped unless it is of the given class.
func appendByte(dst []byte, c byte, class uint8) []byte {
	const hex = "0123456789ABCDEF"
	switch {
	case c == '*':
		return append(dst, literalStar)
	case c == '$':
		return append(dst, literalDollar)
	case classes[c]&class != 0:
		return append(dst, c)
	}
	return append(dst, '%', hex[c>>4], hex[c&15])
}

// unescape decodes the escape that s starts with, if it does.
func unescape(s string) (byte, bool) {
	if len(s) < 3 || s[0] != '%' {
		return 0, false
	}
	high, low := unhex(s[1]), unhex(s[2])
	return high<<4 | low, high|low < 16
}

func unhex(c byte) byte {
	switch {
	case isDigit(c):
		return c - '0'
	case c|0x20-'a' < 6:
		return c | 0x20 - 'a' + 10
	}
	return 16
}

// compilePattern returns a rule's value in the common encoding, without the
// stars that change nothing, and the length that it competes with.
func compilePattern(value string) (pattern string, length int) {
	if allVerbatim(value) {
		return value, len(value)
	}
	body, anchored := strings.CutSuffix(value, "$")
	length = len(value) - len(body) + 2*(strings.Count(body, "%24")+strings.Count(body, "%2A")+strings.Count(body, "%2a"))
	var space [128]byte
	buf := space[:0]
	for more := true; more; {
		var literal string
		literal, body, more = strings.Cut(body, "*")
		before := len(buf)
		buf = appendEncoded(buf, literal)
		length += len(buf) - before
		if more {
			length++
			if len(buf) == 0 || buf[len(buf)-1] != '*' {
				buf = append(buf, '*')
			}
		}
	}
	if n := len(buf); n > 0 && buf[n-1] == '*' {
		buf = buf[:n-1]
	} else if anchored {
		buf = append(buf, '$')
	}
	return string(buf), length
}

func allVerbatim(s string) bool {
	for i := range len(s) {
		if classes[s[i]]&verbatim == 0 {
			return false
		}
	}
	return true
}
