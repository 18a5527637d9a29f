package page

import (
	"bytes"
	"io"
	"net/http"
	"strings"
)

// The form has one field, which says what a click earns. A click is marked in its body, so that its
// URL can be exactly the page's. The two names have one length, by which nearly all other forms are
// told apart without being read.
const (
	passField = "robots_continue"
	liftField = "robots_lift_ban"
)

// RefererHeader is where the script says which page led the visitor here.
const RefererHeader = "Robots-Referer"

// A Click is a POST that the page makes.
type Click struct {
	Lifts bool // it is from the ban page, and earns no pass
	Wants Answer
}

// An Answer is what a click asks for. It is the value of the form's field.
type Answer byte

// The answers. The first two lead to a GET, which leaves the browser's history as it should be.
const (
	Redirect Answer = '1' // for the form without a script
	Nothing  Answer = '2' // for the script, which then goes to the page
	Itself   Answer = '3' // the wanted page, since a GET has brought the button back
)

// ReadClick returns the click that r is, if it is one. Any other request keeps its body.
func ReadClick(r *http.Request) (c Click, ok bool) {
	const size = len(passField) + len("=1")
	if r.Method != http.MethodPost || r.ContentLength != int64(size) && r.ContentLength != -1 ||
		!strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		return Click{}, false
	}
	start, _ := io.ReadAll(io.LimitReader(r.Body, int64(size)+1)) // the next reader meets the same error
	name, value, _ := strings.Cut(string(start), "=")
	if (name == passField || name == liftField) && len(value) == 1 && Redirect <= Answer(value[0]) && Answer(value[0]) <= Itself {
		return Click{name == liftField, Answer(value[0])}, true
	}
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), r.Body), r.Body}
	return Click{}, false
}
