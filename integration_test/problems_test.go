package integration

import (
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

// problems returns the site and kind of each problem in the status.
func (s *server) problems() string {
	var all []string
	for _, p := range s.status().Problems {
		all = append(all, strings.TrimSpace(fmt.Sprint(p.Site, " ", p.Kind)))
	}
	return strings.Join(all, ", ")
}

func (s *server) expectProblems(want string) {
	s.t.Helper()
	eventually(s.t, func() bool { return s.problems() == want })
}

// statusCheck runs status --check, and returns its exit status and output.
func (s *server) statusCheck() string {
	cmd := exec.Command("caddy", "robots", "status", "--check", "--address", s.admin)
	out, _ := cmd.CombinedOutput() // the error is the exit status
	return fmt.Sprint(cmd.ProcessState.ExitCode(), " ", string(out))
}

func TestAProblemIsInEveryPlace(t *testing.T) {
	s := newServer(t)
	s.write("robots.txt", private)
	events.seen = nil
	global := unverified + "events {\non robots_problem record\non robots_problem_end record\n}"
	site := "http://a.test:$PORT {\nrobots {\nfile $DIR/robots.txt\n}\n}"
	s.load(global, site)
	assert.Equal(t, "0 ", s.statusCheck(), "cron has nothing to mail")

	s.write("robots.txt", "<html>")
	s.expectProblems("a.test rules_stale")
	p := s.status().Problems[0]
	assert.Equal(t, "1 "+p.String()+"\n", s.statusCheck())
	assert.Contains(t, s.metrics(), `caddy_robots_problem{kind="rules_stale",site="a.test"} 1`)
	assert.Contains(t, s.callAdmin(http.MethodGet, "/robots/report", "").body, p.Fix)

	s.write("robots.txt", private+"Disallow: admin\n")
	s.expectProblems("a.test lint_errors")
	since := s.status().Problems[0].Since
	s.load(global, site)
	assert.Equal(t, since, s.status().Problems[0].Since, "a reload changes nothing")
	s.write("robots.txt", private)
	s.expectProblems("")
	assert.NotContains(t, s.metrics(), "caddy_robots_problem{")

	want := []string{"robots_problem lint_errors", "robots_problem rules_stale", "robots_problem_end lint_errors", "robots_problem_end rules_stale"}
	eventually(t, func() bool {
		events.Lock()
		defer events.Unlock()
		return slices.Equal(want, slices.Sorted(slices.Values(events.seen)))
	})
	assert.Len(t, s.logged("caddy.log", `"kind":"rules_stale","fix":"`+p.Fix), 1)
	assert.Len(t, s.logged("caddy.log", "a problem has ended"), 2)
}

func TestWhatIsNormalIsNoProblem(t *testing.T) {
	for name, test := range map[string]struct {
		robots http.HandlerFunc
		want   string
	}{
		"a single-page application": {answer(200, "<!doctype html><div id=app>", "Content-Type: text/html"), ""},
		"no file":                   {answer(404, ""), ""},
		"a login":                   {answer(401, ""), ""},
		"a host that has moved":     {answer(301, "", "Location: https://elsewhere.test/robots.txt"), ""},
		"a gate":                    {answer(403, ""), "a.test rules_missing"},
		"an outage":                 {answer(502, ""), "a.test rules_missing"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, unverified, "http://a.test:$PORT {\nrobots\n"+startBackend(t, test.robots).proxy()+"}")
			s.get(gptbot, "/")
			assert.Equal(t, test.want, s.problems())
			assert.Equal(t, test.want == "", s.status().Sites[0].Up)
			assert.Equal(t, test.want != "", strings.HasPrefix(s.status().Sites[0].State, "failing"))
		})
	}
}

func TestAMadeUpHostIsNoProblem(t *testing.T) {
	s := start(t, unverified, "robots\n@unknown not host a.test\nrespond @unknown 400\nrespond /robots.txt `"+private+"`\n")
	s.statuses(gptbot, "/private/")
	s.statuses(gptbot, "/,/,/,/", "Host: made-up.test")
	assert.Empty(t, s.problems())
}

func TestOnlyARealRefusalOfASearchEngineIsAProblem(t *testing.T) {
	s := start(t, ownRanges, "http://a.test:$PORT {\n"+inline(private, "strict")+"}\nhttp://b.test:$PORT {\n"+inline(private, "strict", "mode report")+"}")
	assert.Equal(t, "403", s.statuses(googlebot, "/private/", from(unlisted)))
	s.get(googlebot, "/private/", from(listed), "Host: b.test")
	assert.Empty(t, s.problems())
	assert.Regexp(t, "^A search engine would be refused: Googlebot", s.report("").Warnings[0])

	s.get(googlebot, "/private/", from(listed))
	require.Equal(t, "a.test search_engine_refused", s.problems())
	assert.Contains(t, s.status().Problems[0].String(), "by line 2 (Disallow: /private/)")
	assert.Contains(t, s.status().Problems[0].Fix, `"allow /private/" in a block "for Googlebot"`)
	assert.Empty(t, s.report("site=b.test").Problems)

	s.load(ownRanges, "http://a.test:$PORT {\n"+inline(private, "strict", "for Googlebot {\nallow /private/\n}")+"}")
	assert.Empty(t, s.problems(), "the advice ends it")
}

