package preset

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// An application that translates its URLs has a table beside its preset. The first row has the English
// words, and each other a language's code and its words. An empty cell stands for the English word.
// Lines that start with # are comments.
func table(app string) (rows [][]string) {
	data, _ := files.ReadFile(app + ".tsv") // most have none
	for text := range strings.Lines(string(data)) {
		if !strings.HasPrefix(text, "#") {
			rows = append(rows, strings.Split(strings.TrimSuffix(text, "\n"), "\t"))
		}
	}
	return rows
}

// Languages returns the codes of the languages that an application's URLs can be in.
func Languages(app string) (codes []string) {
	for _, row := range table(app) {
		codes = append(codes, row[0])
	}
	slices.Sort(codes)
	return codes
}

// translationsOf returns what fills in the words in braces, for English and for some languages.
func translationsOf(app string, languages []string) (translations []*strings.Replacer, err error) {
	rows := table(app)
	if rows == nil && len(languages) > 0 {
		return nil, fmt.Errorf("%s needs no language, since its preset is the same in all of them", app)
	} else if rows == nil {
		return []*strings.Replacer{strings.NewReplacer()}, nil
	}
	for _, language := range append([]string{"en"}, languages...) {
		code := strings.ToLower(strings.ReplaceAll(language, "_", "-"))
		at := slices.IndexFunc(rows, func(row []string) bool { return row[0] == code })
		if at < 0 {
			return nil, fmt.Errorf("unknown language %q; the codes of %s are %s", language, app, strings.Join(Languages(app), " "))
		}
		var pairs []string
		row := append(rows[at], make([]string, len(rows[0]))...)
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
