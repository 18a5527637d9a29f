package testenv

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// firefoxSettings lead a.test to loopback, and let no other name resolve.
const firefoxSettings = `
user_pref("network.dns.localDomains", "a.test,ops.test");
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
user_pref("network.trr.mode", 5);
user_pref("dom.security.https_first", false);
user_pref("dom.ipc.processPrelaunch.enabled", false);
user_pref("browser.download.folderList", 2);
user_pref("browser.download.alwaysOpenPanel", false);
user_pref("browser.download.dir", %q);
user_pref("marionette.port", %s);
`

var firefoxBlocks = map[string]string{
	"javascript": `user_pref("javascript.enabled", false);`,
	"cookies":    `user_pref("network.cookie.cookieBehavior", 2);`,
}

// Firefox starts headless Firefox, which accepts any certificate. blocked is as for [Browser].
func Firefox(tb testing.TB, blocked ...string) *Window {
	tb.Helper()
	Slow(tb)
	w, address := &Window{tb: tb, Downloads: tb.TempDir()}, FreeAddress(tb)
	profile, err := os.MkdirTemp("", "firefox")
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = os.RemoveAll(profile) }) // a process that is dying may still write
	_, port, _ := net.SplitHostPort(address)
	settings := fmt.Sprintf(firefoxSettings, w.Downloads, port)
	for _, name := range blocked {
		settings += firefoxBlocks[name] + "\n"
	}
	require.NoError(tb, os.WriteFile(filepath.Join(profile, "user.js"), []byte(settings), 0o600))
	cmd := exec.Command(Program(tb, "firefox-esr", "firefox"), "--headless", "--marionette", "--no-remote", "--profile", profile)
	cmd.Env = []string{"HOME=" + profile, "PATH=" + os.Getenv("PATH")}
	Start(tb, cmd, address)

	m := dialMarionette(tb, address)
	w.open = func(url string) error {
		_, err := m.call("Navigate", `{"url":`+quote(url)+`}`)
		return err
	}
	w.click = func(x, y int) error {
		_, err := m.call("PerformActions", fmt.Sprintf(`{"actions":[{"type":"pointer","id":"mouse","actions":[
			{"type":"pointerMove","x":%d,"y":%d}, {"type":"pointerDown","button":0}, {"type":"pointerUp","button":0}]}]}`, x, y))
		return err
	}
	w.eval = func(expression string) (string, error) {
		result, err := m.call("ExecuteScript", `{"args":[],"script":`+quote("return "+expression)+`}`)
		if err != nil {
			return "", err
		}
		var reply struct{ Value *string }
		if err := json.Unmarshal(result, &reply); err != nil || reply.Value == nil {
			return "", fmt.Errorf("the script gave %s", result) // null, if its page has gone
		}
		return *reply.Value, nil
	}
	return w
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string cannot fail
	return string(quoted)
}

// A marionette sends WebDriver's commands to Firefox. Each message is a length, a colon and JSON.
type marionette struct {
	conn net.Conn
	in   *bufio.Reader
}

func dialMarionette(tb testing.TB, address string) *marionette {
	conn, err := net.Dial("tcp", address)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = conn.Close() })
	require.NoError(tb, conn.SetDeadline(time.Now().Add(10*time.Minute)))
	m := &marionette{conn, bufio.NewReader(conn)}
	_, err = m.read() // a greeting
	require.NoError(tb, err)
	_, err = m.call("NewSession", `{"acceptInsecureCerts":true}`)
	require.NoError(tb, err)
	return m
}

func (m *marionette) read() ([]byte, error) {
	var length int
	if _, err := fmt.Fscanf(m.in, "%d:", &length); err != nil {
		return nil, err
	}
	message := make([]byte, length)
	_, err := io.ReadFull(m.in, message)
	return message, err
}

func (m *marionette) call(command, parameters string) (json.RawMessage, error) {
	request := `[0,1,"WebDriver:` + command + `",` + parameters + `]`
	if _, err := fmt.Fprintf(m.conn, "%d:%s", len(request), request); err != nil {
		return nil, err
	}
	message, err := m.read()
	if err != nil {
		return nil, err
	}
	var reply [4]json.RawMessage // its type, its id, an error and a result
	if err := json.Unmarshal(message, &reply); err != nil {
		return nil, err
	}
	if string(reply[2]) != "null" {
		return nil, fmt.Errorf("%s: %.300s", command, reply[2])
	}
	return reply[3], nil
}
