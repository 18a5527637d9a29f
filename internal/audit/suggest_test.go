package audit

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

// crawlOf returns a log in which browsers take turns at some kinds of target. In those N is a number
// that never repeats, and A, B and C have ten values each.
func crawlOf(n int, kinds ...string) string {
	var log strings.Builder
	for i := range n {
		turn := i / len(kinds)
		fill := strings.NewReplacer("N", fmt.Sprint(i), "A", fmt.Sprint(turn%10), "B", fmt.Sprint(turn/10%10), "C", fmt.Sprint(turn/100%10))
		log.WriteString(hit(i, fill.Replace(kinds[i%len(kinds)]), "-", 0.5))
	}
	return log.String()
}

// adviceOf returns the suggestions and the open crawls of a report.
func adviceOf(r *report.Report) string {
	var words []string
	for _, p := range r.Presets {
		words = append(words, "preset:"+p.Preset+p.Base)
	}
	for _, s := range r.Suggestions {
		words = append(words, s.Pattern)
	}
	for _, c := range r.OpenCrawls {
		words = append(words, "open:"+c.Pattern)
	}
	return strings.Join(words, " ")
}

func TestContentIsNeverSuggested(t *testing.T) {
	for kinds, want := range map[string]string{
		"/index.php?route=product/product&product_id=N":              "open:/*&product_id=",
		"/index.php?option=com_content&view=article&id=N":            "open:/*?option=",
		"/index.php?main_page=product_info&products_id=N":            "open:/*&products_id=",
		"/shop.asp?action=view&artikel=N":                            "open:/*?action=view",
		"/?q=node/N":                                                 "open:/*?q=",
		"/katalog/?artikel=N":                                        "open:/*?artikel=",
		"/katalog/?gruppe=A&artikel=N":                               "open:/*&artikel=",
		"/product/thing-N":                                           "open:/product/",
		"/thing-N":                                                   "open:/",
		"/index.php?route=c&path=N&sort=A /index.php?route=c&path=N": "/*&sort= open:/*?route=",
		"/item.aspx?id=N&color=red":                                  "open:/*&color=",
		"/katalog/?farbe=A&stoff=B&marke=C":                          "/*?farbe=",
		"/shop/?filter_size=A&orderby=B&min_price=C":                 "/*?filter_size=",
		"/groupAB/?produkt=N":                                        "open:/*?produkt=",
		"/groupAB/?seite=C":                                          "open:/*?seite=",
		"/index.php?q=article-N":                                     "open:/*?q=",
		"/story.php?s=N":                                             "open:/*?s=",
		"/search?q=N":                                                "/*?q=",
		"/?s=N":                                                      "/*?s=",
		"/q/N/how-to":                                                "open:/q/",
		"/shop/print/poster-N":                                       "open:/*/print/",
		"/history/essay-N":                                           "open:/history/",
		"/history/pageABC /wiki/pageABC":                             "/history/ open:/wiki/",
		"/group/project/-/blame/N /group/project/-/issues/N":         "/*/blame/ open:/*/project/",
		"/postA?utm_source=letter&reader=N":                          "",
		"/?p=r.git;a=commit;h=N /?p=r.git;a=blame;f=N /?p=rN.git;a=summary": "preset:gitweb /*;a=commit /*;a=blame open:/*;a=summary",
		"/w/index.php?title=TN&action=history /wiki/TN":                     "preset:mediawiki /*&action=history open:/wiki/",
		"/git/org/repo/blame/commit/N/file":                                 "preset:gitea/git /*/commit/",
	} {
		assert.Equal(t, want, adviceOf(run(t, crawlOf(1000, strings.Fields(kinds)...))), kinds)
	}
}

func TestOpenCrawl(t *testing.T) {
	r := run(t, crawlOf(2000, "/index.php?route=product/product&product_id=N"))
	require.Len(t, r.OpenCrawls, 1)
	c := r.OpenCrawls[0]
	assert.Equal(t, []float64{2000, 1000}, []float64{float64(c.Requests), c.Seconds})
	assert.InEpsilon(t, 2000, c.Targets, 0.05)
	assert.InEpsilon(t, 2000, c.Addresses, 0.05)
	assert.Equal(t, []string{"/index.php?route=…&product_id=…"}, c.Examples)
	assert.Equal(t, problem.OpenCrawl, r.Problems[0].Kind)
	assert.Contains(t, r.Problems[0].Fix, "people_first")
}

func TestReadersAndScannersAreNoCrawl(t *testing.T) {
	var log strings.Builder
	popular := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 5, 5000)
	for n := range 3000 {
		log.WriteString(hit(n, fmt.Sprint("/blog/post-", popular.Uint64()), "https://a.test/blog/", 0.2))
		log.WriteString(strings.Replace(hit(n, fmt.Sprint("/wp-content/x.php?s=", n), "-", 0.2), " 200 ", []string{" 404 ", " 308 ", " 403 "}[n%3], 1))
	}
	r := run(t, log.String())
	assert.Empty(t, adviceOf(r))
	assert.Empty(t, r.Problems)
}

