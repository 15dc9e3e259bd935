// Peers compares Spillway with other durable queues and with Apache Flume, prints the
// comparison as Markdown, and draws its charts. It is a module of its own so that the
// rivals stay out of Spillway's.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spillwaylog/spillway/bench"
)

type options struct {
	rows, input, charts, profile string
	repeats                      int
	oursOnly, list               bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "peers:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out, progress io.Writer) (err error) {
	var o options
	l := &lab{ctx: ctx}
	flags := flag.NewFlagSet("peers", flag.ContinueOnError)
	flags.SetOutput(progress)
	flags.StringVar(&o.rows, "rows", "*", "the rows to run, as `patterns` such as flow,spill*,wide-*")
	flags.BoolVar(&o.list, "list", false, "list the rows and run none")
	flags.BoolVar(&o.oursOnly, "ours", false, "leave out the other products")
	flags.IntVar(&o.repeats, "repeats", 3, "runs of each contender, of which the median counts")
	flags.DurationVar(&l.duration, "duration", 500*time.Millisecond, "length of one run; the sweep's are shorter and the agents' longer, in proportion")
	flags.Int64Var(&l.backlog, "backlog", 1_000_000, "events that a drain starts with; the agent's backlogs are 2 and 20 times this")
	flags.StringVar(&o.input, "input", "", "`pattern` of the files whose lines are the events (default generated lines)")
	flags.StringVar(&l.dir, "dir", os.TempDir(), "`folder` on the disk to measure")
	flags.StringVar(&o.charts, "charts", "", "draw the charts into this `folder`")
	flags.StringVar(&l.spillway, "spillway", "", "the agent's `binary` (default built from this checkout)")
	flags.StringVar(&l.flume, "flume", findFlume(), "Flume's flume-ng `script`; empty leaves Flume out")
	flags.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile of the whole run to this `file`")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if o.repeats < 1 || l.backlog < 1 || flags.NArg() > 0 {
		return errors.New("-repeats and -backlog must be at least 1, and only flags may follow the command")
	}
	if l.text, err = readInput(o.input); err != nil {
		return err
	}
	if l.workload, err = bench.NewWorkload(bench.Shape{Text: l.text, Headers: 1}); err != nil {
		return err
	}
	if l.dir, err = os.MkdirTemp(l.dir, "spillway-peers-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(l.dir)) }()
	if o.profile != "" {
		file, err := os.Create(o.profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return l.compare(o, out, progress)
}

func (l *lab) compare(o options, out, progress io.Writer) error {
	rows, sweep := o.choose(append(l.channelRows(), l.agentRows()...)), o.choose(l.sweepRows())
	all := slices.Concat(rows, sweep)
	outage := o.charts != "" && o.wants("outage")
	if len(all) == 0 && !outage {
		return fmt.Errorf("no row matches %q; see -list", o.rows)
	}
	if o.list {
		for _, r := range all {
			fmt.Fprintf(out, "%-22s %s\n", r.name, r.title)
		}
		return nil
	}
	machine, err := bench.Probe(l.ctx, l.dir, l.duration/2)
	if err != nil {
		return err
	}
	// One row's failure does not waste the rest of a long run.
	var failures []error
	failed := func(r *row) bool {
		err := r.run(o.repeats, progress)
		failures = append(failures, err)
		return err != nil
	}
	rows, sweep = slices.DeleteFunc(rows, failed), slices.DeleteFunc(sweep, failed)
	if l.ctx.Err() != nil {
		return context.Cause(l.ctx)
	}
	fmt.Fprintf(out, "%s Events of %.0f bytes; medians of %d; events a second unless a unit is given.\n", machine, l.workload.EventBytes(), o.repeats)
	if len(rows) > 0 {
		fmt.Fprintln(out)
		writeTable(out, rows)
	}
	if len(sweep) > 0 {
		fmt.Fprintln(out)
		writeSweep(out, sweep)
	}
	if o.charts != "" {
		failures = append(failures, drawRatios(rows, filepath.Join(o.charts, "ratios.png")))
	}
	if outage {
		failures = append(failures, l.drawOutage(filepath.Join(o.charts, "outage.png")))
	}
	return errors.Join(failures...)
}

func (o options) wants(name string) bool {
	return slices.ContainsFunc(strings.Split(o.rows, ","), func(pattern string) bool {
		match, _ := path.Match(strings.TrimSpace(pattern), name) // a bad pattern matches nothing
		return match
	})
}

func (o options) choose(rows []*row) []*row {
	rows = slices.DeleteFunc(rows, func(r *row) bool { return !o.wants(r.name) })
	if o.oursOnly {
		for _, r := range rows {
			r.contenders = slices.DeleteFunc(r.contenders, func(c *contender) bool { return c.otherProduct })
		}
	}
	return rows
}

// readInput joins the files in the order of their names. It returns nil for no pattern.
func readInput(pattern string) (text []byte, err error) {
	if pattern == "" {
		return nil, nil
	}
	names, err := filepath.Glob(pattern)
	if err != nil || len(names) == 0 {
		return nil, fmt.Errorf("no file matches %q", pattern)
	}
	return bench.ReadFiles(names)
}
