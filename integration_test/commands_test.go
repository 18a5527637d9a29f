package integration

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

func TestCommands(t *testing.T) {
	s := start(t, unverified, inline(private+"Disallow: nothing", "trap /trap/")+page)
	s.statuses(gptbot, "/robots.txt,/,/private/")
	empty, denied := startBackend(t, answer(404, "")), startBackend(t, answer(403, ""))
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("SITE", "http://"+s.address)
			env.Setenv("EMPTY", "http://"+empty.address)
			env.Setenv("DENIED", "http://"+denied.address)
			env.Setenv("ADMIN", s.admin)
			env.Setenv("NOBODY", testenv.FreeAddress(t))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "gzip": gzipFile},
	})
}

// exits runs a program, and expects an exit status: exits 2 caddy robots lint
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Check(err)
		}
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

func gzipFile(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]+".gz"), []byte(testenv.Gzip(ts.ReadFile(args[0]))), 0o600))
}
