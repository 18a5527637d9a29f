package caddyrobots

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
)

const module = "github.com/caddyrobots/caddy-robots"

func TestAnotherModuleCanUseTheAPI(t *testing.T) {
	dir := t.TempDir()
	goMod := strings.Replace(corpus.ReadFile(t, "go.mod"), module, "consumer.test", 1) +
		"\nrequire " + module + " v0.0.0\nreplace " + module + " => " + strconv.Quote(corpus.Root(t)) + "\n"
	for name, text := range map[string]string{
		"go.mod": goMod, "go.sum": corpus.ReadFile(t, "go.sum"), "main.go": corpus.ReadFile(t, "testdata/consumer/main.go"),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	run := exec.Command("go", "run", ".")
	run.Dir, run.Env = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	out, err := run.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Equal(t, `2 true
200 verified grace Disallow: /
403 unchecked trap Disallow: /trap/
1
403 unchecked disallowed Disallow: /private/
a.test true
missing-slash
`, string(out))
}
