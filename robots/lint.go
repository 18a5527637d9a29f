package robots

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/suggest"
)

const (
	maxFindings = 100     // of one kind
	maxLintWork = 1 << 26 // in the units of maxWork
)

// A Severity says how bad a finding is.
type Severity string

// The severities.
const (
	Error   Severity = "error"   // the line does not do what it says
	Warning Severity = "warning" // it works, but may well not be meant
	Info    Severity = "info"    // it is harmless
)

// A Finding is something wrong or surprising in a robots.txt.
type Finding struct {
	Line     int      `json:"line"` // 1 for the file as a whole
	Severity Severity `json:"severity"`
	Code     string   `json:"code"`    // stable; docs/commands.md lists them
	Message  string   `json:"message"` // the fault and its consequence
	Fix      string   `json:"fix"`
}

// An Agent is what is known of a name in a User-agent line.
type Agent struct {
	Person       bool   // people's browsers send it
	Control      bool   // it states a preference, and no request carries it
	SkipsStar    bool   // the wildcard group does not bind it anyway
	IgnoresDelay bool   // it says that it ignores Crawl-delay
	Near         string // if it is unknown, the bot that was probably meant
	Sends        string // if it is a whole User-Agent, the token of the bot that sends it
	Category     bool   // it is a category of the catalogue
}

// An Engine is a search engine's crawler.
type Engine struct {
	Name         string
	Tokens       []string
	IgnoresDelay bool
}

// Knowledge is what [File.Lint] needs to know about bots. With the zero value it
// makes no finding about any particular bot.
type Knowledge struct {
	Agent   func(name string) Agent
	Engines []Engine
}

type linter struct {
	*File
	Knowledge
	wildcardSample []sample
	work           int            // done by matching so far
	counts         map[string]int // of the findings, by code
	joined         int            // the last section that Google joins to the one being checked
	findings       []Finding
}

func (l *linter) add(line int, severity Severity, code, message, fix string) {
	if l.counts == nil {
		l.counts = make(map[string]int)
	}
	l.counts[code]++
	switch n := l.counts[code]; {
	case n <= maxFindings:
		l.findings = append(l.findings, Finding{line, severity, code, message, fix})
	case n == maxFindings+1:
		l.findings = append(l.findings, Finding{line, Info, "more-findings",
			fmt.Sprintf("there are more than %d findings of the kind %s, and those from this line on are left out", maxFindings, code),
			"fix those above, and lint the file again"})
	}
}

// match is Group.Match on a budget. A file can make each match cost as much as
// its size, so past the budget all targets count as allowed.
func (l *linter) match(g *Group, t Target) Match {
	if g == nil || l.work > maxLintWork {
		return Match{}
	}
	m := g.run(t)
	l.work += m.work + 4*len(g.roots)
	return g.verdict(m)
}

// quote returns text from the file, shortened and safe to print.
func quote(s string) string {
	if len(s) > 80 {
		s = strings.ToValidUTF8(s[:80], "") + "…"
	}
	return strconv.Quote(s)
}

