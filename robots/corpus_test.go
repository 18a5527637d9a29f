package robots

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
)

// allowed is the verdict for a crawler with one token.
func allowed(f *File, token, target string) bool {
	g := f.ForToken(token)
	if g == nil {
		g = f.Wildcard()
	}
	return IsRobotsTxt(target) || g.Match(NewTarget(target, nil)).Allowed()
}

func TestGoogleSuite(t *testing.T) {
	total := 0
	for line := range strings.Lines(corpus.Read(t, "spec.jsonl")) {
		var spec struct {
			Name   string
			Robots []byte `json:"robots_base64"`
			Cases  []struct {
				Agent, Target string
				Want          bool
			}
		}
		require.NoError(t, json.Unmarshal([]byte(line), &spec))
		f := Parse(string(spec.Robots))
		for _, c := range spec.Cases {
			total++
			assert.Equal(t, c.Want, allowed(f, c.Agent, c.Target), "%s: %s %s", spec.Name, c.Agent, c.Target)
		}
	}
	require.NotZero(t, total)
	t.Logf("%d cases", total)
}

func TestRealVerdicts(t *testing.T) {
	files := make(map[string]*File)
	for host, text := range corpus.Files(t) {
		files[host] = Parse(text)
	}
	rows := corpus.Rows(t, "verdicts.tsv.gz")
	for _, row := range rows {
		if got := allowed(files[row[0]], row[1], row[2]); got != (row[4] == "allow") {
			t.Errorf("%q: allowed = %v", row, got)
		}
	}
	t.Logf("%d files, %d rows", len(files), len(rows))
}

// The longest target, made of a file's own rules so that it reaches as many
// stars as it can, stays well below the work cap.
func TestRealFilesStayBelowTheCap(t *testing.T) {
	worst, worstHost := 0, ""
	for host, text := range corpus.Files(t) {
		f := Parse(text)
		target := "/"
		for _, r := range f.rules {
			if strings.Contains(r.Value, "*") && len(target) < 16<<10 {
				target += strings.ReplaceAll(r.Value, "*", "")
			}
		}
		target += strings.Repeat("z", max(0, 16<<10-len(target)))
		if g := f.Wildcard(); g != nil {
			if work := g.run(NewTarget(target, nil)).work; work > worst {
				worst, worstHost = work, host
			}
		}
	}
	t.Logf("most work: %d of %d, on %s", worst, maxWork, worstHost)
	assert.Positive(t, worst)
	assert.Less(t, worst, maxWork/4)
}
