package bots

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	chrome  = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"
	android = "Mozilla/5.0 (Linux; Android 9; %) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/90.0.4430.91 Mobile Safari/537.36"
)

func phone(model string) string { return strings.Replace(android, "%", model, 1) }

func describe(c Client) string {
	var parts []string
	if c.Bot != nil {
		parts = append(parts, c.Bot.Name)
	}
	for _, name := range c.Names {
		if name != "" && name == c.Declared {
			parts = append(parts, "declared "+name)
		} else if name != "" {
			parts = append(parts, "named "+name)
		}
	}
	if c.Purpose != "" {
		parts = append(parts, string(c.Purpose))
	}
	if c.Suffix != "" {
		parts = append(parts, "ends in "+c.Suffix)
	}
	if c.Browser {
		parts = append(parts, "browser")
	}
	return strings.Join(parts, ", ")
}

var identifyTests = []struct{ userAgent, want string }{
	// People.
	{"", ""},
	{chrome, "browser"},
	{phone("CUBOT_P20"), "browser"},
	{phone("M bot 60 Build/NRD90M; wv"), "browser"},
	{phone("Yeti Build/P"), "browser"},
	{phone("Googlebot"), "browser"},
	{phone("Spider X (2024)"), "browser"},
	{phone("K") + " [Pinterest/Android]", "browser"},
	{phone("K") + " iRobot/7.1", "browser"},
	{phone("K") + " Instagram 200 Android (29/10; 320dpi; CUBOT; KingKong)", "browser"},
	{chrome + " Cursor/1.2 Electron/30", "browser"},
	{chrome + " QuillBot/3 Electron/30", "browser"},
	{chrome + " Chatbot/3 Electron/30", "browser"},
	{"Mozilla/4.0 (compatible; MSIE 8.0; Windows NT 6.1; Talbot; Link; .NET4.0C)", "browser"},
	{"Mozilla/5.0 (compatible; Konqueror/4.5; Linux) KHTML/4.5.5 (like Gecko)", "browser"},
	{"Opera/9.80 (J2ME/MIDP; Opera Mini/9.80)", "browser"},
	{"Lynx/2.8.9rel.1 libwww-FM/2.14", ""},
	{"Tweetbot/533 CFNetwork/1335.0.3 Darwin/21.6.0", ""},
	{"WhatsApp/2.11.112 Android/4.2.1 Device/asus", ""},
	{"Acme/1.0 (Android 14) okhttp/4.9", ""},
	{chrome + " facebookexternalhit/1.1 Facebot Twitterbot/1.0", ""},

	// The catalogue.
	{"Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)", "Googlebot"},
	{phone("Nexus 5X Build/MMB29P") + " (compatible; Googlebot/2.1; +http://www.google.com/bot.html)", "Googlebot"},
	{"Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.2; +https://openai.com/gptbot)", "GPTBot"},
	{"Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko); compatible; ChatGPT-User/1.0; +https://openai.com/bot", "ChatGPT-User"},
	{"Mozilla/5.0 (compatible) AI2Bot (+https://www.allenai.org/crawler)", "AI2Bot"},
	{"gptbot", "GPTBot"},
	{"Googlebot-Image/1.0", "Googlebot-Image"},
	{"Sogou web spider/4.0(+http://www.sogou.com/docs/help/webmasters.htm#07)", "Sogou web spider"},
	{"Baiduspider+(+http://www.baidu.com/search/spider.htm)", "Baiduspider"},
	{"Acme/Nutch-1.19", "Nutch, named Acme"},
	{chrome + " (Applebot/0.1; +http://www.apple.com/go/applebot)", "Applebot"},
	{"Mozilla/5.0 (Windows NT 6.1; Trident/7.0; rv:11.0) like Gecko BingPreview/1.0b", "BingPreview"},
	{"TelegramBot (like TwitterBot)", "TelegramBot"},
	{"FreshRSS/1.11.2 (Linux; https://freshrss.org) like Googlebot", "FreshRSS"},
	{"python-requests/2.2.1 CPython/2.7.6 Linux/3.13", "python-requests"},
	{"curl/8.0 GPTBot/1.0", "GPTBot"},

	// Names that do not count.
	{"Acme/1.0 (like Googlebot, GPTBot)", "named Acme"},
	{"Acme/1.0 (+https://example.org/Googlebot; googlebot@example.org)", "declared Acme"},
	{"Acme/1.0 (www.example.org/bot)", "declared Acme"},
	{"NotGooglebotish/1.0", "named NotGooglebotish"},
	{"Abbott/1.0", "named Abbott"},
	{"Google-Extended/1.0", ""},
	{"__usage_search", ""},
	{strings.Repeat(" ", 1024-len("GPTBot")) + "GPTBot", "GPTBot"},
	{strings.Repeat(" ", 1024) + "GPTBot", ""},

	// Other spellings of the catalogue's names.
	{"SemrushBot-New/1.0", "SemrushBot, named SemrushBot-New"},
	{"amazon-Quick-on-behalf-of-0c1d2e3f-0000-4000-8000-000000000000", "amazon-Quick-on-behalf-of"},
	{"Barkrowler/0.9 (Linux x86_64)", "Barkrowler"},
	{"Claude-User (claude-code/2.1.0; +https://support.anthropic.com/)", "Claude-Code"},
	{"Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Thunderbird/128.0", ""},
	{chrome + " Whale/4.30", "browser"},
	{chrome + " AcmeAudit/2", "ends in AcmeAudit, browser"},

	// Bots that do not crawl.
	{"AcmeBot/1.0 (uptime checks; +https://example.org)", "named AcmeBot, monitor"},
	{"LinkPreviewBot/2", "named LinkPreviewBot, preview"},
	{"AcmeRSSBot/2", "named AcmeRSSBot, feed"},
	{"AcmeBot/1 (ActivityPub; +https://example.org)", "named AcmeBot, preview"},
	{"AcmeBot/1 (+https://feeds.example.org; feedback@example.org)", "declared AcmeBot"},
	{"Mozilla/5.0 (compatible; AhrefsBot; Uptime)", "named AhrefsBot, monitor"},

	// Outside the catalogue.
	{"Acme/1.0 (crawler@example.org)", "declared Acme"},
	{"Acme/1.0 (+https://botsin.example/about)", "named Acme"},
	{"Mozilla/5.0 (compatible; Acme/1.0; +ask_us_to_stop)", "declared Acme, named ask_us_to_stop"},
	{"AcmeIndexer/1.0 (+https://example.org)", "declared AcmeIndexer"},
	{"Gatherer9/3.1", "named Gatherer9"},
	{"Big Gatherer v2.1 (+https://example.org)", "named Big Gatherer"},
	{"Mozilla/5.0 (compatible; Gatherer/1.0; +https://example.org)", "named Gatherer"},
	{"Gatherer/1.0 python-requests/2.31", "python-requests, named Gatherer"},
	{"python-requests/2.31 AcmeBot/1.0", "declared AcmeBot"},
	{"Acme News Crawler/1.0", "declared Acme News Crawler"},
	{"Acme/1.0 (web spider)", "declared web spider, named Acme"},
	{chrome + " AcmeScraper/1.0", "declared AcmeScraper"},
	{phone("K") + " (compatible; AcmeBot/1.0)", "declared AcmeBot"},
}

