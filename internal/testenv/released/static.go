package released

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/robots"
)

// Static is a [Source] with the same rules for every site: a file, or text from
// the config. It is safe for concurrent use.
type Static struct {
	text      *Snapshot
	file      *source.File[*Snapshot]
	additions *Additions
	history   *SiteHistory

	current   atomic.Pointer[composition]
	composing sync.Mutex
	announced atomic.Pointer[string] // the hash that was last logged
}

// NewText returns a source for text.
func NewText(text string, additions *Additions, history *SiteHistory) (*Static, error) {
	if len(text) > robots.MaxSize {
		return nil, fmt.Errorf("text: %w", source.TooLarge(int64(len(text)), robots.MaxSize))
	}
	return &Static{text: Compile(text), additions: additions, history: history}, nil
}

// NewFile returns a source for a file, which must be readable now.
func NewFile(path string, additions *Additions, history *SiteHistory) (*Static, error) {
	file, err := source.OpenFile(path, robots.MaxSize, func(text string) (*Snapshot, error) { return Compile(text), nil })
	if err != nil {
		return nil, err
	}
	return &Static{file: file, additions: additions, history: history}, nil
}

// Rules implements [Source].
func (s *Static) Rules(_ *http.Request, _ string, now time.Time) (*Snapshot, time.Duration) {
	waited := s.additions.await(now)
	return s.compose(now).served, waited
}

func (s *Static) owner() *Snapshot {
	if s.file != nil {
		return s.file.Copy().Value
	}
	return s.text
}

func (s *Static) compose(now time.Time) *composition {
	if c := s.current.Load(); c.isOf(s.owner(), s.additions.current()) {
		return c
	}
	s.composing.Lock()
	defer s.composing.Unlock()
	c := s.current.Load()
	if owner, v := s.owner(), s.additions.current(); !c.isOf(owner, v) {
		s.Remember(now)
		c = s.additions.compose(owner, v)
		s.current.Store(c)
	}
	return c
}

// Remember records in the history that the current rules were in force at now.
func (s *Static) Remember(now time.Time) {
	if c := s.current.Load(); c != nil {
		s.history.recordAll(c.served, now)
	}
}

// Poll applies an edit of the file, and logs new rules. Only one goroutine may call it.
func (s *Static) Poll(log *zap.Logger, now time.Time) {
	if s.file != nil {
		s.file.Poll(log)
	}
	if c := s.compose(now); c.served.Hash != s.Announced() {
		s.SetAnnounced(c.served.Hash)
		c.announce(log, s.additions.Catalogue, s.history.Hosts())
	}
}

// Announced returns the hash of the rules that were last logged.
func (s *Static) Announced() string {
	if hash := s.announced.Load(); hash != nil {
		return *hash
	}
	return ""
}

// SetAnnounced keeps rules that an earlier config logged from being logged again.
func (s *Static) SetAnnounced(hash string) { s.announced.Store(&hash) }

// A SiteStatus is the state of one site's rules.
type SiteStatus struct {
	Site string `json:"site"`
	source.Health
	Hash   string `json:"hash,omitempty"`
	Groups int    `json:"groups"`
	Rules  int    `json:"rules"`
}

func (s *SiteStatus) describe(c *composition) {
	if c != nil {
		s.Hash = c.served.Hash
		s.Groups, s.Rules = c.served.Counts()
	}
}

// Status returns the state of the rules.
func (s *Static) Status() SiteStatus {
	status := SiteStatus{Site: s.history.Hosts(), Health: source.Health{Source: "text", Up: true}}
	if s.file != nil {
		status.Health = s.file.Health()
	}
	status.describe(s.current.Load())
	return status
}
