package main

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/spillwaylog/spillway/bench"
)

const mebibyte = 1 << 20

func (l *lab) agentRows() []*row {
	flow := &row{name: "agent-flow", title: "Agent, Thrift in and out, 4 clients", target: 2}
	down := &row{name: "agent-spill", title: "Agent, sink down, 4 clients", target: 8}
	l.enter(flow, ours, l.spillwayAgent, bench.Flow)
	l.enter(down, ours, l.spillwayAgent, bench.Spill)
	if l.flume != "" {
		l.enter(flow, "Flume memory", l.flumeAgent("memory"), bench.Flow)
		l.enter(down, "Flume file", l.flumeAgent("file"), bench.Spill)
	}
	rows := []*row{flow, down}
	for _, times := range []int64{2, 20} {
		rows = append(rows, l.backlogRows(times)...)
	}
	return append(rows, l.idleRows()...)
}

// launch starts an agent in a new folder. Stopping it removes the folder.
func (l *lab) launch(p product) (setup *agentSetup, agent *agentProcess, stop func() error, err error) {
	dir, err := os.MkdirTemp(l.dir, "agent-")
	if err != nil {
		return nil, nil, nil, err
	}
	if setup, err = setUp(p, dir); err != nil {
		return nil, nil, nil, err
	}
	if agent, err = setup.start(l.ctx); err != nil {
		return nil, nil, nil, err
	}
	return setup, agent, func() error { agent.kill(); return os.RemoveAll(dir) }, nil
}

// keptOpen lets a queue outlive one run.
type keptOpen struct{ bench.Queue }

func (keptOpen) Close() error { return nil }

// enter adds an agent to a row. One process serves all rounds, so that a JVM stays warm.
func (l *lab) enter(r *row, name string, p product, kind bench.Kind) {
	isFlume := name != ours
	s := bench.Scenario{Kind: kind, Producers: 4, Duration: l.duration * 5 / 2}
	opener := sync.OnceValues(func() (bench.Opener, error) {
		setup, _, stop, err := l.launch(p)
		if err != nil {
			return nil, err
		}
		r.cleanups = append(r.cleanups, stop)
		open := bench.Agent(setup.source, setup.sink)
		if kind == bench.Flow {
			// Flume's sink rests for five seconds after it loses its connection.
			queue, err := open("")
			if err != nil {
				return nil, err
			}
			r.cleanups = append(r.cleanups, queue.Close)
			open = func(string) (bench.Queue, error) { return keptOpen{queue}, nil }
		}
		if isFlume {
			_, err = l.run(open, bench.Scenario{Kind: bench.Flow, Producers: 4, Duration: 16 * l.duration})
		}
		return open, err
	})
	if isFlume && kind == bench.Flow {
		s.Warmup = s.Duration // its sink sleeps for a second or so once it has been idle
	}
	r.contenders = append(r.contenders, &contender{name: name, otherProduct: isFlume, measure: func() (float64, error) {
		open, err := opener()
		if err != nil {
			return 0, err
		}
		result, err := l.run(open, s)
		return result.EventsPerSecond, err
	}})
}

// limitRow is a row with no rival, whose figure comes from a measurement that is made once and may serve other rows.
func limitRow[T any](name, title, unit string, limit float64, measure func() (T, error), figure func(T) float64) *row {
	return &row{name: name, title: title, unit: unit, target: limit, atMost: true, contenders: []*contender{{
		name: ours, measure: func() (float64, error) {
			measured, err := measure()
			if err != nil {
				return 0, err
			}
			return figure(measured), nil
		},
	}}}
}

type backlogCost struct {
	peakMemory uint64
	restarts   []float64 // seconds
}

func (l *lab) backlogRows(times int64) []*row {
	measure := sync.OnceValues(func() (backlogCost, error) { return l.measureBacklog(times * l.backlog) })
	size := bench.Figure(float64(times * l.backlog))
	return []*row{
		limitRow(fmt.Sprint("agent-memory-", times), "Agent's peak memory, filling and draining a backlog of "+size, "MiB", 160, measure,
			func(c backlogCost) float64 { return float64(c.peakMemory) / mebibyte }),
		limitRow(fmt.Sprint("agent-restart-", times), "Agent's restart after kill -9, with a backlog of "+size, "s", 0.3, measure,
			func(c backlogCost) float64 { return median(c.restarts) }),
	}
}

// killedOnClose is an agent as a queue, for a scenario that closes it and opens it again.
type killedOnClose struct {
	bench.Queue
	kill func()
}

func (q killedOnClose) Close() error {
	q.kill()
	return q.Queue.Close()
}

// measureBacklog fills an agent whose sink is down, kills and restarts it three times, and drains it.
func (l *lab) measureBacklog(events int64) (cost backlogCost, err error) {
	var setup *agentSetup
	open := func(dir string) (_ bench.Queue, err error) {
		restarting := setup != nil
		if !restarting {
			if setup, err = setUp(l.spillwayAgent, dir); err != nil {
				return nil, err
			}
		}
		for {
			agent, err := setup.start(l.ctx)
			if err != nil {
				return nil, err
			}
			kill := func() {
				agent.kill()
				cost.peakMemory = max(cost.peakMemory, agent.peakMemory.Load())
			}
			if restarting {
				if cost.restarts = append(cost.restarts, agent.startup.Seconds()); len(cost.restarts) < 3 {
					kill()
					continue
				}
			}
			queue, err := bench.Agent(setup.source, setup.sink)(dir)
			return killedOnClose{queue, kill}, err
		}
	}
	_, err = l.run(open, bench.Scenario{Kind: bench.Drain, Producers: 4, Batch: 1000, Backlog: events})
	return cost, err
}

type idleCost struct{ memory, ownMemory, cpuPercent float64 }

func (l *lab) idleRows() []*row {
	measure := sync.OnceValues(func() (cost idleCost, err error) {
		_, agent, stop, err := l.launch(l.spillwayAgent)
		if err != nil {
			return cost, err
		}
		defer func() { err = errors.Join(err, stop()) }()
		time.Sleep(l.duration)
		if cost.cpuPercent, err = agent.usage.PercentWithContext(l.ctx, 8*l.duration); err != nil {
			return cost, err
		}
		linux, err := procfs.NewProc(agent.cmd.Process.Pid)
		if err != nil {
			return cost, err
		}
		status, err := linux.NewStatus()
		cost.memory, cost.ownMemory = float64(status.VmRSS)/mebibyte, float64(status.RssAnon)/mebibyte
		return cost, err
	})
	return []*row{
		limitRow("agent-idle-memory", "Idle agent's resident memory", "MiB", 30, measure, func(c idleCost) float64 { return c.memory }),
		limitRow("agent-idle-own", "The same, less the binary's pages, which the kernel can drop", "MiB", 0, measure, func(c idleCost) float64 { return c.ownMemory }),
		limitRow("agent-idle-cpu", "Idle agent's share of a core", "%", 0.5, measure, func(c idleCost) float64 { return c.cpuPercent }),
	}
}
