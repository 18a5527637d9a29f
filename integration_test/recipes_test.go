package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

// These tests run the manual's Caddyfiles and commands as they stand there, and try what it says of them.

// checkWith runs the check command on the server, and returns what it prints.
func (s *server) checkWith(args ...string) string {
	out, _ := exec.Command("caddy", append([]string{"robots", "check", "--address", s.admin}, args...)...).CombinedOutput() // a refusal is an error
	return string(out)
}

func TestPartnerRecipe(t *testing.T) {
	parallel(t)
	b := startBackend(t, answer(200, private))
	run := func(env ...string) *server {
		s := newServer(t)
		// The recipe's own global block takes the place of the usual one.
		caddyfile := recipe(t, "A partner's crawler", "app:3000", b.address, "/var/log/caddy", s.dir,
			"\n{\n\tlog {\n", "\n{\nadmin "+s.admin+"\ndefault_bind 127.0.0.1\n"+unverified+"log {\noutput file "+s.dir+"/caddy.log\n")
		cmd := s.command("run", strings.ReplaceAll(caddyfile, "$PORT", s.port()))
		cmd.Env = append(cmd.Env, env...)
		testenv.Start(t, cmd, s.address)
		eventually(t, func() bool { return len(s.logged("caddy.log", "serving initial configuration")) == 1 })
		return s
	}
	const key = "X-Partner-Key: hunter2"
	s := run("PARTNER_KEY=hunter2")
	assert.Equal(t, "200 403 403", s.statuses(gptbot, "/a", key)+" "+s.statuses(gptbot, "/a")+" "+s.statuses(gptbot, "/a", "X-Partner-Key: guess"))
	assert.Empty(t, b.saw("/a")[0].Header["X-Partner-Key"])
	assert.Contains(t, s.checkWith("--agent", "GPTBot", "--header", key, "http://a.test/"), "allow: GPTBot (ai_training), the config exempts it")
	assert.Contains(t, s.checkWith("--agent", "GPTBot", "http://a.test/"), "block")
	b.set(raw("no HTTP"))
	assert.Equal(t, "502", s.statuses(gptbot, "/robots-broken", key))
	eventually(t, func() bool {
		return len(s.logged("access.log", "/robots-broken")) > 0 && len(s.logged("caddy.log", "/robots-broken")) > 0
	})
	assert.Empty(t, append(s.logged("access.log", "hunter2"), s.logged("caddy.log", "hunter2")...))

	s = run("PARTNER_KEY=")
	assert.Equal(t, "403", s.statuses(gptbot, "/a", "X-Partner-Key: "))
	assert.Len(t, s.logged("caddy.log", "so no request matches it"), 1)
	assert.Contains(t, s.problems(), "dead_exemption")
}

func TestASecretThatIsNotSetExemptsNobody(t *testing.T) {
	t.Setenv("NEW_KEY", "new")
	s := newServer(t)
	for matcher, want := range map[string]string{
		"`{header.X-Key} == {env.UNSET}`":                               "403 403 403",
		"`{env.UNSET}=={query.key} || {header.X-Key} == {env.NEW_KEY}`": "403 403 200",
		"query key={env.UNSET}":                                         "403 403 403",
		"vars {header.X-Key} {env.UNSET}":                               "403 403 403",
		"{\nheader X-Key {env.UNSET}\nheader X-Key {env.NEW_KEY}\n}":    "403 403 200",
	} {
		s.load(unverified, "@partner "+matcher+"\n"+inline(closed, "exempt @partner")+page)
		assert.Equal(t, want, s.statuses(gptbot, "/")+" "+s.statuses(gptbot, "/?key=", "X-Key: ")+" "+s.statuses(gptbot, "/", "X-Key: new"), matcher)
		assert.Contains(t, s.problems(), "dead_exemption", matcher)
	}
	s.load(unverified, inline(closed, "exempt path {env.UNSET}/api/*", `exempt "/a b/*"`)+page)
	assert.Equal(t, "200 200 403", s.statuses(gptbot, "/api/a,/a%20b/c,/"), "a prefix may be empty")
	assert.Empty(t, s.problems())
}

