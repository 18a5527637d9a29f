package page

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func show(c Content) string { return string(BuiltIn().Draw(c).Body) }

func TestEveryLanguageIsWholeAndSmall(t *testing.T) {
	all, _ := languages()
	assert.Len(t, all, 16)
	for _, w := range all {
		assert.NotContains(t, []string{w.Dir, w.Title, w.Challenge, w.Ban, w.Overload, w.Button, w.Cookie, w.Contact}, "", w.Lang)
		for kind := range 3 {
			page := show(Content{Language: w.Lang, Ban: kind == 1, Overload: kind == 2, Rule: strings.Repeat("r", 5000), Line: 12345, Contact: "webmaster@example.com"})
			assert.Contains(t, page, w.Title)
			assert.Less(t, len(page), 3000, w.Lang)
			assert.NotRegexp(t, `(?i)src=|href=|url\(|http-equiv`, page)
		}
	}
}

func TestChoiceOfLanguage(t *testing.T) {
	for header, want := range map[string]string{
		"": "en", "*": "en", "\x00;;q=": "en", "uk": "en", "uk, fr;q=0.1": "fr", "en;q=0.5, pt-BR": "pt", "FA-ir": "fa",
		"zh-CN,zh;q=0.9": "zh-Hans", "zh-TW": "zh-Hant", "zh": "zh-Hans", "es;q=0, bn": "bn", "tlh, id": "id", strings.Repeat("ar,", 9999): "ar",
	} {
		assert.Contains(t, show(Content{Language: header}), `<html lang="`+want+`"`, "%.40s", header)
	}
}

func TestTextStaysText(t *testing.T) {
	page := show(Content{Ban: true, Rule: "<b>", Contact: "<b>"})
	assert.NotContains(t, page, "<b>")
}
