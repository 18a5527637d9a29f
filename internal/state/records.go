package state

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/bans"
	"github.com/caddyrobots/caddy-robots/internal/record"
	"github.com/caddyrobots/caddy-robots/internal/safely"
	"github.com/caddyrobots/caddy-robots/internal/site"
	"github.com/caddyrobots/caddy-robots/internal/stats"
)

const (
	// saveEvery is how often a process saves and then merges, if nothing makes it do so sooner.
	saveEvery = 30 * time.Second
	// rulesEvery is how often it saves rules that have not changed.
	rulesEvery = record.SpentAfter / 2

	// startWait is how long a start waits for the records. If the storage is slower, they are
	// merged while the server runs.
	startWait = time.Second
	// stopWait is how long the storage can delay a shutdown.
	stopWait = 5 * time.Second
)

// contents is what a record holds. A process writes two, so that a ban need not wait for what is
// large and seldom changes. Its news has the bans and its own counts. Its rules have the sites'
// tables and the counts of other processes.
type contents struct {
	Bans  []*bans.Ban `json:"bans,omitempty"`
	Runs  []*run      `json:"runs,omitempty"`
	Sites *site.Saved `json:"sites,omitempty"`
}

// records is the state's use of the storage. Saving and merging each have a goroutine, so that a
// read which hangs stops no save.
type records struct {
	started           atomic.Bool
	stopped           atomic.Bool // the storage answered Stop in time
	saveDue, mergeDue chan struct{}
	loops             sync.WaitGroup
	// These are the outcomes of the last save and the last merge.
	saveErr, mergeErr atomic.Pointer[error]

	saving      chan struct{} // is held while saving, and guards the rest
	news, rules record.Writer[contents]
	rulesSum    uint64
	rulesSaved  time.Time
	rulesFor    *Config // which may have another storage than the one before it
}

// Start is called whenever a config has begun to run. The first call merges the stored records,
// and goes on saving and merging until Close.
func (s *State) Start() {
	r := &s.records
	s.running().Sites.Update(time.Now())
	s.SaveSoon()
	if wasStarted := r.started.Swap(true); wasStarted {
		return
	}
	merged := make(chan struct{})
	log, announce := func() *zap.Logger { return s.running().Log }, sync.OnceFunc(func() { close(merged) })
	r.loops.Go(func() { safely.Keep(s.Context, log, s.keepSaving) })
	r.loops.Go(func() { safely.Keep(s.Context, log, func() { s.keepMerging(announce) }) })
	select {
	case <-merged:
	case <-time.After(startWait):
	}
}

// SaveSoon has the state saved in about a second.
func (s *State) SaveSoon() { signal(s.records.saveDue) }

func signal(due chan<- struct{}) {
	select {
	case due <- struct{}{}:
	default:
	}
}

// restAfter keeps each loop to a fifth of its time, even in a flood of bans.
func (s *State) restAfter(began time.Time) { s.pause(min(4*time.Since(began), saveEvery)) }

func (s *State) pause(d time.Duration) {
	if d <= 0 {
		return // under a fake clock, two such timers at once can crash Go's race detector
	}
	select {
	case <-s.Context.Done():
	case <-time.After(d):
	}
}

func (s *State) keepSaving() {
	for tick := time.Tick(saveEvery); ; {
		select {
		case <-s.Context.Done():
			return
		case <-tick:
		case <-s.records.saveDue:
			s.pause(time.Second) // bans come in bursts
		}
		if len(s.records.saveDue) > 0 {
			<-s.records.saveDue
		}
		began := time.Now()
		s.save(s.Context, whatIsDue)
		signal(s.records.mergeDue)
		s.restAfter(began)
	}
}

