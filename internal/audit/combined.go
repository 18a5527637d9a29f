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
	head, rest, _ := strings.Cut(withoutPrefix(line), " [")
	timeText, rest, ok := strings.Cut(rest, "] ")
	request, rest, isQuoted := cutQuoted(rest)
	if !ok || !isQuoted {
		return e, errFormat
	}
	status, rest, _ := strings.Cut(rest, " ")
	size, rest, _ := strings.Cut(rest, " ")
	if e.Logged, e.slack, err = p.parseTime(timeText); err != nil {
		return e, err
	}
	if !strings.Contains(rest, `"`) {
		return e, errNoAgent
	}
	e.referer, rest, isQuoted = cutQuoted(rest)
	if e.UserAgent, rest, ok = cutQuoted(rest); !ok || !isQuoted {
		return e, errFormat
	}
	if e.UserAgent == "-" {
		e.UserAgent = ""
	}
	e.status, e.Bytes = int(number(status)), uint64(number(size))
	e.setRequestLine(request)
	e.readHead(head)
	e.readTail(rest)
	return e, nil
}

// readHead reads what stands before the time: the address, and perhaps a host first.
func (e *entry) readHead(head string) {
	first, rest, _ := strings.Cut(head, " ")
	second, rest, _ := strings.Cut(rest, " ")
	switch {
	case second == "-" || strings.HasSuffix(first, ","):
		e.Address = first
	case isAddress(first) && parseAddr(second).IsValid(): // a proxy, and whom it forwarded for
		e.Address, e.forwarded = first, second
	case parseAddr(second).IsValid() || strings.Contains(rest, " "):
		e.Host, e.Address = first, second
	default:
		e.Address = first
	}
}

func isAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

// readTail reads what may follow the combined fields: nginx's X-Forwarded-For and
// $request_time, or Traefik's duration.
func (e *entry) readTail(tail string) {
	e.Start = e.Logged
	if forwarded, _, ok := cutQuoted(tail); ok && e.forwarded == "" {
		e.forwarded = forwarded
	}
	for field := range strings.FieldsSeq(tail) {
		field = strings.TrimPrefix(strings.TrimPrefix(field, "rt="), "request_time=")
		if ms, ok := strings.CutSuffix(field, "ms"); ok && strings.HasSuffix(tail, field) {
			e.Took = scale(ms, time.Millisecond) // Traefik logs the start
		} else if isSeconds(field, tail) {
			e.Took = scale(field, time.Second)
			e.Start = e.Logged.Add(-e.Took) // nginx logs the end
			return
		}
	}
}

// isSeconds reports whether a field is a duration. nginx gives it three decimals. Other numbers,
// such as a ratio of compression, count only if they are the last field.
func isSeconds(field, tail string) bool {
	whole, fraction, ok := strings.Cut(field, ".")
	isNumber := ok && whole != "" && len(whole) < 8 && strings.Trim(whole, "0123456789")+strings.Trim(fraction, "0123456789") == ""
	return isNumber && (len(fraction) == 3 || strings.HasSuffix(strings.TrimSpace(tail), field))
}

// cutQuoted cuts a quoted field, with its escapes undone, and the space after it.
func cutQuoted(s string) (field, rest string, ok bool) {
	if s, ok = strings.CutPrefix(s, `"`); !ok {
		return "", "", false
	}
	field, rest, ok = cutEscaped(s)
	return field, strings.TrimPrefix(rest, " "), ok
}

// cutEscaped cuts s at its first quote that is not escaped.
func cutEscaped(s string) (field, rest string, ok bool) {
	if field, rest, ok = strings.Cut(s, `"`); !strings.Contains(field, `\`) {
		return field, rest, ok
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
	return b.String(), rest, ok
}
