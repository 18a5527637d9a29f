package audit

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
)

var (
	rules = snapshot.Compile("User-agent: *\nDisallow: /private/\nCrawl-delay: 2.5\n")
	noon  = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)
)

// A visit is a request, which each format can log.
type visit struct {
	userAgent, target string
	start             time.Time
	duration          time.Duration
}

func (v visit) end() time.Time { return v.start.Add(v.duration) }

func (v visit) json(ts, duration string) string {
	return fmt.Sprintf(`{"ts":%s,"logger":"http.log.access","request":{"client_ip":"192.0.2.1","method":"GET","host":"a.test",`+
		`"uri":%q,"headers":{"User-Agent":[%q]}},"duration":%s,"size":100}`+"\n", ts, v.target, v.userAgent, duration)
}

func (v visit) combined(at time.Time, more string) string {
	return fmt.Sprintf("192.0.2.1 - - [%s] %q 200 100 \"-\" %q%s\n", at.Format(layouts[0]), "GET "+v.target+" HTTP/1.1", v.userAgent, more)
}

func (v visit) caddy() string {
	return v.json(fmt.Sprintf("%.6f", float64(v.end().UnixMicro())/1e6), fmt.Sprintf("%.6f", v.duration.Seconds()))
}

func (v visit) apache() string { return v.combined(v.start, "") }

var logFormats = map[string]func(visit) string{
	"caddy":  visit.caddy,
	"apache": visit.apache,
	"caddy with whole seconds": func(v visit) string {
		return v.json(v.end().Format(`"`+time.RFC3339+`"`), fmt.Sprint(v.duration.Milliseconds()))
	},
	"nginx": func(v visit) string {
		return v.combined(v.end().In(time.FixedZone("", -5*3600)), fmt.Sprintf(" %.3f", v.duration.Seconds()))
	},
}

func logOf(visits []visit, format func(visit) string) string {
	var b strings.Builder
	for _, v := range visits {
		b.WriteString(format(v))
	}
	return b.String()
}

func try(texts ...string) (*report.Report, error) {
	var logs []Log
	for i, text := range texts {
		logs = append(logs, Log{Name: fmt.Sprint("log", i), Reader: strings.NewReader(text)})
	}
	return Run(logs, Options{Rules: rules})
}

func run(t *testing.T, texts ...string) *report.Report {
	t.Helper()
	r, err := try(texts...)
	require.NoError(t, err)
	return r
}

// crawl returns a bot's requests at a steady pace, in the order of their ends.
func crawl(n int, every time.Duration) []visit {
	rng := rand.New(rand.NewPCG(1, 2))
	var visits []visit
	for i := range n {
		visits = append(visits, visit{"GPTBot/1.2", "/", noon.Add(time.Duration(i) * every), time.Duration(rng.IntN(9000)) * time.Millisecond})
	}
	slices.SortFunc(visits, func(a, b visit) int { return a.end().Compare(b.end()) })
	return visits
}

func TestObedientBotIsNeverTooFast(t *testing.T) {
	testenv.Slow(t)
	obedient, hasty := crawl(2*maxWaiting, 2500*time.Millisecond), crawl(1000, 1250*time.Millisecond)
	for name, format := range logFormats {
		r := run(t, logOf(obedient, format))
		assert.EqualValues(t, len(obedient), r.BotRequests, name)
		assert.Zero(t, r.TooFast, name)
		assert.InDelta(t, 500, run(t, logOf(hasty, format)).TooFast, 5, name)
	}
}

func TestDisorderInventsNoHaste(t *testing.T) {
	visits := crawl(3*maxWaiting, 2500*time.Millisecond)
	rand.New(rand.NewPCG(3, 4)).Shuffle(len(visits), func(i, j int) { visits[i], visits[j] = visits[j], visits[i] })
	r := run(t, logOf(visits, visit.caddy))
	assert.EqualValues(t, len(visits), r.BotRequests)
	assert.Zero(t, r.TooFast)
}

func TestLogsInAnyOrder(t *testing.T) {
	visits := crawl(3*maxWaiting, time.Second)
	var servers [2][]visit
	for i, v := range visits[maxWaiting:] {
		servers[i%2] = append(servers[i%2], v)
	}
	whole := run(t, logOf(visits, visit.caddy))
	assert.Positive(t, whole.TooFast)
	parts := run(t, logOf(servers[1], visit.caddy), "", testenv.Gzip(logOf(visits[:maxWaiting], visit.caddy)), logOf(servers[0], visit.caddy))
	assert.Equal(t, whole.Bots, parts.Bots)
	assert.Equal(t, whole.Timeline, parts.Timeline)
}

var sample = []visit{
	{"GPTBot/1.2", "/robots.txt", noon, 0},
	{"GPTBot/1.2", "/", noon, 0},
	{"GPTBot/1.2", "/a", noon.Add(time.Second), 0},
	{"GPTBot/1.2", `/private/"a"`, noon.Add(time.Minute), 0},
	{"Mozilla/5.0 (X11; Linux x86_64) Firefox/144.0", "/private/", noon.Add(time.Hour), 0},
}

