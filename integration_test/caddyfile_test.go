package integration

import (
	"os"
	"testing"

	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
)

func adapt(caddyfile string) (string, error) {
	config, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(caddyfile), nil)
	return string(config), err
}

// Users' configs are written against both forms, so these files may only grow.
func TestEveryOptionHasItsJSON(t *testing.T) {
	got, err := adapt(corpus.ReadFile(t, "testdata/every-option.Caddyfile"))
	require.NoError(t, err)
	assert.JSONEq(t, corpus.ReadFile(t, "testdata/every-option.json"), got)
}

// assertRefused expects an error with a cause and the line of the fault.
func assertRefused(t *testing.T, caddyfile, cause, line string) {
	t.Helper()
	_, err := adapt(caddyfile)
	if assert.ErrorContains(t, err, cause, caddyfile) {
		assert.Regexp(t, `Caddyfile:`+line+`\b`, err.Error(), caddyfile)
	}
}

func TestWrongOptions(t *testing.T) {
	for option, cause := range map[string]string{
		"fiel a":                    `did you mean "file"`,
		"file":                      "one argument",
		"file a b":                  "one argument",
		"text User-agent: *":        "heredoc",
		"contact":                   "needs a text",
		"refresh 60":                "with its unit",
		"refresh 0s":                "longer than zero",
		"grace -1h":                 "negative",
		"ban_for forever":           "with its unit",
		"mode dry":                  `"enforce" or "report"`,
		"strict yes":                "no argument",
		"impostors allow":           `must be "block"`,
		"disallow":                  "one or more",
		"disallow GTPBot":           `did you mean "GPTBot"`,
		"disallow browser":          "people's browsers",
		"wildcard_binds tools":      `did you mean "tool"`,
		"wildcard_binds browser":    "people's browsers",
		"exempt_bots serch":         `did you mean "search"`,
		"exempt":                    "needs a matcher",
		"exempt pth /a":             "pth",
		"unmask Bytespider":         "no address list",
		"include https://":          "not valid",
		"trap hidden":               "starts with /",
		"trap /":                    "everyone may request",
		"crawl_delay 10s":           `"default 10s"`,
		"allow /blog/":              "for GPTBot { allow /blog/ }",
		"disallow ai":               `"ai_training" or "ai_search" or "ai_assistant"`,
		"disallow /admin/":          "for * { disallow /admin/ }",
		"crawl_delay seo 10s":       "for seo { crawl_delay 10s }",
		"preset gitea /git":         "base /git",
		"preset mediawikki":         `did you mean "mediawiki"`,
		"for":                       "needs *, a category or a bot",
		"for seo":                   "needs a block",
		"for GTPBot {\nallow /\n}":  `did you mean "GPTBot"`,
		"for browser {\nallow /\n}": "people's browsers",
		"for Unknown {\nallow /\n}": `"bot Unknown crawler" in the global robots block`,
		"exempt_bots Unknown":       `"bot Unknown crawler"`,
		"exempt @nobody":            "@nobody; define it in the site block",
		"exempt /a header X y":      "an exempt line of their own",
		"exempt partner":            "a named matcher with its @",
		"exempt *.css":              "path *.css",
		"exempt_bots @a":            "is a path or a matcher",
		"preset nope":               `"nope". There are presets`,
		"xyzzy":                     "write one of ban_for, ",
		"exempt {\n@a\n}":           "an exempt line of its own",
		"verified":                  "belongs in a for block",
		"except /a":                 "belongs in the challenge block",
		"text <html>":               "web page",
		"zone a/b":                  "must be a name",
		"challenge on":              "go in a block",
		"handle_errors":             "given twice",
		"include /a /b {\nfile\n}":  "takes no block",
	} {
		assertRefused(t, ":8080 {\nrobots {\nhandle_errors\n"+option+"\n}\n}", cause, "4")
	}
	for option, cause := range map[string]string{
		"burst 0":    "at least 1",
		"burst many": "at least 1",
		"mode off":   `"enforce" or "report"`,
		"min 1s":     "unknown option",
	} {
		assertRefused(t, ":8080 {\nrobots {\ncrawl_delay {\n"+option+"\n}\n}\n}", cause, "4")
	}
	for option, cause := range map[string]string{
		"after -1":                "at least 0",
		"after 10001":             "from 0 to 10000",
		"except @a":               "only exempt takes matchers",
		"except login":            `did you mean "/login"`,
		"except ?code=":           `did you mean "/*?code="`,
		"except https://a.test/b": `did you mean "/b"`,
		"pass_for 30":             "with its unit",
		"mode off":                `"enforce" or "report"`,
	} {
		assertRefused(t, ":8080 {\nrobots {\nchallenge {\n"+option+"\n}\n}\n}", cause, "4")
	}
	for option, cause := range map[string]string{
		"allow blog/":     `did you mean "/blog/"`,
		"disallow .pdf$":  `did you mean "/*.pdf$"`,
		`disallow "/a b"`: `did you mean "/a%20b"`,
		"disallow /a#b":   `did you mean "/a"`,
		"crawl_delay 10":  "with its unit",
		"alow /":          "unknown option",
	} {
		assertRefused(t, ":8080 {\nrobots {\nfor * {\n"+option+"\n}\n}\n}", cause, "4")
	}
	for option, cause := range map[string]string{
		"base wiki":              `did you mean "/wiki"`,
		"base /wiki/*":           "a plain path",
		"base https://a.test/w/": "not a URL",
		"base /w /wiki":          "one argument",
		"language german":        " de de-at ",
		"langage de":             `did you mean "language"`,
	} {
		assertRefused(t, ":8080 {\nrobots {\npreset mediawiki {\n"+option+"\n}\n}\n}", cause, "4")
	}
	assertRefused(t, ":8080 {\nrobots {\npreset gitea {\nlanguage de\n}\n}\n}", "needs no language", "4")
	assertRefused(t, ":8080 {\nrobots {\nfile a\ntext b\n}\n}", "keep one", "4")
	assertRefused(t, ":8080 {\nrobots /etc/robots.txt\n}", `"file /etc/robots.txt"`, "2")
	assertRefused(t, ":8080 {\nrobots off\n}", `"mode off"`, "2")
	assertRefused(t, ":8080 {\nrobots @bots\n}", "exempt", "2")
	assertRefused(t, ":8080 {\n@b host b\nrobots {\nexempt path /a @b\n}\n}", "an exempt line of its own", "4")
}

