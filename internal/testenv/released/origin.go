package released

import (
	"context"
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"
)

const (
	maxHostName  = 255
	fetchTimeout = 5 * time.Second
	// A copy older than this many refresh intervals is not used without a wait.
	staleRefreshes = 10
)

var errTimeout = errors.New("no answer in 5 s")

// A Fetch asks a site for its /robots.txt. It follows redirects on the same
// host, and returns the status of any other.
type Fetch func(ctx context.Context) (status int, body string, err error)

// Origin is a [Source] that takes each site's rules from the site itself. Its
// fields must not change once it is in use, and it is safe for concurrent use.
type Origin struct {
	Hosts     *Hosts
	Additions *Additions
	History   *SiteHistory
	Refresh   time.Duration
	Log       *zap.Logger
	// Prepare takes from r all that a fetch needs, which may run after r has ended.
	Prepare func(r *http.Request, site string) Fetch
}

// Rules implements [Source].
func (o *Origin) Rules(r *http.Request, site string, now time.Time) (_ *Snapshot, waited time.Duration) {
	if len(site) > maxHostName {
		return nil, 0
	}
	h := o.Hosts.get(r, site)
	done := o.renew(h, r, now)
	waited = o.Additions.await(now)
	if done != nil {
		select {
		case <-done:
		case <-r.Context().Done():
		case <-time.After(fetchTimeout - waited):
		}
		waited = time.Since(now)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.used = now
	if o.compose(h, now); h.owner == nil || h.withheld {
		return nil, waited
	}
	return h.composed.served, waited
}

// renew starts a fetch if one is due. It returns what to wait on, if there is no
// copy fit to use meanwhile.
func (o *Origin) renew(h *host, r *http.Request, now time.Time) <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.fetching == nil && (h.checked.IsZero() || now.Sub(h.checked) >= o.Refresh) && o.Hosts.count(1) {
		h.fetching = make(chan struct{})
		go o.fetch(h, o.Prepare(r, h.key.site))
	}
	if h.owner == nil || h.absent || now.Sub(h.fetched)/staleRefreshes >= o.Refresh {
		return h.fetching
	}
	return nil
}

func (o *Origin) fetch(h *host, fetch Fetch) {
	// A deadline would count against the backend in Caddy's health checks; a
	// cancellation does not.
	ctx, cancel := context.WithCancelCause(o.Hosts.ctx)
	defer cancel(nil)
	defer time.AfterFunc(fetchTimeout, func() { cancel(errTimeout) }).Stop()
	status, body, err := fetch(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	var answer *Snapshot
	if err == nil && status < http.StatusMultipleChoices {
		answer = Compile(body)
	}
	o.Hosts.count(-1)

	h.mu.Lock()
	defer h.mu.Unlock()
	wasUp := h.problem == nil
	h.learn(status, answer, err, time.Now())
	o.compose(h, h.checked)
	// A site may well have no file, or keep it behind a login.
	worrying := h.problem != nil && (!h.absent || h.withheld && !o.Additions.Empty())
	if worrying && wasUp && o.Hosts.ctx.Err() == nil && o.Hosts.logs.Allow() {
		consequence := "its last good copy stays in force"
		if h.owner == nil || h.withheld {
			consequence = "nothing is enforced or added"
		}
		o.Log.Warn("the site's robots.txt cannot be fetched; "+consequence, zap.String("site", h.key.site), zap.Error(h.problem))
	}
	close(h.fetching)
	h.fetching = nil
}

// compose brings h.composed up to date. h.mu must be held.
func (o *Origin) compose(h *host, now time.Time) {
	additions := o.Additions
	if h.withheld {
		additions = noAdditions
	}
	old, v := h.composed, additions.current()
	if h.owner == nil || old.isOf(h.owner, v) {
		return
	}
	c := additions.compose(h.owner, v)
	h.composed, h.listener = c, o.History.listener
	o.Hosts.resize(h, c)
	if old != nil && old.served == c.served {
		return
	}
	if old != nil {
		o.History.history.record(historyKey{h.listener, h.key.site}, old.served, now)
	}
	if o.Hosts.logs.Allow() {
		c.announce(o.Log, o.Additions.Catalogue, h.key.site)
	}
}

var noAdditions = new(Additions)
