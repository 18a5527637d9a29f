//go:build unix

package apps

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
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

// newRepository makes one of ten commits and a tag, whose README shows an image.
func newRepository(tb testing.TB, dir string) {
	write(tb, dir+"/README.md", "# Project\n\n![The logo](logo.svg)\n")
	write(tb, dir+"/logo.svg", `<svg xmlns="http://www.w3.org/2000/svg"/>`)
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
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
`

// Gitea starts a forge at a URL, with the repository /owner/project.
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
	return App{Address: address}
}

const cgitConfig = `virtual-root=/
css=/cgit.css
logo=/cgit.png
snapshots=tar.gz
enable-blame=1
max-stats=year
repo.url=project
repo.path=%s/.git
`

// Cgit starts cgit behind fcgiwrap, with the repository /project/. The root is the
// directory of its cgitrc.
func Cgit(tb testing.TB) App {
	testenv.Directory(tb, "/usr/lib/cgit")
	dir, address := tempDir(tb), testenv.FreeAddress(tb)
	newRepository(tb, dir+"/project")
	write(tb, dir+"/cgitrc", fmt.Sprintf(cgitConfig, dir+"/project"))
	serve(tb, exec.Command(testenv.Program(tb, "fcgiwrap", "/usr/sbin/fcgiwrap"), "-c", "2", "-s", "tcp:"+address), address)
	return App{dir, address}
}
