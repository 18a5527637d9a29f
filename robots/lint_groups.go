package robots

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"
)

func (l *linter) checkAgentLine(ln line) {
	name := agentName(ln.value)
	if name == "*" && ln.value == "*" {
		return
	}
	if strings.Contains(lower(ln.value), "allow:") {
		l.add(ln.number, Error, "joined-lines", "a rule stands on the User-agent line, so it is ignored", "give each rule a line of its own")
		return
	}
	if meant := l.meantOn(ln.number); meant != nil {
		l.add(ln.number, Error, "unreadable-name",
			fmt.Sprintf("%s is read here as %s, but crawlers will not read it so, and are refused by rules that they never saw", quote(ln.value), quote(strings.Join(meant, " and "))),
			"write each name on a User-agent line of its own, with no quotes and with plain hyphens")
		return
	}
	if token := l.Agent(ln.value).Sends; token != "" && !strings.EqualFold(token, name) {
		l.add(ln.number, Error, "whole-user-agent", fmt.Sprintf("this is a whole User-Agent and not a name, so it does not bind %s", token),
			fmt.Sprintf("write %q", "User-agent: "+token))
		return
	}
	if stem, _, ok := strings.Cut(ln.value, "*"); ok && name != "*" && name != "" && strings.ContainsAny(stem[len(stem)-1:], "-_") {
		l.add(ln.number, Error, "wildcard-name", "a name cannot have a wildcard, so "+quote(ln.value)+" does not bind the bots whose names begin so",
			"give each bot a User-agent line of its own")
		return
	}
	if name == "" {
		l.add(ln.number, Warning, "binds-nobody", quote(ln.value)+" names no agent, so it binds nobody", `write a bot's name, or "*" alone`)
		return
	}
	switch a := l.Agent(name); {
	case a.Person:
		l.add(ln.number, Warning, "browser-name", "people's browsers send "+quote(name)+", so it binds nobody",
			"name the bot by its own product token, or remove the line")
	case a.Category:
		l.add(ln.number, Error, "category-name", quote(name)+" is a category of this module, which no crawler goes by, so it binds nobody",
			fmt.Sprintf("in the Caddyfile, write %q or a %q block", "disallow "+lower(name), "for "+lower(name)))
	case a.Control:
		l.add(ln.number, Info, "control-token", quote(name)+" states a preference that no request carries, so it is served but cannot be enforced",
			"keep it if you mean the preference")
	case a.Near != "":
		l.add(ln.number, Warning, "near-miss", fmt.Sprintf("no known bot is called %s, so this does not bind %s", quote(name), a.Near),
			fmt.Sprintf("write %q if you mean it", a.Near))
	}
}

// meantOn returns the names on a line that were read as they were meant.
func (l *linter) meantOn(line int) (names []string) {
	if l.asWritten == nil {
		return nil
	}
	i := sort.Search(len(l.sections), func(i int) bool { return l.sections[i].agents[0].line > line }) - 1
	agents := l.sections[i].agents
	for _, a := range agents[sort.Search(len(agents), func(j int) bool { return agents[j].line >= line }):] {
		if a.line != line || !a.meant {
			break
		}
		names = append(names, a.name)
	}
	return names
}

// checkWildcard looks for the slips that undo a whole group.
func (l *linter) checkWildcard() {
	opens := make(map[string]Rule) // the first Allow: / of each name
	for _, s := range l.sections {
		for _, r := range s.rules {
			if r.Allow && r.Value == "/" {
				for _, a := range s.agents {
					opens[lower(a.name)] = cmp.Or(opens[lower(a.name)], r)
				}
				break
			}
		}
	}
	for _, s := range l.sections {
		i := slices.IndexFunc(s.rules, func(r Rule) bool { return !r.Allow && r.Value == "/" })
		if i < 0 {
			continue
		}
		for j, a := range s.agents {
			if open, ok := opens[lower(a.name)]; ok && (open.Line < s.agents[0].line || open.Line > s.rules[len(s.rules)-1].Line) {
				l.add(s.rules[i].Line, Error, "cancelled-ban",
					fmt.Sprintf("groups for %s are merged, and the Allow: / of line %d wins the tie, so this closes nothing", quote(a.name), open.Line),
					"remove the Allow; if a CDN's managed block adds it, turn that off, or write Disallow: /* here")
				break
			}
			// A blank line or a comment after it shows that it was meant as a group.
			if a.name == "*" && j+1 < len(s.agents) && s.agents[j+1].line > a.line+1 {
				l.add(a.line, Error, "empty-wildcard",
					fmt.Sprintf("this line has no rules, so it joins the next group, and line %d closes the site to every crawler", s.rules[i].Line),
					`add "Allow: /" below it`)
			}
		}
	}
}

