package verify

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// published is an address list in either of the shapes that operators use.
type published struct {
	Prefixes []publishedEntry `json:"prefixes"`
	IPs      []publishedEntry `json:"ips"`
}

type publishedEntry struct {
	IPv4    string `json:"ipv4Prefix"`
	IPv6    string `json:"ipv6Prefix"`
	Prefix  string `json:"ip_prefix"`
	Address string `json:"ip_address"`
}

// parseList reads JSON, or one address or prefix a line. It refuses a list that
// is empty or has an entry that it cannot read, because the crawlers that are
// missing from it would look like impostors.
func parseList(text string) (*table, error) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, err
	}
	t := new(table)
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		err = insertJSON(t, text)
	} else {
		err = insertLines(t, text)
	}
	if err == nil && t.Size() == 0 {
		err = errors.New("the list has no addresses")
	}
	return t, err
}

func insertJSON(t *table, text string) error {
	var list published
	if err := json.Unmarshal([]byte(text), &list); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf("line %d: %w", 1+strings.Count(text[:max(syntax.Offset-1, 0)], "\n"), err)
		}
		return err
	}
	for i, e := range append(list.Prefixes, list.IPs...) {
		values := strings.Fields(e.IPv4 + " " + e.IPv6 + " " + e.Prefix + " " + e.Address)
		if len(values) == 0 {
			return fmt.Errorf("entry %d has no address", i+1)
		}
		if err := insert(t, values); err != nil {
			return fmt.Errorf("entry %d: %w", i+1, err)
		}
	}
	return nil
}

func insertLines(t *table, text string) error {
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		if err := insert(t, strings.Fields(line)); err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return nil
}

func insert(t *table, values []string) error {
	for _, value := range values {
		prefix, err := parsePrefix(value)
		if err != nil {
			return fmt.Errorf("%.50q is not an address or a CIDR prefix", value)
		}
		t.Insert(prefix)
	}
	return nil
}

// parsePrefix reads a CIDR prefix or one address, unmapped as peers' are.
func parsePrefix(s string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(s); err == nil {
		return addr.Unmap().Prefix(addr.Unmap().BitLen())
	}
	prefix, err := netip.ParsePrefix(s)
	if err == nil && prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked(), err
}

// looksLikePrefix reports whether s is more likely a mistyped prefix than a path.
func looksLikePrefix(s string) bool {
	return strings.Trim(s, "0123456789./") == "" || strings.Contains(s, "::")
}
