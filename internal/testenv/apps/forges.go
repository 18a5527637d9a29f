//go:build unix

package apps

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

// Git returns a git command that reads no settings of the machine's.
func Git(tb testing.TB, dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Program(tb, "git"), append([]string{"-c", "user.name=Owner", "-c", "user.email=owner@example.com"}, args...)...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	return cmd
}

// Files are those of each repository whose names look like a forge's costly views.
var Files = []string{"archive/tar/reader.go", "lib/log/a.c", "lib/commit/blame/search", "lib/compare", "pulls/1/files", "stats"}

// newRepository makes one of ten commits and a tag, whose README shows an image.
func newRepository(tb testing.TB, dir string) {
	write(tb, dir+"/README.md", "# Project\n\n![The logo](archive/snapshot/logo.svg)\n")
	write(tb, dir+"/archive/snapshot/logo.svg", `<svg xmlns="http://www.w3.org/2000/svg"/>`)
	for _, name := range Files {
		write(tb, filepath.Join(dir, name), name)
	}
	run(tb, Git(tb, dir, "init", "-q", "-b", "main"))
	for i := range 10 {
		write(tb, dir+"/lib/main.c", fmt.Sprintf("int main(void) { return %d; }\n", i))
		run(tb, Git(tb, dir, "add", "."))
		run(tb, Git(tb, dir, "commit", "-q", "-m", fmt.Sprint("Return ", i)))
	}
	run(tb, Git(tb, dir, "tag", "v1", "HEAD~3"))
}

const giteaConfig = `WORK_PATH = %[1]s
[server]
HTTP_ADDR = %[2]s
HTTP_PORT = %[3]s
ROOT_URL = %[4]s/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[repository]
ENABLE_PUSH_CREATE_USER = true
DEFAULT_PUSH_CREATE_PRIVATE = false
[ui]
EXPLORE_PAGING_NUM = 2
ISSUE_PAGING_NUM = 2
[ui.user]
REPO_PAGING_NUM = 2
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
`

// Gitea starts a forge at a URL, with the repository /owner/project and some others. Its lists
// show two entries on a page.
func Gitea(tb testing.TB, url string) App {
	dir, address := tempDir(tb), testenv.FreeAddress(tb)
	host, port, _ := net.SplitHostPort(address)
	// It refuses to run as root, and no other user may be able to reach the program.
	home := filepath.Join(dir, "home")
	write(tb, home+"/app.ini", fmt.Sprintf(giteaConfig, home, host, port, url))
	run(tb, exec.Command("cp", testenv.Program(tb, "gitea"), dir+"/gitea"))
	const nobody = 65534
	if os.Geteuid() == 0 {
		run(tb, exec.Command("chown", "-R", fmt.Sprint(nobody), home))
	}
	gitea := func(args ...string) *exec.Cmd {
		cmd := exec.Command(dir+"/gitea", append(args, "--config", home+"/app.ini")...)
		cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "USER=gitea", "PATH=/usr/local/bin:/usr/bin:/bin"}
		if os.Geteuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		return cmd
	}
	run(tb, gitea("migrate"))
	run(tb, gitea("admin", "user", "create", "--username", User, "--password", Password, "--email", "owner@example.com", "--must-change-password=false"))
	serve(tb, gitea("web"), address)
	work := filepath.Join(dir, "work")
	require.NoError(tb, os.Mkdir(work, 0o700))
	newRepository(tb, work)
	run(tb, Git(tb, work, "push", "-q", "--tags", "http://"+User+":"+Password+"@"+address+"/owner/project.git", "main"))
	fillGitea(tb, "http://"+User+":"+Password+"@"+address+"/api/v1")
	return App{Address: address}
}

// fillGitea adds repositories, wiki pages and a release that are named after views, and six issues,
// of which the last three are closed.
func fillGitea(tb testing.TB, api string) {
	post := func(path, body string) {
		resp, err := http.Post(api+path, "application/json", strings.NewReader(body))
		require.NoError(tb, err)
		defer resp.Body.Close()
		require.Equal(tb, http.StatusCreated, resp.StatusCode, path+body)
	}
	const repo = "/repos/owner/project"
	for _, name := range []string{"commit", "search"} {
		post("/user/repos", `{"name": "`+name+`", "auto_init": true, "readme": "Default"}`)
	}
	for _, title := range []string{"Home", "search", "compare", "archive/old"} {
		post(repo+"/wiki/new", `{"title": "`+title+`", "content_base64": "VGV4dA=="}`)
	}
	for i := range 6 {
		post(repo+"/issues", fmt.Sprintf(`{"title": "Fault %d", "closed": %v}`, i, i >= 3))
	}
	post(repo+"/releases", `{"tag_name": "archive/v2", "name": "Two", "target_commitish": "main"}`)
}

const cgitConfig = `virtual-root=%[2]s/
css=%[2]s/cgit.css
logo=%[2]s/cgit.png
js=%[2]s/cgit.js
favicon=%[2]s/favicon.ico
snapshots=tar.gz
enable-blame=1
max-stats=year
max-repo-count=1
repo.url=project
repo.path=%[1]s/.git
repo.url=commit
repo.path=%[1]s/.git
`

// Cgit starts cgit under a base, with the repositories project and commit. The root is the directory of its cgitrc.
func Cgit(tb testing.TB, base string) App {
	testenv.Directory(tb, "/usr/lib/cgit")
	dir := tempDir(tb)
	newRepository(tb, dir+"/project")
	write(tb, dir+"/cgitrc", fmt.Sprintf(cgitConfig, dir+"/project", base))
	return App{dir, startCGI(tb)}
}

const gitwebConfig = `$projectroot = "%s";
$my_uri = $base_url = $home_link = "%s/";
$feature{'pathinfo'}{'default'} = [%d];
$feature{'blame'}{'default'} = [1];
`

// Gitweb starts gitweb under a base, with one repository, which is called commit. Its links are
// paths if pathInfo is 1, and queries if it is 0. The root is the directory of its gitweb.conf.
func Gitweb(tb testing.TB, base string, pathInfo int) App {
	testenv.Directory(tb, "/usr/share/gitweb")
	testenv.Directory(tb, "/usr/share/perl5/CGI") // git brings gitweb, but not this library that it needs
	dir := tempDir(tb)
	newRepository(tb, dir+"/work")
	run(tb, Git(tb, dir, "clone", "-q", "--bare", "work", "git/commit"))
	write(tb, dir+"/gitweb.conf", fmt.Sprintf(gitwebConfig, dir+"/git", base, pathInfo))
	return App{dir, startCGI(tb)}
}

func startCGI(tb testing.TB) (address string) {
	address = testenv.FreeAddress(tb)
	serve(tb, exec.Command(testenv.Program(tb, "fcgiwrap", "/usr/sbin/fcgiwrap"), "-c", "2", "-s", "tcp:"+address), address)
	return address
}