func TestAReplayKnowsThatTheLogLacksSecretsAndIdentities(t *testing.T) {
	s := newServer(t)
	site := accessLog + "@partner header Cookie key=1\n@member header Cookie member=1\n" +
		inline(private, "exempt @partner", "challenge {\nafter 0\nexempt @member\n}", "for GPTBot {\nverified\nallow /private/licensed\n}") + page
	s.load(ownRanges, site)
	s.write("Caddyfile", s.caddyfile(ownRanges, site))
	assert.Equal(t, "200 403", s.statuses(gptbot, "/private/a", "Cookie: key=1")+" "+s.statuses(gptbot, "/private/a"))
	assert.Equal(t, "200", s.statuses(chrome, "/private/a", wantsPage, "Cookie: member=1"))
	eventually(t, func() bool { return len(s.logged("access.log", "/private/a")) == 3 })
	assert.EqualValues(t, 1, s.audit("--config", "Caddyfile").WouldRefuse)

	s.write("nginx.log", listed+` - - [21/Sep/2026:14:13:20 +0000] "GET /private/licensed HTTP/1.1" 200 1 "-" "`+gptbot+"\"\n")
	r := s.audit("nginx.log", "--config", "Caddyfile")
	assert.Equal(t, []uint64{4, 1}, []uint64{r.Requests, r.WouldRefuse})
	assert.Regexp(t, "does not say which bots were verified", r.Notes)
}

func TestLicensedCrawlerRecipe(t *testing.T) {
	b := startBackend(t, answer(404, ""))
	s := start(t, behindProxy+"robots {\nverify {\nranges GPTBot "+listed+"\n}\n}", recipe(t, "A licensed crawler", "app:3000", b.address))
	assert.Equal(t, "200 403", s.statuses(gptbot, "/licensed/a,/a", from(listed)))
	assert.Equal(t, "200", s.statuses(person, "/licensed/a"))
	served := strings.Split(s.get(person, "/robots.txt").body, "\n")
	assert.Contains(t, served, "Allow: /licensed/")
	for _, address := range []string{unlisted, "10.0.0.1", listed + ", " + unlisted, unlisted + ", " + listed} {
		refusal := s.get(gptbot, "/licensed/a", from(address))
		var line int
		_, err := fmt.Sscanf(refusal.body, "The claim to be GPTBot was not verified, so it may not fetch this: Disallow: / (line %d of", &line)
		require.NoError(t, err, refusal.body)
		assert.Equal(t, "403 Disallow: /", fmt.Sprint(refusal.status, " ", served[line-1]))
	}
	assert.Contains(t, s.checkWith("--agent", "GPTBot", "--ip", listed, "http://a.test/licensed/"), "allow")
	assert.Contains(t, s.checkWith("--agent", "GPTBot", "--ip", "127.0.0.1", "-H", from(listed), "http://a.test/licensed/"), "allow")
	assert.Contains(t, s.checkWith("--agent", "GPTBot", "--ip", unlisted, "http://a.test/licensed/"), "the claim was not verified")

	assert.Contains(t, s.checkWith("--agent", "GPTBot", "http://a.test/licensed/"), "give the client's address with --ip")
	assert.Contains(t, s.checkWith("--agent", "GPTBot", "-H", from(listed), "http://a.test/licensed/"), "give that proxy's address with --ip")
	assert.Contains(t, s.checkWith("--user-agent", gptbot, "-H", "User-Agent: curl/8", "http://a.test/"), "either with --user-agent or as a --header")

	s.load(unverified, s.site)
	assert.Equal(t, "403", s.statuses(gptbot, "/licensed/a", from(listed)))
	assert.Len(t, s.logged("caddy.log", "no way to verify its bots"), 1)
	assert.Contains(t, s.problems(), "dead_exemption")
}

