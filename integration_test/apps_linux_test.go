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

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv/apps"
)

func phpRecipe(tb testing.TB, heading, root string, app apps.App, oldNew ...string) string {
	return recipe(tb, heading, append(oldNew, root, app.Root, "unix//run/php/php-fpm.sock", app.Address)...)
}

// recipesDirective matches the robots block of a recipe.
var recipesDirective = regexp.MustCompile(`(?s)robots \{.*?\n\t\}`)

func (s *server) url() string  { return "http://" + s.address }
func (s *server) host() string { return "Host: " + s.address }

const fieldValue = `(?:name="%[1]s"[^>]*?value="([^"]*)"|value="([^"]*)"[^>]*?name="%[1]s")`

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

// follow returns the response at the end of a target's redirects.
func (s *server) follow(userAgent, target string) response {
	resp := s.get(userAgent, target, s.host())
	if location := resp.header.Get("Location"); location != "" {
		return s.follow(userAgent, strings.TrimPrefix(location, s.url()))
	}
	return resp
}

// requireFeed expects a feed reader to get a feed.
func (s *server) requireFeed(target string) {
	assert.Regexp(s.t, `<(feed|rss|rdf:RDF)\b`, s.follow("Feedly/1.0", target).body, target)
}

// atRootAndUnderBase runs a test of an application twice.
func atRootAndUnderBase(t *testing.T, test func(t *testing.T, s *server, base string)) {
	parallel(t)
	for name, base := range map[string]string{"root": "", "base": "/our/app"} {
		t.Run(name, func(t *testing.T) { test(t, newServer(t), base) })
	}
}

// under moves a recipe's application under a base, if there is one. The site then has a file of its
// own, with a group for the crawler.
func under(base, recipe string, options ...string) string {
	if base == "" {
		return recipe
	}
	const own = "text `User-agent: *\nDisallow: /our/app/x/\n\nUser-agent: Googlebot\nDisallow: /*.pdf$\nDisallow: /our/app/y/`\n"
	recipe = regexp.MustCompile(`preset \w+`).ReplaceAllStringFunc(recipe, func(preset string) string {
		return own + preset + " {\nbase " + base + "\n" + strings.Join(options, "\n") + "\n}"
	})
	return strings.Replace(recipe, "robots {", "uri strip_prefix "+base+"\nrobots {", 1)
}

// TestMediaWiki runs an English wiki with short URLs, and a Persian one without.
func TestMediaWiki(t *testing.T) {
	atRootAndUnderBase(t, func(t *testing.T, s *server, base string) {
		scripts, articles, other, language, special := "/w", "/wiki/", "/wiki/Article_1?", "en", "Special"
		if base != "" {
			scripts, articles, other, language, special = base, base+"/index.php?title=", base+"/index.php/Article_1?", "fa", url.QueryEscape("ویژه")
		}
		index, api := scripts+"/index.php?", scripts+"/api.php?"
		wiki := apps.MediaWiki(t, s.url(), scripts, base == "", language)
		s.load(ownRanges, strings.Replace(under(base, phpRecipe(t, "MediaWiki", "/srv/mediawiki", wiki, "/w/", scripts+"/"), "language de fa"), "uri strip_prefix "+base, "", 1))
		feed, styles := index+"title=Special:RecentChanges&feed=atom", index+"title=MediaWiki:Common.css&usemsgcache=yes&ctype=text%2Fcss&action=raw"
		app := site{
			from:   []string{articles + "Main_Page", feed, styles, articles + "Special:MyLanguage/Article_1"},
			costly: `action=(history|edit|info)|[?&](oldid|diff|search)=|(/wiki/|title=)` + special + `(:|%3A)`,
			spellings: []string{
				other + "action=history", other + "diff=5", scripts + "/?title=Article_1&action=history", index + "oldid=5", index + "search=text",
				index + "title=" + special + "%3ALog", articles + special + ":Log", articles + "special:Log", scripts + "/rest.php/v1/page/Article_1/history",
				index + "limit=5000&target=Article_1", api + "action=feedrecentchanges&days=365", api + "target=Article_1&action=feedrecentchanges&feedformat=atom",
			},
			exempt:  api + "action=rsd",
			content: []string{articles + "Article_1", articles + "Article_5"},
		}
		for _, title := range apps.WikiTitles {
			app.content = append(app.content, articles+strings.NewReplacer("?", "%3F", "=", "%3D", "&", "%26").Replace(title))
		}
		s.requireProtected(base, app)

		for _, line := range []string{index + "title=Special:Version&n=", index + "title=" + special + ":Statistics&m=", index + "title=Article_1&action=info&n="} {
			require.LessOrEqual(t, s.flood(line, 31, s.host()), 30)
		}
		s.requireFeed(feed)
		assert.Less(t, s.follow(chrome, articles+"Special:ConfirmEmail/1a2b").status, 400, "a link in e-mail is never challenged")
		m, login := s.newMember(), index+"title=Special:UserLogin"
		m.open(login, filled(m.open(login, nil), url.Values{"wpName": {apps.User}, "wpPassword": {apps.Password}, "authAction": {"login"}}, "wpLoginToken"))
		form := filled(m.open(index+"title=New&action=edit", nil), url.Values{"wpTextbox1": {"Written by ~~~"}, "wpUltimateParam": {"1"}},
			"wpEditToken", "wpUnicodeCheck", "wpStarttime", "wpEdittime")
		m.open(index+"title=New&action=submit", form)
		assert.Regexp(t, `Written by <a [^>]*>Owner</a>`, m.open(articles+"New", nil))
	})
}

