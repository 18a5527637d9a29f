package audit

import (
	"iter"
	"strings"
)

// A shape is a kind of URL that one Disallow line can close. It is its pattern in three
// parts, so that finding it allocates nothing. /w/index.php?title=Special:Log&action=history
// has these, among others:
//
//	/w/   /*?title=   /*title=Special:   /*&action=history
type shape struct{ prefix, word, suffix string }

// anyPage is the shape that every target has.
var anyPage = shape{prefix: "/"}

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
	// viewWords name other views of some content, or searches, as a directory, a parameter or an action.
	viewWords = words(`diff oldid curid rev revision revisions history log shortlog blame annotate commit commits commitdiff blobdiff compare patch raw rawdiff
		snapshot graph s q query search find sort sortby sort_by order orderby filter facet labels print printable replytocom returnto redirect_to
		calendar export special limit per_page color colour size min_price max_price add-to-cart`)
	// actionWords are parameters whose value says what to do. That may be to show the content, as in action=view.
	actionWords = words(`action act do a op`)
	// moreViews are views only as such a value.
	moreViews = words(`edit info login backlink media`)
	// contentWords say which content is wanted, or are parameters that other sites add to links.
	contentWords = words(`title p page pages paged start offset post posts article articles name slug t f topic topics thread threads forum product products
		item items sku isbn cat category categories tag tags lang language v ver version code key no nr num number route path file wiki blog news docs shop
		utm_source utm_medium utm_campaign utm_content utm_term fbclid gclid ref`)
)

const maxShapes = 16 // of one target

// parameters yields the pairs of a query, each with the start of a pattern for it. Some applications,
// such as gitweb, join them with semicolons.
func parameters(query string) iter.Seq2[string, string] {
	return func(yield func(prefix, pair string) bool) {
		for prefix := "/*?"; query != ""; {
			end := strings.IndexAny(query, "&;")
			if end < 0 {
				end = len(query)
			}
			if !yield(prefix, query[:end]) || end == len(query) {
				return
			}
			if prefix = "/*&"; query[end] == ';' {
				prefix = "/*;"
			}
			query = query[end+1:]
		}
	}
}

// shapesOf yields the shapes of a target, each with the text that varies in it.
func shapesOf(target string) iter.Seq2[shape, string] {
	return func(yield func(shape, string) bool) {
		path, query, _ := strings.Cut(target, "?")
		if !yield(anyPage, path) {
			return
		}
		left := maxShapes
		add := func(prefix, word, suffix, value string) bool {
			left--
			return left >= 0 && (!isPlain(word) || yield(shape{prefix, word, suffix}, value))
		}
		for prefix, pair := range parameters(query) {
			key, value, ok := strings.Cut(pair, "=")
			if actionWords[key] && !add(prefix, pair, "", "") || ok && !actionWords[key] && !add(prefix, key, "=", value) {
				return
			}
			for _, colon := range [...]string{":", "%3A"} {
				if namespace, _, ok := strings.Cut(value, colon); ok && key == "title" && !add("/*title=", namespace, colon, "") {
					return
				}
			}
		}
		prefix := "/"
		for rest, more := strings.TrimPrefix(path, "/"), true; more; prefix = "/*/" {
			var segment string
			segment, rest, more = strings.Cut(rest, "/")
			if namespace, _, ok := strings.Cut(segment, ":"); ok && !add(prefix, namespace, ":", "") || !ok && more && !add(prefix, segment, "/", "") {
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

func (s shape) isParameter() bool { return s.suffix == "=" }
func (s shape) isAction() bool    { return s.suffix == "" && s.word != "" }

func (s shape) isView() bool {
	word := strings.ToLower(s.word)
	if _, value, _ := strings.Cut(word, "="); s.isAction() {
		return viewWords[value] && len(value) > 2 || moreViews[value]
	}
	return viewWords[word] || strings.HasPrefix(word, "filter_")
}

// namesContent reports whether a shape's word is known to pick the content, as product_id does.
func (s shape) namesContent() bool {
	word := strings.ToLower(s.word)
	return contentWords[word] || s.isParameter() && (strings.HasSuffix(word, "id") || strings.HasPrefix(word, "id_")) && !s.isView()
}

// isScript reports whether a target's path is one that may serve a whole site, so that its query names the content.
func isScript(target string) bool {
	path, _, _ := strings.Cut(target, "?")
	last := path[strings.LastIndexByte(path, '/')+1:]
	return path == "/" || strings.Contains(last, ".")
}

// isRoute reports whether a search's parameter holds a path, as in index.php?q=node/7.
func isRoute(s shape, value string) bool {
	return (s.word == "q" || s.word == "s") && s.isParameter() && (strings.Contains(value, "/") || strings.Contains(value, "%2F"))
}

// exampleOf returns a target as a report may show it. The values in its query may be visitors' tokens, so
// only those stay that name a view.
func exampleOf(target string) string {
	text, query, _ := strings.Cut(target, "?")
	text = strings.SplitN(text, ";", 2)[0] // as in ;jsessionid=
	for prefix, pair := range parameters(query) {
		key, value, ok := strings.Cut(pair, "=")
		namespace, _, _ := strings.Cut(strings.Replace(value, "%3A", ":", 1), ":")
		separator := prefix[len(prefix)-1:]
		switch {
		case actionWords[key] && (shape{word: pair}).isView():
			text += separator + pair
		case key == "title" && namespace != value && viewWords[strings.ToLower(namespace)]:
			text += separator + strings.TrimSuffix(pair, strings.TrimPrefix(strings.TrimPrefix(value[len(namespace):], ":"), "%3A")) + "…"
		case ok && isPlain(key) && (separator != ";" || len(key) <= 2 || viewWords[key]): // or it may be the rest of a value
			text += separator + key + "=…"
		default:
			text += separator + "…"
		}
	}
	return text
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
