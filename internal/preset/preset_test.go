package preset

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/robots"
)

func fileOf(rules []robots.Rule) *robots.File {
	return robots.Parse(robots.Parse("").Append([]robots.Block{{Agents: []string{"*"}, Rules: rules}}))
}

func allows(f *robots.File, target string) bool {
	return f.Wildcard().Match(robots.NewTarget(target, nil)).Allowed()
}

// examples are URLs that a preset must close, leave open, and keep from the challenge. Those of Drupal
// and phpBB are from their routing files and templates.
var examples = map[string]struct{ closed, open, excepted string }{
	"gitea": {
		closed: `/o/r/commit/1 /o/r/blame/branch/main/a /o/r/pulls/1/files /o/r/pulls/1.diff /o/r/issues?labels=1 /o/r/archive/main.zip /o/r/_edit/main/a
			/o/commit/commit/1 /o/src/commits/branch/main /o/r/src/commit/1/wiki/a /o/r/wiki/commit/1 /o/r/wiki/search?action=_revision
			/o/r/src/branch/main/a.md?display=source /o/r/issues?page=2&sort=oldest&state=closed&type=all /o/r/search/branch/main`,
		open: `/ /o /o/r /o/commits /o/search /o/archive /o/r.rss /o/r/issues/1 /o/r/pulls/1 /o/r/wiki/Home /assets/js/index.js?v=1
			/o/r/src/branch/main/archive/tar/reader.go /o/r/src/branch/compare /o/r/raw/branch/main/pulls/1/commits /o/r/media/branch/main/graph/search
			/o/r/wiki/compare /o/r/wiki/a%2Fcommit%2Fb /o/r/wiki/raw/archive/a.png /o/r/releases/download/archive/a.zip /o/-/packages/npm/search
			/o/r/issues?page=2&state=closed&type=all /o/r/issues?page=2&type=all&state=closed
			/o/r/pulls?page=2&q=&type=all&sort=&state=open&labels=&milestone=0&project=0&assignee=0&poster=0`,
		excepted: "/user/oauth2/a/callback?code=1",
	},
	"forgejo": {closed: "/o/r/commit/1 /o/r/search/tag/v1", open: "/o/r/src/branch/main/search/tag/a"},
	"mediawiki": {
		closed: `/wiki/index.php?title=Special:UserLogin&returnto=A&returntoquery=diff%3D2%26oldid%3D1
			/wiki/A?action=history /index.php?title=A&diff=1 /a/b/index.php?title=Special%3ALog /Special:Log /wiki/Special%3ALog /w/api.php?action=parse
			/w/index.php?days=365&limit=5000&target=A /w/index.php?limit=5000&target=A /w/api.php?days=7&action=feedrecentchanges
			/w/api.php?action=feedrecentchanges&feedformat=atom&target=A
			/w/api.php?hidebots=1&target=A&urlversion=1&days=7&limit=50&action=feedrecentchanges&feedformat=atom
			/wiki/index.php/Special:Log /wiki/Special:WhatLinksHere/Special:Log
			/w/rest.php/v1/page/A/history /w/index.php?title=Special:RecentChanges&feed=atom&days=90 /w/index.php?title=A&action=raw`,
		open: `/api.php?hidebots=1&translations=filter&urlversion=1&days=7&limit=50&action=feedrecentchanges&feedformat=atom
			/w/load.php?modules=startup&target=mobile /wiki/A%26diff%3D1
			/ /wiki/Transaction /wiki/Talk:A /index.php?title=Search /index.php/A /w/load.php?modules=a&only=styles /w/images/a.png
			/w/api.php?action=feedrecentchanges /w/index.php?title=Special:RecentChanges&feed=atom /w/rest.php/site/v1/sitemap/0/page/1
			/w/index.php?title=MediaWiki:Common.css&action=raw /w/index.php?action=raw&ctype=text/css&title=MediaWiki:Common.css
			/wiki/MediaWiki:Common.js?ctype=text/javascript&action=raw /wiki/Special:FilePath/A.png /wiki/Help/Special:Log /wiki/API/rest.php
			/w/index.php?title=Category:A&pagefrom=B`,
		excepted: "/wiki/Special:ConfirmEmail/1a /w/index.php?title=Special:UserLogin/return&wpLoginToken=1",
	},
	"wordpress": {
		closed: "/?s=a /blog/?post_type=product&s=a /shop/?filter_size=1 /a/?replytocom=1 /blog/wp-json/wp/v2/posts /search/a/ /xmlrpc.php?rsd /wp-login.php",
		open: `/ /?p=1 /?page_id=2 /?feed=rss2 /a/feed/ /page/2/ /wp-sitemap.xml /wp-includes/a.css?ver=1 /wp-content/uploads/xmlrpc.php_.png /search-tips/
			/search/ /tag/wp-json/ /kasse/erhalten/89?key=wc_order_x&filter_flag=1 /?filter_flag=1&key=wc_order_x`,
		excepted: "/wp-login.php?action=rp&key=1",
	},
	"cgit": {
		closed: "/r.git/log/ /cgit/r/diff/?id=1 /r/snapshot/r.tar.gz /r/tree/a?id=1 /r/tree/a?h=b&id=1 /?q=a /cgit.cgi?url=r/commit/ /log/log/",
		open: `/ /r.git/ /log/ /r/about/ /r/tree/a.c /r/plain/logo.png /r/atom/?h=main /cgit.css /r/info/refs?service=git-upload-pack
			/r/tree/lib/log/a.c /r/tree/snapshot/a /r/plain/diff /r/about/stats/a.md /tools/log/tree/a.c`,
	},
	"gitweb": {
		closed: "/?p=r;a=commitdiff;h=1 /?p=r;a=blob;f=a;h=1;hb=2 /?p=r;a=history;f=a;hb=HEAD /?p=r&a=blame&f=a /r/blob/1:/a /r/blame/HEAD:/a /?o=age /r?a=log " +
			"/?p=r&a=blobdiff&hb=HEAD /?a=search&s=a&p=r.git /?p=r;a=blob;f=a;hb=HEAD~3",
		open: "/ /?p=r /?p=a/log/r.git;a=summary /?p=r;a=blob;f=log/commit/a;h=1;hb=HEAD /?p=r;a=rss /r/tree /r/blob/HEAD:/lib/log/a /a/patch/r.git",
	},
	"dokuwiki": {
		closed:   "/doku.php?id=a&do=edit /a?do=diff&rev2%5B0%5D=1 /a?rev=1 /a?idx=b /_export/raw/a /lib/exe/fetch.php?rev=1&media=a.png",
		open:     "/ /doku.php?id=a:do /doku.php/a /doku.php?do=sitemap /feed.php /lib/exe/css.php?t=a&tseed=1 /lib/exe/fetch.php?w=2&tok=1&media=a.png /start?idx=a",
		excepted: "/doku.php?do=resendpwd&pwauth=1",
	},
	"drupal": {
		closed: `/shop?keys=&items_per_page=10&f%5B0%5D=a&f%5B1%5D=b /list?sort_by=a&order=title&sort=asc&page=1 /views/ajax?sort_by=a&page=1
			/search/node?keys=a /de/search/node?keys=a&page=1 /shop?f%5B0%5D=size%3A1 /shop?q=1&f[0]=a /list?order=title&sort=asc /list?sort_by=title
			/de/user/login?destination=/node/1 /comment/reply/node/1/comment /de/comment/reply/node/1/comment /node/1/revisions/2/view /views/ajax?view_name=a`,
		open: `/ /node/1 /node?page=1 /search/node-js /docs/user/login /docs/node/a/revisions-explained /rss.xml /taxonomy/term/1/feed /sitemap.xml?page=2
			/sites/default/files/css/css_1.css?delta=0&language=de&theme=a&include=b /sites/default/files/styles/a/public/b.png?itok=1
			/list?type=All&sort_by=created&sort_order=DESC&items_per_page=10&page=1 /list?keys=&page=1
			/search?search_api_fulltext=&type=All&page=1 /media/oembed?url=a&hash=1`,
		excepted: "/de/user/reset/1/2/a/login /user/1/edit?pass-reset-token=1 /checkout/1/payment/return /openid-connect/a?code=1",
	},
	"phpbb": {
		closed: `/search.php?keywords=a /memberlist.php?mode=viewprofile&u=2 /posting.php?mode=quote&p=1 /ucp.php?mode=login&redirect=a /app.php/post/1/report
			/viewtopic.php?t=1&view=print /viewtopic.php?t=1&view=next /viewtopic.php?t=1&hilit=a /viewforum.php?f=1&sk=a&sd=a /viewonline.php`,
		open: `/ /index.php /viewforum.php?f=1&start=25 /viewtopic.php?t=1&start=10 /viewtopic.php?p=1 /viewtopic.php?t=1&sid=1 /research.php
			/download/file.php?id=1&mode=view /app.php/feed/topic/1 /app.php/help/faq /ucp.php?mode=privacy /styles/a/theme/a.css?assets_version=1`,
		excepted: "/ucp.php?mode=activate&u=1&k=2 /app.php/user/reset_password?u=1&token=2 /ucp.php?mode=login&login=external&oauth_service=a&code=1",
	},
}

