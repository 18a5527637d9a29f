//go:build unix

package integration

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

// stored returns the text of all the records.
func (s *server) stored() (text string) {
	files, _ := filepath.Glob(filepath.Join(s.dir, "storage/robots/v2/state/*.json.gz"))
	for _, file := range files {
		data, _ := os.ReadFile(file) // it may have been replaced since
		text += testenv.Gunzip(string(data))
	}
	return text
}

func TestRestartForgetsNothing(t *testing.T) {
	parallel(t)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			b, s := startBackend(t, answer(200, private)), newServer(t)
			sites := func(rules string) string {
				return "http://a.test:$PORT {\n" + inline(rules, "trap /trap/", always) + page + "}\n" +
					"http://young.test:$PORT {\n" + inline(private, "trap /trap/", "grace 2s") + page + "}\n" +
					"http://:$PORT {\nrobots\n" + b.proxy() + "}"
			}
			s.runProcess(ownRanges, sites(private))
			assert.Equal(t, "403 403 403", s.statuses(person, "/trap/,/,/", from(unlisted)))
			assert.Equal(t, "403 403 403", s.statuses(gptbot, "/private/,/private/,/private/", "Host: own.test"))
			s.get(gptbot, "/private/", "Host: junk.test")
			pass := s.click("/private/a")
			eventually(t, func() bool { // a named bot is banned only once the trap is older than grace
				return s.statuses("AcmeBot/1", "/trap/,/", "Host: young.test", from("198.51.100.1")) == "403 403"
			})
			assert.Equal(t, "200", s.statuses(gptbot, "/last", "Host: own.test", from("198.51.100.9")))
			assert.Equal(t, "403", s.statuses(person, "/trap/", from("198.51.100.9")))
			held, counts := s.bans(), countsOf(s.report(""))
			if signal == syscall.SIGKILL {
				eventually(t, func() bool {
					return strings.Contains(s.stored(), "198.51.100.9") && strings.Contains(s.stored(), `"host":"own.test"`)
				})
			}
			s.stop(signal)
			assert.NotContains(t, s.stored(), `"host":"junk.test"`)

			b.set(answer(500, ""))
			s.runProcess(ownRanges, sites(closed))
			assert.ElementsMatch(t, held.Bans, s.bans().Bans)
			assert.Equal(t, counts, countsOf(s.report("")))
			assert.Empty(t, s.metricCounts(), "a jump would read as a burst")
			assert.NotContains(t, s.metrics(), "challenge_clicks_total{")
			assert.Equal(t, "403 403", s.statuses("AcmeBot/1", "/trap/,/", "Host: young.test", from("198.51.100.2")), "the trap's age")
			assert.Equal(t, "403 200", s.statuses(gptbot, "/private/,/", "Host: own.test"), "the site's file, while the site is down")
			assert.Equal(t, "200 403", s.statuses(googlebot, "/page,/private/", from(listed)), "the earlier rules")
			assert.Equal(t, "200", s.statuses(chrome, "/private/b", wantsPage, pass))
		})
	}
}

// beside returns another server with the same storage.
func (s *server) beside() *server {
	other, storage := newServer(s.t), filepath.Join(s.dir, "storage")
	require.NoError(s.t, errors.Join(os.MkdirAll(storage, 0o700), os.Symlink(storage, filepath.Join(other.dir, "storage"))))
	return other
}

// catch has an address banned, which makes the server save and merge a second later.
func (s *server) catch(address string) {
	require.Equal(s.t, "403", s.statuses(person, "/trap/", from(address)))
	eventually(s.t, func() bool { return strings.Contains(s.stored(), address+"/32") })
}

func TestDeploysLoseNothing(t *testing.T) {
	parallel(t)
	const global = behindProxy + unverified
	old := newServer(t)
	fleet := []*server{old.beside(), old.beside(), old.beside()}
	knows := func(s *server, n int) bool { return s.bans().Total == n && s.report("").Disallowed == uint64(n) }

	// The new one starts before the old one stops.
	old.runProcess(global, trapped+page)
	fleet[0].runProcess(global, trapped+page)
	old.get(person, "/trap/", from("192.0.2.1"))
	old.stop(syscall.SIGTERM)
	fleet[0].catch("192.0.2.2")
	eventually(t, func() bool { return knows(fleet[0], 2) })

	// Three are killed together, and others start in their place.
	for i, s := range fleet[1:] {
		s.runProcess(global, trapped+page)
		s.catch(fmt.Sprint("192.0.2.", i+3))
	}
	for _, s := range fleet {
		s.stop(syscall.SIGKILL)
	}
	for _, s := range fleet {
		s.runProcess(global, trapped+page)
		eventually(t, func() bool { return knows(s, 4) })
	}

	fleet[0].callAdmin(http.MethodDelete, "/robots/bans?all=true", "")
	for _, s := range fleet {
		s.stop(syscall.SIGTERM)
	}
	old.runProcess(global, trapped+page)
	eventually(t, func() bool { return old.report("").Disallowed == 4 })
	assert.Zero(t, old.bans().Total, "a lifted ban stays lifted, though others saved it later")
}

func TestSavesBeforeWaitingForConnections(t *testing.T) {
	parallel(t)
	b, s := startBackend(t, hang), newServer(t)
	s.runProcess(unverified, inline(private)+b.proxy())
	go func() { _, _ = s.try(person, "/robots-hangs") }() // it is cut off
	eventually(t, func() bool { return len(b.saw("/robots-hangs")) == 1 })
	eventually(t, func() bool { return s.stored() != "" }) // the next save is 30 s away
	s.get(gptbot, "/private/")
	require.NoError(t, s.process.Process.Signal(syscall.SIGTERM))
	eventually(t, func() bool { return len(s.logged("caddy.log", "servers shutting down")) == 1 })
	s.stop(syscall.SIGKILL)
	assert.Contains(t, s.stored(), "GPTBot")
}