func TestVerifiedBesideOtherOptions(t *testing.T) {
	const rules = private + "Allow: /private/free\nCrawl-delay: 3600\n"
	opens := func(who string) string {
		return "for " + who + " {\nverified\nallow /private/ /*/blame/\ndisallow /own\n}"
	}
	s := newServer(t)
	for _, options := range []string{opens("Googlebot"), opens("search"), opens("*"), opens("*") + "\npreset cgit\ntrap /trap/", opens("Googlebot") + "\npreset cgit"} {
		s.load(ownRanges, accessLog+inline(private+"Allow: /private/free\n", options, always, "grace 0s")+page)
		assert.Equal(t, "200 200 403", s.statuses(googlebot, "/private/a,/r/blame/,/own", from(listed)), options)
		for _, address := range []string{unlisted, "10.0.0.1"} { // an impostor, and one with leeway
			assert.Equal(t, "403 200 403 200", s.statuses(googlebot, "/private/a,/private/free,/own,/", from(address)), options)
		}
		assert.Equal(t, "403", s.statuses(chrome, "/private/a", wantsPage), "a browser gains nothing: %s", options)
	}
	s.write("Caddyfile", s.caddyfile(ownRanges, s.site))
	replayed := s.audit("--config", "Caddyfile", "--ip", "10.0.0.1").Visitor
	assert.EqualValues(t, "not_verified", replayed.Refusals[0].Reason)

	for _, challenge := range []string{"challenge", "challenge {\nmode report\n}"} {
		s.load(ownRanges, inline(private, opens("Googlebot"), challenge)+page)
		assert.Contains(t, s.get(googlebot, "/private/a", from(unlisted)).body, "was not verified", challenge)
	}

	s.load(behindProxy+"robots {\nverify {\nranges GPTBot "+listed+"\n}\n}", inline(rules, "for GPTBot {\nverified\ncrawl_delay 1us\n}")+page)
	assert.Equal(t, "200 200", s.statuses(gptbot, "/,/", from(listed)))
	assert.Equal(t, "200", s.statuses(gptbot, "/", from(unlisted)))
	assert.Regexp(t, "was not verified, so it is too fast.*Crawl-delay: 3600 .line 4 ", s.get(gptbot, "/", from(unlisted)).body)
}

const costly = "/o/r/commit/"

func TestSignedInRecipe(t *testing.T) {
	a := startStall(t)
	site := recipe(t, "Signed-in users", "reverse_proxy app:3000", a.proxy, "people_first", "people_first 1\ntrap /trap/")
	s := start(t, behindProxy+unverified, site)
	const member = "Cookie: theme=dark; signed_in=1"
	assert.Equal(t, 40, s.flood(costly, 40, member))
	assert.Empty(t, s.status().Lines, "they are not counted")
	assert.Equal(t, 30, s.flood(costly, 40, "Cookie: not_signed_in=1"))
	assert.Equal(t, "200 403", s.statuses(chrome, costly+"a", wantsPage, member)+" "+s.statuses(gptbot, costly+"a", member))

	url := "http://a.test" + costly + "a"
	assert.Regexp(t, "^[^\n]+challenge[^\n]+\n$", s.checkWith("-H", "User-Agent: "+chrome, url))
	assert.Contains(t, s.checkWith("--user-agent", chrome, "-H", member, url), "allow: the config exempts it")
	assert.Contains(t, s.checkWith("--user-agent", chrome, "-H", s.click(costly+"a"), url), "the browser has a pass")
	assert.Contains(t, s.checkWith("--user-agent", chrome, "-H", "Sec-Fetch-Mode: no-cors", "-H", "Sec-Fetch-Dest: image", url), "allow")

	assert.Equal(t, "403 403", s.statuses(chrome, "/trap/,/", wantsPage, member, from(unlisted)), "a ban holds")

	s.fill(a)
	waiting := s.begin(chrome, "/", opensPage(member)...)
	assert.Equal(t, 429, s.get(chrome, "/", opensPage()...).status, "others get the button in an overload")
	a.open()
	assert.Equal(t, 200, <-waiting)
}

