package audit

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

func TestPageInChromium(t *testing.T) {
	const markup = `</code><img/src=/loaded><script>document.title='run'</script>`
	browser := testenv.Browser(t)
	report := run(t, logOf(slices.Concat(sample, []visit{
		{"Evil" + strings.Repeat("x", 300) + "Bot/1 " + markup, "/private/" + markup, noon, 0},
		{"Googlebot/2.1 \u202egnp.exe", "/private/", noon, 0},
	}), visit.caddy))
	var others atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			assert.NoError(t, report.WriteHTML(w))
		} else if r.URL.Path != "/favicon.ico" {
			others.Add(1)
		}
	}))
	defer server.Close()
	evaluate := func(script string) string {
		value, err := chromedp.Run(browser, chromedp.Evaluate[string]("String("+script+")"))
		require.NoError(t, err)
		return value
	}

	require.NoError(t, chromedp.Do(browser, chromedp.EmulateViewport(360, 740), chromedp.Navigate(server.URL)))
	evaluate(`document.querySelectorAll("details").forEach(d => d.open = true)`)
	text := evaluate("document.body.innerText")
	for _, want := range []string{"3 of 3", "57.1%", "Googlebot, or a client that claims to be it, would be refused 1 request", "/private/" + markup, `\u202egnp.exe`} {
		assert.Contains(t, text, want)
	}
	assert.Equal(t, "0", evaluate(`document.querySelectorAll("script, img, link").length`))
	assert.Zero(t, others.Load(), "the page needs nothing else")
	assert.Equal(t, "true", evaluate("document.documentElement.scrollWidth <= 360"), "it fits a phone")
	assert.Equal(t, "true,true,true", evaluate(`[...document.querySelectorAll(".bar .would")].map(bar => bar.offsetWidth > 10)`))

	for scheme, background := range map[string]string{"light": "rgb(246, 247, 249)", "dark": "rgb(18, 21, 27)"} {
		_, err := chromedp.Call(browser, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		require.NoError(t, err)
		assert.Equal(t, background, evaluate("getComputedStyle(document.body).backgroundColor"))
	}
}
