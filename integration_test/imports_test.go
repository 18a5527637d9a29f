package integration

import (
	"os/exec"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/caddyrobots/caddy-robots"

// layers lists the packages from the outside in. Each may import only those in later lines.
var layers = []string{
	"cmd/caddy",
	".",
	"internal/cli",
	"internal/routes internal/audit",
	"internal/report",
	"internal/state",
	"enforce internal/redis",
	"internal/site internal/challenge internal/verify",
	"internal/compose internal/ownfile",
	"internal/snapshot internal/lint internal/preset internal/page",
	"robots internal/bots internal/bans ratelimit internal/signature internal/record",
	"internal/asset internal/cache internal/source internal/stats internal/suggest internal/visit internal/gate",
	"internal/safely internal/problem",
}

func TestImportsPointInwards(t *testing.T) {
	layerOf := make(map[string]int)
	for i, names := range layers {
		for name := range strings.FieldsSeq(names) {
			layerOf[path.Join(module, name)] = i
		}
	}
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "../...").Output()
	require.NoError(t, err)
	var usersOfCaddy []string
	for line := range strings.Lines(string(out)) {
		name, imports, _ := strings.Cut(strings.TrimSpace(line), " ")
		if strings.Contains(name, "/testenv") || strings.HasSuffix(name, "/integration_test") {
			continue
		}
		require.Contains(t, layerOf, name)
		for imported := range strings.FieldsSeq(imports) {
			if strings.HasPrefix(imported, module) {
				assert.Greater(t, layerOf[imported], layerOf[name], "%s imports %s", name, imported)
			}
		}
		if strings.Contains(imports, "github.com/caddyserver/") {
			usersOfCaddy = append(usersOfCaddy, "."+strings.TrimPrefix(name, module))
		}
	}
	// The core builds and fuzzes in seconds because it does not need Caddy.
	assert.ElementsMatch(t, []string{".", "./cmd/caddy", "./internal/cli", "./internal/routes"}, usersOfCaddy)
}