func TestWrongGlobalOptions(t *testing.T) {
	for option, cause := range map[string]string{
		"redis localhost:6379":    "redis://",
		"verify on":               `"off", or a block`,
		"bot AcmeBot":             "a category",
		"bot AcmeBot soe":         `did you mean "seo"`,
		"trap /hidden/":           "belongs directly in the robots directive of a site block",
		"ranges GPTBot 192.0.2.1": "belongs in the verify block",
		"reddis x":                `did you mean "redis"`,
	} {
		assertRefused(t, "{\nrobots {\n"+option+"\n}\n}", cause, "3")
	}
	for option, cause := range map[string]string{
		"resolver 127.0.0.1":            "host and port",
		"signer GPTBot":                 "its Signature-Agent URL",
		"signer GTPBot https://a.test":  `did you mean "GPTBot"`,
		"signer GPTBot a.test":          "is not a URL",
		"ranges Googlebot":              "CIDR prefixes",
		"ranges Gooblebot 192.0.2.0/24": `did you mean "Googlebot"`,
		"ranges search 192.0.2.0/24":    "one bot",
		"ranges Googlebot 192.0.2.0/33": "192.0.2.0/33",
	} {
		assertRefused(t, "{\nrobots {\nverify {\n"+option+"\n}\n}\n}", cause, "4")
	}
	assertRefused(t, "{\nrobots\nrobots\n}", "given twice", "3")
}

func TestEveryOptionKnowsItsPlace(t *testing.T) {
	for _, name := range captures(t, `(?m)^\t+"(\w+)":`, corpus.ReadFile(t, "../caddyfile.go")+corpus.ReadFile(t, "../caddyfile_global.go")) {
		assertRefused(t, ":8080 {\nrobots {\npreset gitea {\n"+name+"\n}\n}\n}", name+" belongs ", "4")
	}
}

func TestAMissingFileNamesItsLine(t *testing.T) {
	parallel(t)
	s := start(t, unverified, page)
	for _, option := range []string{"\nfile absent", "\ninclude https://lists.test/a absent", "challenge {\npage absent\n}"} {
		caddyfile := "{\nadmin " + s.admin + "\n}\n:8080 {\nrobots {\n" + option + "\n}\n}"
		for command, status := range map[string]int{"validate": 1, "reload": 1, "adapt": 0} {
			cmd := s.command(command, caddyfile)
			out, _ := cmd.CombinedOutput() // the error is the exit status
			assert.Equal(t, status, cmd.ProcessState.ExitCode(), "%s: %s", command, out)
			assert.Regexp(t, `absent: no such file or directory, at \S*Caddyfile:7`, string(out), command)
		}
	}
	out, _ := s.command("validate", "{\nrobots {\nverify {\nranges GPTBot ./absent\n}\n}\n}").CombinedOutput()
	assert.Regexp(t, `working directory .*absent: no such file or directory, at \S*Caddyfile:4`, string(out))
	for _, caddyfile := range []string{"{\nrobots {\nsecret {env.UNSET}\n}\n}", ":8080 {\nrobots {\nfile {env.UNSET}\n}\n}"} {
		out, _ = s.command("validate", caddyfile).CombinedOutput()
		assert.Regexp(t, `is empty once its placeholder is filled in, at \S*Caddyfile:3`, string(out))
	}
}

func TestAReloadNamesNoLineOfTheCaddyfileBefore(t *testing.T) {
	parallel(t)
	s := newServer(t)
	s.write("rules.txt", private)
	s.runProcess(unverified, "robots {\nfile $DIR/rules.txt\n}")
	require.NoError(t, os.Remove(s.dir+"/rules.txt"))
	out, _ := s.command("reload", "{\nadmin "+s.admin+"\n}\n:8080 {\nrobots {\nfile "+s.dir+"/rules.txt\n}\n}").CombinedOutput()
	assert.Equal(t, []string{"6"}, captures(t, `Caddyfile:(\d+)`, string(out)))
}
