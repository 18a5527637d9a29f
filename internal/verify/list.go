package verify

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/gaissmai/bart"

	"github.com/caddyrobots/caddy-robots/internal/source"
)

const (
	maxListSize = 8 << 20
	// staleAfter is the age at which a published list proves nothing: operators
	// replace half of their prefixes within months.
	staleAfter = 7 * 24 * time.Hour
)

type table = bart.Lite

// A list is a set of addresses. Exactly one of its fields is set.
type list struct {
	fixed    *table
	file     *source.File[*table]
	document *source.Document[*table]
}

func (v *Verifier) listAt(url string) *list {
	return &list{document: v.cache.lists.Document(url, maxListSize, parseList)}
}

// CheckRange reports why location is neither a URL, a CIDR prefix nor a path.
func CheckRange(location string) error {
	if source.IsURL(location) {
		return source.CheckURL(location)
	}
	if _, err := parsePrefix(location); err != nil && looksLikePrefix(location) {
		return fmt.Errorf("%q is not an address or a CIDR prefix", location)
	}
	return nil
}

// openLists returns the lists for URLs, files and CIDR prefixes.
func (v *Verifier) openLists(locations []string) ([]*list, error) {
	var lists []*list
	fixed := new(table)
	for _, location := range locations {
		if err := CheckRange(location); err != nil {
			return nil, err
		}
		switch prefix, err := parsePrefix(location); {
		case err == nil:
			fixed.Insert(prefix)
		case source.IsURL(location):
			lists = append(lists, v.listAt(location))
		default:
			file, err := source.OpenFile(location, maxListSize, parseList)
			if err != nil {
				return nil, err
			}
			lists = append(lists, &list{file: file})
		}
	}
	if fixed.Size() > 0 {
		lists = append([]*list{{fixed: fixed}}, lists...)
	}
	return lists, nil
}

// current returns the addresses, or nil if they are unknown or stale.
func (l *list) current(now time.Time) *table {
	switch {
	case l.file != nil:
		return l.file.Copy().Value
	case l.document != nil:
		if c := l.document.Copy(); c != nil && now.Sub(c.Fetched) < staleAfter {
			return c.Value
		}
	}
	return l.fixed
}

// need is current, and starts a fetch if one is due.
func (l *list) need(env source.Env, now time.Time) *table {
	if l.document != nil {
		l.document.Renew(env, now)
	}
	return l.current(now)
}

// pending returns what to wait on while a published list is first loaded.
func (l *list) pending() <-chan struct{} {
	select {
	case <-l.document.Ready():
		return nil
	default:
		return l.document.Ready()
	}
}

func (l *list) renew(env source.Env, now time.Time) {
	if l.file != nil {
		l.file.Poll(env.Log)
	} else if l.document != nil && l.document.Needed() {
		l.document.Renew(env, now)
	}
}

func (l *list) health() (source.Health, bool) {
	switch {
	case l.file != nil:
		return l.file.Health(), true
	case l.document != nil:
		return l.document.Health(), l.document.Needed()
	}
	return source.Health{}, false
}

func (l *list) contains(addr netip.Addr, now time.Time) bool {
	t := l.current(now)
	return t != nil && t.Contains(addr)
}
