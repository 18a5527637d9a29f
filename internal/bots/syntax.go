package bots

import "strings"

// A User-Agent is read as chunks between separators. A chunk is a name and
// perhaps a tail, which starts at the first mark: "Chrome" "/120.0",
// "http" "://example.org", "me" "@example.org".
const (
	nameByte = iota
	markByte
	separatorByte
)

var byteClass = func() (c [256]uint8) {
	for _, b := range []byte("/:+@=") {
		c[b] = markByte
	}
	for _, b := range []byte(" \t()[]{};,|\"<>") {
		c[b] = separatorByte
	}
	return c
}()

func nameEnd(ua string, at int) int {
	for at < len(ua) && byteClass[ua[at]] == nameByte {
		at++
	}
	return at
}

func chunkEnd(ua string, at int) int {
	for at < len(ua) && byteClass[ua[at]] != separatorByte {
		at++
	}
	return at
}

// isContact reports whether a chunk is a URL or an e-mail address.
func isContact(name, tail string) bool {
	if tail != "" && tail[0] != '/' {
		if strings.HasPrefix(tail, "://") {
			return true
		}
		// Ecosia's browser sends "android@150.0".
		if _, domain, ok := strings.Cut(tail, "@"); ok && isDomain(domain) {
			return true
		}
	}
	return hasPrefixFold(name, "www.") && !hasVersion(tail)
}

// isDomain reports whether name ends like "example.org".
func isDomain(name string) bool {
	dot := strings.LastIndexByte(name, '.')
	suffix := name[dot+1:]
	return dot > 0 && len(suffix) >= 2 && !strings.ContainsFunc(suffix, func(r rune) bool { return r < 'a' || r > 'z' })
}

// hasVersion reports whether a chunk's tail is like "/1.0" or "/v2".
func hasVersion(tail string) bool { return tail != "" && tail[0] == '/' && isVersion(tail[1:]) }

func isVersion(s string) bool {
	if s != "" && s[0]|0x20 == 'v' {
		s = strings.TrimPrefix(s[1:], ".")
	}
	return s != "" && isDigit(s[0])
}

// startsVersion reports whether s is like "-1.7" or "_v2".
func startsVersion(s string) bool { return (s[0] == '-' || s[0] == '_') && isVersion(s[1:]) }

// withoutVersion returns name without a version that is attached to it.
func withoutVersion(name string) string {
	for i := 1; i < len(name)-1; i++ {
		if startsVersion(name[i:]) {
			return name[:i]
		}
	}
	return name
}

// product returns the product name that starts ua: its words up to a version,
// a contact address or punctuation.
func product(ua string) string {
	end := 0
	for at := 0; at < len(ua); at++ {
		stop := nameEnd(ua, at)
		name, tail := ua[at:stop], ua[stop:chunkEnd(ua, stop)]
		if name == "" || name == "-" || isContact(name, tail) || at > 0 && isVersion(name) {
			break
		}
		end, at = stop, stop
		if stop == len(ua) || ua[stop] != ' ' {
			break
		}
	}
	return ua[:end]
}
