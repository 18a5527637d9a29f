package testenv

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A Window is a browser's window, which a test uses as a person would. [Chromium] and [Firefox] open one.
type Window struct {
	Downloads string // the directory where files are saved

	tb    testing.TB
	open  func(url string) error
	click func(x, y int) error
	eval  func(expression string) (string, error)
}

// Open goes to a URL.
func (w *Window) Open(url string) {
	w.tb.Helper()
	require.NoError(w.tb, w.open(url))
}

// asText makes no promise of its own, since none settles in Firefox with scripts off.
const asText = `(() => {
	if (document.readyState != "complete") throw Error("loading")
	const value = (%s)
	return value?.then ? value.then(String) : String(value)
})()`

// Value waits, through any navigation, until the page has loaded and a JavaScript expression does
// not fail. It returns the value, or that of its promise, as text.
func (w *Window) Value(expression string) string {
	w.tb.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		value, err := w.eval(fmt.Sprintf(asText, expression))
		if err == nil {
			return value
		}
		if time.Now().After(deadline) {
			shown, _ := w.eval("document.documentURI + ' ' + document.body.innerText")
			require.NoError(w.tb, err, "%s, at %s", expression, shown)
		}
	}
}

// Text waits for the element that a CSS selector names, and returns its text.
func (w *Window) Text(selector string) string {
	w.tb.Helper()
	return w.Value(fmt.Sprintf("document.querySelector(%q).innerText", selector))
}

// Aim waits for an element, and returns a function that clicks where it is.
func (w *Window) Aim(selector string) (click func()) {
	w.tb.Helper()
	var x, y int
	_, err := fmt.Sscan(w.Value(fmt.Sprintf(
		"(r => [r.x + r.width/2 | 0, r.y + r.height/2 | 0].join(' '))(document.querySelector(%q).getClientRects()[0])", selector)), &x, &y)
	require.NoError(w.tb, err)
	return func() { require.NoError(w.tb, w.click(x, y)) }
}

// Click waits for an element, and clicks it with the mouse.
func (w *Window) Click(selector string) {
	w.tb.Helper()
	w.Aim(selector)()
}
