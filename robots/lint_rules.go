package robots

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/suggest"
)

// checkRules looks at the rules of one section.
func (l *linter) checkRules(rules []Rule) {
	type entry struct {
		rule  Rule
		score score
	}
	best := make(map[string]entry, len(rules)) // by what they match
	for i, r := range rules {
		l.checkValue(r)
		pattern, length := compilePattern(r.Value)
		if s := newScore(length, r.Allow, i); s > best[pattern].score {
			best[pattern] = entry{r, s}
		}
	}
	for _, r := range rules {
		pattern, _ := compilePattern(r.Value)
		switch winner := best[pattern].rule; {
		case winner.Allow != r.Allow:
			l.add(r.Line, Warning, "unreachable-rule",
				fmt.Sprintf("%s never applies: line %d matches the same URLs and wins", quote(r.String()), winner.Line), "remove one of the two")
		case winner.Line != r.Line && winner.Value == r.Value:
			l.add(r.Line, Info, "duplicate-rule", fmt.Sprintf("%s repeats line %d, and changes nothing", quote(r.String()), winner.Line), "remove it")
		}
	}
}

func (l *linter) checkValue(r Rule) {
	value := lower(r.Value)
	switch {
	case strings.HasPrefix(value, "http://") || strings.HasPrefix(value, "https://"):
		l.add(r.Line, Error, "full-url", "a rule is a path, so the URL "+quote(r.Value)+" matches nothing",
			"remove it if it is another host's, else write "+quote(OriginForm(r.Value)))
	case value[0] != '/' && value[0] != '*':
		fix := "/" + r.Value
		if strings.ContainsAny(value[:1], "?&") || value[0] == '.' && !isSecret(value) {
			fix = "/*" + r.Value
		}
		l.add(r.Line, Error, "missing-slash", quote(r.Value)+" does not start with / or *, so it matches nothing", "write "+quote(fix))
	case strings.ContainsAny(value, " \t"):
		l.add(r.Line, Warning, "raw-space", quote(r.Value)+" has a space: it is one path here, and matches nothing for Google",
			"write %20 for the space, or give each path its own line")
	case !r.Allow && isSecret(value):
		l.add(r.Line, Warning, "advertises-secret", "anyone can read robots.txt, so this rule tells them to try "+quote(r.Value),
			"remove the rule, and remove the file or put it behind a password")
	}
}

// isSecret reports whether a rule names one file that nobody should be able to fetch.
func isSecret(value string) bool {
	name := path.Base(strings.TrimSuffix(value, "$"))
	if strings.ContainsAny(name, "*?") {
		return false
	}
	stem, _, _ := strings.Cut(name, ".")
	extension := path.Ext(strings.TrimSuffix(name, ".gz"))
	return slices.Contains([]string{".env", ".git", ".svn", ".htpasswd", ".ssh", ".aws", "id_rsa", "wp-config.php"}, name) ||
		slices.Contains([]string{".sql", ".sqlite", ".bak", ".pem", ".key", ".kdbx", ".env"}, extension) ||
		slices.Contains([]string{"backup", "dump", "password", "passwords", "secret", "secrets", "credentials"}, stem) &&
			slices.Contains([]string{".txt", ".zip", ".tar", ".tgz", ".csv", ".json", ".yml", ".yaml", ".xlsx"}, extension)
}

// checkSignals looks at the lines that state usage preferences.
func (l *linter) checkSignals() {
	for _, s := range l.signals {
		l.checkSignal(s)
	}
	line := 0
	if g := l.Named(TrainingGroup); g != nil {
		line = g.Line
	}
	if len(l.signals) > 0 {
		line = l.signals[0].Line
	}
	if line != 0 {
		l.add(line, Info, "signal-not-binding", "usage preferences bind nobody unless the robots directive has the signals option",
			"add signals to the directive to refuse AI crawlers what these lines say no to")
	}
}

func (l *linter) checkSignal(s Signal) {
	v := vocabularies[s.Key]
	known := append(v.names[:], "search")
	_, pairs := s.split()
	for _, pair := range pairs {
		name, value := pair[0], pair[1]
		nearest, edits := suggest.Nearest(name, known)
		for _, other := range vocabularies {
			if use := slices.Index(other.names[:], name); use >= 0 {
				nearest, edits = v.names[use], 0
			}
		}
		if edits <= 2 && (name != nearest || value != v.yes && value != v.no) {
			l.add(s.Line, Error, "invalid-signal", fmt.Sprintf("%s is not how %s states a preference, so it states none", quote(name+"="+value), s.Key),
				fmt.Sprintf("write %s=%s or %s=%s", nearest, v.yes, nearest, v.no))
		}
	}
}

// checkRetired reports a key that looks like a rule and is none.
func (l *linter) checkRetired(ln line) {
	if ln.key == keyTraining {
		l.add(ln.number, Warning, "training-key", quote(ln.name)+" binds nobody here, and Google reads it as a rule for all crawling",
			`write "Content-Signal: ai-train=no", or name the training crawlers in a group`)
	} else if strings.EqualFold(ln.name, "noindex") {
		l.add(ln.number, Warning, "noindex", "search engines do not read Noindex in robots.txt, so these pages may be crawled and indexed",
			`send them with the header "X-Robots-Tag: noindex"`)
	}
}
