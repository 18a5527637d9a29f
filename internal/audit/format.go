package audit

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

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