func TestReloadsKeepGraceAndAges(t *testing.T) {
	parallel(t)
	b, s := startBackend(t, answer(200, private)), newServer(t)
	sites := func(hosts, bind, rules string) string {
		return hosts + " {\n" + bind + inline(rules, "trap /trap/", "grace 1h") + page + "}\n" +
			"http://young.test:$PORT" + strings.ReplaceAll(strings.TrimPrefix(hosts, "http://a.test:$PORT"), "b.test", "c.test") + " {\n" + bind + inline(private, "trap /trap/", "grace 1s") + page + "}\n" +
			"http://own.test:$PORT {\n" + bind + "robots {\nrefresh 1ns\n}\n" + b.proxy() + "}"
	}
	s.load(ownRanges, sites("http://a.test:$PORT", "", private))
	s.get(googlebot, "/", "Host: own.test", from(listed))
	eventually(t, func() bool {
		return s.statuses("AcmeBot/1", "/trap/,/", "Host: young.test", from("198.51.100.1")) == "403 403"
	})

	b.set(answer(503, ""))
	s.load(ownRanges, sites("http://a.test:$PORT, http://b.test:$PORT", "bind 127.0.0.1 127.0.0.2\n", closed))
	assert.Equal(t, "403 403", s.statuses("AcmeBot/1", "/trap/,/", "Host: young.test", from("198.51.100.2")))
	assert.Equal(t, "200 403", s.statuses(googlebot, "/page,/private/", from(listed)))
	assert.Equal(t, "403", s.statuses(googlebot, "/private/", "Host: own.test", from(listed)), "the copy, while the site is down")

	_, port, _ := net.SplitHostPort(testenv.FreeAddress(t))
	s.load(ownRanges, "http://own.test:$PORT, http://own.test:"+port+" {\nbind 127.0.0.1 127.0.0.2\nrobots\n"+b.proxy()+"}")
	assert.Equal(t, "403", s.statuses(googlebot, "/private/", "Host: own.test", from(listed)), "and with another port")
}

func TestRejectedReloadChangesNothing(t *testing.T) {
	global := behindProxy + "robots {\nverify off\nredis redis://" + testenv.StartRedis(t).Address + "\n}"
	s := start(t, global, trapped+page)
	other := newServer(t)
	other.runProcess(global, trapped+page)
	taken := "http://" + startBackend(t, nil).address + " {\n"
	for i, bad := range [][2]string{
		{unverified, "robots {\nfile $DIR/absent\n}"},
		{"robots {\nverify {\nranges GPTBot $DIR/absent\n}\n}", trapped},
		{global, taken + inline(private) + "}"},
		{"", taken + page + "}"},
	} {
		require.Error(t, s.tryLoad(bad[0], bad[1]))
		other.get(person, "/trap/", from(fmt.Sprint("192.0.2.", i+1)))
		eventually(t, func() bool { return strings.Contains(s.metrics(), fmt.Sprintln("caddy_robots_bans", i+1)) })
		assert.Equal(t, i+1, s.bans().Total)
	}
}

func TestAddBan(t *testing.T) {
	s := start(t, behindProxy+unverified, "http://a.test:$PORT {\n"+trapped+page+"}\nhttp://b.test:$PORT {\n"+inline(private)+page+"}")
	bans := func(args ...string) string {
		out, _ := exec.Command("caddy", append([]string{"robots", "bans", "--address", s.admin}, args...)...).CombinedOutput()
		return string(out)
	}
	assert.Contains(t, bans("--add", listed, "--for", "2d"), "Bans added: 1")
	assert.WithinDuration(t, time.Now().Add(48*time.Hour), s.bans().Bans[0].Until, time.Hour)
	assert.Equal(t, "403 403 200", s.statuses(person, "/,/", from(listed))+" "+s.statuses(person, "/", from(listed), "Host: b.test"))
	s.load(behindProxy+unverified, inline(private, "trap /trap/", "grace 0s")+page)
	s.statuses("CCBot/2.0", "/trap/,/,/,/", from(unlisted))
	assert.Regexp(t, `192.0.2.1/32 +a.test +\S+ +- +2 +caddy robots bans --add\n`, bans())
	assert.Regexp(t, `203.0.113.1/32 +a.test +\S+ +CCBot +3 +line 2: Disallow: /trap/\n`, bans())
	for _, wrong := range []string{"10.0.0.1", "192.0.2.0/24", "all"} {
		assert.Contains(t, bans("--add", wrong, "--site", "a.test"), "address")
	}
	assert.Equal(t, 2, s.bans().Total)
}

func TestProxyOnAUnixSocket(t *testing.T) {
	dir, err := os.MkdirTemp("", "") // a socket's path must be short
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	sites := "http://:$PORT {\nreverse_proxy unix/" + dir + "/s {\nheader_up X-Forwarded-For " + listed + "\n}\n}\n" +
		"http://a.test {\nbind unix/" + dir + "/s\n" + trapped + page + "}"
	s := start(t, unverified, sites)
	assert.Equal(t, "200 200", s.statuses(person, "/trap/,/"))
	assert.Len(t, s.logged("caddy.log", "add trusted_proxies_unix"), 1)
	require.NoError(t, caddy.Stop())
	s.load("servers {\ntrusted_proxies_unix\ntrusted_proxies_strict\n}\n"+unverified, sites)
	assert.Equal(t, "403 403", s.statuses(person, "/trap/,/"))
}
