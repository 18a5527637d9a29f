package testenv

import (
	"net"
	"net/netip"
	"sync"
	"testing"

	"github.com/miekg/dns"
	"github.com/stretchr/testify/require"
)

// A DNS is a real DNS server that answers from a table.
type DNS struct {
	Address string

	mu      sync.Mutex
	records map[string][]dns.RR
	rcode   int
	silent  bool
	queries []string
}

// StartDNS starts a server that knows no name.
func StartDNS(tb testing.TB) *DNS {
	tb.Helper()
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(tb, err)
	d := &DNS{Address: conn.LocalAddr().String(), records: make(map[string][]dns.RR)}
	started := make(chan struct{})
	server := &dns.Server{PacketConn: conn, Handler: d, NotifyStartedFunc: func() { close(started) }}
	go func() { _ = server.ActivateAndServe() }()
	<-started
	tb.Cleanup(func() { _ = server.Shutdown() })
	return d
}

// Reverse gives an address a name.
func (d *DNS) Reverse(address, name string) {
	arpa, _ := dns.ReverseAddr(address)
	d.add(arpa + " PTR " + name + ".")
}

// Forward gives a name an address.
func (d *DNS) Forward(name, address string) {
	if netip.MustParseAddr(address).Is4() {
		d.add(name + ". A " + address)
	} else {
		d.add(name + ". AAAA " + address)
	}
}

// Host gives an address a name that leads back to it.
func (d *DNS) Host(address, name string) {
	d.Reverse(address, name)
	d.Forward(name, address)
}

func (d *DNS) add(record string) {
	rr, err := dns.NewRR(record)
	if err != nil {
		panic(err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.records[rr.Header().Name] = append(d.records[rr.Header().Name], rr)
}

// Fail makes the server answer SERVFAIL, or if silent, nothing.
func (d *DNS) Fail(silent bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rcode, d.silent = dns.RcodeServerFailure, silent
}

// Queries returns the first thousand names that were asked for.
func (d *DNS) Queries() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.queries[:len(d.queries):len(d.queries)]
}

// ServeDNS implements [dns.Handler].
func (d *DNS) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	d.mu.Lock()
	defer d.mu.Unlock()
	q := query.Question[0]
	if len(d.queries) < 1000 {
		d.queries = append(d.queries, q.Name)
	}
	if d.silent {
		return
	}
	reply := new(dns.Msg).SetRcode(query, d.rcode)
	reply.Authoritative, reply.RecursionAvailable = true, true
	for _, rr := range d.records[q.Name] {
		if rr.Header().Rrtype == q.Qtype && d.rcode == dns.RcodeSuccess {
			reply.Answer = append(reply.Answer, rr)
		}
	}
	if d.records[q.Name] == nil && d.rcode == dns.RcodeSuccess {
		reply.Rcode = dns.RcodeNameError
	}
	_ = w.WriteMsg(reply)
}
