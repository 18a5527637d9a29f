// Package verify tells a real crawler from one that borrows its name, by the
// address lists that operators publish and by forward-confirmed reverse DNS, or by a
// request's signature.
//
// Only positive evidence makes an impostor: an outage makes a claim unknown.
package verify

import (
	"cmp"
	_ "embed"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/caddyrobots/caddy-robots/internal/bots"
	"github.com/caddyrobots/caddy-robots/internal/signature"
	"github.com/caddyrobots/caddy-robots/internal/source"
)

// maxWait is how long a bot's request waits for a list or a lookup.
const maxWait = 250 * time.Millisecond

// An Identity is what is known of a client's claim to be a bot.
type Identity string

// The identities.
const (
	Unchecked Identity = "unchecked" // there is no method for this bot
	Unknown   Identity = "unknown"   // there is no answer yet, or cannot be one
	Verified  Identity = "verified"
	Impostor  Identity = "impostor"
)

// A Cache is what has been learnt from the network. It outlives a config.
type Cache struct {
	lists source.Set[*table]
	keys  source.Set[*signature.Keys]
	dns   *dnsCache
	// checks bounds the processor time that signatures can take, to about a tenth of a core.
	checks *rate.Limiter
}

// NewCache returns an empty cache.
func NewCache() *Cache {
	return &Cache{keys: source.Set[*signature.Keys]{NoRedirects: true}, dns: newDNSCache(), checks: rate.NewLimiter(500, 500)}
}

// A Verifier checks claims. It is safe for concurrent use, and a nil Verifier
// checks none.
type Verifier struct {
	env     source.Env
	cache   *Cache
	methods map[*bots.Bot]*method
	signers map[string]*signer // by Signature-Agent
	dns     resolver
}

// A method is how one bot is verified.
type method struct {
	fixed   *table
	lists   []*source.Document[*table]
	domains []string // of its reverse DNS names
	custom  bool     // the owner gave the lists, so they may hold private addresses
}

// New returns a verifier with the built-in methods. It opens no connection.
// dnsServer is a host and port, or empty for the system's resolver.
func New(catalogue *bots.Catalogue, cache *Cache, env source.Env, dnsServer string) *Verifier {
	v := &Verifier{env: env, cache: cache, methods: make(map[*bots.Bot]*method), dns: newResolver(dnsServer)}
	v.addKnownSigners(catalogue)
	for _, o := range operators {
		m := &method{fixed: new(table), domains: o.domains}
		for _, url := range o.lists {
			list, _ := cache.lists.Open(source.At(url), maxListSize, parseList) // the built-in URLs are valid
			m.lists = append(m.lists, list)
		}
		for _, b := range catalogue.All() {
			if o.runs(b) && v.methods[b] == nil {
				v.methods[b] = m
			}
		}
	}
	return v
}

// Check verifies a client's claim to be bot. It waits at most 250 ms, and does
// not allocate once it knows the answer.
func (v *Verifier) Check(bot *bots.Bot, peer Peer, now time.Time) Identity {
	if v == nil || v.methods[bot] == nil {
		return Unchecked
	}
	m := v.methods[bot]
	switch {
	case !peer.IsCertain():
		return v.checkUncertain(m, peer, now)
	case peer.OwnsPublicAddr():
		return v.await(m, peer.Addr, now, maxWait)
	case m.custom && peer.Addr.IsValid() && v.await(m, peer.Addr, now, maxWait) == Verified:
		return Verified
	}
	return Unknown
}

// CanVerify reports whether there is any way to verify a claim to be bot.
func (v *Verifier) CanVerify(bot *bots.Bot) bool {
	if v == nil {
		return false
	}
	for _, s := range v.signers {
		if s.bot == bot {
			return true
		}
	}
	return v.methods[bot] != nil
}

// checkUncertain judges a claim that cannot be verified. It is false if no address on its way could
// be the bot's.
func (v *Verifier) checkUncertain(m *method, peer Peer, now time.Time) Identity {
	const maxHops = 8
	addrs := slices.Clip(peer.Others)
	// The private address of a connection that forwards is a proxy's, which is no crawler.
	if peer.HasPublicAddr() || peer.ViaTrusted && !peer.IsProxy {
		addrs = append(addrs, peer.Addr)
	}
	if len(addrs) > maxHops || slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return !IsPublic(addr) }) {
		return Unknown
	}
	deadline := time.Now().Add(maxWait)
	for _, addr := range addrs {
		if v.await(m, addr, now, time.Until(deadline)) != Impostor {
			return Unknown
		}
	}
	return Impostor
}

