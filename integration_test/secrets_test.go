//go:build unix

package integration

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

// mark stands for a secret. It is in lower case, so that it also survives in a host's name.
const mark = "marked5ecret"

// outputOf runs a command that may fail, with the mark in its environment.
func outputOf(cmd *exec.Cmd) string {
	cmd.Env = append(cmd.Environ(), "MARK="+mark)
	out, _ := cmd.CombinedOutput()
	return string(out)
}

func TestSecretsStayWhereTheyWerePut(t *testing.T) {
	parallel(t)
	bot := newSigner("https://bot.test")
	next := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{"list": "User-agent: GPTBot\nDisallow: /\n", "ranges": crawlerList}[filepath.Base(r.URL.Path)])
	})
	first := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		switch name := filepath.Base(r.URL.Path); name {
		case "keys":
			fmt.Fprint(w, bot.directory())
		case "echo":
			fmt.Fprint(w, r.URL.Path[2:])
		default:
			http.Redirect(w, r, "http://"+next.address+"/robots/"+name, http.StatusFound)
		}
	})
	at := func(address, name string) string {
		return " http://user:" + mark + "@" + address + "/robots/{env.MARK}/" + name + "?token=" + mark + "&other={env.MARK}"
	}
	down, redis := testenv.FreeAddress(t), testenv.StartRedis(t, "--requirepass", mark)
	s := newServer(t)
	s.runProcess("log ours {\nlevel debug\ninclude robots\noutput file $DIR/caddy.log\n}\n"+behindProxy+"robots {\nredis redis://:"+mark+"@"+redis.Address+"\nsecret "+mark+"\nverify {\n"+
		"ranges CCBot"+at(first.address, "ranges")+"\nranges ClaudeBot"+at(first.address, "echo")+at(down, "ranges")+"\n"+
		"signer ExaUser "+bot.agent+at(first.address, "keys")+"\nsigner YouBot"+at(down, "agent")+"\n}\n}",
		inline(private, "challenge", "trap /trap/", "include {env.WHOLE}"+at(first.address, "list")+at(down, "list"))+showIdentity+page,
		"MARK="+mark, "WHOLE=http://"+first.address+"/robots/"+mark+"/list")
	eventually(t, func() bool { return s.get(gptbot, "/").status == 403 })
	eventually(t, func() bool { return s.identity(chrome, bot.sign("a.test", time.Hour)...) == "verified" })
	assert.Equal(t, "verified", s.awaitIdentity("CCBot/2.0", listed))
	s.get("ClaudeBot/1.0", "/", from(listed))
	s.get(chrome, "/", newSigner("http://"+down+"/robots/"+mark+"/agent").sign("a.test", time.Hour)...)
	eventually(t, func() bool { return len(s.logged("caddy.log", "a list cannot be fetched")) == 4 })

	shown := map[string]string{"metrics": s.metrics(), "robots.txt": s.get(person, "/robots.txt").body, "a refusal": fmt.Sprint(s.get(gptbot, "/"))}
	assert.Contains(t, shown["metrics"], first.address+`/robots/{env.MARK}/list"`)
	for _, r := range next.saw("/") {
		shown["the next host"] += fmt.Sprint(r.URL, r.Header.Values("Referer"))
	}
	assert.NotEmpty(t, shown["the next host"])

	s.write("input/access.log", unlisted+` - - [25/Dec/2026:10:00:00 +0000] "GET /reset?token=`+mark+`&`+mark+`&`+mark+`== HTTP/1.1" 200 1 "-" "GPTBot/1.0"`+"\n"+
		"no log line: /reset?token="+mark+"\n")
	s.write("audit.html", "an earlier report")
	require.NoError(t, os.Chmod(filepath.Join(s.dir, "audit.html"), 0o644))
	url, mistyped := strings.ReplaceAll(at(first.address, "list"), "{env.MARK}", "a"), " htps://user:"+mark+"@host/a?token="+mark
	for _, line := range []string{
		"status --address " + s.admin, "status --json --address " + s.admin, "status --address http://user:" + mark + "@" + s.admin, "status --html status.html --address " + s.admin,
		"audit input/access.log --html audit.html --config Caddyfile", "audit input/access.log --json --robots" + url, "audit --robots" + url + mistyped,
		"lint" + url, "lint" + mistyped, "check --agent GPTBot / --robots" + mistyped, "check --agent GPTBot" + mistyped, mistyped,
	} {
		cmd := exec.Command("caddy", append([]string{"robots"}, strings.Fields(line)...)...)
		cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "WHOLE="+url[1:], "XDG_DATA_HOME="+s.dir)
		shown[line] = outputOf(cmd)
	}
	s.stop(syscall.SIGTERM)
	require.NoError(t, filepath.WalkDir(s.dir, func(path string, d fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); err == nil && d.Name() != "Caddyfile" && d.Name() != "access.log" {
			shown[path] = path + string(data)
		}
		return err
	}))
	for where, text := range shown {
		assert.NotContains(t, text, mark, where)
	}
	stored, _ := filepath.Glob(filepath.Join(s.dir, "storage/robots/v1/lists/*"))
	assert.NotEmpty(t, stored)
	assert.Contains(t, shown[filepath.Join(s.dir, "audit.html")], "/reset?token=…")
	for _, name := range []string{"audit.html", "status.html"} {
		info, err := os.Stat(filepath.Join(s.dir, name))
		require.NoError(t, err)
		assert.Equal(t, fs.FileMode(0o600), info.Mode(), name)
	}
}

func TestErrorsHideSecrets(t *testing.T) {
	t.Setenv("MISTYPED", "htps://user:"+mark+"@host/"+mark)
	s := newServer(t)
	for _, url := range []string{"htps://user:" + mark + "@host/a", "https:/host/a?token=" + mark, "https://user:" + mark + "/#@host", "{env.MISTYPED}"} {
		configs := [][2]string{{"", "robots " + url}, {"", inline("", url)}, {"", "robots {\nfile " + url + "\n}"}, {"", inline("", "include "+url)}, {"", inline("", "challenge {\npage "+url+"\n}")}}
		for _, option := range []string{"redis " + url, "verify {\nranges GPTBot " + url + "\n}", "verify {\nsigner YouBot " + url + "\n}", "verify {\nsigner YouBot https://you.test " + url + "\n}"} {
			configs = append(configs, [2]string{"robots {\n" + option + "\n}", "robots"})
		}
		for _, c := range configs {
			if err := s.tryLoad(c[0], c[1]); assert.Error(t, err, c) {
				assert.NotContains(t, err.Error(), mark)
			}
		}
	}
}
