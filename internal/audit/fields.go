package audit

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A field is something that a log may say about a request.
type field uint8

const (
	ignored field = iota
	endTime
	startTime
	anyDuration // in Caddy's, whose unit varies
	seconds
	milliseconds
	nanoseconds
	host
	method
	target
	query
	requestLine
	scheme
	userAgent
	referer
	clientAddress
	peerAddress
	forwardedFor
	status
	contentType
	location
	bytesSent
	logger
	wrapped // a whole line of another log
	fieldCount
)

// fields says what each name means. The names are those of JSON logs, and nginx's
// variables, which its JSON logs and --format use.
var fields = func() map[string]field {
	byName := make(map[string]field)
	for f, names := range map[field]string{
		endTime:       "ts time time_iso8601 time_local msec timestamp @timestamp EdgeEndTimestamp",
		startTime:     "StartUTC EdgeStartTimestamp",
		anyDuration:   "duration",
		seconds:       "request_time",
		milliseconds:  "OriginResponseDurationMs",
		nanoseconds:   "Duration",
		host:          "host http_host server_name vhost RequestHost ClientRequestHost",
		method:        "method request_method RequestMethod ClientRequestMethod",
		target:        "uri request_uri path RequestPath ClientRequestURI",
		query:         "args query_string",
		requestLine:   "request",
		scheme:        "scheme RequestScheme ClientRequestScheme",
		userAgent:     "http_user_agent user_agent request_User-Agent ClientRequestUserAgent",
		referer:       "http_referer http_referrer referer referrer request_Referer ClientRequestReferer",
		clientAddress: "client_ip ClientHost ClientIP",
		peerAddress:   "remote_ip remote_addr ClientAddr",
		forwardedFor:  "http_x_forwarded_for",
		status:        "status DownstreamStatus EdgeResponseStatus",
		contentType:   "sent_http_content_type downstream_Content-Type EdgeResponseContentType",
		location:      "sent_http_location downstream_Location",
		bytesSent:     "size bytes_sent body_bytes_sent DownstreamContentSize EdgeResponseBytes",
		logger:        "logger",
		wrapped:       "log MESSAGE",
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = f
		}
	}
	return byName
}()

// values are the fields of one line, as text.
type values [fieldCount]string

// set notes a field, unless the line has given it already.
func (v *values) set(name, value string) {
	// nginx's $uri is the path after rewrites, and its $server_name may be "_".
	if f := fields[name]; value != "-" && (v[f] == "" || name == "request_uri" || name == "host") {
		v[f] = value
	}
}

// fill makes an entry of a line's fields.
func (p *parser) fill(e *entry, v *values) (err error) {
	e.Host, e.method, e.Target = v[host], v[method], v[target]
	if v[query] != "" && !strings.Contains(e.Target, "?") {
		e.Target += "?" + v[query]
	}
	e.setRequestLine(v[requestLine])
	if e.method == "" && v[requestLine] == "" && (v[target] == "" || v[status] == "") {
		return errNotRequest
	}
	e.method = cmp.Or(e.method, http.MethodGet)
	e.UserAgent, e.referer, e.contentType, e.location = v[userAgent], v[referer], v[contentType], v[location]
	e.Address, e.forwarded = cmp.Or(v[clientAddress], v[peerAddress]), v[forwardedFor]
	e.plainHTTP = e.plainHTTP || v[scheme] == "http"
	e.status, e.Bytes = int(number(v[status])), uint64(number(v[bytesSent]))

	longest, shortest := p.unit.read(v[anyDuration])
	for f, unit := range [...]time.Duration{time.Second, time.Millisecond, time.Nanosecond} {
		if text := v[seconds+field(f)]; text != "" {
			longest = scale(text, unit)
			shortest = longest
		}
	}
	e.Took = shortest
	if v[startTime] != "" {
		e.Start, e.slack, err = p.parseTime(v[startTime])
		e.Logged = e.Start.Add(e.Took)
		return err
	}
	e.Logged, e.slack, err = p.parseTime(v[endTime])
	e.Start, e.slack = e.Logged.Add(-longest), e.slack+longest-shortest
	return err
}

