package robots_test

import (
	"fmt"

	"github.com/caddyrobots/caddy-robots/robots"
)

func ExampleGroup_Match() {
	file := robots.Parse("User-agent: *\nDisallow: /private/\n")
	m := file.ForCrawler([]string{"GPTBot"}).Match(robots.NewTarget("/public/../private/a", nil))
	fmt.Println(m.Allowed(), m.Rule, m.Rule.Line)
	// Output: false Disallow: /private/ 2
}

func ExampleFile_Lint() {
	for _, f := range robots.Parse("User-agent: Acme\nDisallow: admin/\n").Lint(robots.Knowledge{}) {
		fmt.Println(f.Line, f.Code, f.Fix)
	}
	// Output: 2 missing-slash write "/admin/"
}
