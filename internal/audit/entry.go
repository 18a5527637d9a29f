package audit

import (
	"errors"
	"strings"
	"time"
)

// An entry is one request of a log.
type entry struct {
	logged time.Time     // as the line says; roughly in order within a file
	start  time.Time     // the earliest that the request can have begun
	slack  time.Duration // how much later it may have begun

	host, method, target string // target is empty if the request was not HTTP
	userAgent, address   string
	bytes                uint64
	size                 int // of the line, which the strings keep in memory
}

var (
	errFormat     = errors.New("neither Caddy's JSON nor the combined format")
	errNotRequest = errors.New("not an access log entry")
)

// A parser reads the lines of one file.
type parser struct {
	unit durationUnit

	// The last time that was read, since lines repeat it.
	layout    int
	timeText  string
	time      time.Time
	precision time.Duration
}

func (p *parser) parse(line string) (entry, error) {
	line = strings.TrimPrefix(line, "\ufeff") // from a file that was joined on
	// journalctl and docker put a prefix before the JSON.
	if i := strings.IndexByte(line, '{'); i >= 0 && !strings.Contains(line[:i], `"`) {
		return p.parseJSON(line[i:])
	}
	return p.parseCombined(line)
}

// layouts are Caddy's named time formats, and those of Apache and nginx. Each
// also reads fractions of a second.
var layouts = []string{"02/Jan/2006:15:04:05 -0700", time.RFC3339, "2006-01-02T15:04:05Z0700", "2006/01/02 15:04:05", time.DateTime}

// parseTime returns the time in text, and the tick of its clock.
func (p *parser) parseTime(text string) (_ time.Time, precision time.Duration, _ error) {
	if text == p.timeText && text != "" {
		return p.time, p.precision, nil
	}
	for i := range layouts {
		layout := (p.layout + i) % len(layouts)
		if t, err := time.Parse(layouts[layout], text); err == nil {
			if err := checkTime(t); err != nil {
				return t, 0, err
			}
			p.layout, p.timeText, p.time, p.precision = layout, text, t, time.Second
			if strings.Contains(text, ".") {
				p.precision = time.Millisecond
			}
			return p.time, p.precision, nil
		}
	}
	return time.Time{}, 0, errors.New("its time is in no known format")
}

func checkTime(t time.Time) error {
	if t.Unix() < 0 || t.Unix() > 1<<32 {
		return errors.New("its time is out of range")
	}
	return nil
}
