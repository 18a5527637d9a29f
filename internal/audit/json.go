package audit

import (
	"cmp"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// parseJSON reads a line of Caddy's access log.
func (p *parser) parseJSON(line string) (e entry, err error) {
	line = strings.TrimRight(line, ",] \t") // from an export as one array
	if !gjson.Valid(line) {
		return e, errors.New("its JSON is broken or cut off")
	}
	var ts, duration, request gjson.Result
	logger := ""
	gjson.Parse(line).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "ts":
			ts = value
		case "logger":
			logger = value.Str
		case "request":
			request = value
		case "duration":
			duration = value
		case "size":
			e.bytes = uint64(max(value.Int(), 0))
		}
		return true
	})
	// Error logs describe requests too, which the access log has already.
	if !request.IsObject() || logger != "" && !strings.HasPrefix(logger, "http.log.access") {
		return e, errNotRequest
	}
	if err := e.readRequest(request); err != nil {
		return e, err
	}
	if e.logged, e.slack, err = p.readTime(ts); err != nil {
		return e, err
	}
	longest, shortest := p.unit.read(duration)
	e.start, e.slack = e.logged.Add(-longest), e.slack+longest-shortest
	return e, nil
}

func (e *entry) readRequest(request gjson.Result) error {
	hasHeaders := false
	request.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "client_ip":
			e.address = value.Str
		case "remote_ip":
			e.address = cmp.Or(e.address, value.Str)
		case "method":
			e.method = value.Str
		case "host":
			e.host = value.Str
		case "uri":
			e.target = value.Str
		case "headers":
			hasHeaders = value.IsObject()
			value.ForEach(func(name, values gjson.Result) bool {
				if !strings.EqualFold(name.Str, "User-Agent") {
					return true
				}
				if e.userAgent = values.Str; values.IsArray() {
					e.userAgent = values.Get("0").Str
				}
				return false
			})
		}
		return true
	})
	// Without them every bot would silently count as a person.
	if !hasHeaders || e.method == "" {
		return errors.New("its request has no method or headers; the log must keep them")
	}
	return nil
}

// readTime reads a time in any of Caddy's formats, and the tick of its clock.
func (p *parser) readTime(ts gjson.Result) (_ time.Time, precision time.Duration, _ error) {
	text := ts.Raw
	if ts.Type == gjson.String {
		text = ts.Str
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return p.parseTime(text)
	}
	if !strings.Contains(text, ".") {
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

// A durationUnit is what a whole number means as a duration: at most the first,
// and at least the second. Caddy logs seconds with a fraction by default, but
// can log whole milliseconds or nanoseconds.
type durationUnit [2]time.Duration

var loggedDuration = regexp.MustCompile(`"duration": ?(\d+)(\.|[eE])?`)

// guessUnit works the unit out from the start of a file.
func guessUnit(head []byte) durationUnit {
	samples, large := loggedDuration.FindAllSubmatch(head, -1), true
	for _, sample := range samples {
		if len(sample[2]) > 0 {
			return durationUnit{time.Second, time.Second}
		}
		large = large && len(sample[1]) >= 4 // no request is served in under a microsecond
	}
	switch {
	case large && len(samples) > 1:
		return durationUnit{time.Nanosecond, time.Nanosecond}
	case len(samples) >= 20:
		return durationUnit{time.Millisecond, time.Millisecond}
	}
	return durationUnit{time.Second, time.Millisecond} // too few lines to tell
}

// read returns the longest and the shortest time that a logged duration can mean.
func (u durationUnit) read(duration gjson.Result) (longest, shortest time.Duration) {
	if d, err := time.ParseDuration(duration.Str); err == nil {
		return max(d, 0), max(d, 0)
	}
	if strings.ContainsAny(duration.Raw, ".eE") {
		u = durationUnit{time.Second, time.Second}
	}
	scale := func(unit time.Duration) time.Duration {
		const month = 30 * 24 * time.Hour
		if n := duration.Float() * float64(unit); n > 0 {
			return time.Duration(min(n, float64(month)))
		}
		return 0
	}
	return scale(u[0]), scale(u[1])
}
