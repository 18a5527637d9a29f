package robots

import (
	"bytes"
	"strings"
)

// A Target is the path and query of a request, in the two spellings that rules
// are matched against: as the client sent it, and as a server resolves it.
// Without the second, /%70rivate and /public/../private would be ways round.
type Target struct {
	sent     []byte // nil if only the resolved spelling counts
	resolved []byte
	pathLen  int // of resolved
}

// NewTarget reads a request target, such as "/a?b" or "http://host/a?b". The
// result uses buf, which may be nil, and allocates only if buf is too small.
func NewTarget(raw string, buf []byte) Target {
	raw = OriginForm(raw)
	if n, ok := plainPath(raw); ok {
		resolved := append(buf[:0], raw...)
		if !allVerbatim(raw[n:]) {
			resolved = appendEncoded(resolved[:n], raw[n:])
		}
		return Target{resolved: resolved, pathLen: n}
	}
	path, _, _ := strings.Cut(raw, "?")
	resolved, dotted := appendResolved(buf[:0], path)
	t := Target{pathLen: len(resolved)}
	t.resolved = appendEncoded(resolved, raw[len(path):])
	if !dotted {
		t.sent = appendEncoded(t.resolved[len(t.resolved):], raw)
	}
	return t
}

// Path returns the resolved path. The caller must not change it.
func (t Target) Path() []byte { return t.resolved[:t.pathLen] }

// Resolved returns the resolved path with the query. The caller must not change it.
func (t Target) Resolved() []byte { return t.resolved }

// OriginForm returns a request target without any scheme and host.
func OriginForm(raw string) string {
	if strings.HasPrefix(raw, "/") {
		return raw
	}
	if scheme, rest, ok := strings.Cut(raw, ":"); ok && strings.HasPrefix(rest, "/") && !strings.ContainsAny(scheme, "/?") {
		raw = rest
		if hostAndPath, ok := strings.CutPrefix(rest, "//"); ok {
			raw = ""
			if i := strings.IndexAny(hostAndPath, "/?"); i >= 0 {
				raw = hostAndPath[i:]
			}
		}
	}
	if !strings.HasPrefix(raw, "/") {
		raw = "/" + raw
	}
	return raw
}

// IsRobotsTxt reports whether a request target's path, as sent, is exactly
// /robots.txt.
func IsRobotsTxt(raw string) bool {
	rest, ok := strings.CutPrefix(OriginForm(raw), "/robots.txt")
	return ok && (rest == "" || rest[0] == '?')
}

// plainPath returns the length of raw's path, if it has only one spelling.
func plainPath(raw string) (int, bool) {
	// This runs for every request, so it branches on nothing but its end.
	var previous, suspect uint8
	for i := range len(raw) {
		class := classes[raw[i]]
		if class&(inPath|verbatim) != inPath|verbatim {
			return i, raw[i] == '?' && suspect&slash == 0
		}
		suspect |= previous & (class >> 1)
		previous = class
	}
	return len(raw), suspect&slash == 0
}

// appendResolved appends path as a file server sees it: decoded, cleaned as by
// path.Clean, with a final slash kept, and then encoded. It reports whether
// there was a "." or ".." segment. dst must be empty.
func appendResolved(dst []byte, path string) (_ []byte, dotted bool) {
	dst = append(dst, '/')
	segment := len(dst)
	for i := 1; i <= len(path); i++ {
		c, last := byte('/'), i == len(path)
		if !last {
			c = path[i]
			if decoded, ok := unescape(path[i:]); ok {
				c = decoded
				i += 2
			}
		}
		if c != '/' {
			dst = appendByte(dst, c, inPath)
			continue
		}
		switch name := dst[segment:]; string(name) {
		case "":
		case ".", "..":
			dotted = true
			dst = dst[:segment]
			if len(name) == 2 && segment > 1 {
				dst = dst[:bytes.LastIndexByte(dst[:segment-1], '/')+1]
			}
			if last && len(dst) > 1 {
				dst = dst[:len(dst)-1]
			}
		default:
			if !last {
				dst = append(dst, '/')
			}
		}
		segment = len(dst)
	}
	return dst, dotted
}

// ExampleOf returns a target that a pattern matches.
func ExampleOf(pattern string) Target {
	path := strings.ReplaceAll(strings.TrimSuffix(pattern, "$"), "*", "x")
	return NewTarget("/"+strings.TrimPrefix(path, "/"), nil)
}
