//go:build unix

package apps

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

const dokuWikiConfig = `<?php
$conf['savedir'] = '%s';
$conf['basedir'] = '%s/';
$conf['userewrite'] = %[3]d;
$conf['useslash'] = %[3]d;
$conf['updatecheck'] = 0;
$conf['sitemap'] = 1;
`

// DokuPages are pages whose names look like costly ones. Nothing links to the last.
var DokuPages = []string{"search", "do", "docs:exe:ajax.php", "export:code", "lost:orphan"}

// DokuWiki starts a wiki under a base. Its links are paths if rewrite is 1, and queries if it is 0.
func DokuWiki(tb testing.TB, base string, rewrite int) App {
	const source = "/usr/share/dokuwiki"
	testenv.Directory(tb, source)
	dir := tempDir(tb)
	root, data := dir+"/www", dir+"/data"
	// Debian's preload.php leads to the machine's own settings.
	run(tb, exec.Command("sh", "-c", `mkdir -p "$2/conf" "$3" && cd "$1" && cp -rL *.php VERSION inc lib vendor "$2" && rm "$2/inc/preload.php" &&
		cd /etc/dokuwiki && cp *.conf dokuwiki.php license.php mediameta.php manifest.json plugins.php plugins.required.php "$2/conf" &&
		cd "$3" && mkdir attic cache index locks log media media_attic media_meta meta pages tmp`, "sh", source, root, data))
	write(tb, root+"/conf/local.php", fmt.Sprintf(dokuWikiConfig, data, base, rewrite))
	run(tb, exec.Command("cp", root+"/lib/tpl/dokuwiki/images/logo.png", data+"/media/rev.png"))
	start := "{{rev.png}}\n\n<file c a.c>\nint a;\n</file>\n"
	for i, id := range DokuPages {
		write(tb, data+"/pages/"+strings.ReplaceAll(id, ":", "/")+".txt", "The text.\n")
		if i < len(DokuPages)-1 {
			start += "[[:" + id + "]]\n"
		}
	}
	write(tb, data+"/pages/start.txt", start)
	return App{root, startPHP(tb, dir)}
}
