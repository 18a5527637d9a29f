package integration

import (
	"fmt"
	"html"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv/apps"
)

func phpRecipe(tb testing.TB, heading, root string, app apps.App, oldNew ...string) string {
	return recipe(tb, heading, append(oldNew, root, app.Root, "unix//run/php/php-fpm.sock", app.Address)...)
}

func (s *server) url() string  { return "http://" + s.address }
func (s *server) host() string { return "Host: " + s.address }

var (
	linkPattern = regexp.MustCompile(`<(a|link|script|img)\b[^>]*?\b(?:href|src)=["']([^"']+)["'][^>]*>`)
	fieldValue  = `(?:name="%[1]s"[^>]*?value="([^"]*)"|value="([^"]*)"[^>]*?name="%[1]s")`
)

// A visit is what a crawler that follows every link has done.
type visit struct {
	statuses map[string]int // by target
	parts    []string       // the styles, scripts and images of the pages that it got
}

// crawlAll follows every link from the home page, and from some other targets, up
// to a limit.
func (s *server) crawlAll(userAgent string, headers []string, limit int, queue ...string) visit {
	v := visit{statuses: make(map[string]int)}
	for queue = append(queue, "/"); len(queue) > 0 && len(v.statuses) < limit; queue = queue[1:] {
		target := queue[0]
		if v.statuses[target] != 0 {
			continue
		}
		resp := s.get(userAgent, target, append(headers, s.host())...)
		v.statuses[target] = resp.status
		base, _ := url.Parse(s.url() + target)
		for _, link := range append(linkPattern.FindAllStringSubmatch(resp.body, -1), []string{"", "", resp.header.Get("Location")}) {
			if u, err := base.Parse(html.UnescapeString(link[2])); err == nil && u.Host == s.address {
				queue = append(queue, u.RequestURI())
				if link[1] == "script" || link[1] == "img" || strings.Contains(link[0], "stylesheet") {
					v.parts = append(v.parts, u.RequestURI())
				}
			}
		}
	}
	return v
}

// requireProtected crawls an application as an SEO bot and as Googlebot. Neither may
// reach a costly page, by a link or by one of its other spellings.
func (s *server) requireProtected(costly string, spellings, content []string) {
	for _, target := range slices.Concat(spellings, content) {
		start := time.Now()
		assert.Contains(s.t, []int{200, 202, 301, 302, 303}, s.get("curl/8", target, s.host()).status, "the application answers %s", target)
		s.t.Logf("%4d ms for %s", time.Since(start).Milliseconds(), target)
	}
	for userAgent, address := range map[string]string{"AhrefsBot/7.0": unlisted, googlebot: listed} {
		v := s.crawlAll(userAgent, []string{from(address)}, 1500, spellings...)
		require.Less(s.t, len(v.statuses), 1500, "the crawl has no end")
		refused := 0
		for target, status := range v.statuses {
			if status == http.StatusForbidden {
				refused++
			} else {
				assert.False(s.t, regexp.MustCompile(costly).MatchString(target) || slices.Contains(spellings, target), "%s got %s", userAgent, target)
			}
		}
		assert.Greater(s.t, refused, len(spellings))
		require.NotEmpty(s.t, v.parts)
		for _, target := range append(v.parts, content...) {
			assert.Contains(s.t, []int{200, 301, 302, 303}, v.statuses[target], "%s needs %s", userAgent, target)
		}
	}
}

// A member is a person with a browser, on a site whose lines are being crawled.
type member struct {
	*server
	browser *http.Client
}

func (s *server) newMember() member {
	jar, _ := cookiejar.New(nil)
	return member{s, &http.Client{Transport: s.client.Transport, Jar: jar}}
}

// open gets a page or sends a form. If it is asked to, it presses the button.
func (m member) open(target string, form url.Values) string {
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	r, err := http.NewRequest(method, m.url()+target, strings.NewReader(form.Encode()))
	require.NoError(m.t, err)
	r.Header = http.Header{"User-Agent": {chrome}, "Accept": {"text/html"}, "Content-Type": {"application/x-www-form-urlencoded"}}
	resp, err := (&server{client: m.browser}).send(r)
	require.NoError(m.t, err)
	if form == nil && strings.Contains(resp.body, "robots-form") {
		return m.open(target, url.Values{"robots_continue": {"1"}})
	}
	require.Equal(m.t, 200, resp.status, "%s: %.500s", target, resp.body)
	return resp.body
}