func TestWordPress(t *testing.T) {
	atRootAndUnderBase(t, func(t *testing.T, s *server, base string) {
		blog := apps.WordPress(t, s.url()+base)
		s.load(ownRanges, under(base, phpRecipe(t, "WordPress", "/srv/wordpress", blog)))
		s.requireProtected(base, site{
			from:      within(base, "/ /wp-sitemap.xml /article-1/?key=wc_order_a&filter_flag=1"),
			costly:    `[?&](s|replytocom|rest_route)=|/wp-json/(wp|oembed)|wp-login\.php`,
			spellings: within(base, "/search/text/ /page/2/?s=text /?rest_route=/wp/v2/posts /wp-json/ /index.php/wp-json/wp/v2/posts /?orderby=title /wp-login.php?redirect_to=1"),
			content:   within(base, "/article-1/ /article-5/ /feed/ /tag/news/ /article-1/feed/ /search/ /tag/wp-json/ /tag/search/ /wp-login-php-and-xmlrpc-php/"),
		})
		if base != "" {
			return
		}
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
	})
}

func TestGitea(t *testing.T) {
	atRootAndUnderBase(t, func(t *testing.T, s *server, base string) {
		repo := base + "/owner/project"
		forge := apps.Gitea(t, s.url()+base)
		s.load(ownRanges, under(base, recipe(t, "Gitea and Forgejo", "gitea:3000", forge.Address)))
		eventually(t, func() bool { return s.get("curl/8", repo+"/src/branch/main/README.md").status == 200 })
		s.requireProtected(base, site{
			from:   []string{base + "/"},
			costly: `^` + base + `/owner/\w+/((commits?|blame|compare|archive|graph|activity|search|wiki/commit)\b|(src|raw)/(tag|commit)/)|[?&](q|labels|redirect_to)=[^&]|sort=(old|most|alpha)`,
			spellings: append(within(repo, "/compare/v1...main /graph /archive/v1.zip /search?q=main /raw/tag/v1/README.md /src/branch/main/README.md?display=source /issues?sort=oldest"),
				base+"/api/v1/repos/owner/project/commits"),
			content: slices.Concat(within(repo+"/src/branch/main/", strings.Join(apps.Files, " ")), within(repo+"/raw/branch/main/", strings.Join(apps.Files, " ")),
				within(repo+"/issues/", "1 2 3 4 5 6"), within(repo+"/wiki/", "search compare archive%2Fold"), within(repo, ".rss /releases/tag/archive/v2"),
				within(base+"/owner/", "commit/src/branch/main/README.md search/src/branch/main/README.md commit/issues")),
		})
		if base != "" {
			return
		}
		m := s.newMember()
		require.Equal(t, 30, s.flood("/user/login?redirect_to=", 31, s.host()))
		m.open("/user/login", filled(m.open("/user/login?redirect_to=%2F", nil), url.Values{"user_name": {apps.User}, "password": {apps.Password}}, "_csrf"))
		m.open(repo+"/issues/new", filled(m.open(repo+"/issues/new", nil), url.Values{"title": {"It returns nine"}}, "_csrf"))
		assert.Contains(t, m.open(repo+"/issues/7", nil), "It returns nine")
		for _, args := range [][]string{
			{"clone", "-q", "http://" + apps.User + ":" + apps.Password + "@" + s.address + repo + ".git", "clone"},
			{"-C", "clone", "commit", "-q", "--allow-empty", "-m", "More"}, {"-C", "clone", "push", "-q"},
		} {
			out, err := apps.Git(t, s.dir, args...).CombinedOutput()
			require.NoError(t, err, "%s", out)
		}
		s.requireFeed(repo + ".rss")
	})
}

