package syslog

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/spillwaylog/spillway/agent/component"
)

const lookupTimeout = 2 * time.Second

// senderHeaders returns the headers that say who sent a message.
func (d *dialect) senderHeaders(address netip.Addr) (headers component.Headers) {
	if d.addressHeader != "" {
		headers = headers.With(d.addressHeader, address.String())
	}
	if d.nameHeader != "" {
		ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
		defer cancel()
		name := address.String()
		if names, _ := net.DefaultResolver.LookupAddr(ctx, name); len(names) > 0 {
			name = strings.TrimSuffix(names[0], ".")
		}
		headers = headers.With(d.nameHeader, name)
	}
	return headers
}
