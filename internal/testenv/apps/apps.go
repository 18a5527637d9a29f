//go:build unix

// Package apps starts real web applications on loopback, with a little content in
// each. A test that needs one which is not installed is skipped, or fails under
// CI=true.
package apps

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

// Every application has this account.
const (
	User     = "owner"
	Password = "a-password-for-tests-1"
)

// An App is a running application.
type App struct {
	Root    string // the directory that Caddy serves, if any
	Address string // at which it speaks FastCGI or HTTP
}

// tempDir is a directory that other users can enter, with a path short enough for
// a socket.
func tempDir(tb testing.TB) string {
	testenv.Slow(tb) // every application begins here
	dir, err := os.MkdirTemp("", "app")
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = os.RemoveAll(dir) }) // a process that is dying may still write
	require.NoError(tb, os.Chmod(dir, 0o755))
	return dir
}

func write(tb testing.TB, path, content string) {
	require.NoError(tb, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(tb, os.WriteFile(path, []byte(content), 0o644))
}

func run(tb testing.TB, cmd *exec.Cmd) {
	tb.Helper()
	out, err := cmd.CombinedOutput()
	require.NoError(tb, err, "%s\n%s", cmd, out)
}

// serve starts a server, and kills it and its workers when the test ends.
func serve(tb testing.TB, cmd *exec.Cmd, address string) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Setpgid = true
	tb.Cleanup(func() {
		if cmd.Process != nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // they may all have gone
		}
	})
	testenv.Start(tb, cmd, address)
}

// startPHP starts php-fpm with three workers, and returns its address.
func startPHP(tb testing.TB, dir string) string {
	address, config := testenv.FreeAddress(tb), filepath.Join(dir, "fpm.conf")
	write(tb, config, fmt.Sprintf("[global]\nerror_log = %s/fpm.log\n[www]\nlisten = %s\npm = static\npm.max_children = 3\n", dir, address))
	fpm := testenv.Program(tb, "php-fpm", "php-fpm8.2", "php-fpm8.4", "/usr/sbin/php-fpm8.2", "/usr/sbin/php-fpm8.4")
	serve(tb, exec.Command(fpm, "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", config, "-d", "opcache.validate_timestamps=0"), address)
	return address
}
