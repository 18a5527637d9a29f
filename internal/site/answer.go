package site

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/caddyrobots/caddy-robots/robots"
)

// A Fetch asks a site for its /robots.txt. It follows the redirects that stay on
// the site, and returns the status of any other.
type Fetch func(ctx context.Context) (status int, body string, err error)

// A kind says what an answer means. No kind means "disallow all": that would turn
// an outage into 403s for search engines.
type kind uint8

const (
	failed  kind = iota // no answer, or the server's error
	found               // a robots.txt with a group in it
	absent              // the site has no file, or an empty one
	page                // a web page in its place
	refused             // the site may have a file, but not for this client
	moved               // crawlers read the file on another host
)

// An answer is the outcome of one fetch.
type answer struct {
	kind    kind
	owner   *Snapshot // the rules that it stands for; nil if it says nothing of them
	problem error     // why it has no rules
}

var emptyFile = Compile("")

func ask(ctx context.Context, fetch Fetch) answer {
	status, body, err := fetch(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return answer{kind: failed, problem: err}
	}
	if status < http.StatusMultipleChoices {
		return readBody(body)
	}
	a := answer{problem: fmt.Errorf("the site answered %d", status)}
	switch {
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests:
		a.kind = failed
	case status == http.StatusNotFound || status == http.StatusGone:
		a.kind, a.owner = absent, emptyFile
	case status < http.StatusBadRequest:
		a.kind, a.problem = moved, fmt.Errorf("the site answered %d, a redirect to another host", status)
	default:
		a.kind = refused
	}
	return a
}

func readBody(body string) answer {
	if len(body) > LargeFile {
		largeWork.Lock()
		defer largeWork.Unlock()
	}
	file := Compile(body)
	switch groups, _ := file.Counts(); {
	case file.IsPage():
		return answer{page, emptyFile, errors.New("the site answered with a web page")}
	case groups == 0:
		return answer{absent, file, errors.New("the site's robots.txt has no User-agent line")}
	}
	return answer{kind: found, owner: file}
}

// agrees reports whether two answers would have the same effect on every bot.
func (a answer) agrees(b answer) bool {
	if a.kind != found || b.kind != found || a.owner == b.owner {
		return a.kind == b.kind
	}
	return a.owner.SameRules(b.owner.File) &&
		slices.EqualFunc(a.owner.Blocks(), b.owner.Blocks(), func(a, b robots.Block) bool {
			return a.Delay.Duration == b.Delay.Duration && slices.EqualFunc(a.Signals, b.Signals, func(a, b robots.Signal) bool { return a.Value == b.Value })
		})
}

// advice tells the owner what to do about an answer that has no rules.
func (a answer) advice() string {
	switch a.kind {
	case found:
		return ""
	case absent, page:
		return "give the site a robots.txt, or give the robots directive rules with preset, for, file or text"
	case refused:
		return "let /robots.txt past the site's login or allow-list, or give the robots directive the rules with file or text"
	case moved:
		return "serve /robots.txt from this host, or give the robots directive the rules with file or text"
	}
	return "check that the backend answers /robots.txt within 5 s; it is tried again by itself"
}