// filled returns a form with the values that a page gives to some of its fields.
func filled(page string, form url.Values, names ...string) url.Values {
	for _, name := range names {
		if m := regexp.MustCompile(fmt.Sprintf(fieldValue, name)).FindStringSubmatch(page); m != nil {
			form.Set(name, html.UnescapeString(m[1]+m[2]))
		}
	}
	return form
}

// requireFeed expects a feed reader to get a feed, after any redirect.
func (s *server) requireFeed(target string) {
	resp := s.get("Feedly/1.0", target, s.host())
	if location := resp.header.Get("Location"); location != "" {
		resp = s.get("Feedly/1.0", strings.TrimPrefix(location, s.url()), s.host())
	}
	assert.Regexp(s.t, `<(feed|rss)\b`, resp.body, target)
}

const costlyInMediaWiki = `action=(history|edit|info)|[?&](oldid|diff|search)=|Special(:|%3A)(Log|Search|WhatLinksHere|Contributions|UserLogin|RecentChangesLinked)|rest\.php`

func TestMediaWiki(t *testing.T) {
	parallel(t)
	for _, tt := range []struct{ scripts, articles, other string }{
		{"/w", "/wiki/", "/wiki/Article_1?"},
		{"/tools/mw", "/tools/mw/index.php?title=", "/tools/mw/index.php/Article_1?"},
	} {
		t.Run(tt.scripts, func(t *testing.T) {
			s, index := newServer(t), tt.scripts+"/index.php?"
			wiki := apps.MediaWiki(t, s.url(), tt.scripts, tt.articles == "/wiki/")
			s.load(ownRanges, phpRecipe(t, "MediaWiki", "/srv/mediawiki", wiki, "/w/", tt.scripts+"/"))
			feed := index + "title=Special:RecentChanges&feed=atom"
			content := []string{feed}
			for i := range 5 {
				content = append(content, fmt.Sprint(tt.articles, "Article_", i+1))
			}
			s.requireProtected(costlyInMediaWiki, []string{
				tt.other + "action=history", tt.other + "diff=5", tt.scripts + "/?title=Article_1&action=history", index + "oldid=5",
				index + "search=text", index + "title=Special%3ALog", tt.articles + "special:Log", tt.scripts + "/rest.php/v1/page/Article_1/history",
			}, content)

			for _, line := range []string{index + "title=Special:Version&n=", index + "title=Article_1&action=info&n="} {
				require.Equal(t, 30, s.flood(line, 31, s.host()))
			}
			s.requireFeed(feed)
			m, login := s.newMember(), index+"title=Special:UserLogin"
			m.open(login, filled(m.open(login, nil), url.Values{"wpName": {apps.User}, "wpPassword": {apps.Password}, "authAction": {"login"}}, "wpLoginToken"))
			form := filled(m.open(index+"title=New&action=edit", nil), url.Values{"wpTextbox1": {"Written by ~~~"}, "wpUltimateParam": {"1"}},
				"wpEditToken", "wpUnicodeCheck", "wpStarttime", "wpEdittime")
			m.open(index+"title=New&action=submit", form)
			assert.Regexp(t, `Written by <a [^>]*>Owner</a>`, m.open(tt.articles+"New", nil))
		})
	}
}

