package integration

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/gocolly/colly/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// linked is a site of one page that links to others, and to the trap.
const linked = "header Content-Type text/html\nrespond / `<a href=/a>a</a> <a href=/private/1>1</a> <a href=/b>b</a> " +
	"<a href=/private/2>2</a> <a href=/trap/ hidden rel=nofollow></a> <a href=/c>c</a>`\n"

// crawl follows every link of a site with colly, and counts the statuses. If
// polite, it obeys robots.txt and waits for delay between requests.
func crawl(s *server, userAgent, address string, polite bool, delay time.Duration) map[int]int {
	c := colly.NewCollector(colly.UserAgent(userAgent), colly.ParseHTTPErrorResponse())
	c.IgnoreRobotsTxt = !polite
	c.WithTransport(s.client.Transport)
	c.Headers = &http.Header{"Host": {"a.test"}, "X-Forwarded-For": {address}}
	require.NoError(s.t, c.Limit(&colly.LimitRule{DomainGlob: "*", Delay: delay}))
	statuses := make(map[int]int)
	c.OnResponse(func(r *colly.Response) { statuses[r.StatusCode]++ })
	c.OnHTML("a[href]", func(e *colly.HTMLElement) { _ = e.Request.Visit(e.Attr("href")) }) // it fails for what is disallowed
	require.NoError(s.t, c.Visit("http://"+s.address+"/"))
	return statuses
}

func TestRealCrawler(t *testing.T) {
	const userAgent = "ExampleBot/1.0 (+https://example.org/bot)"
	for _, tt := range []struct {
		polite bool
		delay  time.Duration
		want   map[int]int
	}{
		{true, 200 * time.Millisecond, map[int]int{200: 5}},
		{false, time.Hour, map[int]int{200: 1, 403: 2, 429: 4}},
	} {
		t.Run(fmt.Sprint("polite=", tt.polite), func(t *testing.T) {
			b := startBackend(t, answer(200, fmt.Sprint(private, "Crawl-delay: ", tt.delay.Seconds())))
			s := start(t, behindProxy+unverified, "robots\n"+linked+b.proxy())
			var wait time.Duration
			if tt.polite {
				wait = tt.delay
			}
			assert.Equal(t, tt.want, crawl(s, userAgent, unlisted, tt.polite, wait))
			assert.Empty(t, b.saw("/private/"))
		})
	}
}
