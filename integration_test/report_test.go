package integration

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
		if !bot.Listed {
			bot.Name = "other"
		}
		for verdict, n := range map[string]uint64{"allow": bot.Requests - bot.Refused(), "block": bot.Disallowed, "throttle": bot.TooFast, "challenge": bot.Challenged} {
			if n > 0 {
				counts[bot.Name+" "+verdict] += n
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

func TestAuditMetricsAndReportAgree(t *testing.T) {
	s := startBusySites(t)
	want := s.metricCounts()
	require.Equal(t, map[string]uint64{
		"GPTBot allow": 3, "GPTBot throttle": 1, "GPTBot block": 4, "CCBot block": 1, "Googlebot allow": 2, "Googlebot block": 2,
		"curl allow": 31, "curl block": 9, "other allow": 1, "other block": 4, "other challenge": 70,
	}, want)
	assert.Contains(t, s.metrics(), `caddy_robots_decisions_total{bot="Googlebot",category="search",enforced="true",identity="impostor",reason="impostor",verdict="block"} 2`)
	s.write("Caddyfile", s.caddyfile(ownRanges, s.site))
	for name, r := range map[string]report.Report{"recorded": s.audit(), "live": s.report("period=week"), "replayed": s.audit("--config", "Caddyfile")} {
		assert.Equal(t, want, countsOf(r), name)
		assert.Empty(t, r.Warnings, "%s: an impostor raises no alarm", name)
		assert.Equal(t, "Disallow: /*/blame/ 70", fmt.Sprint(r.Unidentified[0].Rule, " ", r.Unidentified[0].Challenged), name)
	}
	assert.Equal(t, map[string]uint64{"GPTBot block": 2}, countsOf(s.report("site=b.test")))
	assert.Equal(t, "a.test: enforce, with challenge", s.status().Sites[0].Site+": "+s.status().Sites[0].Mode)
	assert.Equal(t, 405, s.callAdmin(http.MethodPost, "/robots/report", "").status)
	assert.Equal(t, 400, s.callAdmin(http.MethodGet, "/robots/report?period=year", "").status)
}

func TestLiveReportInChromium(t *testing.T) {
	parallel(t)
	s, browser := startBusySites(t), testenv.Browser(t)
	path := filepath.Join(s.dir, "live.html")
	out, err := exec.Command("caddy", "robots", "status", "--address", s.admin, "--html", path).CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.NoError(t, chromedp.Do(browser, chromedp.EmulateViewport(360, 740), chromedp.Navigate("file://"+path)))
	for _, want := range []string{"70\nwere challenged", "Disallow: /*/blame/ is being crawled now", "Mode: report.", "203.0.113.9/32", "It has refused 2 requests."} {
		assert.Contains(t, textOf(t, browser, "body"), want)
	}
	assert.True(t, inPage[bool](t, browser, "document.documentElement.scrollWidth <= 360"), "it fits a phone")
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
	metrics := captures(t, `describe\("(\w+)"`, corpus.ReadFile(t, "../internal/report/metrics.go"))
	assert.Subset(t, metrics, captures(t, `caddy_robots_(\w+)`, rules+corpus.ReadFile(t, "../monitoring/alerts.yml")))
}
