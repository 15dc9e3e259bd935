package cli

import (
	"github.com/spf13/cobra"

	"github.com/spillwaylog/spillway/agent/component"
)

// commands lists the subcommands. Each has a file of its own, reads and writes
// through its cobra.Command, and stops when that command's context ends.
func commands(registry component.Registry) []*cobra.Command {
	return []*cobra.Command{
		// Running an agent.
		agentCommand(registry),
		checkCommand(registry),
		statusCommand(),

		// Sending to one.
		sendCommand(),
		avroClientCommand(),

		// Looking into a channel's folder.
		inspectCommand(),
		verifyCommand(),
		dumpCommand(),

		// Measuring.
		benchCommand(),
		versionCommand(),
	}
}