func exceptionsOf(p *Preset) *robots.File {
	return robots.Parse(robots.Parse("").DisallowEverywhere(p.Except))
}

func TestPresets(t *testing.T) {
	require.Len(t, examples, len(Names()))
	for name, want := range examples {
		for base, prefix := range map[string]string{"": "", "/": "", "/a/log/": "/a/log", "/bücher/commit": "/b%C3%BCcher/commit"} {
			p, err := Get(name, base)
			require.NoError(t, err)
			file := fileOf(p.Rules)
			assert.Empty(t, file.Lint(robots.Knowledge{Engines: []robots.Engine{{Name: "An engine"}}}), name)
			for target := range strings.FieldsSeq(want.closed) {
				assert.False(t, allows(file, prefix+target), "%s %s", name, prefix+target)
				assert.True(t, prefix == "" || allows(file, "/other"+target), "%s closes /other%s", name, target)
			}
			for target := range strings.FieldsSeq(want.open) {
				assert.True(t, allows(file, prefix+target), "%s %s", name, prefix+target)
			}
			for target := range strings.FieldsSeq(want.excepted) {
				assert.False(t, allows(exceptionsOf(p), prefix+target), "%s %s", name, prefix+target)
			}
			assert.Regexp(t, `^for \* \{\n(\n|\t(#.*|(dis)?allow( /[^\s{}]*)+)\n)+\}\n$`, p.String())
		}
	}
}

