package enforce

import (
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/gate"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/internal/visit"
)

// A Request is what a decision is about. [NewRequest] makes one.
type Request struct {
	Client bots.Client
	Site   string // see [Site]
	Method string
	Target string // as the client sent it, before any rewrite

	// HTTP is the request itself, for its headers, for exemptions and for the site's own file.
	HTTP *http.Request
	// Peer is where the request came from, if it is not live. Otherwise [Policy.Locate] says.
	Peer *verify.Peer
	// Identity is what is already known of Client.Bot, as when a log is replayed. If it
	// is empty, the claim is checked.
	Identity verify.Identity
	// Secure reports that the client used HTTPS, perhaps to a trusted proxy.
	Secure bool
	// Click says whether the client has just pressed the button for this page.
	Click Click
	// DryRun asks what would happen: no budget is spent, and nobody is banned.
	DryRun bool
	// Slack is how much later than its stated time the request may have come.
	Slack time.Duration
}

// A Click is what a request has to do with the button.
type Click uint8

// The kinds of request.
const (
	NoClick    Click = iota
	Clicked          // it is the press that earns a pass, and is counted
	AfterClick       // it is for the page that the button was pressed for
)

// NewRequest returns the request that a client made with r. The server, check and audit all
// begin here, so that they cannot drift.
func NewRequest(r *http.Request, client bots.Client) Request {
	return Request{Client: client, Site: Site(r.Host), Method: r.Method, Target: r.RequestURI, HTTP: r, Secure: r.TLS != nil}
}

// noName is the one site of all hosts that cannot be names, so that a client cannot
// fill tables with them. RFC 2606 keeps this name free.
const noName = "invalid"

// Site returns a request's host in lower case, without port or final dot. All
// hosts that are neither a name nor an address are the site "invalid".
func Site(host string) string {
	if i := strings.LastIndexByte(host, ':'); i >= 0 && !strings.Contains(host[i:], "]") {
		host = host[:i]
	}
	if host = strings.TrimSuffix(host, "."); !isHost(host) {
		return noName
	}
	return strings.ToLower(host)
}

func isHost(host string) bool {
	const maxName, maxLabel = 253, 63
	if len(host) > maxName {
		return false
	}
	if inner, ok := strings.CutPrefix(host, "["); ok {
		addr, err := netip.ParseAddr(strings.TrimSuffix(inner, "]"))
		return err == nil && addr.Zone() == ""
	}
	label := 0
	for i := range len(host) {
		switch c := host[i]; {
		case c == '.' && label > 0:
			label = 0
		case label < maxLabel && ('a' <= c|0x20 && c|0x20 <= 'z' || isDigit(c) || c == '-' || c == '_'):
			label++
		default:
			return false
		}
	}
	return true
}

// A Verdict is what should happen to a request.
type Verdict string

// The verdicts.
const (
	Allow     Verdict = "allow"
	Block     Verdict = "block"
	Throttle  Verdict = "throttle"
	Challenge Verdict = "challenge" // a person must press a button first
)

// A Reason says which step decided.
type Reason string

// The reasons to allow a request.
const (
	RobotsTxt  Reason = "robots_txt" // it is for /robots.txt
	OpenPath   Reason = "open_path"  // it is for ads.txt or under /.well-known/
	Exempt     Reason = "exempt"
	NoRules    Reason = "no_rules"  // the site's robots.txt could not be had
	NotBound   Reason = "not_bound" // no group binds this bot or method
	Allowed    Reason = "allowed"
	Grace      Reason = "grace"       // earlier rules allowed it
	NotServed  Reason = "not_served"  // a search engine cannot read the line
	WorkCap    Reason = "work_cap"    // matching was abandoned
	HasPass    Reason = "has_pass"    // a dry run's, for a page on a Disallow line
	NotCrawled Reason = "not_crawled" // a dry run's, for a page that a crawl would have challenged
)

// The reasons to refuse one.
const (
	Impostor      Reason = "impostor"
	Trap          Reason = "trap"
	Banned        Reason = "banned"
	TargetTooLong Reason = "target_too_long"
	Disallowed    Reason = "disallowed"
	NotVerified   Reason = "not_verified" // the rules would allow it if its claim were verified
	Signal        Reason = "signal"       // a usage preference says no
	CrawlDelay    Reason = "crawl_delay"
	NoPass        Reason = "no_pass"  // it is for a page on a crawled line
	Crawling      Reason = "crawling" // it is from a program that has crawled
	Overload      Reason = "overload" // it waited at the gate in vain
)

// A Decision is the outcome for one request. The zero value is that for a
// person, or anyone else who is not a known bot: it passes, and is not reported.
type Decision struct {
	// Bot is the catalogue's name, or else the client's own, cut at 64 bytes. It
	// is empty for a browser that was trapped or challenged.
	Bot      string
	Listed   bool // Bot is from the catalogue
	Category bots.Category
	Identity verify.Identity

	Verdict  Verdict
	Reason   Reason
	Enforced bool // false in report mode

	Group      string // the name of the group that binds the bot
	Cause      Cause
	Delay      time.Duration // that the bot must keep
	RetryAfter time.Duration

	// Reader is the search engine that asks for /robots.txt, if one does. The caller must
	// tell the site what it is served.
	Reader *bots.Bot

	// Visit, unless it is zero, is to be noted in [Policy.Visits] if the request goes on to the site.
	Visit visit.Key

	// Gate is the request at the gate of people_first. If its lane is none, it does not go there.
	Gate gate.Request

	mayHavePass bool // it is read only if no slot is free
	isPage      bool
	wasSpared   bool // the button, by the challenge's exempt
	watch       watch
}

// A Cause is the line that led to a decision. The zero value is none.
type Cause struct {
	Key, Value string
	Line       int // of the served file; 0 if that lacks it
}

// String returns the line's text.
func (c Cause) String() string {
	if c.Value == "" {
		return c.Key
	}
	return c.Key + ": " + c.Value
}

// Refuses reports whether the decision is against the request. Only if it is enforced is that carried out.
func (d *Decision) Refuses() bool { return d.Verdict != "" && d.Verdict != Allow }

// Status returns the HTTP status of the verdict: 200 for a request that passes.
func (d *Decision) Status() int {
	switch {
	case d.Reason == TargetTooLong:
		return http.StatusRequestURITooLong
	case d.Verdict == Throttle || d.Reason == Overload:
		return http.StatusTooManyRequests
	case d.Verdict == Block || d.Verdict == Challenge:
		return http.StatusForbidden
	}
	return http.StatusOK
}
