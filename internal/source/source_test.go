package source

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

func parseText(text string) (string, error) {
	if strings.HasPrefix(text, "<") {
		return "", errors.New("a page")
	}
	return text, nil
}

// renew waits for whatever Renew starts.
func renew(d *Document[string], env Env, after time.Duration) {
	d.Renew(env, time.Now().Add(after))
	d.mu.Lock()
	fetching := d.fetching
	d.mu.Unlock()
	if fetching != nil {
		<-fetching
	}
}

func TestDocument(t *testing.T) {
	status, body := 200, "one"
	var requests []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/old" {
			http.Redirect(w, r, "/new", http.StatusMovedPermanently)
			return
		}
		requests = append(requests, r.Header.Get("If-None-Match"))
		w.Header().Set("ETag", `"e"`)
		w.WriteHeader(status)
		w.Write([]byte(body))
	}))
	defer server.Close()
	env := Env{t.Context(), new(testenv.Storage), zap.NewNop()}
	location := server.URL + "/old?token=hunter2"
	d := newDocument(At(location), 10, parseText)

	renew(d, env, 0)
	renew(d, env, 23*time.Hour)
	first := d.Copy()
	assert.Equal(t, "one", first.Value)

	status = 304
	renew(d, env, 25*time.Hour)
	assert.Equal(t, []string{"", `"e"`}, requests)
	assert.True(t, d.Copy().Fetched.After(first.Fetched))

	for _, reply := range []struct {
		status int
		body   string
	}{{500, "two"}, {404, "two"}, {200, "<html>"}, {200, "eleven long"}} {
		status, body = reply.status, reply.body
		renew(d, env, 25*time.Hour)
		assert.Equal(t, "one", d.Copy().Value)
		assert.False(t, d.Health().Up)
	}
	assert.Equal(t, server.URL+"/old", d.Health().Source)

	restarted := newDocument(At(location), 10, parseText)
	renew(restarted, env, 0)
	assert.Equal(t, "one", restarted.Copy().Value)

	status, body = 200, "ten long.."
	renew(d, env, time.Hour)
	assert.Equal(t, body, d.Copy().Value)
	assert.True(t, d.Health().Up)
}

// What version 1 stored must open in every later release.
func TestStoredVersion1(t *testing.T) {
	const key = "robots/v1/lists/bb2a3162a537fcfc3a6dfe23c922262fcefe4cf0ff7c3e2c844ac4f23d2d7222.json"
	ctx, cancel := context.WithCancel(t.Context())
	cancel() // so nothing is fetched
	for stored, want := range map[string]bool{
		`{"version":1,"url":"http://127.0.0.1/l","fetched":"2026-12-25T00:00:00Z","etag":"x","body":"b25l"}`: true,
		`{"version":2,"body":"b25l"}`: false,
		`{"version":1,"bo`:            false,
	} {
		d := newDocument(At("http://127.0.0.1/l"), 10, parseText)
		storage := new(testenv.Storage)
		require.NoError(t, storage.Store(ctx, key, []byte(stored)))
		renew(d, Env{ctx, storage, zap.NewNop()}, 0)
		assert.Equal(t, want, d.Copy() != nil && d.Copy().Value == "one", stored)
	}
}

func TestFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	write := func(text string) { require.NoError(t, os.WriteFile(path, []byte(text), 0o600)) }
	_, err := OpenFile(At(path), 1<<20, parseText)
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = OpenFile(At(filepath.Dir(path)), 1<<20, parseText)
	require.ErrorContains(t, err, "not a regular file")

	write("one")
	f, err := OpenFile(At(path), 1<<20, parseText)
	require.NoError(t, err)
	poll := func(n int) string {
		for range n {
			f.Poll(Env{Log: zap.NewNop()}, time.Now(), true)
		}
		return f.Copy().Value
	}
	write("t")
	assert.Equal(t, "one", poll(1), "a half-saved file")
	write("two")
	assert.Equal(t, "two", poll(2))

	largest := strings.Repeat("x", 1<<20)
	write(largest + "x")
	assert.Equal(t, "two", poll(2))
	assert.Contains(t, f.Health().Problem, "1048577 bytes")
	write("<html>")
	assert.Equal(t, "two", poll(5))
	require.NoError(t, os.Remove(path))
	assert.Equal(t, "two", poll(2))

	write(largest)
	assert.Len(t, poll(4), 1<<20)
	assert.True(t, f.Health().Up)
}

