package report

import (
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/internal/state"
)

var descriptions []*prometheus.Desc

func describe(name, help string, labels ...string) *prometheus.Desc {
	descriptions = append(descriptions, prometheus.NewDesc("caddy_robots_"+name, help, labels, nil))
	return descriptions[len(descriptions)-1]
}

// No label takes a value that a client chose.
var (
	problemDesc   = describe("problem", "1 for each kind of problem that a site has now.", "site", "kind")
	requestsDesc  = describe("requests_total", "Requests from bots, by what was decided.", "bot", "category", "verdict", "enforced")
	claimsDesc    = describe("claims_total", "Requests from bots, by what was known of their identity.", "bot", "identity")
	decisionsDesc = describe("decisions_total", "Requests from bots and challenged browsers, by identity and reason.", "bot", "category", "identity", "verdict", "reason", "enforced")
	workCapDesc   = describe("work_cap_total", "Requests that passed because matching was abandoned.")
	sourceUpDesc  = describe("source_up", "Whether a file or list could be read at the last try.", "source")
	updatedDesc   = describe("source_updated_timestamp_seconds", "When a file last changed, or a list was last fetched.", "source")
	siteFilesDesc = describe("site_files", "Sites whose own robots.txt is held, by the outcome of the last fetch.", "state")
	storeUpDesc   = describe("store_up", "Whether Redis is answering.")
	failuresDesc  = describe("store_failures_total", "Calls to Redis that failed or took too long.")
	bansDesc      = describe("bans", "Bans in force.")
	shownDesc     = describe("challenge_pages_total", "Challenge pages shown or only reported, by Disallow line.", "site", "rule")
	reportedDesc  = describe("challenge_pages_reported_total", "Those of the challenge pages that report mode did not show.", "site", "rule")
	clicksDesc    = describe("challenge_clicks_total", "Presses of the challenge's button, by Disallow line.", "site", "rule")
	crawledDesc   = describe("line_crawled", "Whether a Disallow line is being crawled.", "site", "rule")

	overloadedDesc = describe("overloaded", "Whether people_first has found the application overloaded.", "site")
	slotsDesc      = describe("gate_slots", "The number that people_first was given or last found.", "site")
	inUseDesc      = describe("gate_slots_in_use", "Requests that have a slot.", "site")
	waitingDesc    = describe("gate_waiting", "Requests that wait for a slot.", "site", "lane")
	waitedDesc     = describe("gate_waited_total", "Requests that got a slot after a wait.", "site", "lane")
	waitedForDesc  = describe("gate_waited_seconds_total", "The time that those requests waited.", "site", "lane")
	turnedAwayDesc = describe("gate_turned_away_total", "Requests that waited in vain.", "site", "lane")
	gateClicksDesc = describe("gate_clicks_total", "Presses of the button in an overload.", "site")
)

// A Collector reads the running server at each scrape. Its counters are the process's own, so
// they survive a reload and start at zero, as Prometheus expects.
type Collector struct {
	Running func() *Server // returns nil if no config runs
}

// Describe implements [prometheus.Collector].
func (Collector) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range descriptions {
		ch <- desc
	}
}

// Collect implements [prometheus.Collector].
func (c Collector) Collect(ch chan<- prometheus.Metric) {
	server := c.Running()
	if server == nil {
		return
	}
	counter := func(desc *prometheus.Desc, value uint64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
	}
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	type series struct {
		desc   *prometheus.Desc
		labels [6]string
		n      int // of the labels
	}
	sums := map[series]uint64{{desc: workCapDesc}: 0}
	for _, s := range server.State.Ledger.All() {
		add := func(desc *prometheus.Desc, labels ...string) {
			key := series{desc: desc, n: len(labels)}
			copy(key.labels[:], labels)
			sums[key] += s.Total
		}
		add(requestsDesc, s.Bot, s.Category, s.Verdict, strconv.FormatBool(s.Enforced))
		add(claimsDesc, s.Bot, s.Identity)
		add(decisionsDesc, s.Bot, s.Category, s.Identity, s.Verdict, s.Reason, strconv.FormatBool(s.Enforced))
		if s.Reason == string(enforce.WorkCap) {
			add(workCapDesc)
		}
	}
	for s, n := range sums {
		counter(s.desc, n, s.labels[:s.n]...)
	}

	status := server.health(state.Counts{}, time.Now())
	isShown := make(map[[2]string]bool)
	for _, p := range status.Problems {
		if labels := [2]string{p.Site, string(p.Kind)}; !isShown[labels] {
			isShown[labels] = true
			gauge(problemDesc, 1, labels[:]...)
		}
	}
	sources := make(map[string]source.Health)
	var siteFiles [2]int64
	for _, s := range status.Sites {
		if s.Source == site.OwnSource {
			siteFiles[flag(s.Up)]++
		} else if s.Source != "" {
			sources[s.Source] = s.Health
		}
	}
	for _, list := range status.Lists {
		sources[list.Source] = list
	}
	for name, health := range sources {
		name = strings.ToValidUTF8(name, "?")
		gauge(sourceUpDesc, flag(health.Up), name)
		if !health.Updated.IsZero() {
			gauge(updatedDesc, health.Updated.Unix(), name)
		}
	}
	gauge(siteFilesDesc, siteFiles[0], "failing")
	gauge(siteFilesDesc, siteFiles[1], "ok")
	gauge(bansDesc, int64(status.Bans))
	for _, line := range server.State.Challenges.Status() {
		counter(shownDesc, line.Shown, line.Site, line.Rule)
		counter(reportedDesc, line.WouldShow, line.Site, line.Rule)
		counter(clicksDesc, line.Clicks, line.Site, line.Rule)
		gauge(crawledDesc, flag(line.Crawled), line.Site, line.Rule)
	}
	for _, g := range status.Gates {
		gauge(overloadedDesc, flag(g.Overloaded), g.Site)
		gauge(slotsDesc, int64(g.Slots), g.Site)
		gauge(inUseDesc, int64(g.InUse), g.Site)
		counter(gateClicksDesc, g.Clicks, g.Site)
		for _, l := range g.Lanes {
			gauge(waitingDesc, int64(l.Waiting), g.Site, l.Lane)
			counter(waitedDesc, l.Waited, g.Site, l.Lane)
			counter(turnedAwayDesc, l.TurnedAway, g.Site, l.Lane)
			ch <- prometheus.MustNewConstMetric(waitedForDesc, prometheus.CounterValue, l.WaitedFor, g.Site, l.Lane)
		}
	}
	if status.Redis != nil {
		gauge(storeUpDesc, flag(status.Redis.Up))
		counter(failuresDesc, status.Redis.Failures)
	}
}

func flag(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

var _ prometheus.Collector = Collector{}