// checkAgents looks at what section i means for its agents.
func (l *linter) checkAgents(i int) {
	s := &l.sections[i]
	for l.joined = max(l.joined, i); l.joinsNext(l.joined); {
		l.joined++
	}
	if last := l.sections[l.joined]; l.joined > i && len(last.rules) > 0 {
		l.add(s.agents[0].line, Warning, "joined-group",
			fmt.Sprintf("this group has no Allow or Disallow line, so Google gives its agents the rules of the group at line %d too", last.agents[0].line),
			`add an empty "Disallow:" line to it`)
	}
	lostRules := false
	for _, a := range s.agents {
		g, known := l.Named(a.name), l.Agent(a.name)
		if g == nil {
			continue
		}
		if known.IgnoresDelay && s.delay.Duration > 0 {
			l.add(s.delay.Line, Warning, "delay-ignored", quote(a.name)+" ignores Crawl-delay, and is not throttled unless the strict option is set",
				"remove the delay, or set the rate in the search engine's own console")
		}
		if lostRules || g.Line != a.line || known.Person || known.Control || known.SkipsStar {
			continue
		}
		if rule := l.lostRule(g); rule != nil {
			lostRules = true
			severity := Warning
			if s.hasRule && !slices.ContainsFunc(s.rules, func(r Rule) bool { return !r.Allow }) {
				severity = Info // a group that only allows is likely meant to
			}
			l.add(a.line, severity, "loses-wildcard-rules",
				fmt.Sprintf("a named group replaces the * group, so %s may fetch %s, which line %d disallows for others", quote(a.name), quote(rule.Value), rule.Line),
				"repeat the * rules in this group")
		}
	}
}

// lostRule returns a Disallow of the wildcard group that g does not repeat.
func (l *linter) lostRule(g *Group) *Rule {
	for _, s := range l.wildcardSample {
		if m := l.match(g, s.target); l.work <= maxLintWork && (m.Rule == nil || m.Rule.Allow && len(m.Rule.Value) <= 2) {
			return s.rule
		}
	}
	return nil
}

// A sample is a rule, and a target that it closes.
type sample struct {
	rule   *Rule
	target Target
}

// sampleWildcard returns the wildcard group's first Disallow rules. A sample
// keeps the comparison with every named group linear.
func (l *linter) sampleWildcard() (samples []sample) {
	// Naming a few bots in a closed site is meant to let them in.
	if !l.match(l.wildcard, NewTarget("/", nil)).Allowed() {
		return nil
	}
	tried := 0
	for _, s := range l.sections {
		if !slices.ContainsFunc(s.agents, func(a agent) bool { return a.name == "*" }) {
			continue
		}
		for i, r := range s.rules {
			if r.Allow || len(r.Value) >= 256 || tried == 50 {
				continue
			}
			tried++
			target := NewTarget(strings.ReplaceAll(strings.TrimSuffix(r.Value, "$"), "*", "x"), nil)
			if !l.match(l.wildcard, target).Allowed() {
				samples = append(samples, sample{&s.rules[i], target})
			}
		}
	}
	return samples
}

func (l *linter) checkDelay(ln line) {
	d, ok := parseDelay(ln.value)
	switch {
	case !ok:
		l.add(ln.number, Warning, "invalid-delay", quote(ln.value)+" is not a clear number of seconds, so nobody is throttled by it",
			`write it like "Crawl-delay: 10" or "Crawl-delay: 0.5"`)
	case d >= 250*time.Second && d%(50*time.Second) == 0 && d%(5*time.Minute) != 0:
		l.add(ln.number, Warning, "delay-in-milliseconds", fmt.Sprintf("the delay is in seconds, so this is %s between requests", d),
			fmt.Sprintf("write %g if you mean milliseconds", d.Seconds()/1000))
	}
}

// assets are where sites commonly keep what a page needs in order to render. A
// one-letter rule that happens to cover one says nothing about this site.
var assets = []string{
	"/style.css", "/main.js", "/css/style.css", "/js/main.js", "/assets/style.css", "/static/style.css",
	"/_next/static/main.js", "/wp-content/themes/site/style.css", "/wp-includes/js/main.js",
}

// checkEngines looks for what would cost a site its place in search results.
func (l *linter) checkEngines() {
	reported := make(map[int]bool)
	once := func(line int, code, message, fix string) {
		if !reported[line] {
			reported[line] = true
			l.add(line, Warning, code, message, fix)
		}
	}
	for _, e := range l.Engines {
		g := l.ForCrawler(e.Tokens)
		if g == nil {
			continue
		}
		if m := g.Match(NewTarget("/", nil)); !m.Allowed() {
			once(m.Rule.Line, "home-closed", "the home page is closed to "+e.Name+", so the site drops out of its search results",
				"remove the rule, unless the site is meant to be unlisted")
			continue
		}
		for _, asset := range assets {
			if m := g.Match(NewTarget(asset, nil)); !m.Allowed() && len(m.Rule.Value) > len("/a") {
				once(m.Rule.Line, "assets-closed",
					fmt.Sprintf("%s closes styles or scripts to %s, which ranks pages as they render without them", quote(m.Rule.Value), e.Name),
					"remove the rule, or allow the .css and .js files below it")
			}
		}
		if d := g.Delay.Duration; d > 30*time.Second && !e.IgnoresDelay {
			once(g.Delay.Line, "delay-too-long", fmt.Sprintf("this delay leaves %s %d pages a day", e.Name, 24*time.Hour/d),
				"use 10 or less for search engines")
		}
	}
}
