//go:build unix

package integration

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// records returns the files in which instances have stored their state.
func (s *server) records() []string {
	files, _ := filepath.Glob(filepath.Join(s.dir, "storage/robots/v1/state/*.json.gz"))
	return files
}

// stored returns the text of all the records.
func (s *server) stored() (text string) {
	for _, file := range s.records() {
		data, _ := os.ReadFile(file) // it may have been replaced since
		if unpacked, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
			data, _ = io.ReadAll(unpacked)
			text += string(data)
		}
	}
	return text
}

func TestRestartForgetsNothing(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			b, s := startBackend(t, answer(200, private)), newServer(t)
			sites := func(rules string) string {
				return "http://a.test:$PORT {\n" + inline(rules, "trap /trap/", always) + page + "}\n" +
					"http://young.test:$PORT {\n" + inline(private, "trap /trap/", "grace 5s") + page + "}\n" +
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
			bans, counts := s.bans(), countsOf(s.report(""))
			if signal == syscall.SIGKILL {
				eventually(t, func() bool { return strings.Contains(s.stored(), "198.51.100.9") })
			}
			s.stop(signal)
			assert.NotContains(t, s.stored(), `"host":"junk.test"`)

			b.set(answer(500, ""))
			s.runProcess(ownRanges, sites(closed))
			eventually(t, func() bool { return s.bans().Total > 0 })
			assert.ElementsMatch(t, bans.Bans, s.bans().Bans)
			assert.Equal(t, counts, countsOf(s.report("")))
			assert.Equal(t, "403 403", s.statuses("AcmeBot/1", "/trap/,/", "Host: young.test", from("198.51.100.2")), "the trap's age")
			assert.Equal(t, "403 200", s.statuses(gptbot, "/private/,/", "Host: own.test"), "the site's file, while the site is down")
			assert.Equal(t, "200 403", s.statuses(googlebot, "/page,/private/", from(listed)), "the earlier rules")
			assert.Equal(t, "200", s.statuses(chrome, "/private/b", wantsPage, pass))
			eventually(t, func() bool { return len(s.records()) == 1 })
		})
	}
}

func TestInstancesShareAStorage(t *testing.T) {
	a := newServer(t)
	fleet := []*server{a, newServer(t)}
	storage := filepath.Join(a.dir, "storage")
	require.NoError(t, errors.Join(os.Mkdir(storage, 0o700), os.Symlink(storage, filepath.Join(fleet[1].dir, "storage"))))
	for i, s := range fleet {
		s.runProcess(behindProxy+unverified, trapped+page)
		s.get(person, "/trap/", from(fmt.Sprint("192.0.2.", i+1)))
	}
	for _, s := range fleet {
		s.stop(syscall.SIGTERM)
	}
	assert.Len(t, a.records(), 2)

	// Each record is adopted once, however many instances follow.
	for _, s := range fleet {
		s.runProcess(behindProxy+unverified, trapped+page)
	}
	eventually(t, func() bool { return a.bans().Total == 2 })
	assert.Zero(t, fleet[1].bans().Total)
	assert.EqualValues(t, 2, a.report("").Disallowed)

	a.callAdmin(http.MethodDelete, "/robots/bans?all=true", "")
	a.stop(syscall.SIGTERM)
	a.runProcess(behindProxy+unverified, trapped+page)
	assert.Equal(t, "200", a.statuses(person, "/", from(listed)), "a lifted ban stays lifted")
}

func TestStoredRecords(t *testing.T) {
	pack := func(text string) string {
		var b bytes.Buffer
		w := gzip.NewWriter(&b)
		fmt.Fprint(w, text)
		w.Close()
		return b.String()
	}
	now := time.Now()
	// What version 1 stored must open in every later release.
	v1 := fmt.Sprintf(`{"version":1,"machine":"old","process":1,"saved":%q,"closed":true,"state":{"bans":[
		{"site":"a.test","network":"192.0.2.1/32","until":%q,"rule":"Disallow: /trap/","line":2}]}}`, now.Format(time.RFC3339), now.Add(time.Hour).Format(time.RFC3339))
	for name, c := range map[string]struct {
		content       string
		banned, stays bool
		warning       string
	}{
		"version 1": {content: pack(v1), banned: true},
		"expired":   {content: pack(strings.Replace(v1, fmt.Sprint(`"saved":"`, now.Year()), `"saved":"2020`, 1))},
		"cut":       {content: pack(v1)[:100], warning: "damaged"},
		"empty":     {warning: "damaged"},
		"foreign":   {content: pack(`{"name":"other"}`), warning: "damaged"},
		"later":     {content: pack(strings.Replace(v1, `"version":1`, `"version":2`, 1)), stays: true, warning: "format version 2"},
	} {
		t.Run(name, func(t *testing.T) {
			const file = "storage/robots/v1/state/old.json.gz"
			s := newServer(t)
			s.write(file, c.content)
			s.load(behindProxy+unverified, trapped+page)
			eventually(t, func() bool { return slices.Contains(s.records(), filepath.Join(s.dir, file)) == c.stays })
			assert.Equal(t, c.banned, s.get(person, "/", from(listed)).status == 403)
			if c.warning == "" {
				assert.Empty(t, s.logged("caddy.log", "cannot be read"))
			} else {
				eventually(t, func() bool { return len(s.logged("caddy.log", c.warning)) == 1 })
			}
		})
	}
	t.Run("unwritable", func(t *testing.T) {
		s := newServer(t)
		s.write("storage/robots/v1/state", "a file in the directory's place")
		s.runProcess(behindProxy+unverified, trapped+page)
		assert.Equal(t, "403 403", s.statuses(person, "/trap/,/", from(listed)))
		s.stop(syscall.SIGTERM)
		assert.Len(t, s.logged("caddy.log", "cannot be stored"), 1)
	})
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
