package integration

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv/apps"
)

// costlyWikiPage returns the nth of the endless pages that a scraper finds in a wiki.
func costlyWikiPage(n int) string {
	return fmt.Sprintf([]string{
		"/w/index.php?title=Article_%d&action=history&offset=%d",
		"/w/index.php?title=Article_%d&diff=prev&oldid=9&n=%d",
		"/w/index.php?title=Special:RecentChangesLinked&target=Article_%d&from=%d",
		"/wiki/Special:WhatLinksHere/Article_%d?limit=%d",
		"/w/index.php?search=article+%d+%d",
	}[n%5], 1+n/5%5, n)
}

// whileFlooding runs f while scrapers in disguise ask for 200 costly pages a second,
// each from a new address, with up to 32 at a time.
func (s *server) whileFlooding(f func()) {
	done, slots := make(chan struct{}), make(chan struct{}, 32)
	var wg sync.WaitGroup
	wg.Go(func() {
		for n, tick := 0, time.Tick(5*time.Millisecond); !isClosed(done); n++ {
			<-tick
			slots <- struct{}{}
			wg.Go(func() {
				_, _ = s.try(chrome, costlyWikiPage(n), s.host(), wantsPage, from(fmt.Sprintf("2001:db8:%x::1", n)))
				<-slots
			})
		}
	})
	time.Sleep(5 * time.Second)
	f()
	close(done)
	wg.Wait()
}

// BenchmarkWikiFlood reports how long a reader of real MediaWiki waits for an article
// during a flood, in multiples of the wait on the quiet wiki.
func BenchmarkWikiFlood(b *testing.B) {
	s := newServer(b)
	wiki := apps.MediaWiki(b, s.url(), "/w", true, "en")
	medianWait := func() float64 {
		var waits []float64
		for i := range 41 {
			start := time.Now()
			require.Equal(b, 200, s.get(chrome, fmt.Sprint("/wiki/Article_", 1+i%5), s.host(), wantsPage, from(listed)).status)
			waits = append(waits, time.Since(start).Seconds()*1000)
			time.Sleep(50 * time.Millisecond)
		}
		slices.Sort(waits)
		return waits[len(waits)/2]
	}
	b.ReportMetric(0, "ns/op")
	protected := phpRecipe(b, "MediaWiki", "/srv/mediawiki", wiki)
	for name, site := range map[string]string{"protected": protected, "bare": recipesDirective.ReplaceAllString(protected, "")} {
		s.load(behindProxy+unverified, site)
		medianWait() // fills the wiki's caches
		quiet := medianWait()
		s.whileFlooding(func() { b.ReportMetric(medianWait()/quiet, name+":flooded/quiet") })
		b.ReportMetric(quiet, name+":quiet-ms")
	}
}

func TestSuggestionsForARealWiki(t *testing.T) {
	parallel(t)
	s := newServer(t)
	wiki := apps.MediaWiki(t, s.url(), "/w", true, "en")
	site := func(directive string) string {
		return recipesDirective.ReplaceAllLiteralString(phpRecipe(t, "MediaWiki", "/srv/mediawiki", wiki), directive)
	}
	s.load(unverified, site(accessLog))
	crawled := s.crawlAll(chrome, 600, wantsPage)
	eventually(t, func() bool { return len(s.logged("access.log", "")) == len(crawled) })
	shortURLs := strings.Join(s.logged("access.log", ""), "")
	s.write("empty.txt", "")

	// A wiki without short URLs has the same links, but for how an article's begins.
	for _, articles := range []string{"/wiki/", "/w/index.php?title="} {
		log := strings.ReplaceAll(shortURLs, `"uri":"/wiki/`, `"uri":"`+articles)
		s.write("access.log", log)
		report := s.audit("--robots", "empty.txt")
		t.Log(report.Advice()[0].Paste())

		s.load(unverified, site("robots {\n"+report.Advice()[0].Paste()+"}"))
		closed := 0.0
		for line := range strings.Lines(log) {
			entry := decode[struct {
				Duration float64
				Request  struct{ URI string }
			}](t, line)
			if s.check(fmt.Sprintf(`{"agent":"GPTBot","url":%q}`, s.url()+entry.Request.URI)).Status == 403 {
				closed += entry.Duration
				assert.NotRegexp(t, `load\.php|^`+regexp.QuoteMeta(articles)+`(Article_\d|Main_Page)$`, entry.Request.URI)
			}
		}
		t.Logf("they close %.0f%% of the time", 100*closed/report.Seconds)
		assert.Greater(t, closed/report.Seconds, 0.8, articles)
	}
}
