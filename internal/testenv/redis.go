package testenv

import (
	"net"
	"os"
	"os/exec"
	"testing"
)

// A Redis is a real Redis server that keeps nothing on disk.
type Redis struct {
	Address string
	Process *os.Process
	Kill    func()

	args []string
}

// StartRedis starts a server with these further arguments.
func StartRedis(tb testing.TB, args ...string) *Redis {
	tb.Helper()
	r := &Redis{Address: FreeAddress(tb), args: args}
	r.Restart(tb)
	return r
}

// Restart starts a server that was killed again, empty, on the same address.
func (r *Redis) Restart(tb testing.TB) {
	tb.Helper()
	host, port, _ := net.SplitHostPort(r.Address)
	args := append([]string{"--bind", host, "--port", port, "--save", "", "--dir", tb.TempDir()}, r.args...)
	cmd := exec.Command(Program(tb, "redis-server", "valkey-server"), args...)
	r.Kill = Start(tb, cmd, r.Address)
	r.Process = cmd.Process
}