func (s *State) keepMerging(merged func()) {
	skipped := func(err error) { s.running().Log.Warn("a stored record cannot be read", zap.Error(err)) }
	current := record.Reader[contents]{Version: record.Version, Process: s.runs.self, Merge: s.merge, Skipped: skipped}
	old := record.Reader[contentsV1]{Version: 1, Process: s.runs.self, Merge: s.mergeV1, Skipped: skipped}
	for atStart := true; s.Context.Err() == nil; atStart = false {
		began, config := time.Now(), s.running()
		spent, err := current.Read(s.Context, config.Storage, atStart)
		spentV1, errV1 := old.Read(s.Context, config.Storage, atStart)
		spent, err = append(spent, spentV1...), cmp.Or(err, errV1)
		s.running().Sites.Update(time.Now())
		s.Sites.Restoring.Store(false)
		merged()
		if len(spent) > 0 {
			if saved := s.save(s.Context, everything); saved && s.running() == config {
				err = errors.Join(err, record.Delete(s.Context, config.Storage, spent))
			}
		}
		s.records.mergeErr.Store(&err)
		s.restAfter(began)
		select {
		case <-s.Context.Done():
		case <-s.records.mergeDue:
		}
	}
}

func (s *State) merge(c *contents, _ time.Time) {
	now := time.Now()
	for _, ban := range c.Bans {
		if ban != nil {
			s.Bans.Merge(*ban, now)
		}
	}
	for _, r := range c.Runs {
		if r != nil {
			s.runs.merge(r)
		}
	}
	if c.Sites != nil {
		s.running().Sites.Merge(c.Sites, now)
	}
}

// An extent says how much to save.
type extent uint8

const (
	whatIsDue  extent = iota // the news, and the rules if they have changed or are old
	everything               // before others' records are deleted
	atShutdown               // everything, and the rules in force end now
)

// save writes this process's records, and reports whether that worked.
func (s *State) save(ctx context.Context, extent extent) (saved bool) {
	r := &s.records
	select {
	case r.saving <- struct{}{}:
		defer func() { <-r.saving }()
	case <-ctx.Done():
		return false
	}
	config, now := s.running(), time.Now()
	err := r.news.Write(ctx, config.Storage, s.news(now))
	if err == nil {
		err = s.saveRules(ctx, config, extent, now)
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return false // the process is ending, and has saved
	}
	r.saveErr.Store(&err)
	return err == nil
}

func (s *State) news(now time.Time) *contents {
	own := s.ownRun(now)
	own.Counts = stats.ForStorage(own.Counts, now)
	return &contents{Bans: s.Bans.Changes(now), Runs: []*run{own}}
}

func (s *State) saveRules(ctx context.Context, config *Config, extent extent, now time.Time) error {
	r := &s.records
	// If the process is killed, its rules may have been in force until its next save was due.
	inForceUntil := now.Add(rulesEvery + saveEvery)
	if extent == atShutdown {
		inForceUntil = now
	}
	sites, sum := config.Sites.Save(now, inForceUntil)
	if extent == whatIsDue && sum == r.rulesSum && config == r.rulesFor && now.Sub(r.rulesSaved) < rulesEvery {
		return nil
	}
	err := r.rules.Write(ctx, config.Storage, &contents{Sites: sites.Pack(), Runs: s.runs.all(now)})
	if err == nil {
		r.rulesSum, r.rulesSaved, r.rulesFor = sum, now, config
	}
	return err
}

// Stop saves the state when a shutdown begins: before Caddy waits for connections, which may
// outlast the patience of whatever stops it, and before a storage module closes.
func (s *State) Stop() {
	ctx, cancel := context.WithTimeout(context.Background(), stopWait)
	defer cancel()
	s.save(ctx, atShutdown)
	s.records.stopped.Store(ctx.Err() == nil)
}

// Close ends the background work. Requests may have come since Stop, so it saves once more if
// the storage still lets it.
func (s *State) Close() {
	s.cancel()
	r := &s.records
	r.loops.Wait()
	if !r.stopped.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), stopWait/2)
	defer cancel()
	_ = r.news.Write(ctx, s.running().Storage, s.news(time.Now())) // its module may have closed
}
