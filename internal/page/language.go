package page

import (
	_ "embed"
	"encoding/json"
	"sync"

	"golang.org/x/text/language"
)

// languagesFile holds the page's words, English first. The translations are
// model-written.
//
//go:embed languages.json
var languagesFile []byte

type words struct {
	Lang, Dir                                      string
	Title, Challenge, Ban, Button, Cookie, Contact string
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