func TestWhatRanksIsNeverSuggested(t *testing.T) {
	log := hit(0, "/wp-content/a.css", "-", 0) + crawlOf(600, "/story?s=wordN")
	assert.Equal(t, "preset:wordpress /*?s=", adviceOf(run(t, log)))
	assert.Equal(t, "open:/*?s=", adviceOf(run(t, strings.ReplaceAll(log, `"-" "Moz`, `"https://www.google.com/" "Moz`))))
}

func TestWhatRanksIsKnownBehindTracking(t *testing.T) {
	crawl := crawlOf(600, "/shoes/modelN?color=A")
	require.Contains(t, adviceOf(run(t, crawl)), "/*?color=")
	for _, query := range []string{"color=1", "color=1&srsltid=Afm", "utm_source=feed&color=1"} {
		r := run(t, crawl+hit(600, "/shoes/model1?"+query, "https://www.google.com/", 0))
		assert.Empty(t, r.Suggestions, query)
	}
}

func TestPeopleWhoSearchAreNoCrawl(t *testing.T) {
	log := strings.ReplaceAll(crawlOf(1000, "/search?q=wordN", "/style.css"), `"-" "Moz`, `"https://a.test/" "Moz`)
	assert.Empty(t, adviceOf(run(t, log)))
}

func TestWhatIsAProblem(t *testing.T) {
	fixes := func(log string) (all []string) {
		for _, p := range run(t, log).Problems {
			all = append(all, p.Fix)
		}
		return all
	}
	slowly := func(target string, took float64) (log string) {
		for n := range 300 {
			log += hit(100*n, fmt.Sprint(target, n), "-", took)
		}
		return log
	}
	assert.Regexp(t, "suggested below", fixes(crawlOf(300, "/r/blame/N")))
	assert.Regexp(t, "after 3", fixes(slowly("/private/", 1)))
	assert.Empty(t, fixes(slowly("/article-", 0.002)), "a site that is being indexed is well")
}

func TestExamplesShowNoToken(t *testing.T) {
	for target, want := range map[string]string{
		"/invite/fdf931ebaa8daa92982ec228d24a2eee":       "/invite/…",
		"/u/123e4567-e89b-12d3-a456-426614174000/stop":   "/u/…/stop",
		"/a-long-title-of-an-article-from-2026;sid=x":    "/a-long-title-of-an-article-from-2026",
		"/?p=r.git;a=commit;h=1&key=ab;secret=cd&secret": "/?p=…;a=commit;h=…&key=…;…&…",
		"/wiki/List_of_Marvel_films_2019":                "/wiki/List_of_Marvel_films_2019",
		"/reset/Zk_3vQp_xW9aLmnT_Hq7Rs":                  "/reset/…",
		"/i.php?title=Special:Log/secret":                "/i.php?title=Special:…",
	} {
		assert.Equal(t, want, exampleOf(target))
	}
}

func TestForgeWithManyDirectories(t *testing.T) {
	testenv.Slow(t)
	r := run(t, crawlOf(10*keptMixes, "/orgA/repoN/history/dirN/file", "/orgA/repoN/tree/dirN/file"))
	require.NotEmpty(t, r.Suggestions)
	assert.Equal(t, fmt.Sprint("/*/history/ ", 5*keptMixes), fmt.Sprint(r.Suggestions[0].Pattern, " ", r.Suggestions[0].Requests))
}

// logged returns a line of Caddy's log, with what the module has added to it.
func logged(n int, host, address, userAgent, target, decision string) string {
	line := visit{userAgent, target, noon.Add(time.Duration(n) * time.Second), time.Second}.caddy()
	if decision != "" {
		line = strings.Replace(line, `"size"`, `"robots":{"identity":"unchecked",`+decision+`},"size"`, 1)
	}
	return strings.NewReplacer("a.test", host, "192.0.2.1", address).Replace(line)
}

const firefox = "Mozilla/5.0 (X11; Linux x86_64) Firefox/144.0"

func audit(t *testing.T, log string, options Options) *report.Report {
	r, err := Run([]Log{{Reader: strings.NewReader(log)}}, options)
	require.NoError(t, err)
	return r
}

