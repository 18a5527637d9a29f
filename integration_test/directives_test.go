package integration

import (
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// All the directives on a request's route act as one.

func (s *server) warnings() []string {
	return slices.DeleteFunc(s.logged("caddy.log", `"level":"warn"`), func(line string) bool { return !strings.Contains(line, `"logger":"robots"`) })
}

// validate returns what caddy validate says of a config.
func (s *server) validate(global, site string) (string, error) {
	out, err := s.command("validate", strings.Replace(s.caddyfile(global, site), "output file "+s.dir+"/caddy.log", "output stderr", 1)).CombinedOutput()
	return string(out), err
}

func TestBareDirectiveChangesNothing(t *testing.T) {
	adds := block("disallow ai_training")
	b := startBackend(t, answer(200, private))
	for _, site := range []string{
		"robots\n" + adds,
		adds + "robots\n",
		adds + adds,
		"robots\nhandle {\n" + adds + "}\n",
		adds + "rewrite /old /new\nhandle /app/* {\nrobots\n}\n",
		"handle /app/* {\nrobots\n}\nhandle {\n" + adds + "}\n",
		"handle /app/* {\n" + adds + "}\nhandle {\n" + adds + "}\n",
		"handle /app/* {\nrobots\n}\nhandle /robots.txt {\n" + adds + "}\nhandle {\nrobots\n}\n",
	} {
		t.Run("", func(t *testing.T) {
			s := start(t, unverified, site+b.proxy())
			assert.Equal(t, 1, strings.Count(s.get(person, "/robots.txt").body, "User-agent: GPTBot\n"), site)
			assert.Equal(t, "403 403", s.statuses(gptbot, "/,/app/"), site)
			assert.Equal(t, "200 403", s.statuses(ahrefs, "/,/private/"), site)
			assert.Equal(t, 403, s.check(`{"url":"http://a.test/app/","agent":"GPTBot"}`).Status, site)
			assert.Empty(t, s.warnings(), site)
			assert.Empty(t, s.status().Problems, site)
		})
	}
}

func TestOptionsAddUp(t *testing.T) {
	first := inline(private, "disallow CCBot", "contact first", "exempt path /private/a", "challenge {\nafter 0\nexcept /private/c\n}")
	s := newServer(t)
	for _, wrap := range []string{"%s", "handle {\n%s}\n", "route {\nheader X a\n%s}\n"} {
		load := func(options ...string) { s.load(unverified, first+fmt.Sprintf(wrap, block(options...))+page) }
		load("exempt path /private/b", "disallow AhrefsBot", "preset cgit", "contact second", "challenge {\nexcept /private/d\n}")
		assert.Equal(t, "200 200 403 403", s.statuses(gptbot, "/private/a,/private/b,/private/c,/repo/blame/a"))
		assert.Equal(t, "403 403", s.statuses("CCBot/2.0", "/")+" "+s.statuses(ahrefs, "/"))
		assert.Equal(t, "200 200 403", s.statuses(chrome, "/private/c,/private/d,/private/e", wantsPage))
		assert.Contains(t, s.get(gptbot, "/private/").body, "Contact: second")
		assert.Contains(t, s.get(person, "/robots.txt").body, "preset cgit")

		load("mode report")
		assert.Equal(t, "200", s.statuses(gptbot, "/private/"))
		assert.Equal(t, "report, with challenge", s.status().Sites[0].Mode)
		load("text `" + closed + "`")
		assert.Equal(t, "403", s.statuses(gptbot, "/"))
	}
	assert.Empty(t, slices.DeleteFunc(s.warnings(), func(line string) bool { return strings.Contains(line, "will drop out") }))
}

func TestSiteOverridesItsSnippet(t *testing.T) {
	const defaults = "mode report\ntext `" + closed + "`\ndisallow CCBot\ncrawl_delay {\nburst 2\n}\n"
	const own = "mode enforce\nfile $DIR/robots.txt\ncrawl_delay {\ndefault 1h\n}\n"
	for _, tt := range [][2]string{
		{block(defaults), "import defaults\n" + block(own)},
		{defaults, block("import defaults", own)},
		{block(defaults, "{block}"), "import defaults {\n" + own + "}\n"},
	} {
		t.Run("", func(t *testing.T) {
			s := newServer(t)
			s.write("robots.txt", private)
			s.load(unverified, "http://b.test:$PORT {\n}\n(defaults) {\n"+tt[0]+"}\nhttp://a.test:$PORT {\n"+tt[1]+page+"}")
			assert.Equal(t, "403 200 200 429", s.statuses(gptbot, "/private/,/,/,/"))
			assert.Equal(t, "403", s.statuses("CCBot/2.0", "/"))
		})
	}
}

func TestInnerDirectiveActsOnItsOwnRequests(t *testing.T) {
	b := startBackend(t, answer(200, private))
	s := start(t, ownRanges, "http://a.test:$PORT, http://staging.test:$PORT {\n"+block("disallow CCBot")+
		"header >X-Bot [{http.robots.bot}]\n@staging host staging.test\n@trial header X-Trial 1\n"+
		"handle @staging {\n"+block("for * {\ndisallow /\n}")+"}\n"+
		"handle @trial {\n"+block("mode report")+"}\n"+
		"handle /private/api/* {\n"+block("mode off")+"}\n"+
		"redir /private/api/old /\n"+b.proxy()+"}")
	const staging = "Host: staging.test"
	assert.Equal(t, "200 403 200 403", s.statuses(gptbot, "/,/private/,/private/api/,/private/api/old"))
	assert.Equal(t, "200 403", s.statuses(gptbot, "/private/", "X-Trial: 1")+" "+s.statuses(gptbot, "/private/api/", staging))
	assert.Equal(t, "403 403 200", s.google("/", staging)+" "+s.statuses("CCBot/2.0", "/")+" "+s.google("/"))
	assert.Contains(t, s.get(person, "/robots.txt", staging).body, "User-agent: *\nDisallow: /\n")
	assert.NotContains(t, s.get(person, "/robots.txt").body, "User-agent: *\nDisallow: /\n")
	assert.Equal(t, "[]", s.get(gptbot, "/private/api/").header.Get("X-Bot"))
	assert.EqualValues(t, "off", s.check(`{"url":"http://a.test/private/api/","agent":"GPTBot"}`).Reason)

	var modes []string
	for _, row := range s.status().Sites {
		modes = append(modes, row.Site+": "+row.Mode)
		assert.Equal(t, row.State == "off", row.Requests == 0)
	}
	assert.ElementsMatch(t, []string{"a.test: enforce; report under a header matcher", "a.test: off under /private/api/*", "staging.test: enforce"}, modes)
	assert.Equal(t, "staging.test search_engine_refused", s.problems())
}

func TestModeOffDoesNothing(t *testing.T) {
	b := startBackend(t, answer(200, private))
	s := start(t, behindProxy+unverified, accessLog+inline(closed, "trap /trap/", always, "include http://"+b.address+"/robots.txt")+block("mode off")+b.proxy())
	assert.Equal(t, private, s.get(gptbot, "/robots.txt").body)
	assert.Equal(t, "200 200", s.statuses(gptbot, "/trap/", from(unlisted))+" "+s.statuses(chrome, "/a", wantsPage))
	eventually(t, func() bool { return len(s.logged("access.log", "handled request")) == 3 })
	assert.Empty(t, s.logged("access.log", `"robots":`))
	assert.Len(t, b.saw("/robots.txt"), 1)
	assert.Empty(t, s.status().Bots)
	assert.Equal(t, "off", s.status().Sites[0].State)
}

func TestNamedRouteAddsUpWithEachSite(t *testing.T) {
	site := func(host, directive string) string {
		return "http://" + host + ":$PORT {\n" + directive + "handle /a/* {\ninvoke guard\n" + page + "}\nhandle {\ninvoke guard\nroute {\n" + block("exempt path /private/") + page + "}\n}\n}\n"
	}
	s := start(t, unverified, site("a.test", "")+site("b.test", block("disallow CCBot"))+"&(guard) {\n"+inline(private+"Disallow: /a/")+"}")
	for host, want := range map[string]string{"Host: a.test": "200", "Host: b.test": "403"} {
		assert.Equal(t, "403 200 403", s.statuses(gptbot, "/a/,/private/,/private/a", host))
		assert.Equal(t, want, s.statuses("CCBot/2.0", "/", host))
	}
}

func TestNoOptionIsDropped(t *testing.T) {
	parallel(t)
	const cannotTell, neverServed = "cannot tell which requests", "enforced and never served"
	report := block("mode report")
	var many string
	for i := range 12 {
		many += fmt.Sprintf("route /%d/* {\n%s}\n", i, report)
	}
	s := start(t, unverified, inline(private)+page)
	for _, tt := range []struct{ site, cause, detail string }{
		{"robots\nrewrite /old /api/\nhandle /api/* {\n" + report + "}", cannotTell, "under /api/*"},
		{"robots\nrewrite /api/old /new\nhandle /api/* {\n" + report + "}", cannotTell, "under /api/*"},
		{"robots\nrewrite /old /{query}\nhandle /api/* {\n" + report + "}", cannotTell, "under /api/*"},
		{"robots\ntry_files {path} /index.html\nhandle /api/* {\n" + page + "}\nhandle {\n" + report + "}", cannotTell, "rewrite"},
		{"robots\nforward_auth 127.0.0.1:1 {\nuri /\ncopy_headers User\n}\n@in header User *\nhandle @in {\n" + report + "}", cannotTell, "header matcher"},
		{"robots\nhandle {\nvars a b\n@a not vars a b\nhandle @a {\n" + report + "}\n}", cannotTell, "vars"},
		{"robots\nhandle_path /docs/* {\n" + block("exempt path /a") + "}", cannotTell, "use exempt"},
		{"robots\nhandle_errors {\n" + report + "}", cannotTell, "handle_errors"},
		{"robots\nhandle /a/* {\n" + inline(closed) + "}", neverServed, "under /a/*"},
		{"handle_path /docs/* {\n" + inline(closed) + "}", neverServed, "full paths"},
		{inline(closed) + "handle /robots.txt {\n" + block("mode off") + "}", neverServed, "site *"},
		{many, "too many ways", "handle blocks"},
	} {
		site := tt.site + "\n" + page
		out, err := s.validate("", site)
		assert.Error(t, err, site)
		assert.Contains(t, out, tt.cause, site)
		assert.Contains(t, out, tt.detail, site)
		assert.ErrorContains(t, s.tryLoad(unverified, site), tt.cause, site)
	}
	assert.Equal(t, "403", s.statuses(gptbot, "/private/"), "the running config stays")

	for _, site := range []string{
		"robots\nrewrite /old /new\n@b host b.test\nhandle @b {\n" + report + "}",
		"robots\nrewrite /wiki/* /w/index.php?title={path}\nhandle /api/* {\n" + report + "}",
		"robots\nhandle_path /a/* {\n" + page + "}\nhandle /b/* {\n" + report + "}",
		"robots\nencode gzip\nbasic_auth {\n}\nhandle /b/* {\n" + report + "}",
		"robots\nhandle_path /docs/* {\n" + report + "}",
		"try_files {path} /index.html\nhandle /a/* {\n" + inline(closed) + "}\nhandle {\n" + inline(closed) + "}",
	} {
		assert.NoError(t, s.tryLoad(unverified, site+"\n"+page), site)
	}
}

func TestFailedLoadBlamesNoMissingDirective(t *testing.T) {
	s := start(t, unverified, "robots\n"+page)
	for range 20 { // Caddy loads its apps in any order
		require.Error(t, s.tryLoad(unverified, block("file $DIR/none")+page))
	}
	assert.Empty(t, s.logged("caddy.log", "no_directive"))
}

func TestDirectiveThatDoesNothingIsReported(t *testing.T) {
	parallel(t)
	b := startBackend(t, answer(200, private))
	for _, tt := range []struct{ global, site, kind string }{
		{"", "route {\nrobots\n}\nhandle {\n" + b.proxy() + "}", "unreached"},
		{unverified, "route {\nrobots\n}\nhandle /app/* {\n" + b.proxy() + "}", "unreached"},
		{"", "route {\n" + b.proxy() + inline(closed) + "}", "unreached"},
		{"", "handle /robots.txt {\n" + inline(private) + "}\nhandle {\n" + b.proxy() + "}", "unreached"},
		{unverified, b.proxy(), "no_directive"},
		{"", "handle_path /docs/* {\nrobots\n" + b.proxy() + "}", "sub_site"},
		{"", "handle /w/* {\n" + block("preset mediawiki") + "}\n" + b.proxy(), "not_served"},
	} {
		t.Run(tt.kind, func(t *testing.T) {
			s := start(t, tt.global, tt.site)
			problems := s.status().Problems
			require.Len(t, problems, 1, tt.site)
			assert.EqualValues(t, tt.kind, problems[0].Kind)
			assert.Len(t, s.warnings(), 1)
			out, err := s.validate(tt.global, tt.site)
			assert.NoError(t, err)
			assert.Contains(t, out, problems[0].Problem)
			assert.Contains(t, out, problems[0].Fix)
			assert.Contains(t, s.callAdmin(http.MethodGet, "/robots/report", "").body, template.HTMLEscapeString(problems[0].Fix))
		})
	}
}

func TestOtherHostsLendNoRules(t *testing.T) {
	b := startBackend(t, answer(200, private))
	app, rest := "handle /app/* {\n"+block(always)+"}\n", "handle {\n"+block("disallow CCBot")+"}\n"+b.proxy()
	other := inline(closed) + page
	s := newServer(t)
	for _, site := range []string{
		"http://a.test:$PORT {\n" + app + rest + "}\nhttp://:$PORT {\n" + other + "}",
		"http://*.test:$PORT {\n" + app + rest + "}\nhttp://b.test:$PORT {\n" + other + "}",
		"http://*.test:$PORT {\n@b host b.test\nhandle @b {\n" + other + "}\n" + app + rest + "}",
		"http://*.test:$PORT {\n@a host a.test\nhandle @a {\n" + app + rest + "}\nhandle {\n" + other + "}\n}",
		"http://a.test:$PORT {\n" + app + rest + "}\nhttp://:$PORT {\nerror 404\nhandle_errors {\n" + block("mode report") + "}\n}",
	} {
		s.load(unverified, site)
		assert.Equal(t, "200 403", s.statuses(gptbot, "/app/a")+" "+s.statuses("CCBot/2.0", "/app/a"), site)
		assert.Equal(t, "200", s.statuses(chrome, "/app/a", wantsPage), site)
	}
}

func TestHandleBeforeTheFirstDirectiveExcludesALaterOne(t *testing.T) {
	s := start(t, unverified, "route {\nhandle /private/a {\nheader X a\n}\n"+inline(private)+"handle {\n"+block("mode report")+"}\n"+page+"}")
	assert.Equal(t, "403 200", s.statuses(gptbot, "/private/a,/private/b"))
}
