package routes

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"
)

// ZonePrefix keeps a zone's name apart from any host's.
const ZonePrefix = "zone:"

// Gate returns the name of the chain's gate and the number that it gives, or "" if it has no gate.
//
// The name is that of its zone, or else of its site block. Caddy keeps no record of blocks, so that is
// the block's hosts, and its ports but for those of HTTP and HTTPS.
func (c *Chain) Gate() (name string, slots int) {
	hasGate := false
	for _, d := range c.Directives() {
		hasGate, slots = hasGate || d.HasGate, cmp.Or(d.Slots, slots)
	}
	if !hasGate || c.IsOff() {
		return "", 0
	}
	if zone := c.last(func(d *Directive) string { return d.Zone }); zone != "" {
		return ZonePrefix + zone, slots
	}
	name = "*"
	if block := c.nodes[0].siteBlock(); len(block) == 1 {
		name = strings.Join(slices.Sorted(slices.Values(block[0].hosts())), ", ")
	}
	var ports []string
	for i := 0; c.Server != nil && i < len(c.Server.Listen); i++ {
		_, port, _ := net.SplitHostPort(c.Server.Listen[i])
		if port = cmp.Or(port, c.Server.Listen[i]); port != "80" && port != "443" && !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	if ports != nil {
		name += ":" + strings.Join(ports, ",")
	}
	return name, slots
}

// checkGates reports a gate that some chains give two numbers.
func checkGates(chains []*Chain) error {
	numbers := make(map[string]int)
	for _, c := range chains {
		name, slots := c.Gate()
		if other := numbers[name]; other != 0 && slots != 0 && other != slots {
			return fmt.Errorf("people_first has two numbers for %s: %d and %d; write the same number in both places, "+
				"or give each application a zone of its own", strings.Replace(name, ZonePrefix, "the zone ", 1), other, slots)
		}
		numbers[name] = cmp.Or(slots, numbers[name])
	}
	return nil
}