func TestBaseThatIsAScript(t *testing.T) {
	p, err := Get("gitweb", "/cgi-bin/gitweb.cgi")
	require.NoError(t, err)
	assert.False(t, allows(fileOf(p.Rules), "/cgi-bin/gitweb.cgi?p=r;a=commit"))
	assert.True(t, allows(fileOf(p.Rules), "/cgi-bin/gitweb.cgi?p=r;a=tree;f=a;hb=HEAD"))
}

func TestLanguages(t *testing.T) {
	p, err := Get("mediawiki", "", "DE", "pt_BR")
	require.NoError(t, err)
	for target, want := range map[string]bool{
		"/wiki/Spezial:Suche": false, "/w/index.php?title=Especial%3ARegistro": false, "/wiki/Special:Log": false,
		"/wiki/Spezialist": true, "/w/index.php?title=Spezial:Letzte_%C3%84nderungen&feed=atom": true,
	} {
		assert.Equal(t, want, allows(fileOf(p.Rules), target), target)
	}
	for target := range strings.FieldsSeq("/wiki/Spezial:E-Mail_best%C3%A4tigen/1a /wiki/Spezial:Passwort_neu_vergeben /w/index.php?title=Spezial:Anmelden/return&a=1") {
		assert.False(t, allows(exceptionsOf(p), target), target)
	}
	assert.True(t, allows(exceptionsOf(p), "/w/index.php?title=Spezial:Anmelden&returnto=A"))
}
