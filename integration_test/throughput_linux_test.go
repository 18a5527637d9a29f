package integration

import (
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
	"github.com/caddyrobots/caddy-robots/internal/testenv/versus"
)

// wrkScript sends the User-Agents of a file in turn, and prints the number of
// responses, and of those that refused.
const wrkScript = `
local requests, sent = {}, 0
function init(args)
	for agent in io.lines(args[1]) do
		requests[#requests+1] = wrk.format("GET", args[2] .. #requests, {["User-Agent"] = agent, Accept = "text/html", ["Upgrade-Insecure-Requests"] = "1", Cookie = args[3]})
	end
end
function request()
	sent = sent + 1
	return requests[sent % #requests + 1]
end
function done(summary)
	print("counted " .. summary.requests .. " " .. summary.errors.status)
end
`

var wrkCounts = regexp.MustCompile(`counted (\d+) (\d+)`)

// cpuTime returns how long a process's threads have run.
func cpuTime(b *testing.B, pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	require.NotEmpty(b, threads)
	for _, path := range threads {
		ns, err := strconv.ParseInt(strings.Fields(corpus.ReadFile(b, path))[0], 10, 64)
		require.NoError(b, err)
		total += time.Duration(ns)
	}
	return total
}

// Wikimedia's rules leave the first open, and close the second.
const openPath, closedPath = "/wiki/Pages?page_id=", "/w/index.php?oldid="

// loaded returns a side that puts a Caddy process under load from wrk. Its cost
// is Caddy's CPU time, which varies far less than the rate of requests.
func loaded(b *testing.B, name, site string, userAgents []string, path string, refused bool) versus.Side {
	wrk, s := testenv.Program(b, "wrk"), newServer(b)
	s.write("load.lua", wrkScript)
	s.write("agents.txt", strings.Join(userAgents, "\n"))
	// Every side serves the file, so that they all have the same routes.
	s.write("www/robots.txt", corpus.Read(b, "platforms/wikimedia.txt"))
	site += "handle /robots.txt {\nroot $DIR/www\nfile_server\n}\n"
	pid := s.runProcess("", site+page, "GOMAXPROCS=1")  // leaves wrk a core
	cookie := "other_cookie=" + strings.Repeat("x", 49) // as long as a pass
	s.get(gptbot, "/", "Host: "+s.address)              // has the site's own file fetched
	if refused && path == closedPath {
		s.flood(closedPath, 40, "Host: "+s.address)
	}
	if name == "pass" {
		cookie = s.post(closedPath, "robots_continue=2", "Host: "+s.address).header.Get("Set-Cookie")
		cookie, _, _ = strings.Cut(cookie, ";")
	}
	return versus.Side{Name: name, Round: func() versus.Cost {
		var out strings.Builder
		cmd := exec.Command(wrk, "-t1", "-c16", "-d1", "-s", "load.lua", "http://"+s.address, "--", "agents.txt", path, cookie)
		cmd.Dir, cmd.Stdout = s.dir, &out
		before := cpuTime(b, pid)
		require.NoError(b, cmd.Start())
		time.Sleep(150 * time.Millisecond) // shorter than wrk's shortest run
		require.NoError(b, cmd.Process.Signal(os.Interrupt))
		require.NoError(b, cmd.Wait())
		spent := cpuTime(b, pid) - before

		counts := wrkCounts.FindStringSubmatch(out.String())
		require.NotNil(b, counts, out.String())
		require.Equal(b, map[bool]string{false: "0", true: counts[1]}[refused], counts[2], "refusals by %s", name)
		requests, _ := strconv.ParseFloat(counts[1], 64)
		return versus.Cost{Nanoseconds: float64(spent) / requests, Allocs: -1, Bytes: -1}
	}}
}

// BenchmarkThroughput compares CPU time per request, so a rate relative to bare
// Caddy's is the inverse of the ratio that it reports.
func BenchmarkThroughput(b *testing.B) {
	people, bots := corpus.Browsers(b), []string{gptbot, "CCBot/2.0 (https://commoncrawl.org/faq/)"}
	own := fmt.Sprintf("robots {\ninclude %q\n}\n", corpus.Path(b, "platforms/ai-list.txt"))
	versus.Run(b,
		loaded(b, "bare", "", people, openPath, false),
		loaded(b, "control", "", people, openPath, false),
		loaded(b, "people", wikimedia(b), people, openPath, false),
		loaded(b, "refused", wikimedia(b), bots, openPath, true),
		loaded(b, "own-people", own, people, openPath, false),
		loaded(b, "own-refused", own, bots, openPath, true))
}

// BenchmarkChallenge is BenchmarkThroughput with the challenge, a trap and the site's
// own file. The holder of the pass is on a line that is not crawled, since no pass is
// good for this pace on one that is.
func BenchmarkChallenge(b *testing.B) {
	const site = "robots {\nchallenge\ntrap /trap/\n}\n"
	people := corpus.Browsers(b)
	versus.Run(b,
		loaded(b, "bare", "", people, openPath, false),
		loaded(b, "open", site, people, openPath, false),
		loaded(b, "pass", site, people, closedPath, false),
		loaded(b, "challenged", site, people, closedPath, true))
}

