package ownfile

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/robots"
)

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
	Rules   *snapshot.Rules // the rules that it stands for; nil if it says nothing of them
	Problem error           // why it has no rules
}

func (a Answer) withoutRules() Answer { return Answer{Kind: a.Kind, Problem: a.Problem} }

// IsClear reports whether the answer says what the site's file is, or that there is none.
func (a Answer) IsClear() bool { return a.Kind == Found || a.Kind == Absent }

// read says what a response means.
func read(status int, body string) Answer {
	if status < http.StatusMultipleChoices {
		return ReadBody(body)
	}
	a := Answer{Problem: fmt.Errorf("the site answered %d", status)}
	switch {
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests:
		a.Kind = Failed
	case status == http.StatusNotFound || status == http.StatusGone:
		a.Kind, a.Rules = Absent, snapshot.Empty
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
	return Answer{Kind: Found, Rules: file}
}

// agrees reports whether two answers would have the same effect on every bot.
func (a Answer) agrees(b Answer) bool {
	if a.Kind != Found || b.Kind != Found || a.Rules == b.Rules {
		return a.Kind == b.Kind
	}
	return a.Rules.SameRules(b.Rules.File) &&
		slices.EqualFunc(a.Rules.Blocks(), b.Rules.Blocks(), func(a, b robots.Block) bool {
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
