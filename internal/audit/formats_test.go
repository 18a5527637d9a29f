package audit

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
)

// Each file in testdata has the same five requests.
func TestEveryFormatGivesTheSameResult(t *testing.T) {
	options := Options{Rules: snapshot.Compile(corpus.ReadFile(t, "testdata/robots.txt"))}
	paths, _ := filepath.Glob("testdata/*.log")
	require.Len(t, paths, 24)
	packer, _ := zstd.NewWriter(nil)
	for _, path := range paths {
		text := corpus.ReadFile(t, path)
		withPrefix := func(prefix string) string {
			return prefix + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n"+prefix)
		}
		for way, text := range map[string]string{
			"plain": text, "zstd": string(packer.EncodeAll([]byte(text), nil)),
			"docker logs -t": withPrefix("2026-09-21T14:13:40.000000001Z "), "compose": withPrefix("web-1  | "),
		} {
			name := path + ", " + way
			r, err := Run([]Log{{Name: path, Reader: strings.NewReader(text)}}, options)
			switch filepath.Base(path) {
			case "caddy-transform-common.log":
				assert.ErrorContains(t, err, "no User-Agent, so no bot can be told from a person; log it", name)
				continue
			case "traefik-clf-default-no-agent.log":
				assert.Contains(t, r.Warnings[0], "accessLog.fields.headers", name)
				continue
			}
			require.NoError(t, err, name)
			assert.Equal(t, []uint64{5, 4, 1, 1, 5000}, []uint64{r.Requests, r.BotRequests, r.Disallowed, r.TooFast, r.Bytes}, name)
			assert.Contains(t, []string{"", "www.example.com"}, r.FirstSite, name)
			assert.Equal(t, strings.Contains(path, "console"), len(r.Warnings) > 0, "%s: %s", name, r.Warnings)
			assert.Contains(t, []float64{0, 10}, float64(int(r.Seconds*1000+0.5)), name)

			reader, _ := newReader(Log{Reader: strings.NewReader(text)}, nil)
			_, _ = reader.advance(report.New())
			assert.Equal(t, !strings.Contains(path, "hostname"), reader.next.addr().String() == "192.0.2.10", name)
		}
	}
}

func TestOwnFormat(t *testing.T) {
	format, err := ParseFormat(`$time_local|${remote_addr}|$request_time "$request" $status "$http_user_agent" $other`)
	require.NoError(t, err)
	const line = `01/Dec/2026:12:00:00 +0000|192.0.2.1|1.500 "GET /private/ HTTP/1.1" 200 "\x22GPTBot\x22 \" x" more words` + "\n"
	r, err := Run([]Log{{Reader: strings.NewReader(line + "junk\n")}}, Options{Rules: rules, Format: format})
	require.NoError(t, err)
	assert.Equal(t, `1 1 1.5 "GPTBot" " x`, fmt.Sprint(r.Disallowed, r.Skipped, r.Seconds, " ", r.Bots[0].UserAgent))
	for text, cause := range map[string]string{`[] "" ""`: "single quotes", "$time_local $request$http_user_agent": "cannot be told apart"} {
		_, err := ParseFormat(text)
		assert.ErrorContains(t, err, cause)
	}
	r = run(t, `[01/Dec/2026:12:00:00 +0000] 200 - GET https a.test "/private/" [Client 192.0.2.1] [Length 5] [Gzip -] "GPTBot" "-"`)
	assert.EqualValues(t, 1, r.Disallowed)
}

func TestWhatALogLacksIsNamed(t *testing.T) {
	clean := logOf(sample, visit.caddy)
	for _, address := range []string{"192.0.2.0", "2001:db8::", "e3b0c442"} {
		assert.Contains(t, run(t, strings.ReplaceAll(clean, "192.0.2.1", address)).Warnings[0], "remove the ip_mask or hash filter")
	}
	assert.Contains(t, run(t, sample[0].json(`"2026/12/01 12:00:00"`, "0")).Warnings[0], "time_format rfc3339")

	r, err := Run([]Log{{Err: os.ErrPermission}, {Name: "notes", Reader: strings.NewReader("junk")}, {Reader: strings.NewReader(clean)}}, Options{Rules: rules})
	require.NoError(t, err)
	assert.Len(t, r.Warnings, 2)
	assert.EqualValues(t, len(sample), r.Requests)
}

func TestDeepLineIsRefusedCheaply(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	deep := strings.Repeat("[", maxLine-10)
	r := run(t, `{"a":`+deep+"\n"+deep+"\n"+sample[0].caddy())
	runtime.ReadMemStats(&after)
	assert.Equal(t, 2, r.Skipped)
	assert.Less(t, after.StackSys, before.StackSys+8<<20)
}

// hit returns a line of nginx's log.
func hit(n int, target, referer string, took float64) string {
	return fmt.Sprintf("2001:db8:%x::%x - - [%s] \"GET %s HTTP/1.1\" 200 1 %q \"Mozilla/5.0 (X11; Linux x86_64) Firefox/144.0\" %.3f\n",
		n%3, n%60_000+1, noon.Add(time.Duration(n)*100*time.Millisecond).Format(layouts[0]), target, referer, took)
}

func TestHiddenCrawl(t *testing.T) {
	var log strings.Builder
	for n := range 100_000 {
		log.WriteString(hit(n, fmt.Sprint("/private/", n/2), "-", 0.5))
	}
	r := run(t, log.String()+hit(100_000, "/private/a.png", "-", 0))
	require.Len(t, r.Unidentified, 1)
	l := r.Unidentified[0]
	assert.Equal(t, "Disallow: /private/ 2 100001 50000 99940", fmt.Sprint(l.Rule, " ", l.Line, l.Requests, l.Seconds, l.Challenged))
	assert.InEpsilon(t, 50_000, l.Targets, 0.05)
	assert.InEpsilon(t, 60_000, l.Addresses, 0.05)
	assert.Equal(t, report.Count{Name: "2001:db8:1::/48", Requests: 33_334}, l.Networks[0])
	assert.Equal(t, r.Timeline.Steps[2].Others, r.Timeline.Steps[2].Hidden)
	assert.Contains(t, r.Notes[0], "an estimate")
	assert.Empty(t, r.Suggestions, "the line is closed already")
}

func TestSuggestions(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	suggested := func(arrivals bool) (patterns []string) {
		var log strings.Builder
		for n := range 5000 {
			kind := []struct {
				target string
				took   float64
			}{
				{"/org/repo/blame/%d", 2}, {"/wiki/A%d?action=history", 1}, {"/reports/%d", 0.7}, {"/shop/?colour=%d", 0.5}, {"/cheap/?sort=%d", 0.001},
				{"/wiki/A%d", 0.3}, {"/index.php?title=A%d", 0.3}, {"/view.php?thread=%d", 0.3}, {"/w/load.php?lang=en&modules=%d", 1}, {"/search?q=same%.0d", 1},
			}[rng.IntN(10)]
			number, referer := n, "-"
			if strings.Contains(kind.target, "same") {
				number = 0
			}
			if arrivals && kind.took == 0.3 && n%10 == 0 {
				referer = "https://www.google.com/"
			}
			log.WriteString(hit(n, fmt.Sprintf(kind.target, number), referer, kind.took))
		}
		for _, s := range run(t, log.String()).Suggestions {
			patterns = append(patterns, s.Pattern)
		}
		return patterns
	}
	assert.Equal(t, []string{"/*/blame/", "/*?action=history", "/*?colour="}, suggested(false))
	assert.Equal(t, []string{"/*/blame/", "/*?action=history", "/reports/", "/*?colour="}, suggested(true), "arrivals show where the content is")
}
