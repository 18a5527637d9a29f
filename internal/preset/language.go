package preset

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// tables holds a table for each application that translates its URLs. The first row has the English
// words, and each other a language's code and its words. An empty cell stands for the English word.
// In the files, lines that start with # are comments.
var tables = sync.OnceValue(func() map[string][][]string {
	tables := make(map[string][][]string)
	for _, app := range Names() {
		data, _ := files.ReadFile(app + ".tsv") // most have none
		for text := range strings.Lines(string(data)) {
			if !strings.HasPrefix(text, "#") {
				tables[app] = append(tables[app], strings.Split(strings.TrimSuffix(text, "\n"), "\t"))
			}
		}
	}
	return tables
})

// codesIn returns the sorted codes of a table's languages.
func codesIn(rows [][]string) (codes []string) {
	for _, row := range rows {
		codes = append(codes, row[0])
	}
	slices.Sort(codes)
	return codes
}

// translationsOf returns what fills in the words in braces, for English and for some languages.
func translationsOf(app string, languages []string) (translations []*strings.Replacer, err error) {
	rows := tables()[app]
	if rows == nil && len(languages) > 0 {
		return nil, fmt.Errorf("%s needs no language, since its preset is the same in all of them", app)
	} else if rows == nil {
		return []*strings.Replacer{strings.NewReplacer()}, nil
	}
	for _, language := range append([]string{"en"}, languages...) {
		code := strings.ToLower(strings.ReplaceAll(language, "_", "-"))
		at := slices.IndexFunc(rows, func(row []string) bool { return row[0] == code })
		if at < 0 {
			return nil, fmt.Errorf("unknown language %q; the codes of %s are %s", language, app, strings.Join(codesIn(rows), " "))
		}
		var pairs []string
		row := slices.Concat(rows[at], make([]string, len(rows[0])))
		for i, english := range rows[0][1:] {
			pairs = append(pairs, "{"+english+"}", brackets.Replace(url.QueryEscape(cmp.Or(row[i+1], english))))
		}
		translations = append(translations, strings.NewReplacer(pairs...))
	}
	return translations, nil
}

// brackets undoes two escapes that links do not have.
var brackets = strings.NewReplacer("%28", "(", "%29", ")")

// translate returns some patterns in each translation, without repeats.
func translate(patterns []string, translations []*strings.Replacer) (all []string) {
	for _, words := range translations {
		for _, pattern := range patterns {
			if pattern = words.Replace(pattern); !slices.Contains(all, pattern) {
				all = append(all, pattern)
			}
		}
	}
	return all
}
