package audit

import (
	"cmp"
	"net/http"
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
	e.UserAgent, e.referer, e.contentType = v[userAgent], v[referer], v[contentType]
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
	n, _ := strconv.ParseInt(text, 10, 48)
	return max(n, 0)
}

// scale returns the duration that a number of some unit is, or zero.
func scale(text string, unit time.Duration) time.Duration {
	const month = 30 * 24 * time.Hour
	if n, _ := strconv.ParseFloat(text, 64); n > 0 {
		return time.Duration(min(n*float64(unit), float64(month)))
	}
	return 0
}
