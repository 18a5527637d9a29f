package challenge

import (
	"slices"
	"strings"
	"time"
)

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