func TestAnOpenHomePageHidesNoRefusalOfASearchEngine(t *testing.T) {
	s := start(t, ownRanges, inline(closed+"Allow: /$\n", "grace 0s")+page)
	assert.Equal(t, "200 403", s.statuses(googlebot, "/,/article", from(listed)))
	assert.Equal(t, "* search_engine_refused", s.problems())
}

func TestAHostsReportHasTheProblemsOfItsWildcardSite(t *testing.T) {
	s := start(t, unverified, "http://*.w.test:$PORT {\n"+inline("Disallow: a")+"}\nhttp://own.w.test:$PORT {\n"+inline(private)+"}")
	assert.Equal(t, []int{1, 0}, []int{len(s.report("site=any.w.test").Problems), len(s.report("site=own.w.test").Problems)})
}

func TestACrawlInReportModeShowsNoPage(t *testing.T) {
	s := start(t, behindProxy+unverified, "http://:$PORT {\n"+accessLog+inline(private, "mode report", "challenge")+page+"}\nhttp://b.test:$PORT {\n"+inline("Disallow: a")+"}")
	s.flood("/private/", 40)
	status := s.status()
	assert.Equal(t, []uint64{0, 10, 0, 10}, []uint64{status.Refused, status.WouldRefuse, status.Lines[0].ReallyShown(), status.Lines[0].WouldShow})
	assert.Equal(t, "crawl: remove mode report", fmt.Sprint(status.Problems[0].Kind, ": ", status.Problems[0].Fix))
	assert.Equal(t, []int{2, 1, 1}, []int{len(status.Problems), len(s.report("site=*").Problems), len(s.report("site=b.test").Problems)})

	eventually(t, func() bool { return len(s.logged("access.log", "/private/")) == 40 })
	s.write("Caddyfile", s.caddyfile(behindProxy+unverified, s.site))
	assert.Equal(t, "remove mode report", s.audit().Problems[0].Fix)
	assert.Equal(t, "remove mode report", s.audit("--config", "Caddyfile").Problems[0].Fix)
}

func TestEachSiteHasItsRequests(t *testing.T) {
	own := "robots\nrespond /robots.txt `" + private + "`\n"
	s := start(t, unverified, "http://:$PORT {\n"+own+"}\nhttp://*.farm.test:$PORT {\n"+own+"}\nhttp://b.test:$PORT, http://*.c.test:$PORT {\n"+inline(private)+"}\n"+
		"http://d.test:$PORT {\nrobots {\nexempt_bots GPTBot\n}\n}")
	for i, host := range []string{"a.test", "x.farm.test", "y.farm.test", "b.test", "z.c.test", "d.test"} {
		for range i + 1 {
			s.get(gptbot, "/", "Host: "+host)
		}
	}
	requests := make(map[string]uint64)
	for _, row := range s.status().Sites {
		requests[row.Site] = row.Requests
	}
	assert.Equal(t, map[string]uint64{"a.test": 1, "x.farm.test": 2, "y.farm.test": 3, "b.test, *.c.test": 9, "d.test": 6}, requests)
	assert.EqualValues(t, 3, s.report("site=y.farm.test").Requests)
}

func TestAFaultIsCalledByItsName(t *testing.T) {
	parallel(t)
	s := newServer(t)
	s.storage = "odd"
	s.write("storage/read-only", "")
	redis := testenv.StartRedis(t, "--maxmemory", "1")
	s.load("robots {\nverify off\nredis redis://"+redis.Address+"\n}", inline(private, "challenge", "trap /trap/")+page)
	s.expectProblems("redis_out_of_memory, storage_read_only")
	eventually(t, func() bool { return len(s.warnings()) == 2 })
	assert.Regexp(t, "Redis is out of memory", s.warnings())
	assert.Regexp(t, "storage is read-only", s.warnings())
}

func TestCheckLeavesNoRequestInAnothersName(t *testing.T) {
	b := startBackend(t, answer(200, private))
	s := start(t, behindProxy+unverified, accessLog+"robots\n"+b.proxy())
	result := s.callAdmin(http.MethodPost, "/robots/check", `{"url":"http://a.test/private/","agent":"GPTBot","ip":"203.0.113.77"}`)
	assert.Contains(t, result.body, `"verdict":"block"`)
	eventually(t, func() bool { return len(s.logged("access.log", "/robots.txt")) == 1 })
	assert.Empty(t, s.logged("access.log", "203.0.113.77"))
	assert.NotContains(t, fmt.Sprint(b.saw("/")[0].Header), "203.0.113.77")
}

func TestCheckOfASiteForSomeAddresses(t *testing.T) {
	s := start(t, unverified, accessLog+"robots\n@outside not remote_ip 10.0.0.0/8\nrespond @outside 403\n"+startBackend(t, answer(200, private)).proxy())
	assert.EqualValues(t, "block", s.check(`{"url":"http://a.test/private/","agent":"GPTBot","ip":"10.1.2.3"}`).Verdict)
	s.get(person, "/last")
	eventually(t, func() bool { return len(s.logged("access.log", "/last")) == 1 })
	assert.Empty(t, s.logged("access.log", "10.1.2.3"))
}
