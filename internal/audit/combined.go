package audit

import (
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// parseCombined reads a line of Apache's or nginx's combined format:
//
//	[host] address ident user [time] "request" status bytes "referer" "agent" [more]
func (p *parser) parseCombined(line string) (e entry, err error) {
	head, rest, _ := strings.Cut(line, " [")
	timeText, rest, ok := strings.Cut(rest, "] ")
	if !ok {
		return e, errFormat
	}
	request, rest, ok1 := cutQuoted(rest)
	_, rest, _ = strings.Cut(rest, " ") // the status
	size, rest, _ := strings.Cut(rest, " ")
	_, rest, ok2 := cutQuoted(rest)
	e.userAgent, rest, ok = cutQuoted(rest)
	if !ok || !ok1 || !ok2 {
		return e, errFormat
	}
	if e.logged, e.slack, err = p.parseTime(timeText); err != nil {
		return e, err
	}
	e.start = e.logged.Add(-requestTime(rest))
	sent, _ := strconv.ParseInt(size, 10, 48) // "-" is none
	e.bytes = uint64(max(sent, 0))
	if e.userAgent == "-" {
		e.userAgent = ""
	}

	e.address, head, _ = strings.Cut(strings.TrimSpace(head), " ")
	if second, _, _ := strings.Cut(head, " "); second != "-" {
		if _, err := netip.ParseAddr(second); err == nil {
			e.host, e.address = e.address, second
		}
	}
	if method, rest, ok := strings.Cut(request, " "); ok {
		if i := strings.LastIndex(rest, " HTTP/"); i > 0 {
			e.method, e.target = method, rest[:i]
		}
	}
	return e, nil
}

// cutQuoted cuts a quoted field, with its escapes undone, and the space after it.
func cutQuoted(s string) (field, rest string, ok bool) {
	if s, ok = strings.CutPrefix(s, `"`); !ok {
		return "", "", false
	}
	if field, rest, ok = strings.Cut(s, `"`); !strings.Contains(field, `\`) {
		return field, strings.TrimPrefix(rest, " "), ok
	}
	var b strings.Builder
	for s != "" && s[0] != '"' {
		c, size := s[0], 1
		if c == '\\' {
			if r, multibyte, tail, err := strconv.UnquoteChar(s, '"'); err == nil && !multibyte {
				c, size = byte(r), len(s)-len(tail)
			}
		}
		b.WriteByte(c)
		s = s[size:]
	}
	rest, ok = strings.CutPrefix(s, `"`)
	return b.String(), strings.TrimPrefix(rest, " "), ok
}

// requestTime returns nginx's $request_time, if that follows the combined fields.
// nginx logs the time at which a request ended.
func requestTime(more string) time.Duration {
	for field := range strings.FieldsSeq(more) {
		field = strings.TrimPrefix(strings.TrimPrefix(field, "rt="), "request_time=")
		if n := len(field); n >= 5 && n < 12 && field[n-4] == '.' && field[0] != '-' {
			if d, err := time.ParseDuration(field + "s"); err == nil {
				return d
			}
		}
	}
	return 0
}
