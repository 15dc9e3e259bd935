package cli

import (
	"github.com/spillwaylog/spillway/agent/component"
	avrosink "github.com/spillwaylog/spillway/agent/sink/avro"
	"github.com/spillwaylog/spillway/agent/sink/fileroll"
	"github.com/spillwaylog/spillway/agent/sink/logger"
	"github.com/spillwaylog/spillway/agent/sink/null"
	thriftsink "github.com/spillwaylog/spillway/agent/sink/thrift"
	avrosource "github.com/spillwaylog/spillway/agent/source/avro"
	thriftsource "github.com/spillwaylog/spillway/agent/source/thrift"
)

// Builtins returns the components that come with Spillway. The channel types
// memory, file, SPILLABLEMEMORY and dual belong to the agent itself.
func Builtins() component.Registry {
	return component.Registry{
		// Flume's RPC.
		avrosink.Sink,
		avrosource.Source,
		thriftsink.Sink,
		thriftsource.Source,

		// Network sources and HTTP.

		// Files and commands as sources.

		// Stores.
		fileroll.Sink,

		// Kafka.

		// Interceptors and gates.

		// For trying things out.
		logger.Sink,
		null.Sink,
	}
}
