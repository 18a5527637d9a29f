// Package integration tests the module as a black box, inside a real Caddy.
//
// A test loads its config into this process, where there can be only one. A test that waits
// much calls parallel, and its servers then run this binary as "caddy".
package integration

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	_ "github.com/caddyrobots/caddy-robots"
	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

const (
	person    = "Mozilla/5.0 (X11; Linux x86_64; rv:144.0) Gecko/20100101 Firefox/144.0"
	gptbot    = "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.2; +https://openai.com/gptbot)"
	googlebot = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
	bingbot   = "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)"

	private = "User-agent: *\nDisallow: /private/\n"
	closed  = "User-agent: *\nDisallow: /\n"

	// behindProxy lets a test choose its address with X-Forwarded-For.
	behindProxy = "servers {\ntrusted_proxies static 127.0.0.1/32\ntrusted_proxies_strict\n}\n"
	unverified  = "robots {\nverify off\n}\n"
)

// operators is the loopback server that stands for every operator's host.
var operators atomic.Pointer[httptest.Server]

func TestMain(m *testing.M) {
	// Nothing that the module fetches can leave this machine.
	http.DefaultTransport = &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if to, err := netip.ParseAddrPort(address); err != nil || !to.Addr().IsLoopback() {
				return nil, errors.New("tests may only dial loopback")
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		},
		DialTLSContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			if server := operators.Load(); server != nil {
				return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
			}
			return nil, errors.New("the network is unreachable")
		},
	}
	// A race in a child must fail the test. Without the second option, each child sleeps 1 s.
	if err := os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0"); err != nil {
		panic(err)
	}
	testscript.Main(mostlyWaiting{m}, map[string]func(){"caddy": caddycmd.Main})
}

// mostlyWaiting runs more tests at once than there are cores, unless -parallel says otherwise.
type mostlyWaiting struct{ *testing.M }

func (m mostlyWaiting) Run() int {
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	return m.M.Run()
}

// inParallel counts the parallel tests that are running. They begin once all others have ended.
var inParallel atomic.Int32

// parallel is t.Parallel. Each server of the test gets a process of its own.
func parallel(t *testing.T) {
	t.Parallel()
	inParallel.Add(1)
	t.Cleanup(func() { inParallel.Add(-1) })
}

// A server is a Caddy with a directory of its own.
type server struct {
	t                   testing.TB
	dir, address, admin string
	client              *http.Client
	storage             string    // the name of its module; Caddy's own by default
	site                string    // that was last loaded
	process             *exec.Cmd // that was last run
}

func newServer(t testing.TB) *server {
	transport := &http.Transport{
		MaxIdleConnsPerHost: 32, DisableCompression: true,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true, ServerName: "a.test"},
	}
	s := &server{t: t, dir: t.TempDir(), address: testenv.FreeAddress(t), admin: testenv.FreeAddress(t), client: &http.Client{
		Transport: transport, Timeout: time.Minute,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		require.NoError(t, caddy.Stop())
	})
	return s
}

// start runs a Caddy with one site for any host. See caddyfile.
func start(t testing.TB, global, site string) *server {
	s := newServer(t)
	s.load(global, site)
	return s
}

// caddyfile completes a config. In it $DIR is the server's directory, and $PORT
// its port. A site that starts with "http" has its own addresses.
func (s *server) caddyfile(global, site string) string {
	if !strings.HasPrefix(site, "http") {
		site = "http://:$PORT {\n" + site + "\n}"
	}
	return strings.NewReplacer("$DIR", s.dir, "$PORT", s.port()).Replace(`{
		admin ` + s.admin + `
		persist_config off
		default_bind 127.0.0.1
		auto_https disable_redirects
		skip_install_trust
		storage ` + cmp.Or(s.storage, "file_system") + ` $DIR/storage
		log {
			output file $DIR/caddy.log
		}
		` + global + "\n}\n" + site + "\n")
}

func (s *server) port() string {
	_, port, _ := net.SplitHostPort(s.address)
	return port
}

func (s *server) tryLoad(global, site string) error {
	config, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(s.caddyfile(global, site)), nil)
	if err != nil {
		return err
	}
	load := func() error { return caddy.Load(config, true) }
	if inParallel.Load() > 0 {
		if s.process == nil {
			s.runProcess(global, site)
			return nil
		}
		load = func() error { return s.reloadProcess(config) }
	}
	// Load returns while the old servers still accept connections, only to drop
	// them. Each closes its idle connections once it no longer does.
	idle := make(map[string]net.Conn)
	for _, address := range []string{s.address, s.admin} {
		if conn, err := net.Dial("tcp", address); err == nil {
			defer conn.Close()
			conn.SetDeadline(time.Now().Add(time.Minute))
			fmt.Fprint(conn, "OPTIONS * HTTP/1.1\r\nHost: a.test\r\n\r\n") // net/http answers this itself
			conn.Read(make([]byte, 1))
			idle[address] = conn
		}
	}
	defer s.client.CloseIdleConnections()
	if err = load(); err != nil {
		delete(idle, s.address) // the site stays, but the admin server is replaced even so
	}
	for _, conn := range idle {
		io.Copy(io.Discard, conn)
	}
	return err
}

func (s *server) reloadProcess(config []byte) error {
	r, _ := http.NewRequest(http.MethodPost, "http://"+s.admin+"/load", bytes.NewReader(config))
	r.Close, r.Header = true, http.Header{"Content-Type": {"application/json"}, "Cache-Control": {"must-revalidate"}}
	resp, err := s.send(r)
	if err == nil && resp.status != http.StatusOK {
		return errors.New(resp.body)
	}
	return err
}