func TestIdentify(t *testing.T) {
	for _, tt := range identifyTests {
		for range 2 { // the second answer comes from the memo
			assert.Equal(t, tt.want, describe(Default().Identify(tt.userAgent)), tt.userAgent)
		}
	}
}

func TestProgramAfterMozilla(t *testing.T) {
	const firefox = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
	for userAgent, want := range map[string]string{
		"Mozilla/5.0 (Linux) mirall/3.17.0 (Nextcloud, arch-6.16.1 ClientArchitecture: x86_64)": "mirall",
		"Mozilla/5.0 (iOS) Nextcloud-iOS/6.1.0":                                                 "Nextcloud-iOS",
		"Mozilla/5.0 (Windows; compatible; Acme/2)":                                             "Acme",
		firefox + " Sphinx/8.2.3":                                                               "Sphinx",
		firefox + " Waterfox/6.5":                                                               "",
		chrome + " Edg/140.0":                                                                   "",
		phone("K") + " Acme/1":                                                                  "",
		"Mozilla/5.0 (Windows NT 10.0; Win64; x64)":                                             "",
	} {
		assert.Equal(t, want, Default().Identify(userAgent).Program, userAgent)
	}
}

func TestIdentifyDoesNotAllocate(t *testing.T) {
	c := Default()
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		for _, tt := range identifyTests {
			c.Identify(tt.userAgent)
		}
	}))
}

func FuzzIdentify(f *testing.F) {
	for _, tt := range identifyTests {
		f.Add(tt.userAgent)
	}
	f.Fuzz(func(t *testing.T, userAgent string) {
		c := Default().Identify(userAgent)
		assert.Equal(t, c, Default().Identify(userAgent))
		assert.False(t, c.Browser && !c.IsPerson())
		for _, name := range c.Names {
			assert.Contains(t, userAgent, name)
		}
	})
}
