package source

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// A Location is a URL or a path from the config. It may hold a secret, so only what String
// returns is ever shown or stored.
type Location struct {
	Written string // as the owner wrote it
	Filled  string // with its placeholders filled in
}

// At returns a location that has no placeholders.
func At(location string) Location { return Location{location, location} }

// String returns the location as it was written, without credentials and query.
func (l Location) String() string { return Redact(l.Written) }

// hide takes the parts of a URL that are not shown out of an error. The network names a host, and what
// is quoted from an answer may repeat the rest.
func (l Location) hide(err error) error {
	u, parseErr := url.Parse(l.Filled)
	if parseErr != nil || l.String() == l.Filled {
		return err
	}
	text := quotation.ReplaceAllString(err.Error(), `"…"`)
	if !strings.Contains(l.String(), u.Hostname()) {
		text = strings.ReplaceAll(text, u.Hostname(), "…")
	}
	return errors.New(text)
}

// IsURL reports whether a location is a URL, and not the path of a file.
func IsURL(location string) bool {
	scheme, _, ok := strings.Cut(strings.ToLower(location), "://")
	return ok && (scheme == "http" || scheme == "https")
}

// CheckURL reports why a location that [IsURL] cannot be fetched.
func CheckURL(location string) error {
	if u, err := url.Parse(location); err != nil || u.Hostname() == "" {
		return errors.New("the URL is not valid")
	}
	return nil
}

var (
	quotation          = regexp.MustCompile(`"(\\.|[^"\\])*"`)
	schemeAndAuthority = regexp.MustCompile(`^([\w+.-]*[:;]*/+)?([^/?#]*)`)
	hostAndPort        = regexp.MustCompile(`^(\[.*\]|[^:]*)(:(\d+|\{.*\}|\\.*))?$`) // or a drive and a path
)

// Redact returns a URL without its credentials and query. It also reads one that is mistyped,
// or has placeholders, and leaves a path as it is.
func Redact(location string) string {
	if !strings.ContainsAny(location, ":?") {
		return location
	}
	match := schemeAndAuthority.FindStringSubmatch(location)
	scheme, authority := match[1], match[2]
	rest := location[len(scheme):]
	if strings.Contains(authority, "@") {
		rest = rest[strings.LastIndexByte(authority, '@')+1:]
	} else if !hostAndPort.MatchString(authority) { // the password has punctuation
		rest = rest[strings.IndexByte(rest, '@')+1:]
	}
	if end := strings.IndexAny(rest, "?#"); end >= 0 {
		rest = rest[:end]
	}
	// What looks like a host with no dot may be the start of a password with a slash.
	if host, path, _ := strings.Cut(rest, "/"); !strings.ContainsAny(host, ".[{") && scheme != "" && strings.Contains(path, "@") {
		rest = rest[strings.LastIndexByte(rest, '@')+1:]
	}
	return scheme + rest
}

// NotOpened returns the error for a file that cannot be found or opened. Its path may be a
// mistyped URL, with a secret in it.
func (l Location) NotOpened(err error) error {
	if strings.Contains(l.Filled, "://") && !IsURL(l.Filled) {
		return fmt.Errorf("%s is no file, and a URL must start with http:// or https://", l)
	}
	if l.Filled == "" {
		return fmt.Errorf("%s is empty once its placeholder is filled in", l)
	}
	if dir, dirErr := os.Getwd(); dirErr == nil && errors.Is(err, fs.ErrNotExist) && !filepath.IsAbs(l.Filled) {
		return fmt.Errorf("looking in the working directory %s for %s: %w", dir, l, cmp.Or(errors.Unwrap(err), err))
	}
	return fmt.Errorf("%s: %w", l, cmp.Or(errors.Unwrap(err), err))
}