// BenchmarkLargeFiles reports the peak memory of a Caddy whose 64 hosts each have a
// file of 4 MB, and the longest that a person waited meanwhile.
func BenchmarkLargeFiles(b *testing.B) {
	s := newServer(b)
	var rules strings.Builder
	for i := 0; rules.Len() < 4e6; i++ {
		fmt.Fprintf(&rules, "Disallow: /%d/*/x\n", i)
	}
	for i := range 64 {
		s.write(fmt.Sprintf("%d.test/robots.txt", i), fmt.Sprintf("User-agent: *\nDisallow: /host-%d\n%s", i, &rules))
	}
	pid := s.runProcess(unverified, "robots {\ndisallow CCBot\n}\nhandle /robots.txt {\nroot $DIR/{host}\nfile_server\n}\n"+page)
	end := time.Now().Add(30 * time.Second)
	var wg sync.WaitGroup
	for i := range 64 {
		wg.Go(func() {
			for ; time.Now().Before(end); time.Sleep(time.Second) {
				_, _ = s.try(gptbot, "/", fmt.Sprintf("Host: %d.test", i))
			}
		})
	}
	var longest time.Duration
	for ; time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		start := time.Now()
		require.Equal(b, 200, s.get(person, "/", "Host: 1.test").status)
		longest = max(longest, time.Since(start))
	}
	wg.Wait()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(peakMiB(b, pid), "peak:MiB")
	b.ReportMetric(float64(longest.Milliseconds()), "longest-wait:ms")
}

func peakMiB(b *testing.B, pid int) float64 {
	peak := regexp.MustCompile(`VmHWM:\s+(\d+)`).FindStringSubmatch(corpus.ReadFile(b, fmt.Sprintf("/proc/%d/status", pid)))
	require.NotNil(b, peak)
	kib, _ := strconv.ParseFloat(peak[1], 64)
	return kib / 1024
}

// BenchmarkThousandSites runs sites that each have a file, added lines, a trap, and one
// shared list of 58 KB. The memory is the peak, once a bot has been to each. They
// are measured again after a crash, and after an edit of the list.
func BenchmarkThousandSites(b *testing.B) {
	s, list, config := newServer(b), "", ""
	for i := 0; len(list) < 58_000; i++ {
		list += fmt.Sprintf("User-agent: Listed%dBot\nDisallow: /\n\n", i)
	}
	s.write("list.txt", list)
	for i := range 1000 {
		s.write(fmt.Sprint(i, ".txt"), fmt.Sprintf("User-agent: *\nDisallow: /private-%d/\n", i))
		config += fmt.Sprintf("http://%d.test:$PORT {\nrobots {\nfile $DIR/%[1]d.txt\ndisallow ai_training\ntrap /trap/\ninclude $DIR/list.txt\n}\n}\n", i)
	}
	b.ReportMetric(0, "ns/op")
	pid := 0
	for _, run := range []string{"first", "restart", "edited"} {
		if start := time.Now(); run == "edited" {
			s.write("list.txt", list+"User-agent: NewBot\nDisallow: /private/\n")
			time.Sleep(35 * time.Second) // until the new rules are saved
		} else {
			pid = s.runProcess(unverified, config)
			b.ReportMetric(time.Since(start).Seconds(), run+":start-s")
		}
		for i := range 1000 {
			require.Equal(b, 403, s.get("Listed7Bot/1", "/", fmt.Sprintf("Host: %d.test", i)).status)
		}
		before := cpuTime(b, pid)
		time.Sleep(35 * time.Second) // so that it saves its state once
		b.ReportMetric(100*(cpuTime(b, pid)-before).Seconds()/35, run+":idle-%")
		b.ReportMetric(peakMiB(b, pid), run+":peak-MiB")
		if run == "first" {
			s.stop(syscall.SIGKILL)
		}
	}
}

// BenchmarkManyStars reports the peak memory with a file of 4 MB that is nearly all stars.
func BenchmarkManyStars(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for _, stars := range []int{2, 40, 100_000} {
		var rules strings.Builder
		rules.WriteString("User-agent: *\n")
		for i := 0; rules.Len() < 39e5; i++ {
			fmt.Fprintf(&rules, "Disallow: /%d%s\n", i, strings.Repeat("*a", stars))
		}
		s := newServer(b)
		s.write("robots.txt", rules.String())
		pid := s.runProcess(unverified, block("file $DIR/robots.txt")+page)
		require.Equal(b, 200, s.get(googlebot, "/robots.txt").status)
		s.google("/1" + strings.Repeat("a", 50))
		time.Sleep(3 * time.Second) // for the first save
		b.ReportMetric(peakMiB(b, pid), fmt.Sprint(stars, "-a-line:MiB"))
	}
}

const gatedSite = "robots {\nchallenge\npeople_first\ndisallow ai_training\n}\n"

// BenchmarkPeopleFirstAsProxy is BenchmarkPeopleFirst before a backend that answers at once.
func BenchmarkPeopleFirstAsProxy(b *testing.B) {
	backend := httptest.NewServer(answer(200, "page"))
	b.Cleanup(backend.Close)
	proxy, people := "handle {\nreverse_proxy "+backend.Listener.Addr().String()+"\n}\n", corpus.Browsers(b)
	versus.Run(b,
		loaded(b, "bare", proxy, people, openPath, false),
		loaded(b, "people", gatedSite+proxy, people, openPath, false),
		loaded(b, "alone", "robots {\npeople_first\n}\n"+proxy, people, openPath, false))
}

// BenchmarkPeopleFirst is BenchmarkChallenge with people_first, and an application that keeps up.
func BenchmarkPeopleFirst(b *testing.B) {
	people := corpus.Browsers(b)
	versus.Run(b,
		loaded(b, "bare", "", people, openPath, false),
		loaded(b, "people", gatedSite, people, openPath, false),
		loaded(b, "pass", gatedSite, people, openPath, false),
		loaded(b, "alone", "robots {\npeople_first\n}\n", people, openPath, false),
		loaded(b, "refused", gatedSite, []string{gptbot, "CCBot/2.0 (https://commoncrawl.org/faq/)"}, openPath, true))
}
