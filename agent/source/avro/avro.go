// Package avro is the source that Flume's Avro sinks and clients send to.
package avro

import (
	"github.com/spillwaylog/spillway/agent/component"
	"github.com/spillwaylog/spillway/agent/internal/flumeavro"
	"github.com/spillwaylog/spillway/agent/internal/rpcparts"
)

// Source is the type "avro".
var Source = component.SourceType{
	Name:    "avro",
	Aliases: []string{"org.apache.flume.source.AvroSource"},
	New:     newSource,
}

func newSource(env *component.Env, s *component.Settings) component.Source {
	s.Ignore("threads")
	source := rpcparts.NewSource(env, s)
	source.Server.NewCodec = flumeavro.ServerCodec
	if filter := readFilter(s); filter != nil {
		source.Listen.Admit = filter.admits
	}
	if rpcparts.AvroDeflates(s) {
		source.Prepare = func() {
			source.Server.Layer, source.Listen.TLS = flumeavro.ServerDeflate(source.Listen.TLS), nil
		}
	}
	return source
}
