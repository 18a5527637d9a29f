package audit

import (
	"iter"
	"slices"
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/report"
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
	// viewWords name other views of some content, or searches, as a parameter or an action.
	viewWords = words(`diff oldid curid rev revision revisions history log shortlog blame annotate commit commits commitdiff blobdiff compare patch raw rawdiff
		snapshot graph s q query search find print printable replytocom returnto redirect_to calendar export add-to-cart`)
	// listWords sort or filter a list. Beside a parameter that names some content, they may be part of its only URL.
	listWords = words(`sort sortby sort_by order orderby filter facet labels limit per_page color colour size min_price max_price`)
	// viewDirectories name views wherever they stand in a path.
	viewDirectories = words(`blame annotate diff rawdiff commit commits commitdiff blobdiff shortlog revisions snapshot search calendar`)
	// forgeDirectories do so below a repository. At the top of a site they may hold articles.
	forgeDirectories = words(`history log compare patch raw graph`)
	// actionWords are parameters whose value says what to do. That may be to show the content, as in action=view.
	actionWords = words(`action act do a op`)
	// moreViews are views only as such a value.
	moreViews = words(`edit info login backlink media`)
	// contentWords are parameters that say which content is wanted.
	contentWords = words(`title p page pages paged start offset post posts article articles name slug t f topic topics thread threads forum product products
		item items sku isbn cat category categories tag tags pg pagenum hl locale lang language v ver version code key no nr num number route path file ref`)
	// trackingWords are parameters by which a link's author tells each click apart.
	trackingWords = words(`utm_source utm_medium utm_campaign utm_content utm_term fbclid gclid gbraid wbraid msclkid ttclid twclid yclid igshid mc_eid mc_cid srsltid`)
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
			if namespace, _, ok := strings.Cut(segment, ":"); ok && !add(prefix, namespace, ":", "") || !ok && more && !add(prefix, segment, "/", lastSegment(path)) {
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
	switch _, value, _ := strings.Cut(word, "="); {
	case s.isAction():
		return viewWords[value] && len(value) > 2 || moreViews[value]
	case s.isParameter():
		return viewWords[word] || s.isListOption()
	case word == "special":
		return s.suffix != "/" // it is MediaWiki's namespace
	}
	return s.suffix == "/" && (viewDirectories[word] || forgeDirectories[word])
}

func (s shape) isListOption() bool {
	word := strings.ToLower(s.word)
	return s.isParameter() && (listWords[word] || strings.HasPrefix(word, "filter_"))
}

func (s shape) mayHoldArticles() bool {
	return s.prefix == "/" && forgeDirectories[strings.ToLower(s.word)]
}

func lastSegment(path string) string {
	path = strings.TrimSuffix(path, "/")
	return path[strings.LastIndexByte(path, '/')+1:]
}

// withoutTracking returns a target without the parameters that tell clicks apart.
func withoutTracking(target string) string {
	isTracking := func(pair string) bool {
		key, _, _ := strings.Cut(pair, "=")
		return trackingWords[key]
	}
	path, query, _ := strings.Cut(target, "?")
	for pair := range strings.SplitSeq(query, "&") {
		if isTracking(pair) {
			return strings.TrimSuffix(path+"?"+strings.Join(slices.DeleteFunc(strings.Split(query, "&"), isTracking), "&"), "?")
		}
	}
	return target
}

// namesContent reports whether a shape's word is known to pick the content, as product_id does.
func (s shape) namesContent() bool {
	word := strings.ToLower(s.word)
	return s.isParameter() && !s.isView() && (contentWords[word] || strings.HasSuffix(word, "id") || strings.HasPrefix(word, "id_"))
}

// isScript reports whether a target's path is one that may serve a whole site, so that its query names the content.
func isScript(target string) bool {
	path, _, _ := strings.Cut(target, "?")
	last := path[strings.LastIndexByte(path, '/')+1:]
	return path == "/" || strings.Contains(last, ".")
}

// isRoute reports whether a search's parameter holds a path, a number or a slug, as in index.php?q=node/7.
func isRoute(s shape, value, target string) bool {
	path, _, _ := strings.Cut(target, "?")
	if !s.isParameter() || s.word != "q" && s.word != "s" || strings.Contains(path, "search") {
		return false
	}
	isWordPress := s.word == "s" && (path == "/" || path == "/index.php")
	isName := value != "" && strings.Trim(value, "0123456789") == "" || strings.Contains(value, "-")
	return strings.Contains(value, "/") || strings.Contains(value, "%2F") || isName && isScript(path) && !isWordPress
}

// exampleOf returns a target as a report may show it. The values in its query may be visitors' tokens, so
// only those stay that name a view.
func exampleOf(target string) string {
	text, query, _ := strings.Cut(target, "?")
	text, _, _ = strings.Cut(text, ";") // as in ;jsessionid=
	text = report.MaskTokens(text)
	for prefix, pair := range parameters(query) {
		key, value, ok := strings.Cut(pair, "=")
		namespace, _, _ := strings.Cut(strings.Replace(value, "%3A", ":", 1), ":")
		separator := prefix[len(prefix)-1:]
		switch {
		case actionWords[key] && (shape{word: pair}).isView():
			text += separator + pair
		case key == "title" && namespace != value && strings.EqualFold(namespace, "special"):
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
