// Package cli is Spillway's whole command line. A program that has components of
// its own calls [Main] with them:
//
//	func main() { cli.Main(component.SinkType{Name: "mine", New: newMySink}) }
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/spillwaylog/spillway/agent/component"
)

// Main runs the command line with the built-in components and any extra ones, and
// exits. SIGINT or SIGTERM asks the command to stop; a second SIGINT ends the process.
func Main(extra ...component.Registration) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr, extra...))
}

// Run is Main without the process: it runs one command until it is done or the
// context ends, and returns the exit status.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer, extra ...component.Registration) int {
	root := &cobra.Command{
		Use:           "spillway",
		Short:         "A durable log agent that reads Apache Flume's configuration",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(commands(append(Builtins(), extra...))...)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.SetArgs(doubleDashes(root, args))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(stderr, "spillway:", err)
		return 1
	}
	return 0
}

// doubleDashes respells long flags that have one dash, such as -name, which Flume accepts.
func doubleDashes(root *cobra.Command, args []string) []string {
	args = append([]string{}, args...) // given nil, cobra would read os.Args
	cmd, _, err := root.Find(args)
	for i, arg := range args {
		if name, ok := strings.CutPrefix(arg, "-"); ok && err == nil && cmd.Flags().Lookup(name) != nil {
			args[i] = "-" + arg
		}
	}
	return args
}