func TestCgit(t *testing.T) {
	atRootAndUnderBase(t, func(t *testing.T, s *server, base string) {
		cgit, repo := apps.Cgit(t, base), base+"/project"
		s.load(ownRanges, under(base, recipe(t, "cgit", "unix//run/fcgiwrap.socket", cgit.Address, "/etc/cgitrc", cgit.Root+"/cgitrc")))
		files := apps.Files
		if base == "" {
			files = slices.DeleteFunc(slices.Clone(files), func(name string) bool { return strings.Contains(name, "/blame/") }) // Debian's own file closes it
		}
		s.requireProtected(base, site{
			from:      []string{base + "/"},
			costly:    `^` + base + `/\w+/(log|commit|diff|patch|blame|stats|snapshot)\b|[?&](id|q|s)=`,
			spellings: append(within(repo, "/log /patch/ /rawdiff/ /tree/?id=v1 /tree/lib?h=v1 /plain/README.md?h=main&id=v1"), within(base, "/?url=project/log/ /?r=project&p=log")...),
			content: slices.Concat(within(repo+"/tree/", strings.Join(files, " ")), within(repo+"/plain/", strings.Join(files, " ")),
				within(base, "/project/ /project/atom/?h=main /commit/ /commit/tree/lib/main.c")),
		})

		require.Equal(t, 30, s.flood(repo+"/log/?ofs=", 31, s.host()))
		assert.Contains(t, s.newMember().open(repo+"/log/", nil), "Return 9")
		s.requireFeed(repo + "/atom/?h=main")
		out, err := apps.Git(t, s.dir, "clone", "-q", s.url()+repo, "clone").CombinedOutput()
		require.NoError(t, err, "%s", out)
	})
}

// TestGitweb runs it with queries for links at the root, and with paths under a base.
func TestGitweb(t *testing.T) {
	atRootAndUnderBase(t, func(t *testing.T, s *server, base string) {
		gitweb := apps.Gitweb(t, base, min(len(base), 1))
		s.load(ownRanges, under(base, recipe(t, "gitweb", "unix//run/fcgiwrap.socket", gitweb.Address, "/etc/gitweb.conf", gitweb.Root+"/gitweb.conf")))
		app := site{
			from:   []string{base + "/"},
			costly: `(;a=|^` + base + `/[\w.]+/)(log|shortlog|history|commit|blame|blobdiff|patch|snapshot|search\b)|;f=.*opt=|(hb=|/tree/|/blob/)([0-9a-f]{40}|refs)|[?;]o=`,
			spellings: within(base, "/?p=commit;a=log /?p=commit&a=commitdiff /?p=commit&a=search&h=HEAD&st=commit&s=Return /?p=commit;a=tree;hb=v1 "+
				"/commit/commit/v1 /commit/blob/v1:/README.md /commit/snapshot/v1.tar.gz /commit/history/HEAD:/lib"),
		}
		for _, name := range apps.Files {
			if base == "" {
				app.content = append(app.content, "/?p=commit;a=blob_plain;f="+name+";hb=HEAD")
			} else {
				app.content = append(app.content, base+"/commit/blob/HEAD:/"+name, base+"/commit/blob_plain/HEAD:/"+name)
			}
		}
		s.requireProtected(base, app)
		s.requireFeed(base + "/?p=commit;a=atom")
	})
}

// TestDokuWiki runs it with nice URLs at the root, and with queries for links under a base.
func TestDokuWiki(t *testing.T) {
	atRootAndUnderBase(t, func(t *testing.T, s *server, base string) {
		wiki := apps.DokuWiki(t, base, 1-min(len(base), 1))
		s.load(ownRanges, under(base, phpRecipe(t, "DokuWiki", "/srv/dokuwiki", wiki)))
		app := site{
			from:      within(base, "/ /doku.php?do=sitemap"),
			costly:    `do=(edit|revisions|diff|backlink|recent|media|search|login|export_[^c])|_export/[^c]|rev=|taskrunner`,
			spellings: within(base, "/doku.php?id=start&do=revisions /start?do=diff /doku.php?id=do&rev=1 /?do=search&q=text /_export/raw/start /do?idx=lost"),
			content:   within(base, "/feed.php"),
		}
		for _, id := range apps.DokuPages {
			if base == "" {
				app.content = append(app.content, "/"+strings.ReplaceAll(id, ":", "/"))
			} else {
				app.content = append(app.content, base+"/doku.php?id="+id)
			}
		}
		s.get("curl/8", base+"/lib/exe/taskrunner.php?id=start", s.host()) // it makes the sitemap
		s.requireProtected(base, app)
		s.requireFeed(base + "/feed.php")
	})
}
