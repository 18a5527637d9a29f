package challenge

import (
	"hash/maphash"
	"slices"
	"strings"
	"time"
)

// A Hit is a page request that a Disallow line covers.
type Hit struct {
	Scope   string // the host, or its zone
	Host    string
	Site    string // the host as the config names it
	Pattern string // of the line
	Line    int
	Target  string
	Pass    PassID // zero without a pass
	Clicked bool   // its sender has just pressed the button
	Report  bool   // no page is shown, since the mode is report
}

// A line is the recent past of one Disallow line on one host or zone.
type line struct {
	window
	totals []*total // of the sites that it was hit on

	// Of the hit that began its crawl.
	host  string
	limit int
	total *total
}

type totalKey struct{ site, pattern string }

// A total is all that happened on one line of one site, as the config names it.
type total struct {
	totalKey
	line int
	counts
	wouldShow uint64 // those of the pages that were only reported
	isReport  bool   // as the last of them was

	hour             int64 // since 1970
	thisHour, before counts
}

// counts are pages with the button, and presses of it.
type counts struct{ shown, clicks uint64 }

func (c counts) plus(other counts) counts {
	return counts{c.shown + other.shown, c.clicks + other.clicks}
}

// hitsPeople reports whether most of a fair number of pages were clicked.
func (c counts) hitsPeople() bool { return c.shown >= 20 && 2*c.clicks > c.shown }

func (t *total) add(c counts, now time.Time) {
	t.advance(now)
	t.counts, t.thisHour = t.plus(c), t.thisHour.plus(c)
}

// advance moves the recent counts on to the present hour.
func (t *total) advance(now time.Time) {
	switch hour := now.Unix() / 3600; {
	case hour == t.hour+1:
		t.hour, t.thisHour, t.before = hour, counts{}, t.thisHour
	case hour > t.hour:
		t.hour, t.thisHour, t.before = hour, counts{}, counts{}
	}
}

// A pass is good for a person's pace: this many pages at once, and then one a second.
// A page's parts cost a fraction of that.
const passBurst, pageCost, partCost = 120, time.Second, time.Second / 20

func (g *Guard) lineKey(v *Hit) uint64 {
	return maphash.Comparable(g.State.seed, [2]string{v.Scope, v.Pattern})
}

// Asks reports whether a hit without a pass would be asked to click.
func (g *Guard) Asks(v *Hit, now time.Time) bool {
	s := g.State
	s.mu.Lock()
	defer s.mu.Unlock()
	l, _ := s.lines.Peek(g.lineKey(v))
	return g.After == 0 || l != nil && l.exceeds(g.After, now.Sub(s.epoch))
}

// Count notes a hit, and reports whether it must be asked to click.
func (g *Guard) Count(v *Hit, now time.Time) (asks bool) {
	s := g.State
	if hasPass := v.Pass != (PassID{}); hasPass && !v.Clicked && g.After > 0 && s.crawls.Load() == 0 {
		return false // there is nothing to count, and so no need for the lock
	}
	key, target, elapsed := g.lineKey(v), maphash.Comparable(s.seed, [2]string{v.Host, withoutClickID(v.Target)}), now.Sub(s.epoch)
	s.mu.Lock()
	defer s.mu.Unlock()
	l, total := g.line(key, v)
	total.isReport = v.Report
	switch {
	case v.Clicked:
		total.add(counts{clicks: 1}, now)
	case v.Pass != PassID{}:
		asks = l.exceeds(g.After, elapsed) || g.After == 0
		asks = asks && s.spend(v.Pass, pageCost, elapsed)
	default:
		l.add(target, elapsed, g.After)
		asks = l.exceeds(g.After, elapsed)
		if asks && g.After > 0 && !s.crawled[l] {
			l.host, l.total = strings.Clone(v.Host), total
			s.setCrawled(l, true)
		}
		if total == l.total {
			l.limit = g.After
		}
	}
	if asks {
		total.add(counts{shown: 1}, now)
	}
	if asks && v.Report {
		total.wouldShow++
	}
	return asks
}