// number returns the count in text, or zero.
func number(text string) int64 {
	if text == "" {
		return 0
	}
	const largest = 1 << 47
	if n, _ := strconv.ParseFloat(text, 64); n > 0 && n < largest { // an export may write 1000 as 1000.0
		return int64(n)
	}
	return 0
}

// scale returns the duration that a number of some unit is, or zero.
func scale(text string, unit time.Duration) time.Duration {
	const month = 30 * 24 * time.Hour
	if n, _ := strconv.ParseFloat(text, 64); n > 0 {
		return time.Duration(min(n*float64(unit), float64(month)))
	}
	return 0
}

// A Format is a log format as nginx writes one, such as:
//
//	$remote_addr [$time_local] "$request" "$http_user_agent"
type Format struct {
	names    []string // of the variables
	literals []string // before each variable, and after the last
}

var variable = regexp.MustCompile(`\$\{(\w+)\}|\$(\w+)`)

// ParseFormat reads a format. It must have a time, the request and the User-Agent.
func ParseFormat(text string) (*Format, error) {
	f := &Format{literals: variable.Split(text, -1)}
	for i, match := range variable.FindAllStringSubmatch(text, -1) {
		f.names = append(f.names, match[1]+match[2])
		if i > 0 && f.literals[i] == "" {
			return nil, fmt.Errorf("nothing stands between $%s and $%s, so they cannot be told apart", f.names[i-1], f.names[i])
		}
	}
	has := func(wanted ...field) bool {
		return slices.ContainsFunc(f.names, func(name string) bool { return slices.Contains(wanted, fields[name]) })
	}
	if !has(endTime, startTime) || !has(requestLine, target) || !has(userAgent) {
		return nil, errors.New("it needs a time such as $time_local, $request or $request_uri, and $http_user_agent; put it in single quotes, so that the shell leaves those alone")
	}
	return f, nil
}

// proxyManagerFormats are those of Nginx Proxy Manager.
var proxyManagerFormats = func() (formats []*Format) {
	for _, text := range []string{
		`[$time_local] $upstream_cache_status $upstream_status $status - $request_method $scheme $host "$request_uri" [Client $remote_addr] [Length $body_bytes_sent] [Gzip $gzip_ratio] [Sent-to $server] "$http_user_agent" "$http_referer"`,
		`[$time_local] $status - $request_method $scheme $host "$request_uri" [Client $remote_addr] [Length $body_bytes_sent] [Gzip $gzip_ratio] "$http_user_agent" "$http_referer"`,
	} {
		f, _ := ParseFormat(text) // a test reads both
		formats = append(formats, f)
	}
	return formats
}()

func (p *parser) parseFormat(f *Format, line string) (e entry, err error) {
	var v values
	rest, ok := strings.CutPrefix(line, f.literals[0])
	for i := 0; ok && i < len(f.names); i++ {
		value, before, after := rest, f.literals[i], f.literals[i+1]
		switch {
		case strings.HasSuffix(before, `"`) && strings.HasPrefix(after, `"`):
			// A quoted field may hold escapes.
			if value, rest, ok = cutEscaped(rest); ok {
				rest, ok = strings.CutPrefix(rest, after[1:])
			}
		case after != "":
			skip := 0
			if f.names[i] == "time_local" {
				skip = min(len("02/Jan/2006:15:04:05 -"), len(rest)) // it has a space and colons of its own
			}
			var tail string
			tail, rest, ok = strings.Cut(rest[skip:], after)
			value = value[:skip+len(tail)]
		}
		v.set(f.names[i], value)
	}
	if !ok {
		return e, errFormat
	}
	err = p.fill(&e, &v)
	return e, err
}
