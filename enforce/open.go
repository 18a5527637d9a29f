package enforce

import (
	"strings"

	"github.com/caddyrobots/caddy-robots/robots"
)

// isOpen reports whether certificates, app links or ad revenue hang on a target.
// That must hold whether or not the backend takes %2F for a slash.
func isOpen(raw string, target robots.Target) bool {
	return isOpenPath(target.Path()) && (!hidesDots(raw) || isOpenPath(withLiteralSlashes(raw).Path()))
}

func isOpenPath(path []byte) bool {
	const wellKnown = "/.well-known/"
	return string(path) == "/ads.txt" || string(path) == "/app-ads.txt" || string(path[:min(len(path), len(wellKnown))]) == wellKnown
}

// hidesDots reports whether a target's path has an escaped slash beside a dot. A
// file server resolves /a/..%2Fb to /b, but a router keeps it below /a/.
func hidesDots(raw string) bool {
	path, _, _ := strings.Cut(raw, "?")
	for before, after, ok := strings.Cut(path, "%2"); ok; before, after, ok = strings.Cut(after, "%2") {
		if after != "" && after[0]|0x20 == 'f' && (strings.HasSuffix(before, ".") || before == "e" || before == "E" ||
			strings.HasPrefix(after[1:], ".") || strings.HasPrefix(after[1:], "%2")) {
			return true
		}
	}
	return false
}

var escapeAgain = strings.NewReplacer("%2F", "%252F", "%2f", "%252F")

// withLiteralSlashes returns a target as a backend sees it that does not decode %2F.
func withLiteralSlashes(raw string) robots.Target {
	return robots.NewTarget(escapeAgain.Replace(raw), nil)
}

// isExempt reports whether the owner exempts the client or the request.
func (f *facts) isExempt() bool {
	if f.ExemptBots[f.bot] || f.ExemptCategories[f.category] {
		return true
	}
	if !f.exemptKnown {
		f.exempt, f.exemptKnown = f.Exempt != nil && f.Exempt(f.HTTP), true
	}
	return f.exempt
}
