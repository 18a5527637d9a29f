package audit

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/report"
)

// An entry is one request of a log.
type entry struct {
	report.Request

	slack                      time.Duration // how much later than Start it may have begun
	method, referer, forwarded string
	headers                    string // all of the request's, as Caddy's JSON; or empty
	plainHTTP                  bool

	status      int
	contentType string
	location    string            // of a redirect
	recorded    *enforce.Decision // nil if the line has none

	line   string  // which the other strings keep in memory
	parser *parser // that has read it
}

// addr returns the client's address, which is invalid if the log has none.
func (e *entry) addr() netip.Addr {
	addr := parseAddr(e.Address)
	// A private address is a proxy's, which says whose request it was.
	if forwarded := parseAddr(e.forwarded); forwarded.IsValid() && (!addr.IsGlobalUnicast() || addr.IsPrivate()) {
		return forwarded
	}
	return addr
}

// parseAddr reads an address, perhaps with a port, or the first of a list.
func parseAddr(text string) netip.Addr {
	if text, _, _ = strings.Cut(text, ","); len(text) < len("::1") {
		return netip.Addr{}
	}
	addr, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text) // a host name is no address
		addr = withPort.Addr()
	}
	return addr.Unmap()
}

// setRequestLine reads a line such as "GET /a HTTP/1.1".
func (e *entry) setRequestLine(line string) {
	if method, rest, ok := strings.Cut(line, " "); ok {
		if i := strings.LastIndex(rest, " HTTP/"); i > 0 {
			e.method, e.Target = method, rest[:i]
		}
	}
}

var (
	errFormat     = errors.New("not in a known format")
	errNotRequest = errors.New("not an access log entry")
	errNoAgent    = errors.New("it has no User-Agent, so no bot can be told from a person; " + agentFix)
)

const agentFix = "log it: use the combined format, or in Traefik keep the User-Agent under accessLog.fields.headers"

// A parser reads the lines of one file.
type parser struct {
	format *Format // nil to tell the format from each line
	unit   durationUnit

	// The last time that was read, since lines repeat it.
	layout    int
	timeText  string
	time      time.Time
	precision time.Duration

	zoneless bool // a time had no zone
}

func (p *parser) parse(line string) (entry, error) {
	line = strings.TrimPrefix(line, "\ufeff") // from a file that was joined on
	if p.format != nil {
		return p.parseFormat(p.format, line)
	}
	// journalctl, docker and Caddy's console format put a prefix before the JSON.
	if i := strings.IndexByte(line, '{'); i >= 0 && !strings.Contains(line[:i], `"`) {
		return p.parseJSON(line[:i], line[i:])
	}
	e, err := p.parseCombined(line)
	for i := 0; errors.Is(err, errFormat) && i < len(proxyManagerFormats); i++ {
		e, err = p.parseFormat(proxyManagerFormats[i], withoutPrefix(line))
	}
	return e, err
}

// withoutPrefix returns the start of a line without what a log collector has put in
// front of it: compose's "web-1 | ", syslog's "… nginx[7]: ", or the time of docker logs -t.
func withoutPrefix(line string) string {
	head, _, _ := strings.Cut(line, " [")
	if strings.HasPrefix(line, "[") {
		return line
	}
	head += " "
	start := max(strings.LastIndex(head, "| "), strings.LastIndex(head, ": "))
	if start < 0 || strings.HasSuffix(head[:start], ":") { // not the end of an IPv6 address
		start = -2
	}
	line = strings.TrimLeft(line[min(start+2, len(line)):], " ")
	if first, rest, _ := strings.Cut(line, " "); len(first) >= len("2006-01-02T15:04:05Z") && first[4] == '-' && first[10] == 'T' {
		return rest
	}
	return line
}

// layouts are Caddy's named time formats, those of Apache and nginx, and those in which databases and
// scripts write a time. Each also reads fractions of a second. Those from firstZoneless on have no zone.
var layouts = []string{
	"02/Jan/2006:15:04:05 -0700", time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07",
	"2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z0700", "2006-01-02 15:04:05Z07",
	"2006-01-02 15:04:05 Z07:00", "2006-01-02 15:04:05 Z0700", "2006-01-02 15:04:05 -0700 MST", "2006-01-02 15:04:05 UTC",
	time.RFC1123Z, "Mon, 02 Jan 2006 15:04:05 GMT",
	"2006/01/02 15:04:05", time.DateTime, "2006-01-02T15:04:05", "02/Jan/2006:15:04:05",
}

const firstZoneless = 13

// parseTime returns the time in text, and the tick of its clock.
func (p *parser) parseTime(text string) (_ time.Time, precision time.Duration, _ error) {
	if text == p.timeText && text != "" {
		return p.time, p.precision, nil
	}
	if !strings.Contains(text, ":") {
		return parseUnixTime(text)
	}
	for i := range layouts {
		layout := (p.layout + i) % len(layouts)
		if t, err := time.Parse(layouts[layout], text); err == nil {
			if err := checkTime(t); err != nil {
				return t, 0, err
			}
			p.layout, p.timeText, p.time, p.precision = layout, text, t, time.Second
			if strings.ContainsAny(text[strings.IndexByte(text, ':'):], ".,") {
				p.precision = time.Millisecond
			}
			p.zoneless = p.zoneless || layout >= firstZoneless
			return p.time, p.precision, nil
		}
	}
	return time.Time{}, 0, errTime
}

var errTime = errors.New("its time is in no known format")

func parseUnixTime(text string) (_ time.Time, precision time.Duration, _ error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return time.Time{}, 0, errTime
	}
	if !strings.Contains(strings.TrimSuffix(text, ".0"), ".") { // a script may write 5 as 5.0
		precision = time.Second
	}
	// Seconds, or thousandths, millionths or billionths of them.
	for i := 0; i < 3 && n > 1e11; i++ {
		n, precision = n/1000, time.Millisecond
	}
	t := time.Unix(-1, 0)
	if n >= 0 && n < 1e11 {
		t = time.UnixMicro(int64(n * 1e6))
	}
	return t, precision, checkTime(t)
}

func checkTime(t time.Time) error {
	if t.Unix() < 0 || t.Unix() > 1<<32 {
		return errors.New("its time is out of range")
	}
	return nil
}
