package testenv

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

// Browser starts headless Chromium, in which every name under .test leads to
// loopback and no other name resolves. It accepts any certificate. blocked are the
// settings that its user has turned off, such as "cookies" or "javascript".
func Browser(tb testing.TB, blocked ...string) context.Context {
	tb.Helper()
	return startChromium(tb, tb.TempDir(), blocked)
}

// Chromium is [Browser] as a window.
func Chromium(tb testing.TB, blocked ...string) *Window {
	tb.Helper()
	w := &Window{tb: tb, Downloads: tb.TempDir()}
	ctx := startChromium(tb, w.Downloads, blocked)
	w.open = func(url string) error { return chromedp.Do(ctx, chromedp.Navigate(url)) }
	w.click = func(x, y int) error { return chromedp.Do(ctx, chromedp.MouseClickXY(float64(x), float64(y))) }
	w.eval = func(expression string) (string, error) {
		return chromedp.Run(ctx, chromedp.Evaluate[string](expression, chromedp.EvalAwaitPromise))
	}
	return w
}

func startChromium(tb testing.TB, downloads string, blocked []string) context.Context {
	tb.Helper()
	Slow(tb)
	profile, err := os.MkdirTemp("", "chromium")
	require.NoError(tb, err)
	var settings []string
	for _, name := range blocked {
		settings = append(settings, `"`+name+`":2`)
	}
	require.NoError(tb, os.Mkdir(filepath.Join(profile, "Default"), 0o700))
	require.NoError(tb, os.WriteFile(filepath.Join(profile, "Default", "Preferences"),
		[]byte(`{"download":{"default_directory":`+strconv.Quote(downloads)+`},"profile":{"default_content_setting_values":{`+strings.Join(settings, ",")+`}}}`), 0o600))
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(Program(tb, "chromium", "chromium-browser", "google-chrome")),
		chromedp.Flag("host-resolver-rules", "MAP *.test 127.0.0.1, MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.UserDataDir(profile),
		chromedp.Flag("ignore-certificate-errors", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // it will not start as root otherwise
		chromedp.WSURLReadTimeout(time.Minute),
	)
	ctx, cancelTimeout := context.WithTimeout(context.Background(), 10*time.Minute)
	ctx, cancelAllocator := chromedp.NewExecAllocator(ctx, options...)
	ctx, cancel := chromedp.NewContext(ctx)
	tb.Cleanup(func() {
		cancel()
		cancelAllocator()
		cancelTimeout()
		_ = os.RemoveAll(profile) // a process that is dying may still write
	})
	return ctx
}
