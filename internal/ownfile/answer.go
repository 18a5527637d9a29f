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
	Rules   *snapshot.Rules // the rules that it stands for; nil if it failed
	Problem error           // why it has no rules
	Hops    []string        // see [Response]; a crawler needs them to get the file
	Strays  bool            // see [Response]

	isBroken bool // the backend is up, and fails at this path
	isLogin  bool // the site asks for credentials
}

// Elsewhere stands for a file on another host, to which no line can be added.
var Elsewhere = snapshot.Compile("# caddy-robots: this file is on another host.\n")

func (a Answer) withoutRules() Answer {
	a.Rules = nil
	return a
}

// MayBeForOne reports whether an answer is of a kind that sites give to some addresses only.
func (a Answer) MayBeForOne() bool { return a.Kind == Refused || a.Kind == Moved }

// isWithoutFile reports whether the site works, and gives no rules.
func (a Answer) isWithoutFile() bool { return a.Kind != Found && a.Kind != Failed }

// IsClear reports whether the answer says what the site's file is, or that there is none.
func (a Answer) IsClear() bool { return a.Kind == Found || a.Kind == Absent }

// IsNormal reports whether a site that works may answer so. A single-page application has a page
// at every path, a private site asks for a login, and a host that has moved redirects.
func (a Answer) IsNormal() bool { return a.Kind != Failed && (a.Kind != Refused || a.isLogin) }

// IsFailure reports whether a status says nothing of the site's file.
func IsFailure(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
}

// ErrRedirects is the problem of a file that is behind more redirects than crawlers follow. They then
// take the site to have none.
var ErrRedirects = errors.New("more than five redirects")

// Read says what a response means.
func (r Response) Read() Answer {
	status := r.Status
	if status < http.StatusMultipleChoices {
		a := ReadBody(r.Body)
		if a.Kind == Found {
			a.Hops, a.Strays = r.Hops, r.Strays
		}
		return a
	}
	a := Answer{Problem: fmt.Errorf("the site answered %d", status)}
	switch {
	case IsFailure(status):
		isOutage := http.StatusBadGateway <= status && status <= http.StatusGatewayTimeout
		a.Kind, a.isBroken = Failed, !isOutage && status != http.StatusTooManyRequests
	case status == http.StatusNotFound || status == http.StatusGone:
		a.Kind, a.Rules = Absent, snapshot.Empty
	case status >= http.StatusBadRequest:
		a.Kind, a.Rules, a.isLogin = Refused, snapshot.Empty, status == http.StatusUnauthorized
	default:
		return ReadBody(Elsewhere.Text())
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
	case file == Elsewhere:
		return Answer{Kind: Moved, Rules: file, Problem: errors.New("the site answered with a redirect to another host")}
	case file.IsPage():
		return Answer{Kind: Page, Rules: snapshot.Empty, Problem: errors.New("the site answered with a web page")}
	case groups == 0 && file.BinaryLine() != 0:
		return Answer{Kind: Page, Rules: snapshot.Empty, Problem: errors.New("the site answered with something that is not text")}
	case groups == 0:
		return Answer{Kind: Absent, Rules: file, Problem: errors.New("the site's robots.txt has no User-agent line")}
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
	switch {
	case a.Kind == Found:
		return ""
	case a.Kind == Absent || a.Kind == Page:
		return "give the site a robots.txt, or give the robots directive rules with preset, for, file or text"
	case a.Kind == Refused:
		return "if the site has a robots.txt, let it past the login or allow-list, or give it to the robots directive with file or text"
	case a.Kind == Moved:
		return "serve /robots.txt from this host, or give the robots directive the rules with file or text"
	case errors.Is(a.Problem, ErrRedirects):
		return "end the loop of redirects at /robots.txt; crawlers take it for a site without rules"
	case a.isBroken:
		return "mend the backend's /robots.txt, and then reload, or request it once if it passes a robots directive; otherwise it is tried again in an hour"
	}
	return "check that the backend answers /robots.txt within 5 s; the next request from a bot has it tried again"
}
