// Package page draws the one page that a person may see in place of the one they
// asked for. It has one button, and never continues by itself.
package page

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"html/template"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/text/language"

	"github.com/caddyrobots/caddy-robots/internal/cache"
)

// MaxSize is the size of the largest template that callers should accept.
const MaxSize = 1 << 20

var (
	//go:embed page.html
	builtInText string
	//go:embed click.js
	scriptText string

	// script has no comments, and no spaces beside punctuation.
	script = regexp.MustCompile(`\s*([^\w\s])\s*`).ReplaceAllString(regexp.MustCompile(`(?m)^\s*//.*`).ReplaceAllString(scriptText, ""), "$1")
)

// A Template draws the page. It is safe for concurrent use.
type Template struct {
	template *template.Template
	policy   string // the Content-Security-Policy, if there is one

	drawn *cache.Locked[Content, []byte] // a flood asks for the same few again and again
}

// BuiltIn returns the module's own template.
var BuiltIn = sync.OnceValue(func() *Template {
	t, err := Parse("page.html", builtInText)
	if err != nil {
		panic(err) // the file is embedded, and a test draws it
	}
	sum := sha256.Sum256([]byte(script))
	t.policy = "default-src 'none'; style-src 'unsafe-inline'; connect-src 'self'; script-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	return t
})

// Parse reads a template, and checks that it draws each kind of page with a button.
func Parse(name, text string) (*Template, error) {
	parsed, err := template.New(name).Parse(text)
	if err != nil {
		return nil, err
	}
	t := &Template{template: parsed, drawn: cache.NewLocked[Content, []byte](256, 1<<20)}
	all, _ := languages()
	for _, w := range all {
		for _, c := range []Content{{Rule: "Disallow: /a", Line: 1, Contact: "a"}, {Ban: true, Rule: "Disallow: /a"}, {Overload: true, Rule: "people_first"}} {
			c.Language = w.Lang
			page, err := t.draw(c)
			if err != nil {
				return nil, err
			}
			if !bytes.Contains(page, []byte(c.form(w))) {
				return nil, fmt.Errorf("%s: the page has no button, so nobody could get past it; put {{.Form}} in its body", name)
			}
		}
	}
	return t, nil
}

// Content is what one page says.
type Content struct {
	Language string // the request's Accept-Language
	Ban      bool   // the visitor's address is banned
	Overload bool   // the site is overloaded; with neither, a line is crawled
	Again    bool   // the request may have followed a click, so that another GET would not help
	Rule     string
	Line     int
	Contact  string
}

// fields are what a template can use. docs/scrapers.md describes them.
type fields struct {
	Lang, Dir, Title, Text, Cookie string
	Form                           template.HTML
	Ban, Overload                  bool
	Rule                           string
	Line                           int
	Contact, ContactLabel          string
}

// form returns the button. It has no action, so the click goes to the page's own URL and cannot
// lead anywhere else. A click is followed up by its Referer, so no policy may hide that.
func (c Content) form(w words) string {
	field, answer := passField, Redirect
	if c.Ban {
		field = liftField
	}
	if c.Again {
		answer = Itself
	}
	return `<meta name="referrer" content="same-origin"><form method="post" id="robots-form"><input type="hidden" name="` + field + `" value="` + string(answer) + `">` +
		`<button type="submit">` + html.EscapeString(w.Button) + `</button></form><script>` + script + `</script>`
}

func (t *Template) draw(c Content) ([]byte, error) {
	const maxRule = 100
	w := wordsFor(c.Language)
	f := fields{
		Lang: w.Lang, Dir: w.Dir, Title: w.Title, Text: w.Challenge, Cookie: w.Cookie, Form: template.HTML(c.form(w)),
		Ban: c.Ban, Overload: c.Overload, Rule: c.Rule, Line: c.Line, Contact: c.Contact, ContactLabel: w.Contact,
	}
	if c.Ban {
		f.Text, f.Cookie = w.Ban, ""
	} else if c.Overload {
		f.Text = w.Overload
	}
	if len(f.Rule) > maxRule {
		f.Rule = strings.ToValidUTF8(f.Rule[:maxRule], "") + "…"
	}
	var page bytes.Buffer
	err := t.template.Execute(&page, f)
	return page.Bytes(), err
}

// cached is draw for a page that may have been drawn before.
func (t *Template) cached(c Content) ([]byte, error) {
	if page, ok := t.drawn.Get(c); ok {
		return page, nil
	}
	page, err := t.draw(c)
	if err == nil {
		c.Language = strings.Clone(c.Language)
		t.drawn.Set(c, page, len(page)+len(c.Rule))
	}
	return page, err
}

// A Page is ready to be sent.
type Page struct {
	Body   []byte
	policy string
}

// Draw returns the page with some content. If an owner's template fails after all, the built-in one
// is used, since a person needs the button.
func (t *Template) Draw(c Content) Page {
	const maxLanguages = 200
	if len(c.Language) > maxLanguages {
		c.Language = c.Language[:max(strings.LastIndexByte(c.Language[:maxLanguages], ','), 0)]
	}
	body, err := t.cached(c)
	if err != nil {
		t = BuiltIn()
		body, _ = t.cached(c) // Parse has drawn it with every kind of content
	}
	return Page{body, t.policy}
}

// SetHeader gives a response the page's fields, and takes away those of the site that would keep the
// page from being shown or its button from working.
func (p Page) SetHeader(header http.Header) {
	for _, name := range []string{
		"Content-Security-Policy", "Content-Security-Policy-Report-Only", "Content-Disposition", "Clear-Site-Data", "Refresh", "Etag", "Last-Modified",
	} {
		delete(header, name)
	}
	if header["Content-Length"] != nil { // a handler that really compresses takes that away
		delete(header, "Content-Encoding")
	}
	header["Content-Type"] = []string{"text/html; charset=utf-8"}
	header["X-Robots-Tag"] = []string{"noindex"}
	if p.policy != "" {
		header["Content-Security-Policy"] = []string{p.policy}
	}
}

// languagesFile holds the page's words, English first. The translations are
// model-written.
//
//go:embed languages.json
var languagesFile []byte

type words struct {
	Lang, Dir                                                string
	Title, Challenge, Ban, Overload, Button, Cookie, Contact string
}

var languages = sync.OnceValues(func() ([]words, language.Matcher) {
	var all []words
	if err := json.Unmarshal(languagesFile, &all); err != nil {
		panic(err) // the file is embedded, and a test reads it
	}
	var tags []language.Tag
	for _, w := range all {
		tags = append(tags, language.MustParse(w.Lang))
	}
	return all, language.NewMatcher(tags)
})

// wordsFor returns the words in the language that suits an Accept-Language best.
func wordsFor(acceptLanguage string) words {
	all, matcher := languages()
	_, i := language.MatchStrings(matcher, acceptLanguage)
	return all[i]
}