// await weighs the evidence again each time that more arrives.
func (v *Verifier) await(m *method, addr netip.Addr, now time.Time, patience time.Duration) Identity {
	var timeout <-chan time.Time
	for {
		identity, list, lookup := v.weigh(m, addr, now)
		if list == nil && lookup == nil {
			return identity
		}
		if timeout == nil {
			timeout = time.After(patience)
		}
		select {
		case <-list:
		case <-lookup:
		case <-timeout:
			return Unknown
		}
	}
}

// weigh returns what is known now, and what is still to come, if that matters.
// Any method can verify a claim, but it takes all of them to refute it.
func (v *Verifier) weigh(m *method, addr netip.Addr, now time.Time) (identity Identity, list, lookup <-chan struct{}) {
	if m.fixed.Contains(addr) {
		return Verified, nil, nil
	}
	identity = Impostor
	for _, l := range m.lists {
		l.Renew(v.env, now)
		pending := l.Ready() // is looked at first, since the list may arrive at any moment
		select {
		case <-pending:
			pending = nil
		default:
		}
		switch t := l.Value(staleAfter, now); {
		case t == nil:
			identity, list = Unknown, cmp.Or(pending, list)
		case t.Contains(addr):
			return Verified, nil, nil
		}
	}
	if len(m.domains) > 0 {
		var a answer
		a, lookup = v.cache.dns.get(v.env, v.dns, addr, now)
		if slices.ContainsFunc(m.domains, func(domain string) bool { return inDomain(a.name, domain) }) {
			return Verified, nil, nil
		}
		if !a.certain {
			identity = Unknown
		}
	} else if identity == Impostor {
		identity, list = v.recheck(m, addr, now)
	}
	return identity, list, lookup
}

// recheck weighs an address that is on none of the lists of a bot which has nothing else. The
// operator may have added it since they were fetched.
func (v *Verifier) recheck(m *method, addr netip.Addr, now time.Time) (identity Identity, list <-chan struct{}) {
	const refutesFor = 24 * time.Hour // if the list cannot be fetched
	identity = Impostor
	for _, l := range m.lists {
		list = cmp.Or(l.Recheck(v.env, now), list)
		switch {
		case l.Copy().Value.Contains(addr):
			return Verified, nil
		case list != nil, l.Failing() && l.Value(refutesFor, now) == nil:
			identity = Unknown
		}
	}
	return identity, list
}

// An operator is how some bots' maker says that they can be verified.
type operator struct {
	bots    string // catalogue names, separated by spaces; a final star is a wildcard
	lists   []string
	domains []string
	shared  bool // its customers can use its addresses too
}

//go:embed operators.tsv
var operatorsFile string

// operators holds the built-in methods. The first that names a bot applies.
var operators = func() (all []operator) {
	list := func(field string) []string { return strings.Fields(strings.TrimPrefix(field, "-")) }
	for _, row := range rows(operatorsFile) {
		all = append(all, operator{row[0], list(row[1]), list(row[2]), row[3] == "shared"})
	}
	return all
}()

// rows returns the fields of each line of an embedded table.
func rows(table string) (all [][]string) {
	for line := range strings.Lines(table) {
		if !strings.HasPrefix(line, "#") {
			all = append(all, strings.Split(strings.TrimSpace(line), "\t"))
		}
	}
	return all
}

func (o operator) runs(b *bots.Bot) bool {
	for name := range strings.FieldsSeq(o.bots) {
		if prefix, wild := strings.CutSuffix(name, "*"); b.Name == name || wild && strings.HasPrefix(b.Name, prefix) {
			return true
		}
	}
	return false
}

func inCrawlerDomain(name string) bool {
	return slices.ContainsFunc(operators, func(o operator) bool {
		return slices.ContainsFunc(o.domains, func(domain string) bool { return inDomain(name, domain) })
	})
}
