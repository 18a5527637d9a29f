package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// varnishRules are as many sites have them: queries are sorted and cookies are stripped from GET, so that pages can be cached.
const varnishRules = `vcl 4.1;
import std;
backend default { .host = "%s"; .port = "%s"; }
sub vcl_recv { set req.url = std.querysort(req.url); if (req.method == "GET") { unset req.http.Cookie; } }
sub vcl_backend_response { if (bereq.method == "GET") { unset beresp.http.Set-Cookie; } }
`

// StartVarnish runs a cache in front of a server, and returns its address.
func StartVarnish(tb testing.TB, backend string) string {
	tb.Helper()
	Slow(tb)
	dir, address := tb.TempDir(), FreeAddress(tb)
	host, port, _ := net.SplitHostPort(backend)
	rules := filepath.Join(dir, "default.vcl")
	require.NoError(tb, os.WriteFile(rules, fmt.Appendf(nil, varnishRules, host, port), 0o600))
	cmd := exec.Command(Program(tb, "varnishd", "/usr/sbin/varnishd"),
		"-F", "-j", "none", "-T", "none", "-n", filepath.Join(dir, "work"), "-a", address, "-f", rules, "-s", "malloc,8m")
	Start(tb, cmd, address)
	tb.Cleanup(func() { // a kill would leave its child at work in the directory
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	return address
}
