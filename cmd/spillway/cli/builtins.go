package cli

import (
	kafkachannel "github.com/spillwaylog/spillway/agent/channel/kafka"
	"github.com/spillwaylog/spillway/agent/component"
	avrosink "github.com/spillwaylog/spillway/agent/sink/avro"
	"github.com/spillwaylog/spillway/agent/sink/fileroll"
	"github.com/spillwaylog/spillway/agent/sink/hdfs"
	kafkasink "github.com/spillwaylog/spillway/agent/sink/kafka"
	httpsink "github.com/spillwaylog/spillway/agent/sink/http"
	"github.com/spillwaylog/spillway/agent/sink/logger"
	"github.com/spillwaylog/spillway/agent/sink/mongodb"
	"github.com/spillwaylog/spillway/agent/sink/null"
	thriftsink "github.com/spillwaylog/spillway/agent/sink/thrift"
	avrosource "github.com/spillwaylog/spillway/agent/source/avro"
	kafkasource "github.com/spillwaylog/spillway/agent/source/kafka"
	httpsource "github.com/spillwaylog/spillway/agent/source/http"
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
		httpsink.Sink,
		httpsource.Source,

		// Files and commands as sources.

		// Stores.
		fileroll.Sink,
		hdfs.Sink,
		mongodb.Sink,

		// Kafka.
		kafkasource.Source,
		kafkachannel.Channel,
		kafkasink.Sink,

		// Interceptors and gates.

		// For trying things out.
		logger.Sink,
		null.Sink,
	}
}