func TestASuggestionSaysWhatItNeeds(t *testing.T) {
	var log strings.Builder
	for n := range 100 {
		log.WriteString(logged(n, "a.test", "192.0.2.1", firefox, fmt.Sprint("/r/blame/", n, "?token=secret"), ""))
		log.WriteString(logged(n, "b.test", "192.0.2.2", []string{"GPTBot", "CCBot"}[n%2], fmt.Sprint("/r/diff/", n), ""))
		log.WriteString(logged(n, "b.test", "192.0.2.2", "CCBot", fmt.Sprint("/r/log/wanted/", n), ""))
	}
	r := audit(t, log.String(), Options{Rules: snapshot.Compile("User-agent: *\nDisallow: /*/log/\nAllow: /*/log/wanted/\n\nUser-agent: GPTBot\nDisallow: /x\n")})
	require.Len(t, r.Advice(), 2)
	pastes := map[string]string{}
	for _, a := range r.Advice() {
		require.Len(t, a.Suggestions, 1, "a line that is in force is not suggested")
		pastes[a.Site] = a.Paste() + fmt.Sprint(a.Suggestions[0].Clients, a.Suggestions[0].Misses, a.Suggestions[0].Examples[0])
	}
	assert.Equal(t, map[string]string{
		"a.test": "for * {\n\tdisallow /*/blame/\n}\nchallenge\n[{browsers and unknown clients 100}] []/r/blame/0?token=…",
		"b.test": "for * GPTBot {\n\tdisallow /*/diff/\n}\n[{CCBot 50} {GPTBot 50}] [GPTBot]/r/diff/0",
	}, pastes)
}

func TestARecordedLineIsNotSuggestedAgain(t *testing.T) {
	var log strings.Builder
	for n := range 100 {
		log.WriteString(logged(n, "a.test", "192.0.2.1", firefox, fmt.Sprint("/r/blame/", n), ""))
	}
	refusal := func(rule string) string {
		return logged(100, "a.test", "192.0.2.1", "GPTBot", "/r/blame/", `"bot":"GPTBot","category":"ai_training","verdict":"block","reason":"disallowed","enforced":true,"rule":"`+rule+`"`)
	}
	assert.Equal(t, "/*/blame/", adviceOf(audit(t, log.String()+refusal("Disallow: /"), Options{})), "that line may be for one bot")
	assert.Empty(t, adviceOf(audit(t, log.String()+refusal("Disallow: /*/blame"), Options{})))
}

func TestSiteWithoutRules(t *testing.T) {
	r := audit(t, crawlOf(100, "/r/blame/N")+sample[1].apache(), Options{})
	assert.Equal(t, "/*/blame/", adviceOf(r))
	assert.Equal(t, "GPTBot 101 101", fmt.Sprint(r.Bots[0].Name, " ", r.Requests, r.Lines))
	assert.Contains(t, r.Warnings[0], "--robots")
}

func TestWhyAVisitorWasRefused(t *testing.T) {
	const ban = `"category":"browser","verdict":"block","rule":"Disallow: /trap/","line":3,"enforced":true,"reason":`
	log := logged(0, "a.test", "2001:db8::1", firefox, "/", "") +
		logged(1, "a.test", "2001:db8::2", "Scraper", "/trap/", ban+`"trap"`) +
		logged(2, "a.test", "2001:db8:1::2", "Scraper", "/trap/", ban+`"trap"`) +
		logged(3, "a.test", "2001:db8::1", firefox, "/reset?key=secret", ban+`"banned"`) +
		logged(4, "a.test", "2001:db8::1", firefox, "/", ban+`"banned"`) +
		strings.Replace(logged(5, "a.test", "2001:db8::1", firefox, "/admin", ""), `"size"`, `"status":403,"size"`, 1)
	of := func(network string) *report.Visitor {
		return audit(t, log, Options{Filter: Filter{Network: netip.MustParsePrefix(network)}}).Visitor
	}
	v := of("2001:db8::1/128")
	assert.Equal(t, "The module refused 2 of the 4 requests from 2001:db8::1. Of those that it let pass, 1 got 403 from the application or from another directive.", v.Answer)
	require.Len(t, v.Refusals, 2)
	assert.Equal(t, "Refused at 2026-12-01T12:00:02Z: a.test/trap/ from 2001:db8::2 (block, trap).", v.Refusals[0].Describe(), "a neighbour caused the ban")
	assert.Equal(t, "Refused at 2026-12-01T12:00:04Z: a.test/reset?key=… from 2001:db8::1 (block, banned), and 1 more until 2026-12-01T12:00:05Z.", v.Refusals[1].Describe())
	assert.Contains(t, v.Refusals[1].Why, "line 3 (Disallow: /trap/)")
	assert.Contains(t, of("192.0.2.0/24").Answer, "no request from 192.0.2.0/24")
}

func TestAVisitorIsReplayedAmongTheOthers(t *testing.T) {
	log := logged(0, "a.test", "192.0.2.1", "GPTBot", "/", "") + logged(1, "a.test", "192.0.2.2", "GPTBot", "/", "")
	r := audit(t, log, Options{Rules: rules, Filter: Filter{Network: netip.MustParsePrefix("192.0.2.2/32")}})
	assert.Equal(t, report.Refusals{WouldRefuse: 1, TooFast: 1}, r.Refusals)
	assert.EqualValues(t, 1, r.Requests)
}
