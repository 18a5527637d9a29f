package audit

import (
	"iter"
	"strings"
)

// A shape is a kind of URL that one Disallow line can close. It is its pattern in three
// parts, so that finding it allocates nothing. /w/index.php?title=Special:Log&action=view
// has these, among others:
//
//	/w/   /*?title=   /*title=Special:   /*&action=   /*&action=view
type shape struct{ prefix, word, suffix string }

func (s shape) pattern() string { return s.prefix + s.word + s.suffix }

func words(list string) map[string]bool {
	set := make(map[string]bool)
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}

// A log cannot always show which URLs are a site's content, and closing those would cost
// it its ranking. So some words are known.
var (
	// viewWords name other views of some content, or searches, as a directory or a parameter.
	viewWords = words(`action do diff oldid curid rev revision history log blame annotate commit commits compare patch raw rawdiff snapshot graph
		s q query search find sort order orderby filter facet labels print printable replytocom returnto redirect_to calendar export special`)
	// contentWords are parameters that say which content is wanted, or that other sites add to links.
	contentWords = words(`title p id page paged page_id post article name slug t f topic product product_id item cat category tag lang v ver version
		utm_source utm_medium utm_campaign utm_content utm_term fbclid gclid ref`)
)

const maxShapes = 16 // of one target

// shapesOf yields the shapes of a target.
func shapesOf(target string) iter.Seq[shape] {
	return func(yield func(shape) bool) {
		left := maxShapes
		add := func(prefix, word, suffix string) bool {
			left--
			return left >= 0 && (!isPlain(word) || yield(shape{prefix, word, suffix}))
		}
		path, query, _ := strings.Cut(target, "?")
		prefix := "/*?"
		for pair := range strings.SplitSeq(query, "&") {
			key, value, ok := strings.Cut(pair, "=")
			if ok && !add(prefix, key, "=") {
				return
			}
			if (key == "action" || key == "do") && !add(prefix, pair, "") {
				return
			}
			for _, colon := range [...]string{":", "%3A"} {
				if namespace, _, ok := strings.Cut(value, colon); ok && key == "title" && !add("/*title=", namespace, colon) {
					return
				}
			}
			prefix = "/*&"
		}
		prefix = "/"
		for rest, more := strings.TrimPrefix(path, "/"), true; more; prefix = "/*/" {
			var segment string
			segment, rest, more = strings.Cut(rest, "/")
			if namespace, _, ok := strings.Cut(segment, ":"); ok && !add(prefix, namespace, ":") || !ok && more && !add(prefix, segment, "/") {
				return
			}
		}
	}
}

// isPlain reports whether a word is safe to print as part of a pattern, and is no
// number or hash.
func isPlain(word string) bool {
	if word == "" || len(word) > 24 || word[0] >= '0' && word[0] <= '9' || word[len(word)-1] == '=' {
		return false
	}
	for i := range len(word) {
		if c := word[i]; c|0x20-'a' >= 26 && c-'0' >= 10 && c != '_' && c != '-' && c != '=' {
			return false
		}
	}
	return true
}

func (s shape) isParameter() bool { return s.prefix == "/*?" || s.prefix == "/*&" }

func (s shape) isView() bool {
	key, _, _ := strings.Cut(strings.ToLower(s.word), "=")
	return viewWords[key] || strings.HasPrefix(key, "filter_")
}

var searchEngines = words("google bing duckduckgo yandex baidu yahoo ecosia qwant startpage kagi naver seznam sogou coccoc mojeek brave")

// isFromSearch reports whether a Referer is a search engine's.
func isFromSearch(referer string) bool {
	_, host, _ := strings.Cut(referer, "://")
	host, _, _ = strings.Cut(host, "/")
	for label := range strings.SplitSeq(host, ".") {
		if searchEngines[label] {
			return true
		}
	}
	return false
}
