package page

import (
	"bytes"
	"io"
	"net/http"
	"strings"
)

// clickField is the one field of the button's form. A click is marked in its body,
// so that its URL can be exactly the page's.
const clickField = "robots_continue"

// RefererHeader is where the script says which page led the visitor here.
const RefererHeader = "Robots-Referer"

// A Click is a POST that the page makes.
type Click byte

// The kinds of click, by the value of their field.
const (
	NoClick Click = 0
	Submit  Click = '1' // the form itself, whose answer is the wanted page
	GetPass Click = '2' // the script, for the cookie alone
	TryPass Click = '3' // the script, to learn whether the cookie held
)

// ReadClick returns the kind of click that r is. Any other request keeps its body.
func ReadClick(r *http.Request) Click {
	const size = len(clickField) + len("=1")
	if r.Method != http.MethodPost || r.ContentLength != int64(size) && r.ContentLength != -1 ||
		!strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		return NoClick
	}
	start, _ := io.ReadAll(io.LimitReader(r.Body, int64(size)+1)) // the next reader meets the same error
	if value, ok := bytes.CutPrefix(start, []byte(clickField+"=")); ok && len(value) == 1 && Submit <= Click(value[0]) && Click(value[0]) <= TryPass {
		return Click(value[0])
	}
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), r.Body), r.Body}
	return NoClick
}
