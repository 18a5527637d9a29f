package integration

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/problem"
	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
)

// audit runs the command on the server's access log.
func (s *server) audit(args ...string) report.Report {
	s.t.Helper()
	cmd := exec.Command("caddy", append([]string{"robots", "audit", "--json", "access.log"}, args...)...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = s.dir, &stderr
	out, err := cmd.Output()
	require.NoError(s.t, err, stderr.String())
	return decode[report.Report](s.t, string(out))
}

// countsOf returns a report's requests by bot and verdict, as the metrics name them.
func countsOf(r report.Report) map[string]uint64 {
	counts := make(map[string]uint64)
	for _, bot := range r.Bots {
		name := bot.Name
		if !bot.Listed {
			name = "other"
		}
		for verdict, n := range map[string]uint64{"allow": bot.Requests - bot.Broken(), "block": bot.Disallowed, "throttle": bot.TooFast, "challenge": bot.Challenged} {
			if n > 0 {
				counts[name+" "+verdict] += n
			}
		}
	}
	return counts
}

func (s *server) metricCounts() map[string]uint64 {
	counts := make(map[string]uint64)
	for _, m := range requestsMetric.FindAllStringSubmatch(s.metrics(), -1) {
		n, _ := strconv.ParseUint(m[3], 10, 64)
		counts[m[1]+" "+m[2]] += n
	}
	return counts
}

func (s *server) report(query string) report.Report {
	return decode[report.Report](s.t, s.callAdmin(http.MethodGet, "/robots/report?format=json&"+query, "").body)
}

// startBusySites runs two sites that have met every kind of visitor.
func startBusySites(t *testing.T) *server {
	b := startBackend(t, answer(200, private+"Crawl-delay: 3600\n"))
	s := start(t, ownRanges, "http://a.test:$PORT {\n"+accessLog+"robots {\ndisallow CCBot\npreset cgit\ntrap /trap/\nchallenge\nimpostors block\nexempt path /private/free\n}\n"+
		"header Content-Type text/html\n"+b.proxy()+"}\nhttp://b.test:$PORT {\n"+accessLog+inline(closed, "mode report")+page+"}")
	s.statuses(gptbot, "/robots.txt,/,/a,/private/a,/private/free,/r/log/")
	s.statuses(gptbot, "/,/a", "Host: b.test")
	s.statuses("CCBot/2.0", "/")
	s.statuses("Acme\u202eBot/1", "/,/private/")
	s.statuses(googlebot, "/,/a", from(listed))
	s.statuses(googlebot, "/,/private/", from(unlisted))
	s.statuses(chrome, "/,/trap/,/,/a", wantsPage, from("203.0.113.9"))
	s.flood("/r/blame/", 100)
	for i := range 40 {
		s.get("curl/8", fmt.Sprint("/private/", i), from("203.0.113.8"))
	}
	eventually(t, func() bool { return len(s.logged("access.log", `"uri":"/private/39"`)) == 1 })
	return s
}

// rowsOf returns all that a live report and an audit both know of each bot.
func rowsOf(r report.Report) (rows []string) {
	for _, b := range r.Bots {
		rows = append(rows, fmt.Sprintf("%+v %v", b.BotCounts, b.Rules))
	}
	return rows
}

func TestAuditMetricsAndReportAgree(t *testing.T) {
	s := startBusySites(t)
	want := s.metricCounts()
	require.Equal(t, map[string]uint64{
		"GPTBot allow": 3, "GPTBot throttle": 1, "GPTBot block": 4, "CCBot block": 1, "Googlebot allow": 2, "Googlebot block": 2,
		"curl allow": 31, "curl block": 9, "other allow": 1, "other block": 4, "other challenge": 70,
	}, want)
	assert.Contains(t, s.metrics(), `caddy_robots_decisions_total{bot="Googlebot",category="search",enforced="true",identity="impostor",reason="impostor",verdict="block"} 2`)
	s.write("Caddyfile", s.caddyfile(ownRanges, s.site))
	recorded, live, replayed := s.audit(), s.report("period=week"), s.audit("--config", "Caddyfile")
	for name, r := range map[string]report.Report{"recorded": recorded, "live": live, "replayed": replayed} {
		assert.Equal(t, want, countsOf(r), name)
		assert.Empty(t, r.Warnings, "%s: an impostor raises no alarm", name)
		assert.Equal(t, "Disallow: /*/blame/ 70", fmt.Sprint(r.Unidentified[0].Rule, " ", r.Unidentified[0].Challenged), name)
	}
	refusals := report.Refusals{Refused: 89, WouldRefuse: 2, Disallowed: 20, TooFast: 1, Challenged: 70}
	assert.Equal(t, []report.Refusals{refusals, refusals, refusals}, []report.Refusals{recorded.Refusals, live.Refusals, s.status().Refusals})
	assert.Equal(t, []uint64{0, 91}, []uint64{replayed.Refused, replayed.WouldRefuse})
	assert.Equal(t, rowsOf(recorded), rowsOf(live))
	assert.Contains(t, fmt.Sprint(rowsOf(live)), "Name:Acme", "a bot outside the catalogue has its name")
	assert.Equal(t, report.Refusals{WouldRefuse: 2, Disallowed: 2}, s.report("site=b.test").Refusals)
	assert.Equal(t, "a.test: enforce, with challenge", s.status().Sites[0].Site+": "+s.status().Sites[0].Mode)
	assert.Equal(t, 405, s.callAdmin(http.MethodPost, "/robots/report", "").status)
	assert.Equal(t, 400, s.callAdmin(http.MethodGet, "/robots/report?period=year", "").status)

	visitor := s.audit("--ip", "203.0.113.9").Visitor
	assert.Equal(t, "The module refused 3 of the 4 requests from 203.0.113.9.", visitor.Answer)
	assert.Equal(t, "trap banned", fmt.Sprint(visitor.Refusals[0].Reason, " ", visitor.Refusals[1].Reason))
}

func TestAuditKnowsTheConfigsBots(t *testing.T) {
	const global = "robots {\nverify off\nbot Partner feed\nbot Gatherer ai_training\n}"
	s := start(t, global, accessLog+inline(private, "disallow ai_training")+page)
	assert.Equal(t, "200 403", s.statuses("Partner/1", "/private/")+" "+s.statuses("Gatherer/1", "/"))
	eventually(t, func() bool { return len(s.logged("access.log", "Gatherer")) == 1 })
	s.write("Caddyfile", s.caddyfile(global, s.site))
	assert.Equal(t, map[string]uint64{"Partner allow": 1, "Gatherer block": 1}, countsOf(s.audit("--config", "Caddyfile")))
}

// passwordHash is that of "secret", at bcrypt's lowest cost.
const passwordHash = "$2a$04$2Ip0/0oWT5MuPPmTBoLh3ee5dkqcm6AFj8Sq4PKTbByHj/efbZIG2"

func TestLiveReportInBrowsers(t *testing.T) {
	parallel(t)
	s := startBusySites(t)
	s.load(ownRanges, s.site+"\nhttp://ops.test:$PORT {\nheader >Content-Security-Policy \"default-src 'none'\"\nheader >Cache-Control max-age=60\n"+
		"handle_path /tools/* {\nrobots_report /bots\n}\nhandle /locked {\nbasic_auth {\nowner "+passwordHash+"\n}\nrobots_report\n}\n}")
	const ops = "Host: ops.test"
	assert.Equal(t, "401 405 400", s.statuses(person, "/locked,POST /tools/bots,/tools/bots?period=year", ops))
	assert.Equal(t, "no-store", s.get(person, "/locked", ops, "Authorization: Basic b3duZXI6c2VjcmV0").header.Get("Cache-Control"))
	url := "http://ops.test:" + s.port() + "/tools/bots"

	browser := testenv.Browser(t)
	require.NoError(t, chromedp.Do(browser, chromedp.EmulateViewport(360, 740), chromedp.Navigate(url)))
	inPage[bool](t, browser, `!document.querySelectorAll("details").forEach(d => d.open = true)`)
	text := textOf(t, browser, "body")
	for _, want := range []string{"89\nwere refused", "2\nwould have been refused", `Acme`, "Mode: report.", "203.0.113.9/32", "It has refused 2 requests."} {
		assert.Contains(t, text, want)
	}
	assert.Regexp(t, `(?s)Is anything wrong\?\s+A crawl has begun on line \d+ \(Disallow: /\*/blame/\).*To do:.*What was refused\?.*Who came\?`, text)
	assert.True(t, inPage[bool](t, browser, "document.documentElement.scrollWidth <= 360"), "it fits a phone")
	assert.Equal(t, "grid", inPage[string](t, browser, `getComputedStyle(document.querySelector(".figures")).display`), "the site's own policy takes no style away")

	firefox := testenv.Firefox(t)
	firefox.Open(url)
	firefox.Click("summary")
	firefox.Click(`a[href*="site=b.test"]`)
	eventually(t, func() bool {
		return strings.Contains(firefox.Value(`document.title + location.pathname`), "on b.test/tools/bots")
	})

	path := filepath.Join(s.dir, "live.html")
	out, err := exec.Command("caddy", "robots", "status", "--address", s.admin, "--html", path).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, corpus.ReadFile(t, path), "were refused")
	assert.NotContains(t, corpus.ReadFile(t, path), "href=", "a link would lead nowhere")
}

