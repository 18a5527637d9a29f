package verify

import (
	"slices"
	"strings"

	"github.com/caddyrobots/caddy-robots/bots"
)

// An operator is how some bots' maker says that they can be verified.
type operator struct {
	bots    string // catalogue names, separated by spaces; a final star is a wildcard
	lists   []string
	domains []string
}

const googleLists = "https://developers.google.com/static/crawling/ipranges/"

// operators holds the built-in methods; the first that names a bot applies.
// Domains that a cloud's customers get, such as googleusercontent.com, prove
// nothing and are left out, and so are methods that no operator documents.
var operators = []operator{
	{
		"Googlebot* GoogleOther* Google-InspectionTool Google-CloudVertexBot",
		[]string{googleLists + "common-crawlers.json"}, []string{"googlebot.com"},
	},
	{ // It has moved from the one list to the other.
		"Storebot-Google",
		[]string{googleLists + "special-crawlers.json", googleLists + "common-crawlers.json"}, []string{"google.com", "googlebot.com"},
	},
	{
		"AdsBot-Google* Mediapartners-Google APIs-Google Google-Safety",
		[]string{googleLists + "special-crawlers.json"}, []string{"google.com", "googlebot.com"},
	},
	{
		"Feedfetcher-Google Google-Read-Aloud Google-Site-Verification GoogleProducer Google-CWS Google-Pinpoint GoogleMessages Google-NotebookLM",
		[]string{googleLists + "user-triggered-fetchers.json", googleLists + "user-triggered-fetchers-google.json"}, []string{"google.com"},
	},
	{"Google-Agent", []string{googleLists + "user-triggered-agents.json"}, nil},
	{"Bingbot msnbot* adidxbot", []string{"https://www.bing.com/toolbox/bingbot.json"}, []string{"search.msn.com"}},
	{"Yandex* YaDirectFetcher", nil, []string{"yandex.ru", "yandex.net", "yandex.com"}},
	{"Baiduspider*", nil, []string{"baidu.com", "baidu.jp"}},
	{"DuckDuckBot", []string{"https://duckduckgo.com/duckduckbot.json"}, nil},
	{"DuckAssistBot", []string{"https://duckduckgo.com/duckassistbot.json"}, nil},
	{"Applebot", []string{"https://search.developer.apple.com/applebot.json"}, []string{"applebot.apple.com"}},
	{"GPTBot", []string{"https://openai.com/gptbot.json"}, nil},
	{"OAI-SearchBot", []string{"https://openai.com/searchbot.json"}, nil},
	{"ChatGPT-User", []string{"https://openai.com/chatgpt-user.json"}, nil},
	{"OAI-AdsBot", []string{"https://openai.com/adsbot.json"}, nil},
	{"ClaudeBot Claude-SearchBot Claude-User", []string{"https://claude.com/crawling/bots.json"}, nil},
	{"PerplexityBot", []string{"https://www.perplexity.ai/perplexitybot.json"}, nil},
	{"Perplexity-User", []string{"https://www.perplexity.ai/perplexity-user.json"}, nil},
	{"CCBot", []string{"https://index.commoncrawl.org/ccbot.json"}, []string{"crawl.commoncrawl.org"}},
	{"AhrefsBot AhrefsSiteAudit", []string{"https://api.ahrefs.com/v3/public/crawler-ip-ranges"}, []string{"ahrefs.com", "ahrefs.net"}},
	{"PetalBot AspiegelBot", nil, []string{"petalsearch.com", "aspiegel.com"}},
	{"SeznamBot", []string{"https://search.seznam.cz/ipranges/seznambot.json"}, []string{"seznam.cz"}},
	{"Yeti", []string{"https://searchadvisor.naver.com/doc/naverbot.json"}, []string{"naver.com"}},
	{"Twitterbot", nil, []string{"twttr.com"}},
}

func (o operator) runs(b *bots.Bot) bool {
	for name := range strings.FieldsSeq(o.bots) {
		if prefix, wild := strings.CutSuffix(name, "*"); b.Name == name || wild && strings.HasPrefix(b.Name, prefix) {
			return true
		}
	}
	return false
}

func inCrawlerDomain(name string) bool {
	return slices.ContainsFunc(operators, func(o operator) bool {
		return slices.ContainsFunc(o.domains, func(domain string) bool { return inDomain(name, domain) })
	})
}