func TestForwardAuthRecipe(t *testing.T) {
	auth := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cookie") == "sso=good" {
			w.Header().Set("Remote-User", "member")
		}
	}))
	defer auth.Close()
	b := startBackend(t, answer(200, private))
	s := start(t, behindProxy+unverified, recipe(t, "Signed-in users behind forward_auth", "app:3000", b.address, "auth:9091", auth.Listener.Addr().String()))
	assert.Contains(t, s.get(gptbot, "/robots.txt").body, "preset gitea")
	assert.Equal(t, 30, s.flood(costly, 40))
	assert.Equal(t, "200", s.statuses(chrome, costly+"a", wantsPage, "Cookie: sso=good"))
	assert.Equal(t, "403 403", s.statuses(chrome, costly+"a", wantsPage, "Remote-User: forged")+" "+s.statuses(chrome, costly+"a", wantsPage, "Cookie: sso=bad"))
	assert.Equal(t, "200", s.statuses(chrome, costly+"a", wantsPage, s.click(costly+"a")), "the button works there")
	assert.Equal(t, "* crawl", s.problems())
	assert.Contains(t, s.checkWith("--user-agent", chrome, "-H", "Cookie: sso=good", "http://a.test"+costly), "forward_auth first, which was not asked")
}

func TestStagingRecipe(t *testing.T) {
	b := startBackend(t, answer(200, "User-agent: Googlebot\nAllow: /\n"))
	s := start(t, ownRanges, "robots\n"+b.proxy())
	assert.Equal(t, "200 200", s.statuses(googlebot, "/robots.txt,/", from(listed)))
	site := recipe(t, "Close a staging site to all", "staging:3000", b.address)
	s.load(ownRanges, strings.Replace(site, captures(t, `(\$2a\S+)`, site)[0], passwordHash, 1))
	assert.Equal(t, closed, s.get(googlebot, "/robots.txt", from(listed)).body+"\n")
	for userAgent, want := range map[string]string{googlebot: "403", gptbot: "403", "NewBot/1": "403", person: "401", "curl/8": "401", "Twitterbot": "401"} {
		assert.Equal(t, want, s.statuses(userAgent, "/", from(listed)), userAgent)
	}
	team := s.get(person, "/", "Authorization: Basic dGVhbTpzZWNyZXQ=")
	assert.Equal(t, "200 noindex", fmt.Sprint(team.status, " ", team.header.Get("X-Robots-Tag")))
	assert.NotContains(t, s.problems(), "search_engine_refused", "it is closed on purpose")
}

func TestMCPRecipe(t *testing.T) {
	b := startBackend(t, answer(401, "", "WWW-Authenticate: Bearer"))
	s := start(t, unverified, recipe(t, "An MCP server", "app:3000", b.address))
	assert.Contains(t, s.get(gptbot, "/robots.txt").body, closed)
	assert.Equal(t, "403 200 200", s.statuses(gptbot, "/")+" "+s.statuses("Claude-User", "/mcp,POST /mcp"))
}

func TestRecipesForCrawlers(t *testing.T) {
	b, s := startBackend(t, answer(200, private)), newServer(t)
	s.write("www/index.html", "page")
	s.write("www/robots.txt", private)
	s.write("robots.txt", private)
	load := func(heading string) {
		s.load(unverified, recipe(t, heading, "app:3000", b.address, "gitea:3000", b.address, "/srv", s.dir, "/etc/caddy", s.dir))
	}
	load("Close the site to some bots")
	assert.Equal(t, "403 403 200", s.statuses(gptbot, "/")+" "+s.statuses("Bytespider", "/")+" "+s.statuses("OAI-SearchBot/1.0", "/"))
	load("Change the rules for some bots")
	assert.Equal(t, "200 403 403 200 429", s.statuses(gptbot, "/blog/,/")+" "+s.statuses("AhrefsBot/7.0", "/search,/,/"))
	load("Show bots your own refusal page")
	assert.Equal(t, "GPTBot: see /robots.txt, line 2", s.get(gptbot, "/private/").body)
	load("Other rules for part of a site")
	assert.Equal(t, "403 200", s.statuses(gptbot, "/private/,/api/o/r/commit/a"))
	load("A site that only the CDN may reach")
	assert.Equal(t, "403", s.statuses(person, "/", "X-Origin-Secret: "), "while the secret is not set")
	t.Setenv("ORIGIN_SECRET", "hunter2")
	assert.Equal(t, "403 200 403", s.statuses(person, "/")+" "+s.statuses(gptbot, "/,/private/", "X-Origin-Secret: hunter2"))
}

func TestOnlyTheHomePageItselfIsNeverChallenged(t *testing.T) {
	s := start(t, unverified, inline(closed, always)+page)
	assert.Equal(t, "200 403", s.statuses(chrome, "/,/?subscriber=7", wantsPage))
}

