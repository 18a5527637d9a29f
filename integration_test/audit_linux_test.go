package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/report"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
	"github.com/caddyrobots/caddy-robots/internal/testenv/versus"
)

// longLog writes a real day's log again and again, each time as another day.
func longLog(b *testing.B, days int) (path string, lines int) {
	day := corpus.Read(b, "access.log.gz")
	date := regexp.MustCompile(`\[\d\d/\w+/\d+`).FindString(day)
	f, err := os.Create(filepath.Join(b.TempDir(), "access.log"))
	require.NoError(b, err)
	for i := range days {
		_, err := f.WriteString(strings.ReplaceAll(day, date, time.Date(2024, 1, 1+i, 0, 0, 0, 0, time.UTC).Format("[02/Jan/2006")))
		require.NoError(b, err)
	}
	require.NoError(b, f.Close())
	return f.Name(), days * strings.Count(day, "\n")
}

func auditCommand(b *testing.B, log string) *exec.Cmd {
	return exec.Command("caddy", "robots", "audit", "--json", "--robots", corpus.Path(b, "platforms/wordpress.txt"), log)
}

// BenchmarkAudit times whole commands, and reports the cost of a line.
func BenchmarkAudit(b *testing.B) {
	goaccess := testenv.Program(b, "goaccess")
	log, lines := longLog(b, 50)
	side := func(name string, cmd func() *exec.Cmd) versus.Side {
		return versus.Side{Name: name, Round: func() versus.Cost {
			start := time.Now()
			out, err := cmd().Output()
			elapsed := time.Since(start)
			require.NoError(b, err)
			require.Contains(b, string(out), strconv.Itoa(lines), "it read every line")
			return versus.Cost{Nanoseconds: float64(elapsed) / float64(lines), Allocs: -1, Bytes: -1}
		}}
	}
	versus.Run(b,
		side("ours", func() *exec.Cmd { return auditCommand(b, log) }),
		side("goaccess", func() *exec.Cmd {
			return exec.Command(goaccess, log, "--log-format=COMBINED", "--no-progress", "-o", "json")
		}))
}

// BenchmarkAuditManyLogs reports the peak resident memory for 150 zstd logs of the same days, each larger than its window.
func BenchmarkAuditManyLogs(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	log, lines := longLog(b, 12)
	require.NoError(b, exec.Command(testenv.Program(b, "zstd"), "-q", "--zstd=wlog=23", log).Run())
	const files = 150
	cmd := auditCommand(b, log+".zst")
	cmd.Args = append(cmd.Args, slices.Repeat([]string{log + ".zst"}, files-1)...)
	var out strings.Builder
	cmd.Stdout = &out
	require.NoError(b, cmd.Start())
	peak := 0.0
	for ; ; time.Sleep(20 * time.Millisecond) {
		match := peakMemory.FindStringSubmatch(corpus.ReadFile(b, fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)))
		if match == nil {
			break // it has ended
		}
		peak, _ = strconv.ParseFloat(match[1], 64)
	}
	require.NoError(b, cmd.Wait())
	require.Equal(b, files*lines, decode[report.Report](b, out.String()).Lines)
	b.ReportMetric(peak/1024, "MiB")
}

var peakMemory = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// BenchmarkAuditMemory reports the command's peak resident memory.
func BenchmarkAuditMemory(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for _, days := range []int{100, 1000} {
		log, lines := longLog(b, days)
		var out strings.Builder
		cmd := auditCommand(b, "-")
		cmd.Stdout = &out
		in, err := cmd.StdinPipe()
		require.NoError(b, err)
		require.NoError(b, cmd.Start())
		f, err := os.Open(log)
		require.NoError(b, err)
		_, err = f.WriteTo(in)
		require.NoError(b, err)
		// It has read all but a pipeful. The peak that Wait reports would include
		// this process's own, which a child inherits.
		kib, _ := strconv.ParseFloat(peakMemory.FindStringSubmatch(corpus.ReadFile(b, fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)))[1], 64)
		f.Close()
		in.Close()
		require.NoError(b, cmd.Wait())
		require.Equal(b, lines, decode[report.Report](b, out.String()).Lines)
		b.ReportMetric(kib/1024, fmt.Sprint(lines, "-lines:MiB"))
	}
}
