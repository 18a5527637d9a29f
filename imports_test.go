package caddyrobots

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/caddyrobots/caddy-robots"

// The core builds and fuzzes in seconds because it does not need Caddy.
func TestOnlyTheAdaptersImportCaddy(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", "{{.ImportPath}} {{.Deps}} {{.TestImports}} {{.XTestImports}}", "./...").Output()
	require.NoError(t, err)
	var importers []string
	for line := range strings.Lines(string(out)) {
		path, imports, _ := strings.Cut(strings.TrimPrefix(line, module), " ")
		if strings.Contains(imports, "github.com/caddyserver/caddy/") {
			importers = append(importers, "."+path)
		}
	}
	assert.ElementsMatch(t, []string{".", "./cmd/caddy", "./integration_test", "./internal/cli", "./internal/routes"}, importers)
}
