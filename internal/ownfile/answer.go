// Package ownfile reads what a site itself answers at /robots.txt.
package ownfile

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A Fetch asks a site for its /robots.txt. It follows the redirects that stay on
// the site, and returns the status of any other.
type Fetch func(ctx context.Context) (status int, body string, err error)

// A Kind says what an answer means. No kind means "disallow all": that would turn
// an outage into 403s for search engines.
type Kind uint8

// The kinds of answer.
const (
	Failed  Kind = iota // no answer, or the server's error
	Found               // a robots.txt with a group in it
	Absent              // the site has no file, or an empty one
	Page                // a web page in its place
	Refused             // the site may have a file, but not for this client
	Moved               // crawlers read the file on another host
)

// An Answer is the outcome of one fetch.
type Answer struct {
	Kind    Kind
	Owner   *snapshot.Rules // the rules that it stands for; nil if it says nothing of them
	Problem error           // why it has no rules
}

// Ask makes a fetch, and says what its answer means.
func Ask(ctx context.Context, fetch Fetch) Answer {
	status, body, err := fetch(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return Answer{Kind: Failed, Problem: err}
	}
	if status < http.StatusMultipleChoices {
		return ReadBody(body)
	}
	a := Answer{Problem: fmt.Errorf("the site answered %d", status)}
	switch {
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests:
		a.Kind = Failed
	case status == http.StatusNotFound || status == http.StatusGone:
		a.Kind, a.Owner = Absent, snapshot.Empty
	case status < http.StatusBadRequest:
		a.Kind, a.Problem = Moved, fmt.Errorf("the site answered %d, a redirect to another host", status)
	default:
		a.Kind = Refused
	}
	return a
}

// ReadBody says what the body of a successful answer means.
func ReadBody(body string) Answer {
	if len(body) > snapshot.Large {
		snapshot.LargeWork.Lock()
		defer snapshot.LargeWork.Unlock()
	}
	file := snapshot.Compile(body)
	switch groups, _ := file.Counts(); {
	case file.IsPage():
		return Answer{Page, snapshot.Empty, errors.New("the site answered with a web page")}
	case groups == 0:
		return Answer{Absent, file, errors.New("the site's robots.txt has no User-agent line")}
	}
	return Answer{Kind: Found, Owner: file}
}

// Agrees reports whether two answers would have the same effect on every bot.
func (a Answer) Agrees(b Answer) bool {
	if a.Kind != Found || b.Kind != Found || a.Owner == b.Owner {
		return a.Kind == b.Kind
	}
	return a.Owner.SameRules(b.Owner.File) &&
		slices.EqualFunc(a.Owner.Blocks(), b.Owner.Blocks(), func(a, b robots.Block) bool {
			return a.Delay.Duration == b.Delay.Duration && slices.EqualFunc(a.Signals, b.Signals, func(a, b robots.Signal) bool { return a.Value == b.Value })
		})
}

// Advice tells the owner what to do about an answer that has no rules.
func (a Answer) Advice() string {
	switch a.Kind {
	case Found:
		return ""
	case Absent, Page:
		return "give the site a robots.txt, or give the robots directive rules with preset, for, file or text"
	case Refused:
		return "let /robots.txt past the site's login or allow-list, or give the robots directive the rules with file or text"
	case Moved:
		return "serve /robots.txt from this host, or give the robots directive the rules with file or text"
	}
	return "check that the backend answers /robots.txt within 5 s; it is tried again by itself"
}