func TestDashboardAndAlerts(t *testing.T) {
	s, promtool := newServer(t), testenv.Program(t, "promtool")
	dashboard := decode[struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}](t, corpus.ReadFile(t, "../monitoring/dashboard.json"))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for _, panel := range dashboard.Panels {
		rules += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", len(rules), strings.ReplaceAll(panel.Targets[0].Expr, "$__rate_interval", "5m"))
	}
	s.write("dashboard.yml", rules)
	for _, args := range [][]string{{"check", "rules", "../monitoring/alerts.yml", filepath.Join(s.dir, "dashboard.yml")}, {"test", "rules", "../monitoring/alerts_test.yml"}} {
		out, err := exec.Command(promtool, args...).CombinedOutput()
		assert.NoError(t, err, "%s", out)
	}
	for _, panel := range dashboard.Panels {
		if expr := panel.Targets[0].Expr; strings.Contains(expr, `verdict!="allow"`) {
			assert.Contains(t, expr, "enforced=", "what was only reported is not counted as refused")
		}
	}
	alerted := regexp.MustCompile("^(" + strings.Join(captures(t, `kind=~?"(.*)"`, corpus.ReadFile(t, "../monitoring/alerts.yml")), "|") + ")$")
	for _, kind := range captures(t, `Kind = "(\w+)"`, corpus.ReadFile(t, "../internal/problem/problem.go")) {
		assert.Equal(t, kind != string(problem.OpenCrawl), alerted.MatchString(kind), "each kind that a server can have has an alert: %s", kind)
	}
	metrics := captures(t, `describe\("(\w+)"`, corpus.ReadFile(t, "../internal/report/metrics.go"))
	assert.Subset(t, metrics, captures(t, `caddy_robots_(\w+)`, rules+corpus.ReadFile(t, "../monitoring/alerts.yml")))
}