func TestWordPress(t *testing.T) {
	parallel(t)
	s := newServer(t)
	blog := apps.WordPress(t, s.url())
	s.load(ownRanges, phpRecipe(t, "WordPress", "/srv/wordpress", blog))
	s.requireProtected(`[?&](s|replytocom|rest_route)=|/wp-json/|/search/|wp-login`,
		[]string{"/search/text/", "/page/2/?s=text", "/?rest_route=/wp/v2/posts", "/index.php/wp-json/wp/v2/posts", "/?orderby=title", "/wp-login.php?redirect_to=1"},
		[]string{"/article-1/", "/article-5/", "/feed/", "/tag/news/", "/article-1/feed/"})

	require.Equal(t, 30, s.flood("/wp-login.php?redirect_to=", 31, s.host()))
	s.requireFeed("/feed/")
	m := s.newMember()
	m.open("/wp-login.php", nil)
	assert.Contains(t, m.open("/wp-login.php", url.Values{"log": {apps.User}, "pwd": {apps.Password}, "redirect_to": {s.url() + "/wp-admin/profile.php"}}), "Profile")
	assert.Contains(t, m.open("/wp-comments-post.php", url.Values{"comment": {"Well said."}, "comment_post_ID": {"1"}}), "Well said.")

	s.stop(syscall.SIGKILL)
	require.NoError(t, os.RemoveAll(filepath.Join(s.dir, "storage")))
	s.load(unverified, "root "+blog.Root+"\nrobots\nphp_fastcgi "+blog.Address+"\nfile_server")
	assert.Equal(t, "200 403", s.statuses(gptbot, "/article-1/,/wp-admin/", s.host()), "one word is enough, on any port")
}

func TestGitea(t *testing.T) {
	parallel(t)
	const repo = "/owner/project"
	s := newServer(t)
	forge := apps.Gitea(t, s.url())
	s.load(ownRanges, recipe(t, "Gitea and Forgejo", "gitea:3000", forge.Address))
	eventually(t, func() bool { return s.get("curl/8", repo+"/src/branch/main/README.md").status == 200 })

	m := s.newMember()
	require.Equal(t, 30, s.flood("/user/login?redirect_to=", 31, s.host()))
	m.open("/user/login", filled(m.open("/user/login?redirect_to=%2F", nil), url.Values{"user_name": {apps.User}, "password": {apps.Password}}, "_csrf"))
	m.open(repo+"/issues/new", filled(m.open(repo+"/issues/new", nil), url.Values{"title": {"It returns nine"}}, "_csrf"))
	assert.Contains(t, m.open(repo+"/issues/1", nil), "It returns nine")
	for _, args := range [][]string{
		{"clone", "-q", "http://" + apps.User + ":" + apps.Password + "@" + s.address + repo + ".git", "clone"},
		{"-C", "clone", "commit", "-q", "--allow-empty", "-m", "More"}, {"-C", "clone", "push", "-q"},
	} {
		out, err := apps.Git(t, s.dir, args...).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	s.requireFeed(repo + ".rss")

	s.requireProtected(`/(commits?|blame|compare|archive|graph|activity|search)\b|/(src|raw)/tag/|[?&](q|sort|labels|redirect_to)=`,
		[]string{repo + "/compare/v1...main", repo + "/graph", repo + "/archive/v1.zip", repo + "/search?q=main", repo + "/raw/tag/v1/README.md", "/api/v1/repos/owner/project/commits"},
		[]string{repo, repo + ".rss", repo + "/issues/1", repo + "/src/branch/main/lib/main.c", repo + "/media/branch/main/logo.svg"})
}

func TestCgit(t *testing.T) {
	parallel(t)
	s, cgit := newServer(t), apps.Cgit(t)
	s.load(ownRanges, recipe(t, "cgit", "unix//run/fcgiwrap.socket", cgit.Address, "/etc/cgitrc", cgit.Root+"/cgitrc"))
	s.requireProtected(`/(log|commit|diff|patch|blame|stats|snapshot)\b|[?&](id|q|s)=`,
		[]string{"/project/log", "/project/patch/", "/project/rawdiff/", "/project/tree/?id=v1", "/project/tree/lib?h=v1", "/?url=project/log/", "/?r=project&p=log"},
		[]string{"/project/", "/project/tree/lib/main.c", "/project/atom/?h=main"})

	require.Equal(t, 30, s.flood("/project/log/?ofs=", 31, s.host()))
	assert.Contains(t, s.newMember().open("/project/log/", nil), "Return 9")
	s.requireFeed("/project/atom/?h=main")
	out, err := apps.Git(t, s.dir, "clone", "-q", s.url()+"/project", "clone").CombinedOutput()
	require.NoError(t, err, "%s", out)
}
