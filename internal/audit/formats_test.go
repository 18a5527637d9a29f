package audit

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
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
	"github.com/caddyrobots/caddy-robots/internal/testenv"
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
			_, _ = reader.advance(new(report.Report))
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

func TestNumbersAndTimesAsExportsWriteThem(t *testing.T) {
	const line = `{"time":%s,"remote_addr":"192.0.2.1","request":"GET /private/ HTTP/1.1","status":200.0,"body_bytes_sent":%s,"http_user_agent":"GPTBot"}`
	for _, ts := range []string{
		`"2026-12-01 12:00:00+00:00"`, `"2026-12-01 13:00:00+01"`, `"2026-12-01 07:00:00.000-0500"`, `"2026-12-01 12:00:00Z"`, `"2026-12-01 14:00:00 +0200"`,
		`"2026-12-01 12:00:00 UTC"`, `"2026-12-01 13:00:00 +0100 CET"`, `"2026-12-01T12:00:00,000+00:00"`, `"Tue, 01 Dec 2026 12:00:00 GMT"`, fmt.Sprint(noon.Unix(), ".0"),
	} {
		for _, size := range []string{"1000", "1000.0", "1e3", `"1000.0"`} {
			r := run(t, fmt.Sprintf(line, ts, size))
			assert.Equal(t, noon, r.From.UTC(), ts)
			assert.EqualValues(t, 1000, r.Bytes, size)
			assert.Empty(t, r.Warnings, ts)
		}
	}
}

func TestDurationAtTheEndOfALine(t *testing.T) {
	for tail, want := range map[string]float64{" 0.4": 0.4, " 0.400 0.300": 0.4, ` "-" rt=0.25`: 0.25, ` "2.50"`: 0, " 192.0.2.1": 0} {
		assert.Equal(t, want, run(t, sample[1].combined(noon, tail)).Seconds, tail)
	}
}

func TestCompressedByRealPrograms(t *testing.T) {
	clean := logOf(sample, visit.caddy)
	for _, name := range []string{"gzip", "zstd", "pzstd", "xz", "bzip2"} {
		cmd := exec.Command(testenv.Program(t, name), "-c")
		cmd.Stdin = strings.NewReader(clean)
		packed, err := cmd.Output()
		require.NoError(t, err)
		assert.Equal(t, run(t, clean), run(t, string(packed)), name)
		assert.Equal(t, run(t, clean+clean).Requests, run(t, string(packed)+string(packed)).Requests, "%s, joined", name)
	}
	_, err := try("PK\x03\x04\x00\x00{\xff\xfe")
	assert.ErrorContains(t, err, "log0: not text, and not compressed with gzip, zstd, xz or bzip2")
	assert.Equal(t, run(t, clean), run(t, "\x00\x00\x00\x00"+clean), "after copytruncate")
}

// A watchedLog counts the logs that have been begun and not finished.
type watchedLog struct {
	*bytes.Reader
	open, most *int
}

func (l watchedLog) Read(p []byte) (int, error) {
	if l.Len() == int(l.Size()) {
		*l.open++
		*l.most = max(*l.most, *l.open)
	}
	n, err := l.Reader.Read(p)
	if n > 0 && l.Len() == 0 {
		*l.open--
	}
	return n, err
}

func (l watchedLog) Seek(offset int64, whence int) (int64, error) {
	if whence == io.SeekStart && l.Len() > 0 {
		*l.open--
	}
	return l.Reader.Seek(offset, whence)
}

func TestManyLogsAreNotAllOpenAtOnce(t *testing.T) {
	testenv.Slow(t)
	const files, each = 70, 250
	visits, rng := crawl(files*each, time.Second), rand.NewChaCha8([32]byte{})
	for i := range visits {
		noise := make([]byte, 2*bufferSize/each) // so that no log fits in a buffer
		_, _ = rng.Read(noise)
		visits[i].target = "/" + base64.RawURLEncoding.EncodeToString(noise)
	}
	whole := run(t, logOf(visits, visit.caddy))
	packer, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(usualWindow), zstd.WithSingleSegment(false))
	for name, test := range map[string]struct {
		fileOf func(i int) int
		isZstd bool
		most   int
	}{
		"one after another":    {func(i int) int { return i / each }, true, 2},
		"side by side":         {func(i int) int { return i % files }, true, maxOpenUnpacks/usualWindow + 1},
		"plain, side by side ": {func(i int) int { return i % files }, false, maxOpenLogs + 1},
	} {
		var parts [files][]visit
		for i, v := range visits {
			parts[test.fileOf(i)] = append(parts[test.fileOf(i)], v)
		}
		var logs []Log
		var open, most int
		for _, part := range parts {
			data := bytes.NewBufferString(logOf(part, visit.caddy))
			if text := data.String(); test.isZstd {
				data.Reset()
				packer.Reset(data)
				_, _ = packer.Write([]byte(text))
				require.NoError(t, packer.Close())
			}
			logs = append(logs, Log{Reader: watchedLog{bytes.NewReader(data.Bytes()), &open, &most}})
		}
		r, err := Run(logs, Options{Rules: rules})
		require.NoError(t, err)
		assert.LessOrEqual(t, most, test.most, name)
		assert.Equal(t, []int{whole.Lines, 0}, []int{r.Lines, len(r.Warnings)}, name)
		assert.Equal(t, whole.Timeline, r.Timeline, name)
	}
}