func TestCacheControl(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"":                          renewAfter,
		"public, Max-Age=600":       10 * time.Minute,
		`max-age="600"`:             10 * time.Minute,
		"max-age=1":                 5 * time.Second,
		"max-age=31536000":          renewAfter,
		"s-maxage=60, max-age=soon": renewAfter,
		"max-age=0":                 5 * time.Minute,
		"max-age=3600, no-cache":    5 * time.Minute,
		"no-store":                  5 * time.Minute,
		`no-cache="Set-Cookie"`:     renewAfter,
	} {
		var fetches, parses int
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if fetches++; fetches > 1 {
				w.WriteHeader(http.StatusNotModified)
				return
			}
			w.Header().Set("Cache-Control", header)
			w.Write([]byte("one"))
		}))
		d := newDocument(At(server.URL), 10, func(text string) (string, error) { parses++; return text, nil })
		env := Env{Context: t.Context(), Log: zap.NewNop()}
		renew(d, env, 0)
		for fetched := 1; fetched <= 2; fetched++ { // a 304 need not repeat the header
			assert.WithinDuration(t, d.Copy().Fetched.Add(want), *d.due.Load(), want/2, header)
			renew(d, env, want+time.Second)
			assert.Equal(t, fetched+1, fetches, header)
		}
		assert.Equal(t, 1, parses, "a copy that has not changed is not parsed again")
		server.Close()
	}
}

func FuzzLifetime(f *testing.F) {
	f.Add(`no-cache, max-age="4294967295"`)
	f.Fuzz(func(t *testing.T, header string) {
		life := lifetime(http.Header{"Cache-Control": {header}})
		assert.True(t, life == 0 || 5*time.Second <= life && life <= renewAfter, life)
	})
}

func TestPanicOfAParserIsAFailedFetch(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	d := newDocument(At(server.URL), 10, func(text string) (string, error) { return text[:len(text)+1], nil })
	renew(d, Env{Context: t.Context(), Log: zap.NewNop()}, 0)
	assert.Contains(t, d.Health().Problem, "out of range")
}

var redactions = map[string]string{
	"https://u:secret@host/list?token=secret#secret": "https://host/list",
	"htps://u:secret@host/list":                      "htps://host/list",
	"https:/u:secret@host":                           "https:/host",
	"https//u:secret@host":                           "https//host",
	"u:secret@host/list":                             "host/list",
	"host/list?token=secret":                         "host/list",
	"https://u:se/cr?et@host/a":                      "https://host/a",
	"https://u:se@cret@host/a?mail=a@b&t=secret":     "https://host/a",
	"https://{env.U}:{env.P}@host:{env.N}/{env.T}/a": "https://host:{env.N}/{env.T}/a",
	"https://cdn.test:8443/a@main/list":              "https://cdn.test:8443/a@main/list",
	"http://[::1]/a@b":                               "http://[::1]/a@b",
	"https://u:12/secret@host/a":                     "https://host/a",
	"https://u:p@ss/secret@host/a":                   "https://host/a",
	"me@home.txt":                                    "me@home.txt",
	`C:\lists\a.txt`:                                 `C:\lists\a.txt`,
}

func TestRedact(t *testing.T) {
	for location, want := range redactions {
		assert.Equal(t, want, Redact(location))
	}
}

// Whatever Go would send as a password or a query is not shown.
func FuzzRedact(f *testing.F) {
	for location := range redactions {
		f.Add(location)
	}
	f.Fuzz(func(t *testing.T, location string) {
		shown := Redact(location)
		if u, err := url.Parse(location); err == nil && IsURL(location) && !strings.Contains(u.Host+u.EscapedPath(), "secret") {
			assert.NotContains(t, shown, "secret")
		}
	})
}