// Lint returns the findings on f, in the order of their lines.
func (f *File) Lint(k Knowledge) []Finding {
	if k.Agent == nil {
		k.Agent = func(string) Agent { return Agent{} }
	}
	l := linter{File: f.whole(), Knowledge: k}
	l.run()
	slices.SortStableFunc(l.findings, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	return l.findings
}

func (l *linter) run() {
	if readable := l.checkFile(); !readable {
		return
	}
	l.checkEngines() // first, since it matters most and matching has a budget
	l.wildcardSample = l.sampleWildcard()
	l.checkLines()
	l.checkSignals()
	l.checkWildcard()
	for i := range l.sections {
		l.checkAgents(i)
		l.checkRules(l.sections[i].rules)
	}
}

// checkFile reports whether the lines are worth reading.
func (l *linter) checkFile() bool {
	if l.IsPage() {
		l.add(1, Error, "html", "this is a web page, not a robots.txt, so nothing is disallowed",
			"serve the rules as plain text; a catch-all route may be answering in their place")
		return false
	}
	if line := l.BinaryLine(); line != 0 {
		if wide := strings.Count(l.text, "\x00") > len(l.text)/4 && !strings.Contains(l.text, "\x00\x00\x00"); wide {
			l.add(1, Error, "utf-16", "the file is not text that crawlers can read, probably UTF-16, so nothing is disallowed", "save it as UTF-8")
		} else {
			l.add(line, Error, "binary", "this is not text, so the file is compressed or damaged, and its rules are lost", "save it again as plain text in UTF-8")
		}
		return false
	}
	if l.wasUTF16 {
		l.add(1, Warning, "utf-16", "the file is UTF-16, which crawlers cannot read unless this module serves it", "save it as UTF-8")
	}
	if len(l.text) > CrawlerLimit {
		l.add(1+strings.Count(l.text[:CrawlerLimit], "\n"), Warning, "too-large",
			fmt.Sprintf("the file has %d KiB, and crawlers stop reading here, at 500: search engines are not bound by the rest, and other bots are refused by rules that they never saw", len(l.text)>>10),
			"replace long lists of paths by prefixes or wildcards")
	}
	return true
}

func (l *linter) checkLines() {
	inGroup := false
	for ln := range lines(l.text) {
		switch {
		case ln.key == keyUnknown:
			l.checkUnknown(ln)
			l.checkRetired(ln)
			continue
		case ln.key == keyTraining:
			l.checkRetired(ln)
			continue
		case ln.key == keyHint || ln.key == keySignal || ln.key == keyUsage:
			continue
		case ln.noColon || !strings.EqualFold(ln.name, ln.key.String()):
			l.add(ln.number, Warning, "misspelt-key",
				fmt.Sprintf("%s is read as %s here, but other crawlers may skip it or read it otherwise", quote(ln.text), ln.key),
				fmt.Sprintf("start the line with %q", ln.key.String()+": "))
		}
		switch {
		case ln.key == keyAgent:
			inGroup = true
			l.checkAgentLine(ln)
		case ln.key == keySitemap:
			l.checkSitemap(ln)
		case !inGroup && ln.value != "":
			// A stray delay is common, and leaves nothing unprotected.
			severity := Error
			if ln.key == keyDelay {
				severity = Warning
			}
			l.add(ln.number, severity, "outside-group", quote(ln.text)+" comes before any User-agent line, so it binds nobody",
				`put "User-agent: *" above it`)
		case ln.key == keyDelay:
			l.checkDelay(ln)
		case ln.commented && ln.value != "":
			l.add(ln.number, Warning, "hash-in-rule",
				fmt.Sprintf("# starts a comment, so the rule is %s, which covers more", quote(ln.value)),
				"remove the rule: the part of a URL after # never reaches a server")
		}
	}
}

// checkUnknown looks for a known key in a line that has none.
func (l *linter) checkUnknown(ln line) {
	if i := strings.LastIndexByte(ln.text, ':'); i >= 0 {
		word := trim(ln.text[i+1:])
		if k := keyOf(word); k != keyUnknown && len(word) <= len(k.String())+1 {
			l.add(ln.number, Error, "reversed-line", quote(ln.text)+" is backwards, as a right-to-left editor may save it, so it is ignored",
				"write "+quote(k.String()+": "+trim(ln.text[:i])))
			return
		}
	}
	keys := []string{keyAgent.String(), keyDisallow.String(), keyAllow.String(), keyDelay.String(), keySitemap.String(), keySignal.String(), keyUsage.String()}
	name := ln.name
	if name == "" {
		name, _, _ = strings.Cut(ln.text, " ")
	}
	if nearest, edits := suggest.Nearest(strings.TrimLeft(name, "\ufeff"), keys); edits <= len(nearest)/4 {
		l.add(ln.number, Error, "unknown-key", quote(ln.text)+" is not understood, so it is ignored",
			fmt.Sprintf("start the line with %q", nearest+": "))
	}
}

func (l *linter) checkSitemap(ln line) {
	url := lower(ln.value)
	if !strings.HasPrefix(url, "http://") && !strings.HasPrefix(url, "https://") {
		if url != "" {
			l.add(ln.number, Warning, "relative-sitemap", "the sitemap "+quote(ln.value)+" is not a full URL, so search engines skip it",
				"write it with https:// and the host")
		}
		return
	}
	for _, e := range l.Engines {
		g := l.ForCrawler(e.Tokens)
		if m := l.match(g, NewTarget(ln.value, nil)); !m.Allowed() && l.match(g, NewTarget("/", nil)).Allowed() {
			l.add(ln.number, Warning, "disallowed-sitemap", fmt.Sprintf("line %d disallows this sitemap, so %s is refused it", m.Rule.Line, e.Name),
				"add "+quote("Allow: "+OriginForm(ln.value)))
			return
		}
	}
}

// LintPath returns the findings on where a robots.txt is kept: the path of its
// URL, or else of a local file, which may have any name that is no near miss.
func LintPath(p string, isURL bool) []Finding {
	var l linter
	name := path.Base(p)
	if _, edits := suggest.Nearest(strings.TrimSuffix(lower(name), ".txt"), []string{"robots", "robots.txt"}); name != "robots.txt" &&
		edits <= 1 && strings.Contains(lower(name), ".t") && !strings.ContainsAny(name, "0123456789") {
		l.add(1, Error, "wrong-name", "crawlers ask for robots.txt exactly, and never find "+quote(name), "rename it to robots.txt")
	} else if isURL && p != "/robots.txt" {
		l.add(1, Error, "not-at-root", "crawlers only read /robots.txt, and never find "+quote(p), "serve it at /robots.txt")
	}
	return l.findings
}