func TestReport(t *testing.T) {
	for name, format := range logFormats {
		r := run(t, logOf(sample, format))
		require.Len(t, r.Bots, 1, name)
		b := r.Bots[0]
		assert.Equal(t, []uint64{4, 400, 1, 1}, []uint64{b.Requests, b.Bytes, b.Disallowed, b.TooFast}, name)
		assert.True(t, b.ReadRobots)
		assert.Equal(t, []report.Count{{Name: "/a", Requests: 1}, {Name: `/private/"a"`, Requests: 1}}, b.Paths)
		assert.Equal(t, []report.Count{{Name: "line 2: Disallow: /private/", Requests: 1}, {Name: "line 3: Crawl-delay: 2.5", Requests: 1}}, b.Rules)
		assert.Equal(t, 0.4, r.RemovedShare)
		assert.Empty(t, r.Warnings)
		assert.Equal(t, report.Step{Start: noon, Allowed: 2, Refusals: report.Refusals{WouldRefuse: 1, TooFast: 1}}, r.Timeline.Steps[0])
		assert.Equal(t, report.Step{Start: noon.Add(time.Hour), Others: 1}, r.Timeline.Steps[60])
	}
}

func TestLogsAsPeopleSaveThem(t *testing.T) {
	for _, format := range logFormats {
		clean := logOf(sample, format)
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		require.NoError(t, err)
		half := strings.Index(clean, "\n") + 1
		for name, text := range map[string]string{
			"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "CR": strings.ReplaceAll(clean, "\n", "\r"), "BOM": "\ufeff" + clean,
			"blank lines": strings.ReplaceAll(clean, "\n", "\n \n"), "no final newline": strings.TrimSpace(clean), "UTF-16": utf16,
			"joined archives": testenv.Gzip(clean[:half]) + testenv.Gzip(clean[half:]),
		} {
			assert.Equal(t, run(t, clean), run(t, text), name)
		}
	}
	assert.Equal(t, run(t, sample[3].caddy()), run(t, "Dec 01 12:01:00 web caddy[7]: "+sample[3].caddy()), "from journalctl")
}

func TestUnreadableLines(t *testing.T) {
	good := sample[0].caddy()
	r := run(t, good+"\n"+good[:50]+"\n"+`{"ts":1,"msg":"serving"}`+"\n"+good)
	assert.Equal(t, []int{4, 2}, []int{r.Lines, r.Skipped})
	assert.Equal(t, &report.SkippedLine{File: "log0", Line: 3, Cause: "its JSON is broken or cut off", Text: good[:50]}, r.FirstSkipped)

	for _, text := range []string{"", "a,b\n1,2\n", `192.0.2.1 - - [01/Dec/2026:12:00:00 +0000] "GET / HTTP/1.1" 200 5`} {
		_, err := try(text)
		assert.ErrorContains(t, err, formats)
	}
	_, err := try(strings.Replace(good, "headers", "filtered", 1))
	assert.ErrorContains(t, err, "log0:1: its request has no method or headers")

	archive := testenv.Gzip(logOf(crawl(5000, time.Minute), visit.caddy))
	r = run(t, archive[:len(archive)/2])
	assert.Greater(t, r.Lines, 2000)
	assert.Contains(t, r.Warnings[0], "log0 is cut off")
}

func TestLineLimit(t *testing.T) {
	good := sample[0].caddy()
	for length, skipped := range map[int]int{maxLine: 0, maxLine + 1: 1, 3 * maxLine: 1} {
		r := run(t, good+strings.Repeat(" ", length-len(good)+1)+good+good)
		assert.Equal(t, []int{3, skipped}, []int{r.Lines, r.Skipped}, length)
	}
}

func TestNamesAreBounded(t *testing.T) {
	const maxUnlisted = 500
	var visits []visit
	for i := range 4 * maxUnlisted {
		visits = append(visits, visit{fmt.Sprintf("Crawler%d/1", i), "/", noon, 0},
			visit{"GPTBot", fmt.Sprint("/private/", i), noon, 0}, visit{"GPTBot", "/private/often", noon, 0})
	}
	for range 10 {
		visits = append(visits, visit{"LateBot/1", "/private/", noon.Add(time.Hour), 0})
	}
	r := run(t, logOf(visits, visit.apache))
	assert.Len(t, r.Bots, maxUnlisted+2)
	assert.Contains(t, []string{r.Bots[1].Name, r.Bots[2].Name}, "LateBot", "the worst has its name, however late it comes")
	assert.EqualValues(t, len(visits), r.BotRequests)
	assert.Equal(t, report.Count{Name: "/private/often", Requests: 4 * maxUnlisted}, r.Bots[0].Paths[0])
}

func TestRealLog(t *testing.T) {
	r := run(t, corpus.Read(t, "access.log.gz"))
	assert.Equal(t, []int{4775, 0}, []int{r.Lines, r.Skipped})
	assert.EqualValues(t, 4775, r.Requests)
	assert.Empty(t, r.OpenCrawls, "the site was not crawled")
}

func FuzzLogLine(f *testing.F) {
	for _, format := range logFormats {
		f.Add(logOf(sample[2:4], format))
	}
	f.Add(sample[0].json("1e308", "-1e308"))
	f.Fuzz(func(t *testing.T, text string) {
		r, err := try(text)
		if err != nil {
			return
		}
		var drawn uint64
		for _, step := range r.Timeline.Steps {
			drawn += step.Total()
		}
		assert.EqualValues(t, r.Lines-r.Skipped, r.Requests)
		assert.Equal(t, r.Requests, drawn)
		assert.LessOrEqual(t, len(r.Timeline.Steps), 96)
		assert.NoError(t, r.WriteHTML(new(bytes.Buffer)))
	})
}
