package integration

import (
	"html"
	"maps"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

// obey reads a robots.txt in the plainest way, with none of the module's code, and returns
// whether it allows a crawler a target.
func obey(file, token string) (allows func(target string) bool) {
	type rule struct {
		pattern *regexp.Regexp
		rank    int
	}
	groups := make(map[string][]rule)
	var agents []string
	hasRules := false
	for line := range strings.Lines(file) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		switch key {
		case "User-agent":
			if hasRules {
				agents, hasRules = nil, false
			}
			agents = append(agents, value)
		case "Allow", "Disallow":
			pattern := strings.NewReplacer(`\*`, ".*", `\$`, "$").Replace(regexp.QuoteMeta(value))
			for _, agent := range agents {
				groups[agent] = append(groups[agent], rule{regexp.MustCompile("^" + pattern), 2*len(value) + strings.Count(key, "Allow")})
			}
			hasRules = true
		}
	}
	rules, ok := groups[token]
	if !ok {
		rules = groups["*"]
	}
	return func(target string) bool {
		best := 1
		for _, r := range rules {
			if r.rank > best && r.pattern.MatchString(target) {
				best = r.rank
			}
		}
		return best%2 == 1
	}
}

// A site is what a test knows of an application's URLs.
type site struct {
	from      []string // where a crawl begins, all of which must be open, and their redirects too
	content   []string // what it must reach by links
	costly    string   // matches what it must not fetch
	spellings []string // of costly pages, whether or not a page links to them
	exempt    string   // a closed target that the recipe exempts
}

// within returns the words of a text, each after a prefix.
func within(prefix, words string) (targets []string) {
	for word := range strings.FieldsSeq(words) {
		targets = append(targets, prefix+word)
	}
	return targets
}

var linkPattern = regexp.MustCompile(`<(a|link|script|img)\b[^>]*?\b(?:href|src)=["']([^"']+)["'][^>]*>|<loc>([^<]+)`)

var nonASCII = regexp.MustCompile(`[^\x00-\x7f]`)

type link struct {
	target string
	isPart bool // a style, a script or an image
}

// links returns where on the site the response to a target leads.
func (s *server) links(target string, resp response) (links []link) {
	here, _ := url.Parse(s.url() + target)
	if base := regexp.MustCompile(`<base href="([^"]+)`).FindStringSubmatch(resp.body); base != nil {
		here, _ = here.Parse(base[1])
	}
	for _, m := range append(linkPattern.FindAllStringSubmatch(resp.body, -1), []string{"", "", resp.header.Get("Location"), ""}) {
		if u, err := here.Parse(html.UnescapeString(m[2] + m[3])); err == nil && u.Host == s.address && m[2]+m[3] != "" {
			links = append(links, link{nonASCII.ReplaceAllStringFunc(u.RequestURI(), url.QueryEscape), m[1] == "script" || m[1] == "img" || strings.Contains(m[0], "stylesheet")})
		}
	}
	return links
}

// crawlAll follows every link from the home page up to a limit, and returns the statuses by target.
func (s *server) crawlAll(userAgent string, limit int, headers ...string) map[string]int {
	statuses := make(map[string]int)
	for queue := []string{"/"}; len(queue) > 0 && len(statuses) < limit; queue = queue[1:] {
		if statuses[queue[0]] == 0 {
			resp := s.get(userAgent, queue[0], append(headers, s.host())...)
			statuses[queue[0]] = resp.status
			for _, l := range s.links(queue[0], resp) {
				queue = append(queue, l.target)
			}
		}
	}
	return statuses
}

// requireProtected crawls an application as a bot that obeys the served file: an SEO bot at the root, and
// Googlebot under a base. The crawl must end, and the module must refuse exactly what the bot leaves out.
func (s *server) requireProtected(base string, app site) {
	const limit = 600
	userAgent, token, headers := "AhrefsBot/7.0", "AhrefsBot", []string{from(unlisted), s.host()}
	if base != "" {
		userAgent, token, headers = googlebot, "Googlebot", []string{from(listed), s.host()}
	}
	for _, target := range app.spellings {
		assert.Contains(s.t, []int{200, 202, 301, 302, 303}, s.get("curl/8", target, s.host()).status, "the application answers %s", target)
	}
	file := s.get(userAgent, "/robots.txt", headers...).body
	allows, costly := obey(file, token), regexp.MustCompile(app.costly)
	statuses, leadsTo, fetched := make(map[string]int), make(map[string][]string), 0
	var parts []string // the styles, scripts and images of the pages
	for queue := slices.Concat(app.from, app.spellings); len(queue) > 0; queue = queue[1:] {
		target := queue[0]
		if statuses[target] != 0 {
			continue
		}
		resp := s.get(userAgent, target, headers...)
		statuses[target] = resp.status
		assert.Equal(s.t, allows(target) || target == app.exempt, resp.status != 403, "what is served is enforced at %s", target)
		if !allows(target) {
			continue
		}
		fetched++
		require.Less(s.t, fetched, limit, "the crawl has no end")
		assert.False(s.t, costly.MatchString(target) && !slices.Contains(app.from, target) || slices.Contains(app.spellings, target), "%s got %s", token, target)
		if isFeed := regexp.MustCompile(`^(<\?xml.*\s*)*<(feed|rss)\b`).MatchString(resp.body); isFeed {
			continue // it leads only to what is new
		}
		for _, l := range s.links(target, resp) {
			queue, leadsTo[target] = append(queue, l.target), append(leadsTo[target], l.target)
			if l.isPart && !strings.Contains(l.target, "taskrunner") {
				parts = append(parts, l.target)
			} else if resp.status/100 == 3 && slices.Contains(app.from, target) {
				app.from = append(app.from, l.target)
			}
		}
	}
	require.NotEmpty(s.t, parts)
	for _, target := range slices.Concat(app.from, app.content, slices.Compact(slices.Sorted(slices.Values(parts)))) {
		assert.Contains(s.t, []int{200, 301, 302, 303}, statuses[target], "%s needs %s", token, target)
	}

	// Scrapy reads some patterns in its own way, and must find the content too.
	open, reached := s.openToScrapy(file, token, slices.Collect(maps.Keys(statuses))), slices.Clone(app.from)
	for i := 0; i < len(reached); i++ {
		for _, target := range leadsTo[reached[i]] {
			if slices.Contains(open, target) && !slices.Contains(reached, target) {
				reached = append(reached, target)
			}
		}
	}
	for _, target := range app.content {
		assert.True(s.t, slices.Contains(reached, target), "Scrapy needs %s", target)
	}
}

// openToScrapy returns the targets that Scrapy's parser finds open in a robots.txt.
func (s *server) openToScrapy(file, token string, targets []string) []string {
	const script = "import protego, sys\nfile = protego.Protego.parse(sys.stdin.read())\n" +
		"print(*[t for t in sys.argv[2:] if file.can_fetch('http://a.test' + t, sys.argv[1])])"
	testenv.Program(s.t, "scrapy")
	cmd := exec.Command("/usr/bin/python3", append([]string{"-c", script, token}, targets...)...)
	cmd.Stdin = strings.NewReader(file)
	out, err := cmd.CombinedOutput()
	require.NoError(s.t, err, "%s", out)
	return strings.Fields(string(out))
}
