package challenge

import (
	"hash/maphash"
	"net/netip"
	"time"
)

const (
	// A program that is served more disallowed pages than this in a minute is crawling.
	maxProgramPages = 30
	boundFor        = 10 * time.Minute
)

// A Program is a client of one name at one address, on one site. It holds hashes,
// so it keeps nothing of the request alive. The zero value is none.
type Program struct{ address, name uint64 }

// Program returns the program of a name at a network.
func (g *Guard) Program(host string, network netip.Prefix, name string) Program {
	type key struct {
		host    string
		address [16]byte
	}
	address := maphash.Comparable(g.State.seed, key{host, network.Addr().As16()})
	return Program{address, address ^ maphash.String(g.State.seed, name)}
}

// IsCrawling reports whether a program has crawled in the last ten minutes.
func (g *Guard) IsCrawling(p Program, now time.Time) bool {
	s := g.State
	s.mu.Lock()
	defer s.mu.Unlock()
	until, ok := s.crawling.Get(p.name)
	return ok && now.Sub(s.epoch) < until
}

// Bind notes that a program is crawling.
func (g *Guard) Bind(p Program, now time.Time) {
	s := g.State
	s.mu.Lock()
	defer s.mu.Unlock()
	s.crawling.Set(p.name, now.Sub(s.epoch)+boundFor, 0)
}

// Served counts a disallowed HTML page that a program was given. Pages are counted
// by address, so changing its name gains a program one page.
func (g *Guard) Served(p Program, target string, now time.Time) {
	s := g.State
	elapsed := now.Sub(s.epoch)
	s.mu.Lock()
	defer s.mu.Unlock()
	w, ok := s.programs.Get(p.address)
	if !ok {
		w = new(window)
		s.programs.Set(p.address, w, 0)
	}
	w.add(maphash.String(s.seed, target), elapsed, maxProgramPages)
	if w.exceeds(maxProgramPages, elapsed) {
		s.crawling.Set(p.name, elapsed+boundFor, 0)
	}
}
