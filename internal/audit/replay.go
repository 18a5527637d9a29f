package audit

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/asset"
	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/verify"
	"github.com/caddyrobots/caddy-robots/ratelimit"
	"github.com/caddyrobots/caddy-robots/robots"
)

// judgeBy notes the policy that a request meets, and reports whether a Disallow line of its wildcard
// group covers the request.
func (r *request) judgeBy(p *enforce.Policy) (isClosed bool) {
	var buf [256]byte
	r.policy, r.rule = p, p.Rules.Find(site.Query{}).Wildcard().Match(robots.NewTarget(r.Target, buf[:])).Rule
	return r.isClosed()
}

func (r *request) isClosed() bool { return r.rule != nil && !r.rule.Allow }

// isOpenedOnPurpose reports whether an Allow line for some paths covers the request.
func (r *request) isOpenedOnPurpose() bool {
	return r.rule != nil && r.rule.Allow && r.rule.Value != "/"
}

// replay decides on a request as the handler would have.
func (a *auditor) replay(r *request) {
	policy, sent := a.policy, a.rebuild(r)
	if a.Config != nil {
		if policy, sent = a.Config.Route(r.forMatchers(sent)); policy == nil {
			a.record(r, &passed)
			return
		}
	}
	request := enforce.NewRequest(sent, r.client)
	request.Peer = &verify.Peer{Addr: r.addr()}
	request.Slack, request.Secure = r.slack, !r.plainHTTP || sent.Header.Get("X-Forwarded-Proto") == "https"
	// The log may know who it was, from an address that a replay cannot check.
	if d := r.recorded; d != nil && d.Listed {
		request.Client, request.Identity = bots.Client{Bot: a.catalogue.Lookup(d.Bot)}, d.Identity
	}
	policy.Budgets = replayStore{a.budgets, r.location != ""}
	d := a.decide(policy, request, r)
	if d.Visit != 0 && d.Verdict == "" {
		policy.Visits.Note(d.Visit, r.Start)
	}
	if d.Watches() && r.status/100 == 2 {
		policy.Served(&d, r.Target, r.guessType(), r.Start)
	} else if d.Watches() && r.status/100 == 3 && r.status != http.StatusNotModified {
		policy.Redirected(&d, request.Site, r.Target, r.location, r.Start)
	}
	r.Reported = d.Verdict == enforce.Challenge && !d.Enforced
	d.Enforced = false // nothing that a replay decides has happened
	if isClosed := r.judgeBy(policy); isClosed && d.Bot == "" {
		a.estimated = a.estimated || r.headers == ""
		r.Hidden = d.Verdict == "" && a.wouldChallenge(*policy, request, r)
		if r.isWanted {
			a.report.AddToLine(r.Request, r.addr(), enforce.Cause{Key: r.rule.String(), Line: r.rule.Line}, &d)
		}
	}
	a.record(r, &d)
}

// decide gives a request the benefit of the doubt where the log lacks what the policy asks about.
func (a *auditor) decide(policy *enforce.Policy, request enforce.Request, r *request) enforce.Decision {
	// A partner's secret is filtered out of the log, and Caddy hides a member's cookie.
	wasExempt := policy.Exempt != nil && r.recorded != nil && r.recorded.Reason == enforce.Exempt
	mayBeMember := policy.SparesButton != nil && r.recorded == nil && request.HTTP.Header.Get("Cookie") == "REDACTED"
	if always := func(*http.Request) bool { return true }; wasExempt {
		policy = new(*policy)
		policy.Exempt = always
	} else if mayBeMember {
		policy = new(*policy)
		policy.SparesButton = always
	}
	a.hasExemptions = a.hasExemptions || policy.Exempt != nil || policy.SparesButton != nil
	d := policy.Decide(&request, r.Start)
	if d.Reason == enforce.NotVerified && request.Identity == "" {
		a.assumedVerified, request.Identity = true, verify.Verified
		d = policy.Decide(&request, r.Start)
		d.Identity = verify.Unchecked
	}
	return d
}

// A replayStore lets any request follow a redirect if the log does not say where that led.
type replayStore struct {
	*ratelimit.Memory
	hasLocation bool
}

const anyURL = 0

func (s replayStore) Admit(key ratelimit.Key, url uint64, limit ratelimit.Limit, now time.Time) (time.Duration, int) {
	if hop := s.Follow(key, anyURL, now); hop > 0 {
		return 0, hop
	}
	return s.Memory.Admit(key, url, limit, now)
}

func (s replayStore) Redirect(key ratelimit.Key, url uint64, hop int, now time.Time) {
	if !s.hasLocation {
		url = anyURL
	}
	s.Memory.Redirect(key, url, hop, now)
}

// wouldChallenge reports whether a policy without the challenge would have shown the
// button with it.
func (a *auditor) wouldChallenge(policy enforce.Policy, request enforce.Request, r *request) bool {
	if policy.Challenge != nil {
		return false
	}
	policy.Challenge, policy.Traps = a.guard, nil
	return policy.Decide(&request, r.Start).Verdict == enforce.Challenge
}

func (e *entry) isAsset() bool {
	path, _, _ := strings.Cut(e.Target, "?")
	return asset.IsPath([]byte(path[strings.LastIndexByte(path, '/')+1:])) || asset.IsType(e.contentType)
}

func (e *entry) guessType() string {
	if e.isAsset() {
		return cmp.Or(e.contentType, "image/*")
	}
	return cmp.Or(e.contentType, "text/html")
}

// rebuild returns a request as it was sent, which is good until the next call. If the log lacks
// its headers, it is taken to be for a page unless it is for an asset.
func (a *auditor) rebuild(r *request) *http.Request {
	header := a.sent.Header
	clear(header)
	a.sent = http.Request{Method: r.method, Host: cmp.Or(r.Host, a.Filter.Host), RequestURI: r.Target, Header: header, Body: http.NoBody}
	gjson.Parse(r.headers).ForEach(func(name, values gjson.Result) bool {
		header.Set(name.Str, textOf(values))
		return true
	})
	if r.headers == "" {
		header["User-Agent"] = []string{r.UserAgent}
		if r.client.Browser || r.isAsset() {
			header["Accept"] = []string{r.guessType()}
		}
		if r.client.Browser {
			header["Upgrade-Insecure-Requests"] = []string{"1"}
		}
	}
	return &a.sent
}

// forMatchers adds what only a config's matchers read.
func (r *request) forMatchers(sent *http.Request) *http.Request {
	sent.Proto, sent.ProtoMajor, sent.ProtoMinor = "HTTP/1.1", 1, 1
	sent.RemoteAddr = netip.AddrPortFrom(cmp.Or(r.addr(), netip.IPv4Unspecified()), 0).String()
	var err error
	if sent.URL, err = url.ParseRequestURI(r.Target); err != nil {
		sent.URL = &url.URL{Path: r.Target}
	}
	return sent
}
