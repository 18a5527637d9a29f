package audit

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/verify"
)

// isJSON reports whether a line is valid. gjson is quick, but would use as much stack
// as a line is deep, so encoding/json checks a line that might be.
func isJSON(line string) bool {
	const deep = 1000
	if len(line) > deep && strings.Count(line, "[")+strings.Count(line, "{") > deep {
		return json.Valid([]byte(line))
	}
	return gjson.Valid(line)
}

// parseJSON reads a line in JSON, and what stood before it.
func (p *parser) parseJSON(prefix, line string) (e entry, err error) {
	line = strings.TrimRight(line, ",] \t") // from an export as one array
	if !isJSON(line) {
		return e, errors.New("its JSON is broken or cut off")
	}
	var v values
	isCaddys := false
	gjson.Parse(line).ForEach(func(key, value gjson.Result) bool {
		switch {
		case !value.IsObject():
			v.set(key.Str, textOf(value))
		case key.Str == "request":
			isCaddys = true
			e.readCaddyRequest(&v, value)
		case key.Str == "resp_headers":
			v[contentType], v[location] = value.Get("Content-Type.0").Str, value.Get("Location.0").Str
		case key.Str == "robots":
			e.recorded = readDecision(value)
		}
		return true
	})
	if inner := strings.TrimSpace(v[wrapped]); inner != "" && v[target] == "" && v[requestLine] == "" {
		return p.parse(inner) // its quotes were escaped, so there cannot be many wrappers
	}
	if columns := strings.Split(prefix, "\t"); v[endTime] == "" && len(columns) > 3 { // Caddy's console format
		v[endTime], v[logger] = withoutPrefix(columns[0]), columns[2]
		if v[endTime] == "" {
			v[endTime] = columns[0]
		}
	}
	switch {
	case v[logger] != "" && !strings.HasPrefix(v[logger], "http.log.access") && isCaddys:
		return e, errNotRequest // error logs describe requests too, which the access log has already
	case isCaddys && (e.headers == "" || v[method] == ""):
		// Without them every bot would silently count as a person.
		return e, errors.New("its request has no method or headers; the log must keep them, so remove the filter that deletes them")
	}
	err = p.fill(&e, &v)
	return e, err
}

func textOf(value gjson.Result) string {
	if value.IsArray() {
		value = value.Get("0")
	}
	if value.Type == gjson.Number {
		return value.Raw
	}
	return value.Str
}

func (e *entry) readCaddyRequest(v *values, request gjson.Result) {
	e.plainHTTP = true
	request.ForEach(func(key, value gjson.Result) bool {
		switch {
		case key.Str == "tls":
			e.plainHTTP = false
		case key.Str == "headers" && value.IsObject():
			e.headers = value.Raw
			value.ForEach(func(name, values gjson.Result) bool {
				if strings.EqualFold(name.Str, "User-Agent") {
					v[userAgent] = textOf(values)
				} else if strings.EqualFold(name.Str, "Referer") {
					v[referer] = textOf(values)
				}
				return true
			})
		default:
			v.set(key.Str, value.Str)
		}
		return true
	})
}

// readDecision reads what the handler added to a line, or returns nil.
func readDecision(object gjson.Result) *enforce.Decision {
	text := func(name string) string { return object.Get(name).Str }
	d := &enforce.Decision{
		Bot: text("bot"), Category: bots.Category(text("category")), Identity: verify.Identity(text("identity")),
		Verdict: enforce.Verdict(text("verdict")), Reason: enforce.Reason(text("reason")), Enforced: object.Get("enforced").Bool(),
		Cause: enforce.Cause{Key: text("rule"), Line: int(object.Get("line").Int())},
	}
	if _, err := bots.ParseCategory(string(d.Category)); err != nil || d.Verdict == "" {
		return nil
	}
	return d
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
func (u durationUnit) read(duration string) (longest, shortest time.Duration) {
	if duration == "" {
		return 0, 0
	}
	if strings.HasSuffix(duration, "s") {
		d, _ := time.ParseDuration(duration)
		return max(d, 0), max(d, 0)
	}
	if strings.ContainsAny(duration, ".eE") {
		u = durationUnit{time.Second, time.Second}
	}
	return scale(duration, u[0]), scale(duration, u[1])
}
