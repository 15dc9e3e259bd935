package cli

import (
	"github.com/spillwaylog/spillway/agent/component"
	"github.com/spillwaylog/spillway/agent/sink/fileroll"
	"github.com/spillwaylog/spillway/agent/sink/logger"
	"github.com/spillwaylog/spillway/agent/sink/null"
)

// Builtins returns the components that come with Spillway. The channel types
// memory, file, SPILLABLEMEMORY and dual belong to the agent itself.
func Builtins() component.Registry {
	return component.Registry{
		// Flume's RPC.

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