// shell runs those of the commands under a heading that work on files or Redis, in the server's directory.
func (s *server) shell(heading string, oldNew ...string) {
	s.t.Helper()
	places := strings.NewReplacer(append(oldNew, "/var/lib/caddy/.local/share/caddy", s.dir+"/storage", "/var/backups/caddy", s.dir+"/backup",
		"/usr/bin/caddy", s.dir+"/bin/caddy", "/etc/caddy/Caddyfile", s.dir+"/Caddyfile", "https://example.com", "http://"+s.address)...)
	for line := range strings.Lines(places.Replace(docBlock(s.t, heading, "sh"))) {
		if program, _, _ := strings.Cut(line, " "); !strings.Contains("xcaddy ./caddy systemctl", program) {
			cmd := exec.Command("sh", "-c", line)
			cmd.Dir = s.dir
			out, err := cmd.CombinedOutput()
			require.NoError(s.t, err, "%s%s", line, out)
		}
	}
}

func TestUpgradeAndGoingBack(t *testing.T) {
	parallel(t)
	s := newServer(t)
	s.writeReleasedStorage(0)
	s.write("bin/caddy", "old")
	s.write("caddy", "new")
	s.write("Caddyfile", "old")
	read := func(name string) string { return strings.Join(s.logged(name, ""), "") }
	oldKeys := read("storage/robots/v1/keys.json")
	oldRecords, _ := filepath.Glob(s.dir + "/storage/robots/*/state/*")

	s.write("backup-before-upgrade/robots/v1/state/of-an-earlier-upgrade", "")
	s.shell("Upgrade")
	assert.Equal(t, "new", read("bin/caddy"))
	s.runProcess(behindProxy+unverified, inline(closed, "trap /trap/", always)+page)
	eventually(t, func() bool { return s.bans().Total == 2 })
	assert.Equal(t, "0 ", s.statusCheck())
	pass := s.click("/a")
	s.catch("192.0.2.7")
	s.stop(syscall.SIGTERM)
	assert.Equal(t, oldKeys, read("storage/robots/v1/keys.json"), "so the old release opens the new passes")

	s.shell("Go back")
	assert.Equal(t, "old old", read("bin/caddy")+" "+read("Caddyfile"))
	records, _ := filepath.Glob(s.dir + "/storage/robots/*/state/*")
	assert.Equal(t, oldRecords, records)
	s.runProcess(behindProxy+unverified, inline(closed, "trap /trap/", always)+page)
	eventually(t, func() bool { return s.bans().Total == 2 })
	assert.Equal(t, "200", s.statuses(chrome, "/a", wantsPage, pass))
}

func TestRemoving(t *testing.T) {
	parallel(t)
	testenv.Program(t, "curl")
	redis, s := testenv.StartRedis(t), newServer(t)
	client := redisClient(t, redis.Address)
	require.NoError(t, client.Set(t.Context(), "other", "kept", 0).Err())
	s.runProcess(behindProxy+"robots {\nverify off\nredis redis://"+redis.Address+"\n}", inline(private+"Crawl-delay: 3600", "trap /trap/", always)+page)
	s.statuses(gptbot, "/")
	s.catch(listed)
	pass, served := s.click("/private/"), s.get(person, "/robots.txt").body
	eventually(t, func() bool { return client.Exists(t.Context(), "robots:v1:bans", "robots:v1:secret").Val() == 2 })
	s.write("saved.txt", served)
	s.stop(syscall.SIGTERM)

	s.runProcess("", "root $DIR\nrewrite /robots.txt /saved.txt\nfile_server")
	s.shell("Remove it", "redis-cli", "redis-cli -u redis://"+redis.Address)
	assert.Equal(t, served, strings.Join(s.logged("robots.txt", ""), ""))
	assert.Equal(t, []string{"other"}, client.Keys(t.Context(), "*").Val())
	assert.Equal(t, "200", s.statuses(chrome, "/saved.txt", from(listed), pass))
	s.stop(syscall.SIGTERM)
	left, _ := filepath.Glob(s.dir + "/storage/robots*")
	assert.Empty(t, left)
}
