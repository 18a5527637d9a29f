package integration

import (
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

const accessLog = "log {\noutput file $DIR/access.log\n}\n"

func TestAccessLogAndPlaceholders(t *testing.T) {
	names := strings.Fields("bot category identity verdict reason rule line enforced")
	s := start(t, unverified, accessLog+inline(private, "mode report")+`respond "{http.robots.`+strings.Join(names, "}|{http.robots.")+`}"`)
	assert.Equal(t, "|||||||", s.get(person, "/private/").body)
	assert.Equal(t, "GPTBot|ai_training|unchecked|block|disallowed|Disallow: /private/|2|false", s.get(gptbot, "/private/").body)
	assert.Equal(t, "AcmeBot|crawler|unchecked|allow|allowed|||false", s.get("AcmeBot/1 {env.HOME}", "/").body)
	eventually(t, func() bool { return len(s.logged("access.log", "")) == 3 })
	assert.Len(t, s.logged("access.log", `"robots":`), 2)
	assert.Len(t, s.logged("access.log", `"robots":{"bot":"GPTBot","category":"ai_training","identity":"unchecked",`+
		`"verdict":"block","reason":"disallowed","rule":"Disallow: /private/","line":2,"enforced":false}`), 1)
	assert.Len(t, s.logged("caddy.log", `"logger":"robots"`), 1, "the new rules, and nothing for a request")
}

func TestNewRulesAreLogged(t *testing.T) {
	s := start(t, "", inline(private+"Disallow: admin")+page)
	lines := s.logged("caddy.log", "new robots.txt rules")
	require.Len(t, lines, 1)
	assert.Contains(t, lines[0], `"hash":`+s.get(person, "/robots.txt").header.Get("Etag"))
	assert.Contains(t, lines[0], `"groups":1,"rules":2,"lint_errors":["line 3: missing-slash:`)
}

func TestMetrics(t *testing.T) {
	promtool := testenv.Program(t, "promtool")
	s := newServer(t)
	s.write("robots.txt", private)
	global := "robots {\nverify off\nredis redis://" + testenv.FreeAddress(t) + "\n}"
	site := "http://a.test:$PORT {\nrobots {\nfile $DIR/robots.txt\n}\n}\nhttp://:$PORT {\nrobots\n}"
	for range 2 { // the counts survive a reload
		s.load(global, site)
		s.statuses(gptbot, "/private/")
		s.statuses("Chosen-By-The-Client-Bot", "/", "Host: chosen.test")
	}
	var ours string
	for line := range strings.Lines(s.metrics()) {
		if strings.Contains(line, "caddy_robots_") {
			ours += line
		}
	}
	assert.Contains(t, ours, `caddy_robots_requests_total{bot="GPTBot",category="ai_training",enforced="true",verdict="block"} 2`)
	assert.Contains(t, ours, `caddy_robots_requests_total{bot="other",category="crawler",enforced="true",verdict="allow"} 2`)
	assert.Contains(t, ours, `caddy_robots_site_files{state="ok"} 1`)
	assert.NotContains(t, strings.ToLower(ours), "chosen")
	check := exec.Command(promtool, "check", "metrics")
	check.Stdin = strings.NewReader(ours)
	out, err := check.CombinedOutput()
	assert.NoError(t, err, "%s", out)
}

func TestAdminCheck(t *testing.T) {
	b := startBackend(t, answer(200, private))
	s := start(t, ownRanges, "http://a.test:$PORT {\n"+inline("User-agent: *\nCrawl-delay: 3600", "impostors block")+page+"}\n"+
		"http://b.test:$PORT {\nhandle /private/* {\nrobots\n}\n"+b.proxy()+"}")
	check := s.check
	for range 2 {
		assert.EqualValues(t, 3600, check(`{"url":"https://a.test/","agent":"GPTBot"}`).CrawlDelay)
	}
	assert.Equal(t, "200", s.statuses(gptbot, "/"), "a check spends nothing")
	assert.Equal(t, 2, check(`{"url":"http://b.test/private/a","user_agent":"GPTBot/1.2"}`).Line)
	assert.Equal(t, 403, check(`{"url":"http://a.test/","agent":"Googlebot","ip":"`+unlisted+`"}`).Status)
	assert.Equal(t, 200, check(`{"url":"http://a.test/","agent":"Googlebot","ip":"`+listed+`"}`).Status)
	assert.Empty(t, b.saw("/private"))

	for _, body := range []string{``, `{"url":"/a"}`, `{"url":"http://c.test/"}`, `{"url":"http://b.test/"}`, `{"url":"http://a.test/","ip":"x"}`, `{"uri":""}`} {
		assert.Equal(t, 400, s.callAdmin(http.MethodPost, "/robots/check", body).status, body)
	}
	assert.Equal(t, 405, s.callAdmin(http.MethodGet, "/robots/check", "").status)
	assert.Equal(t, 400, s.callAdmin(http.MethodDelete, "/robots/bans", "").status)
	s.load("", page)
	assert.Equal(t, 404, s.callAdmin(http.MethodGet, "/robots/status", "").status)
}

var requestsMetric = regexp.MustCompile(`caddy_robots_requests_total\{bot="(.+?)",.*verdict="(\w+)"\} (\d+)`)

func TestAuditAgreesWithTheHandler(t *testing.T) {
	const rules = "User-agent: *\nUser-agent: Acme\nUser-agent: Wget\nDisallow: /private/\nCrawl-delay: 3600\n"
	for _, format := range []string{
		"time_format unix_seconds_float", "time_format unix_milli_float\nduration_format ms", "time_format unix_nano\nduration_format ns",
		"time_format iso8601\nduration_format string", "time_format rfc3339", "time_format rfc3339_nano",
		"time_format wall", "time_format wall_milli", "time_format wall_nano", "time_format common_log",
	} {
		t.Run(format, func(t *testing.T) {
			b := startBackend(t, answer(200, rules))
			s := start(t, behindProxy+unverified, "log {\noutput file $DIR/access.log\nformat json {\n"+format+"\n}\n}\nrobots\n"+b.proxy())
			sent := 0
			for i, userAgent := range []string{person, gptbot, googlebot, bingbot, "curl/8", "Wget/1", "Wget/1", "AcmeBot/1", "Acme/1", "Other/1", ""} {
				for _, host := range []string{"Host: a.test", "Host: b.test"} {
					sent += len(strings.Fields(s.statuses(userAgent, "/robots.txt,/,/a,/a.css,//private/a,POST /b,/ads.txt,/c", host, from(fmt.Sprint("192.0.2.", i)))))
				}
			}
			eventually(t, func() bool { return len(s.logged("access.log", "")) == sent+2 }) // and a fetch for each host

			s.write("robots.txt", rules)
			want, got := s.metricCounts(), countsOf(s.audit("--robots", "robots.txt"))
			assert.Len(t, want, 15)
			assert.Equal(t, want, got)
		})
	}
}
