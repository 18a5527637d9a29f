// Package corpus gives tests the third-party data sets that the project is
// measured on. They are not part of the repository: they are read from
// ../shared/data beside it, and a test that needs an absent one is skipped.
package corpus

import (
	"archive/zip"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Root returns the directory of the repository.
func Root(tb testing.TB) string {
	tb.Helper()
	dir, err := os.Getwd()
	require.NoError(tb, err)
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		require.NotEqual(tb, dir, filepath.Dir(dir), "no go.mod above the test")
		dir = filepath.Dir(dir)
	}
}

// Path returns the path of a data file, or skips the test.
func Path(tb testing.TB, name string) string {
	tb.Helper()
	path := filepath.Join(Root(tb), "..", "shared", "data", name)
	if _, err := os.Stat(path); err != nil {
		tb.Skipf("third-party data set %s is absent; see docs/development.md", name)
	}
	return path
}

// Read returns the content of a data file, decompressed.
func Read(tb testing.TB, name string) string {
	tb.Helper()
	return ReadFile(tb, Path(tb, name))
}

// ReadFile returns the content of any file, decompressed.
func ReadFile(tb testing.TB, path string) string {
	tb.Helper()
	data, err := os.ReadFile(path)
	require.NoError(tb, err)
	if strings.HasSuffix(path, ".gz") {
		r, err := gzip.NewReader(strings.NewReader(string(data)))
		require.NoError(tb, err)
		data, err = io.ReadAll(r)
		require.NoError(tb, err)
	}
	return string(data)
}

// Rows returns the tab-separated fields of each line of a data file.
func Rows(tb testing.TB, name string) [][]string {
	tb.Helper()
	var rows [][]string
	for line := range strings.Lines(Read(tb, name)) {
		rows = append(rows, strings.Split(strings.TrimSuffix(line, "\n"), "\t"))
	}
	require.NotEmpty(tb, rows, name)
	return rows
}

// Files returns real sites' robots.txt by host.
func Files(tb testing.TB) map[string]string {
	tb.Helper()
	zipped := strings.NewReader(Read(tb, "robots.zip"))
	archive, err := zip.NewReader(zipped, zipped.Size())
	require.NoError(tb, err)
	files := make(map[string]string)
	for _, entry := range archive.File {
		r, err := entry.Open()
		require.NoError(tb, err)
		data, err := io.ReadAll(r)
		require.NoError(tb, err)
		files[entry.Name] = string(data)
	}
	require.NotEmpty(tb, files)
	return files
}

// Browsers returns about a thousand User-Agents of today's browsers.
func Browsers(tb testing.TB) []string {
	tb.Helper()
	var agents []string
	for _, row := range Rows(tb, "people.tsv.gz") {
		if strings.HasSuffix(row[1], "user-agents") {
			agents = append(agents, row[0])
		}
	}
	require.NotEmpty(tb, agents)
	return agents
}

// Recipe returns the regular expression of ai.robots.txt's Caddy recipe.
func Recipe(tb testing.TB) *regexp.Regexp {
	tb.Helper()
	var names []string
	for _, row := range Rows(tb, "ai-bots.tsv") {
		names = append(names, regexp.QuoteMeta(row[0]))
	}
	return regexp.MustCompile(`\b(` + strings.Join(names, "|") + `)\b`)
}
