//go:build unix

package apps

import (
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

// WikiTitles are articles whose names look like costly pages. Only their category links to them,
// two at a time.
var WikiTitles = []string{"Search", "Special_relativity", "What?action=history", "A&diff=1", "Help/Special:Log", "API/rest.php/v1"}

// MediaWiki starts a wiki at a URL, with its scripts under scriptPath. With short
// URLs its articles are under /wiki/. Its main page links to Article_1 up to
// Article_5, which have twenty revisions each.
func MediaWiki(tb testing.TB, url, scriptPath string, shortURLs bool, language string) App {
	const source = "/usr/share/mediawiki"
	testenv.Directory(tb, source)
	php, dir := testenv.Program(tb, "php"), tempDir(tb)
	root := filepath.Join(dir, "www")
	wiki := filepath.Join(root, scriptPath)
	// Debian links to settings that may not exist.
	run(tb, exec.Command("sh", "-c", `mkdir -p "$2" && cd "$1" && ln -s "$1/languages" "$2" &&
		cp -rL $(ls | grep -vx 'LocalSettings.php\|extensions\|extensions-core\|cache\|images\|languages') "$2"`, "sh", source, wiki))
	run(tb, exec.Command(php, wiki+"/maintenance/install.php", "--dbtype", "sqlite", "--dbpath", dir+"/db", "--server", url,
		"--lang", language, "--scriptpath", scriptPath, "--confpath", wiki, "--pass", Password, "Wiki", User))
	settings, err := os.ReadFile(wiki + "/LocalSettings.php")
	require.NoError(tb, err)
	more := "\n$wgJobRunRate = 0;\n$wgUsePathInfo = false;\n$wgUseDatabaseMessages = false;\n$wgCategoryPagingLimit = 2;\n"
	// These caches are what a real wiki has, and take most of the time off a plain page.
	more += "$wgCacheDirectory = '" + dir + "/cache';\n$wgLocalisationCacheConf['store'] = 'array';\n"
	if shortURLs {
		more += "$wgArticlePath = '/wiki/$1';\n"
	}
	write(tb, wiki+"/LocalSettings.php", string(settings)+more)

	pages, links := "", "[[:Category:Names]]\n"
	for article := 1; article <= 5; article++ {
		links += fmt.Sprintf("* [[Article %d]]\n", article)
		pages += fmt.Sprintf("<page><title>Article %d</title><ns>0</ns>", article)
		for edit := 1; edit <= 20; edit++ {
			text := strings.Repeat(fmt.Sprintf("== Part ==\nThe text of article %d, in edit %d. See [[Main Page]] and [[Missing]].\n", article, edit), 20)
			pages += revision(fmt.Sprintf("2020-01-%02dT00:00:00Z", edit), text)
		}
		pages += "</page>"
	}
	importPages := func(pages string, options ...string) {
		write(tb, dir+"/dump.xml", `<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/" version="0.11">`+pages+"</mediawiki>")
		run(tb, exec.Command(php, slices.Concat([]string{wiki + "/maintenance/importDump.php"}, options, []string{dir + "/dump.xml"})...))
	}
	importPages(pages, "--no-updates")
	// These need the category's links, which the articles are too long to wait for.
	pages = page("Main Page", links) + page("Category:Names", "Names.") + page("MediaWiki:Common.css", "p { margin: 0 }")
	for _, title := range WikiTitles {
		pages += page(title, "[[Category:Names]]")
	}
	importPages(pages)
	return App{root, startPHP(tb, dir)}
}

func page(title, text string) string {
	return "<page><title>" + html.EscapeString(title) + "</title>" + revision("2099-01-01T00:00:00Z", text) + "</page>"
}

func revision(timestamp, text string) string {
	return "<revision><timestamp>" + timestamp + "</timestamp><contributor><ip>192.0.2.1</ip></contributor>" +
		"<model>wikitext</model><format>text/x-wiki</format><text>" + text + "</text></revision>"
}
