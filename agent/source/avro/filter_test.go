package avro

import (
	"context"
	"net/netip"
	"testing"

	"github.com/spillwaylog/spillway/agent/component"
)

// In this DNS every address claims one name, which belongs to 192.0.2.1 alone.
type fakeDNS struct{}

func (fakeDNS) LookupAddr(context.Context, string) ([]string, error) {
	return []string{"Web1.example.com."}, nil
}

func (fakeDNS) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr("::ffff:192.0.2.1")}, nil
}

func TestRules(t *testing.T) {
	for _, c := range []struct {
		rules, client string
		admitted      bool
	}{
		{"deny:ip:10.*", "10.1.2.3", false},
		{"deny:ip:10.*", "100.1.2.3", true},
		{" Allow:IP:10.0.0.? , deny:ip:* ,", "10.0.0.1", true},
		{"allow:ip:10.0.0.?,deny:ip:*", "10.0.0.10", false},
		{"deny:ip:*,allow:ip:10.*", "10.0.0.1", false},
		{"allow:name:localhost,deny:name:*", "::1", true},
		{"allow:name:localhost,deny:name:*", "192.0.2.1", false},
		{"deny:ip:2001:db8:0:0:0:0:0:10", "2001:db8::10", false},
		{"deny:ip:fe80::1", "fe80::1%eth0", false},
		{"allow:name:web?.example.com,deny:ip:*", "192.0.2.1", true},
		{"allow:name:web?.example.com,deny:ip:*", "192.0.2.2", false},
	} {
		s := component.NewSettings(map[string]string{"ipFilter": "true", "ipFilterRules": c.rules})
		f := readFilter(s)
		f.resolver = fakeDNS{}
		if got := f.admits(t.Context(), netip.MustParseAddr(c.client)); s.Failed() || got != c.admitted {
			t.Errorf("%q admits %s: %v (%v)", c.rules, c.client, got, s.Report().Problems)
		}
	}
}
