// Package testenv gives tests the real programs and sockets that they need, all
// on loopback.
package testenv

import (
	"net"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Program returns the path of the first of the named programs that is
// installed. Without any the test is skipped, or fails under CI=true.
func Program(tb testing.TB, names ...string) string {
	tb.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	missing(tb, names[0])
	return ""
}

// Slow skips a test under -short. It is for those that start a browser, a crawler, a web
// application or a cluster, and for long runs.
func Slow(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("-short leaves slow tests out")
	}
}

// Directory is Program for an application that is installed as a directory.
func Directory(tb testing.TB, path string) {
	tb.Helper()
	if _, err := os.Stat(path); err != nil {
		missing(tb, path)
	}
}

func missing(tb testing.TB, name string) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatalf("%s is not installed; .ci/run installs it", name)
	}
	tb.Skipf("%s is not installed; see docs/development.md", name)
}

// promised holds the addresses that running tests were given. The kernel may
// offer one again until a server listens on it.
var promised sync.Map

// FreeAddress returns a loopback address that nothing listens on, and that no
// running test has been given.
func FreeAddress(tb testing.TB) string {
	tb.Helper()
	for {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(tb, err)
		require.NoError(tb, l.Close())
		address := l.Addr().String()
		if _, taken := promised.LoadOrStore(address, true); !taken {
			tb.Cleanup(func() { promised.Delete(address) })
			return address
		}
	}
}

// Start starts cmd, and waits until it listens on address. It returns a
// function that kills it, which also runs when the test ends.
func Start(tb testing.TB, cmd *exec.Cmd, address string) (kill func()) {
	tb.Helper()
	require.NoError(tb, cmd.Start())
	kill = func() {
		if cmd.ProcessState == nil {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		}
	}
	tb.Cleanup(kill)
	require.Eventually(tb, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, time.Minute, 10*time.Millisecond, "%s did not start", cmd.Path)
	return kill
}
