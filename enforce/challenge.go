package enforce

import (
	"cmp"
	"net/url"

	"github.com/caddyrobots/caddy-robots/internal/asset"
	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/visit"
	"github.com/caddyrobots/caddy-robots/robots"
)

// wildcardRule returns the Disallow line of the wildcard group that covers the
// target, or nil.
func (f *facts) wildcardRule(target robots.Target) *robots.Rule {
	if !f.wildcardKnown && f.rules() != nil {
		f.wildcardKnown = true
		if m := f.match(f.rules().Wildcard(), target); !m.Allowed() {
			f.wildcard = m.Rule
		} else {
			f.wildcard = f.closedToUnverified((*robots.File).Wildcard, target)
		}
	}
	return f.wildcard
}

// isGuarded reports whether the challenge concerns the target. The home page is
// never challenged, since it is where people arrive.
func (f *facts) isGuarded(target robots.Target) bool {
	return f.wildcardRule(target) != nil && robots.OriginForm(f.Target) != "/" && f.Challenge.Except.Match(target).Allowed()
}

// isPageRequest reports whether a person's request could show the button. A person
// who is asked for a click in an image or a script's fetch is simply refused.
func (f *facts) isPageRequest(target robots.Target) bool {
	if f.Click != NoClick {
		return true
	}
	return f.reads() && (f.Client.Browser || challenge.AsksForHTML(f.HTTP.Header)) && f.showsPage(target)
}

// ownName returns the name that a client outside the catalogue gives itself, unless it acts as a browser does.
func (f *facts) ownName() string {
	if name := cmp.Or(f.Client.Names[0], f.Client.Program); name != "" && !challenge.HasBrowsersHeaders(f.HTTP.Header) {
		return name
	}
	return ""
}

// showsPage reports whether a browser would show the answer to a request in a window.
func (f *facts) showsPage(target robots.Target) bool {
	if f.ownName() != "" {
		return false
	}
	switch challenge.Classify(f.HTTP.Header, f.Secure) {
	case challenge.Page:
		return true
	case challenge.PageOrPart:
		return !asset.IsPath(target.Path()) && !f.hasOwnReferer()
	}
	return false
}

func (f *facts) hasOwnReferer() bool {
	if f.HTTP.Header["Referer"] == nil {
		return false
	}
	referer, err := url.Parse(f.HTTP.Referer())
	return err == nil && referer.Host != "" && Site(referer.Host) == f.Site
}

// asPerson passes a person's request. If it is for a page on a Disallow line, commit
// counts it, and may then ask for a click.
func (f *facts) asPerson(target robots.Target) ruling {
	if f.Challenge == nil || f.Click == AfterClick || !f.isPageRequest(target) {
		return ruling{}
	}
	if f.mayBeTrapped() && f.banOnAddress() != nil {
		return ruling{spendsPass: true}
	}
	if !f.isGuarded(target) {
		return ruling{}
	}
	if f.isSparedTheButton() {
		return allow(Exempt)
	}
	r := ruling{cause: f.causeOf(f.countedRule(target)), group: "*", onLine: true, isDownload: f.isDownload(target)}
	if f.DryRun {
		r.verdict, r.reason = Allow, NotCrawled
		if v := f.hit(&r); f.Challenge.IsWithinPace(v.Pass, f.now) {
			r.reason = HasPass
		} else if f.Challenge.Asks(&v, f.now) {
			r.verdict, r.reason = Challenge, NoPass
		}
	}
	return r
}

func (f *facts) isSparedTheButton() bool { return f.SparesButton != nil && f.SparesButton(f.HTTP) }

// countedRule returns the line that a disallowed target counts on. That is the owner's if there is
// one, or the longer lines of a preset would split its count.
func (f *facts) countedRule(target robots.Target) *robots.Rule {
	owner := f.found.Owner
	if owner == nil || owner == f.rules() {
		return f.wildcardRule(target)
	}
	switch m := f.match(owner.Wildcard(), target); {
	case m.Allowed():
		return f.wildcardRule(target)
	case f.Traps == nil:
		return m.Rule
	default:
		return cmp.Or(f.rules().WildcardRule(m.Rule), f.wildcardRule(target)) // a trap's line moves those after it
	}
}

// isDownload reports whether a page request may come from one of the site's own download links.
// Firefox sends the same headers for those as for any link, and shows no answer.
func (f *facts) isDownload(target robots.Target) bool {
	if f.Click != NoClick || !asset.IsFile(target.Path()) {
		return false
	}
	if site := f.HTTP.Header.Get("Sec-Fetch-Site"); site != "" {
		return site == "same-origin"
	}
	// Over plain HTTP, a site that hides referrers leaves no sign of its links.
	return f.hasOwnReferer() || !f.Secure && f.HTTP.Header["Referer"] == nil
}

func (f *facts) visit() visit.Key { return f.Visits.Key(f.scope(), bans.Network(f.peer().Claimed())) }

func (f *facts) hit(r *ruling) challenge.Hit {
	return challenge.Hit{
		Scope: f.scope(), Host: f.Site, Site: f.Rules.Label(f.Site), Pattern: r.cause.Value, Line: r.cause.Line, Target: f.Target,
		Pass: f.Challenge.Pass(f.HTTP.Header, f.Site, f.now), Clicked: f.Click == Clicked, Report: f.Report || f.Challenge.Report,
	}
}

// countHit counts a page request on its line, and challenges it if that is crawled.
func (f *facts) countHit(r *ruling) {
	v := f.hit(r)
	if r.isDownload && f.Visits != nil && v.Pass == (challenge.PassID{}) && f.Challenge.Asks(&v, f.now) {
		if isSpared := f.Visits.TakeFile(f.visit(), f.now); isSpared {
			return
		}
	}
	if asks := f.Challenge.Count(&v, f.now); asks {
		r.verdict, r.reason = Challenge, NoPass
	}
}
