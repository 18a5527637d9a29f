package report

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/verify"
)

// maxEpisodes bounds the refusals of one visitor that are told apart.
const maxEpisodes = 100

// A Visitor answers why an address was refused.
type Visitor struct {
	Address  string     `json:"address"`  // or network
	Refusals []*Episode `json:"refusals"` // in order of time
	// OtherErrors are the statuses from 400 up that its requests got although the module let them pass.
	OtherErrors []Count `json:"other_errors"`
	Answer      string  `json:"answer"`

	otherErrors Top
	untold      uint64
}

// An Episode is the requests of one client that were refused for one cause.
type Episode struct {
	episodeKey
	First    time.Time `json:"first"`
	Last     time.Time `json:"last"`
	Requests uint64    `json:"requests"`
	Address  string    `json:"address"` // of the first, as is the target
	Target   string    `json:"target"`
	Why      string    `json:"why"`
}

type episodeKey struct {
	Site      string          `json:"site"`
	UserAgent string          `json:"user_agent"`
	Bot       string          `json:"bot"`
	Identity  verify.Identity `json:"identity"`
	Verdict   enforce.Verdict `json:"verdict"`
	Reason    enforce.Reason  `json:"reason"`
	Rule      string          `json:"rule"`
	Line      int             `json:"line"`
	Enforced  bool            `json:"enforced"`
}

// NewVisitor returns a visitor who has made no request.
func NewVisitor(address string) *Visitor {
	return &Visitor{Address: address, Refusals: []*Episode{}, otherErrors: Top{Keep: 16}}
}

// Add notes a request, its status and the decision on it.
func (v *Visitor) Add(req Request, address string, status int, d *enforce.Decision) {
	if !d.Refuses() {
		if status >= http.StatusBadRequest {
			v.otherErrors.Add(fmt.Sprint(status), 1)
		}
		return
	}
	key := episodeKey{req.Host, Shorten(req.UserAgent), Shorten(d.Bot), d.Identity, d.Verdict, d.Reason, Shorten(d.Cause.String()), d.Cause.Line, d.Enforced}
	i := slices.IndexFunc(v.Refusals, func(e *Episode) bool { return e.episodeKey == key })
	if i < 0 && len(v.Refusals) == maxEpisodes {
		v.untold++
		return
	}
	if i < 0 {
		i = len(v.Refusals)
		v.Refusals = append(v.Refusals, &Episode{episodeKey: key, First: req.Logged.UTC(), Address: address, Target: MaskTokens(Mask(req.Target)), Why: why(d)})
	}
	e := v.Refusals[i]
	e.Last, e.Requests = req.Logged.UTC(), e.Requests+1
}

// why explains a refusal, and says what would change it.
func why(d *enforce.Decision) string {
	cause := describeCause(d)
	switch d.Reason {
	case enforce.Disallowed, enforce.Signal:
		return fmt.Sprintf("It gave the name of the bot %s, and %s forbids this page to that bot. To let it in, change that line or add exempt.", d.Bot, cause)
	case enforce.CrawlDelay:
		return fmt.Sprintf("It gave the name of the bot %s, and came sooner than %s allows. To let it in, shorten that delay or add exempt.", d.Bot, cause)
	case enforce.NotVerified:
		return fmt.Sprintf("Its claim to be %s was not verified, so %s held it, and no for block that says verified did. Behind a proxy, check trusted_proxies.", d.Bot, cause)
	case enforce.Impostor:
		return fmt.Sprintf("It claimed to be %s from an address that is not that bot's, and the config has impostors block. Behind a proxy, check trusted_proxies.", d.Bot)
	case enforce.Trap:
		return fmt.Sprintf("It asked for the trap on %s, which bans its address, or its /64 in IPv6.", cause)
	case enforce.Banned:
		return fmt.Sprintf("Its address was banned, by %s. Someone else at that address may have caused that. The button lifts a ban, and so does caddy robots bans --lift.", cause)
	case enforce.NoPass:
		return fmt.Sprintf("It looked like a browser, on a page that the challenge was guarding with the button: %s. It had no pass, or was too fast for one. If people need these pages, add except to the challenge block.", cause)
	case enforce.Crawling:
		return fmt.Sprintf("This program had crawled disallowed pages from this address, so %s bound it for ten minutes. To let it in, add exempt.", cause)
	case enforce.Overload:
		return "The site was overloaded, and the request waited in vain for a slot of people_first. It broke no rule."
	case enforce.TargetTooLong:
		return "It gave a bot's name, and its URL was over 16 KiB."
	}
	return "The cause was " + cause + "."
}

// Finish sums up what became of the requests in a report on this visitor.
func (v *Visitor) Finish(r *Report) {
	v.OtherErrors = v.otherErrors.First(5)
	switch {
	case r.Requests == 0:
		v.Answer = "The logs have no request from " + v.Address + ". A CDN may have answered it, or the log may have your proxy's address in place of the visitor's."
	case r.Replayed:
		v.Answer = fmt.Sprintf("These rules would refuse %d of the %d requests from %s.", r.WouldRefuse, r.Requests, v.Address)
	case r.WouldRefuse > 0:
		v.Answer = fmt.Sprintf("The module refused %d of the %d requests from %s, and only reported %d more.", r.Refused, r.Requests, v.Address, r.WouldRefuse)
	default:
		v.Answer = fmt.Sprintf("The module refused %d of the %d requests from %s.", r.Refused, r.Requests, v.Address)
	}
	var statuses []string
	for _, c := range v.OtherErrors {
		statuses = append(statuses, fmt.Sprintf("%d got %s", c.Requests, c.Name))
	}
	if statuses != nil && !r.Replayed {
		v.Answer += " Of those that it let pass, " + strings.Join(statuses, " and ") + " from the application or from another directive."
	}
	if v.untold > 0 {
		v.Answer += fmt.Sprintf(" The causes of the last %d refusals are not listed.", v.untold)
	}
}

// Describe says what happened in an episode, in one sentence.
func (e *Episode) Describe() string {
	verb := "Refused"
	if !e.Enforced {
		verb = "Would be refused"
	}
	text := fmt.Sprintf("%s at %s: %s%s from %s (%s, %s)", verb, e.First.Format(time.RFC3339), e.Site, e.Target, e.Address, e.Verdict, e.Reason)
	if e.Requests > 1 {
		text += fmt.Sprintf(", and %d more until %s", e.Requests-1, e.Last.Format(time.RFC3339))
	}
	return text + "."
}
