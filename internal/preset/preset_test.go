package preset

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/robots"
)

func TestPresets(t *testing.T) {
	forge := [2]string{
		"/o/r/commit/1 /git/o/r/blame/branch/main/a /o/r/pulls/1/files /o/r/pulls/1.diff /o/r/issues?labels=1 /o/r/archive/main.zip /o/r/_edit/main/a",
		"/ /o /o/r /o/commits /o/search /o/archive /o/r.rss /o/r/issues/1 /o/r/pulls/1 /o/r/releases/download/v1/a.zip /o/r/wiki/Home /assets/js/index.js?v=1",
	}
	cases := map[string][2]string{ // closed, and open
		"gitea": forge, "forgejo": forge,
		"mediawiki": {
			"/wiki/A?action=history /index.php?title=A&diff=1 /a/b/index.php?title=Special%3ALog /Special:Log /wiki/Special%3ALog /w/api.php?action=parse",
			"/ /wiki/Transaction /wiki/Talk:A /index.php?title=Search /index.php/A /w/load.php?modules=a&only=styles /w/images/a.png /w/api.php?days=7&action=feedrecentchanges",
		},
		"wordpress": {
			"/?s=a /blog/?post_type=product&s=a /shop/?filter_size=1 /a/?replytocom=1 /blog/wp-json/wp/v2/posts",
			"/ /?p=1 /?page_id=2 /?feed=rss2 /a/feed/ /page/2/ /wp-sitemap.xml /wp-includes/a.css?ver=1 /wp-content/uploads/a.png /search-tips/",
		},
		"cgit": {
			"/r.git/log/ /cgit/r/diff/?id=1 /r/snapshot/r.tar.gz /r/tree/a?id=1 /?q=a /cgit.cgi?url=r/commit/",
			"/ /r.git/ /log/ /r/about/ /r/tree/a.c /r/plain/logo.png /r/atom/?h=main /cgit.css /r/info/refs?service=git-upload-pack",
		},
	}
	require.Len(t, cases, len(Names()))
	for name, targets := range cases {
		p, err := Get(name)
		require.NoError(t, err)
		file := robots.Parse(robots.Parse("").Append([]robots.Block{{Agents: []string{"*"}, Rules: p.RulesBeside(nil)}}))
		assert.Empty(t, file.Lint(robots.Knowledge{Engines: []robots.Engine{{Name: "An engine"}}}), name)
		for i, open := range []bool{false, true} {
			for target := range strings.FieldsSeq(targets[i]) {
				assert.Equal(t, open, file.Wildcard().Match(robots.NewTarget(target, nil)).Allowed(), "%s %s", name, target)
			}
		}
		for line := range strings.Lines(p.text) {
			assert.Regexp(t, `^(\n|# |disallow /|allow /\*|except /)`, line, name)
		}
	}
}
