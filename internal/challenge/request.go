package challenge

import (
	"net/http"
	"strconv"
	"strings"
)

// first returns a header's first value, without the cost of canonicalising its name.
func first(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// firstAccepted returns the media type that a request asks for first.
func firstAccepted(h http.Header) string {
	accept := first(h, "Accept")
	if i := strings.IndexAny(accept, ",;"); i >= 0 {
		accept = accept[:i]
	}
	return strings.TrimSpace(accept)
}

// AsksForHTML reports whether a request asks for a page before anything else.
func AsksForHTML(h http.Header) bool { return isHTML(firstAccepted(h)) }

func isHTML(mediaType string) bool {
	return strings.EqualFold(mediaType, "text/html") || strings.EqualFold(mediaType, "application/xhtml+xml")
}

// An Ask is what a request's headers say that it is for.
type Ask uint8

// The kinds of request.
const (
	Page       Ask = iota // a document in a window, which can show a button
	NoPage                // a login, a socket, a prefetch, a frame, or data for a script
	PageOrPart            // they cannot say: it may be a page's style, image or fetch
)

// Classify tells a request for a page from one that could not show the button.
func Classify(h http.Header, secure bool) Ask {
	if h["Authorization"] != nil || h["Sec-Websocket-Version"] != nil || h["Sec-Purpose"] != nil || h["X-Moz"] != nil || h["Purpose"] != nil {
		return NoPage
	}
	// Node.js sends a mode with every request, but no browser sends one without a site.
	mode := first(h, "Sec-Fetch-Mode")
	isFetch := mode != "" && mode != "navigate" && h["Sec-Fetch-Site"] != nil
	switch dest, accepted := first(h, "Sec-Fetch-Dest"), firstAccepted(h); {
	case dest == "empty" && isHTML(accepted) && (mode == "navigate" || mode == "same-origin" && h["Upgrade-Insecure-Requests"] != nil):
		return Page // through a service worker, in Chromium or in Firefox
	case isFetch:
		return NoPage
	case dest == "document":
		return Page
	case dest != "" || h["X-Requested-With"] != nil || h["Range"] != nil:
		return NoPage
	case isHTML(accepted):
		return Page
	case accepted != "" && accepted != "*/*":
		return NoPage
	case secure && sendsFetchHeaders(first(h, "User-Agent")):
		return Page // that browser would have said so if this were part of a page
	}
	return PageOrPart
}

// HasBrowsersHeaders reports whether a request has headers that browsers send and programs seldom do.
func HasBrowsersHeaders(h http.Header) bool {
	looksOld := h["Accept-Language"] != nil && (h["Referer"] != nil || AsksForHTML(h))
	return h["Sec-Fetch-Site"] != nil || h["Upgrade-Insecure-Requests"] != nil || looksOld
}

// sendsFetchHeaders reports whether the browser that a User-Agent names sends
// Sec-Fetch-Dest to HTTPS sites. The versions are from MDN's browser-compat-data.
func sendsFetchHeaders(userAgent string) bool {
	for _, browser := range []struct {
		marker       string
		major, minor int
	}{
		{"iPhone OS ", 16, 4}, {"CPU OS ", 16, 4}, // every browser there has the system's engine
		{"Chrome/", 80, 0}, {"Firefox/", 90, 0}, {"Version/", 16, 4},
	} {
		if _, version, ok := strings.Cut(userAgent, browser.marker); ok {
			major, rest := leadingNumber(version)
			minor, _ := leadingNumber(strings.TrimLeft(rest, "._"))
			return major > browser.major || major == browser.major && minor >= browser.minor
		}
	}
	return false
}

func leadingNumber(s string) (n int, rest string) {
	rest = strings.TrimLeft(s, "0123456789")
	n, _ = strconv.Atoi(s[:len(s)-len(rest)]) // 0 if there is none
	return n, rest
}
