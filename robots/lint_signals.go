package robots

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/suggest"
)

// checkSignals looks at the lines that state usage preferences.
func (l *linter) checkSignals() {
	for _, s := range l.signals {
		l.checkSignal(s)
	}
	line := 0
	if g := l.Named(trainingGroup); g != nil {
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