// line returns the state of a hit's line and its site's total, which are made if need be.
func (g *Guard) line(key uint64, v *Hit) (*line, *total) {
	s := g.State
	l, ok := s.lines.Get(key)
	if !ok {
		l = new(line)
		s.lines.Set(key, l, len(v.Host)+(g.After+1)*sightingSize)
	}
	total := s.total(v.Site, v.Pattern)
	if !slices.Contains(l.totals, total) {
		l.totals = append(l.totals, total)
	}
	total.line = v.Line
	return l, total
}

func (s *State) total(site, pattern string) *total {
	key := totalKey{site, strings.ToValidUTF8(pattern, "?")} // it becomes a metric's label
	if s.totals[key] == nil && len(s.totals) >= maxTotals {
		key = totalKey{"other", "other"}
	}
	if s.totals[key] == nil {
		key = totalKey{strings.Clone(key.site), strings.Clone(key.pattern)} // or it would hold the whole file
		s.totals[key] = &total{totalKey: key}
	}
	return s.totals[key]
}

// spend takes from a pass's budget, and reports whether there was none.
func (s *State) spend(id PassID, cost, now time.Duration) (tooFast bool) {
	due, ok := s.passes.Get(id)
	if !ok {
		due = new(now)
		s.passes.Set(id, due, 0)
	}
	if isSpent(*due, now) {
		return true
	}
	*due = max(*due, now) + cost
	return false
}

func isSpent(due, now time.Duration) bool { return due-now >= passBurst*time.Second-time.Second/2 }

// IsWithinPace reports whether there is a pass, and its budget has a page left.
func (g *Guard) IsWithinPace(id PassID, now time.Time) bool {
	s := g.State
	s.mu.Lock()
	defer s.mu.Unlock()
	due, ok := s.passes.Peek(id)
	return id != PassID{} && (!ok || !isSpent(*due, now.Sub(s.epoch)))
}

// Spend takes a page or a part of one from a pass's budget, and reports whether it had that.
func (g *Guard) Spend(id PassID, isPage bool, now time.Time) bool {
	s, cost := g.State, partCost
	if isPage {
		cost = pageCost
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.spend(id, cost, now.Sub(s.epoch))
}

func (s *State) setCrawled(l *line, crawled bool) {
	if s.crawled[l] == crawled {
		return
	}
	if crawled {
		s.crawled[l] = true
	} else {
		delete(s.crawled, l)
	}
	s.crawls.Store(int32(len(s.crawled)))
	s.notify(Notice{l.host, l.total.status(crawled), l.total.crawl()})
}

// A window tells whether more than some number of different targets were seen in
// the last minute. For that it needs only the latest of them, up to one more than
// the number, so a flood cannot make it grow.
type window struct{ latest []sighting } // the newest first

type sighting struct {
	target uint64 // a hash
	at     time.Duration
}

const sightingSize = 16

// add notes a target.
func (w *window) add(target uint64, now time.Duration, limit int) {
	i := slices.IndexFunc(w.latest, func(s sighting) bool { return s.target == target })
	if i < 0 {
		if len(w.latest) <= limit {
			w.latest = append(w.latest, sighting{})
		}
		i = len(w.latest) - 1
	}
	copy(w.latest[1:], w.latest[:i])
	w.latest[0] = sighting{target, now}
}

// exceeds reports whether the last minute saw more than limit different targets.
func (w *window) exceeds(limit int, now time.Duration) bool {
	return len(w.latest) > limit && now-w.latest[limit].at < time.Minute
}

// clickIDs are the parameters by which other sites tag each click on a link.
var clickIDs = []string{"fbclid=", "gclid=", "gbraid=", "wbraid=", "msclkid=", "ttclid=", "twclid=", "yclid=", "igshid=", "mc_eid=", "srsltid="}

// withoutClickID returns a target without the tag at its end, so that a thousand
// people who follow one shared link ask for one target.
func withoutClickID(target string) string {
	if i := strings.LastIndexAny(target, "?&"); i >= 0 && slices.ContainsFunc(clickIDs, func(id string) bool { return strings.HasPrefix(target[i+1:], id) }) {
		return target[:i]
	}
	return target
}