func (s *server) load(global, site string) {
	s.t.Helper()
	s.site = site
	require.NoError(s.t, s.tryLoad(global, site))
}

// command returns a caddy subcommand on a Caddyfile, which keeps its data in the
// server's directory.
func (s *server) command(name, caddyfile string) *exec.Cmd {
	s.write("Caddyfile", caddyfile)
	cmd := exec.Command("caddy", name, "--config", filepath.Join(s.dir, "Caddyfile"))
	cmd.Env = append(os.Environ(), "XDG_DATA_HOME="+s.dir, "XDG_CONFIG_HOME="+s.dir)
	return cmd
}

// runProcess runs a config in a process of its own, with more of an environment.
func (s *server) runProcess(global, site string, env ...string) (pid int) {
	cmd := s.command("run", s.caddyfile(global, site))
	cmd.Env, cmd.Stderr = append(cmd.Env, env...), os.Stderr
	started := func() int { return len(s.logged("caddy.log", "serving initial configuration")) }
	before := started()
	testenv.Start(s.t, cmd, s.admin)
	eventually(s.t, func() bool { return started() > before })
	s.process = cmd
	return cmd.Process.Pid
}

// stop ends the process that was last run.
func (s *server) stop(signal os.Signal) {
	require.NoError(s.t, s.process.Process.Signal(signal))
	_ = s.process.Wait() // it reports the signal
	s.process = nil
	s.client.CloseIdleConnections()
}

// inline returns a directive with these rules and further options.
func inline(rules string, options ...string) string {
	return "robots {\ntext `" + rules + "`\n" + strings.Join(options, "\n") + "\n}\n"
}

const page = "respond page\n"

func (s *server) write(name, content string) {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	require.NoError(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(s.t, os.WriteFile(path, []byte(content), 0o600))
}

type response struct {
	status int
	header http.Header
	body   string
}

// try sends a request for a target exactly as it is spelt, which may follow a
// method. Headers are written "Name: value".
func (s *server) try(userAgent, target string, headers ...string) (response, error) {
	method, path, ok := strings.Cut(target, " ")
	if !ok {
		method, path = http.MethodGet, target
	}
	r := &http.Request{Method: method, Host: "a.test", Header: http.Header{"User-Agent": {userAgent}}}
	r.URL = &url.URL{Scheme: "http", Host: s.address, Opaque: path}
	if strings.HasPrefix(path, "//") {
		r.URL.Opaque, r.URL.Path = "", path
	}
	for _, header := range headers {
		switch name, value, _ := strings.Cut(header, ": "); name {
		case "Host":
			r.Host = value
		case "Scheme":
			r.URL.Scheme = value
		default:
			r.Header.Add(name, value)
		}
	}
	return s.send(r)
}

func (s *server) send(r *http.Request) (response, error) {
	resp, err := s.client.Do(r)
	if err != nil {
		return response{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return response{resp.StatusCode, resp.Header, string(body)}, err
}

func (s *server) get(userAgent, target string, headers ...string) response {
	s.t.Helper()
	resp, err := s.try(userAgent, target, headers...)
	require.NoError(s.t, err)
	return resp
}

// statuses requests targets, which are separated by commas, one after another.
func (s *server) statuses(userAgent, targets string, headers ...string) string {
	s.t.Helper()
	var got []string
	for target := range strings.SplitSeq(targets, ",") {
		got = append(got, fmt.Sprint(s.get(userAgent, target, headers...).status))
	}
	return strings.Join(got, " ")
}

func from(address string) string { return "X-Forwarded-For: " + address }

// callAdmin sends a request to the admin API, whose server a reload replaces.
func (s *server) callAdmin(method, path, body string) response {
	s.t.Helper()
	r, err := http.NewRequest(method, "http://"+s.admin+path, strings.NewReader(body))
	require.NoError(s.t, err)
	r.Close = true
	resp, err := s.send(r)
	require.NoError(s.t, err)
	return resp
}

func (s *server) metrics() string { return s.callAdmin(http.MethodGet, "/metrics", "").body }

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

// logged returns the lines of a log that contain text.
func (s *server) logged(name, text string) []string {
	data, _ := os.ReadFile(filepath.Join(s.dir, name)) // it may not be there yet
	return slices.DeleteFunc(slices.Collect(strings.Lines(string(data))), func(line string) bool { return !strings.Contains(line, text) })
}

// eventually waits for what happens in the background. Its patience is no claim
// about speed.
func eventually(t testing.TB, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "it never happened")
	}
}

// A backend is a site behind Caddy, which notes what it was asked for.
type backend struct {
	address string

	mu       sync.Mutex
	robots   http.HandlerFunc
	requests []*http.Request
}

func startBackend(t *testing.T, robots http.HandlerFunc) *backend {
	b := &backend{robots: robots}
	server := httptest.NewServer(b)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	b.address = server.Listener.Addr().String()
	return b
}

func (b *backend) proxy() string { return "reverse_proxy " + b.address + "\n" }

func (b *backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	b.requests = append(b.requests, r)
	robots := b.robots
	b.mu.Unlock()
	if strings.Contains(r.URL.Path, "robots") {
		robots(w, r)
	} else {
		fmt.Fprint(w, "page")
	}
}

func (b *backend) set(robots http.HandlerFunc) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.robots = robots
}

// saw returns the requests for paths with a prefix.
func (b *backend) saw(prefix string) []*http.Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.requests), func(r *http.Request) bool { return !strings.HasPrefix(r.URL.Path, prefix) })
}

func answer(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			w.Header().Set(name, value)
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// raw answers with bytes that need not be HTTP, and hangs up.
func raw(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprint(conn, text)
			conn.Close()
		}
	}
}
