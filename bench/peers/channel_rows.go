package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/spillwaylog/spillway/bench"
	"github.com/spillwaylog/spillway/dualchannel"
)

// A lab holds what all rows share.
type lab struct {
	ctx      context.Context
	dir      string
	text     []byte // nil for generated lines
	workload *bench.Workload
	duration time.Duration
	backlog  int64
	spillway string // the binary
	flume    string // flume-ng, or ""
}

// run fills in what s leaves out: one producer, one taker and batches of 100.
func (l *lab) run(open bench.Opener, s bench.Scenario) (bench.Result, error) {
	s.Workload, s.Duration = cmp.Or(s.Workload, l.workload), cmp.Or(s.Duration, l.duration)
	s.Producers, s.Takers, s.Batch = cmp.Or(s.Producers, 1), cmp.Or(s.Takers, 1), cmp.Or(s.Batch, 100)
	s.Warmup = cmp.Or(s.Warmup, s.Duration/5)
	return bench.Run(l.ctx, open, l.dir, s)
}

func (l *lab) contender(name string, open bench.Opener, s bench.Scenario, figure func(bench.Result) float64) *contender {
	return &contender{name: name, measure: func() (float64, error) {
		result, err := l.run(open, s)
		return figure(result), err
	}}
}

func (l *lab) other(name string, open bench.Opener, s bench.Scenario) *contender {
	c := l.contender(name, open, s, speed)
	c.otherProduct = true
	return c
}

func speed(r bench.Result) float64 { return r.EventsPerSecond }

func spillway(d dualchannel.Durability) bench.Opener {
	return bench.Channel(dualchannel.Options{Durability: d, Logger: slog.New(slog.DiscardHandler)})
}

const ours = "Spillway"

// synced is a row in which no put returns before it would survive a power cut.
func (l *lab) synced(name, title string, target float64, s bench.Scenario) *row {
	rivals := s
	rivals.InFlight = 0
	r := &row{name: name, title: title, target: target, contenders: []*contender{
		l.contender(ours, spillway(dualchannel.Safe), s, speed),
		l.other("raft-wal", openRaftWAL, rivals),
		l.other("tidwall/wal", openTidwall(true), rivals),
		l.other("Pebble", openPebble(true), rivals),
	}}
	if s.Kind == bench.Flow {
		r.contenders = append(r.contenders, l.ceiling(s))
	}
	return r
}

func (l *lab) ceiling(s bench.Scenario) *contender {
	s.Duration = l.duration / 2
	c := l.other("Go channel", openGoChannel, s)
	c.aside = true
	return c
}

func (l *lab) channelRows() []*row {
	flow := bench.Scenario{Kind: bench.Flow}
	warm := l.synced("drain-warm", "Draining from the page cache, against Pebble", 1, bench.Scenario{Kind: bench.Drain, Backlog: l.backlog})
	for _, c := range warm.contenders {
		c.aside = c.name != "Pebble"
	}
	rows := []*row{
		l.synced("flow", "Taker keeping up, batches of 100", 10, flow),
		l.synced("flow-1", "Taker keeping up, batches of 1", 50, bench.Scenario{Kind: bench.Flow, Batch: 1}),
		l.synced("flow-1x16", "Taker keeping up, batches of 1 from 16 producers", 10, bench.Scenario{Kind: bench.Flow, Batch: 1, Producers: 16}),
		{name: "relaxed", title: "Relaxed, against syncing off", target: 4, contenders: []*contender{
			l.contender(ours, spillway(dualchannel.Relaxed), flow, speed),
			l.other("tidwall/wal", openTidwall(false), flow),
			l.other("Pebble", openPebble(false), flow),
			l.ceiling(flow),
		}},
		l.synced("spill", "No taker, one producer waiting", 1.5, bench.Scenario{Kind: bench.Spill}),
		l.synced("spill-8", "No taker, 8 producers", 2, bench.Scenario{Kind: bench.Spill, Producers: 8}),
		l.synced("spill-receipts", "No taker, one producer using receipts", 8, bench.Scenario{Kind: bench.Spill, InFlight: 512}),
		warm,
		l.synced("drain-cold", "Draining with a cold cache", 2, bench.Scenario{Kind: bench.Drain, Backlog: l.backlog, ColdCache: true}),
	}
	for _, delay := range []time.Duration{0, 50 * time.Microsecond, 200 * time.Microsecond, time.Millisecond, 10 * time.Millisecond, bench.Forever} {
		rows = append(rows, l.safeAgainstDiskOnly(delay))
	}
	written := func(r bench.Result) float64 { return float64(r.BytesWritten) / float64(r.Accepted) }
	return append(rows,
		&row{name: "written", title: "Bytes written an event with a quick taker", unit: "B", target: 0.02, atMost: true, contenders: []*contender{
			l.contender(ours, spillway(dualchannel.Safe), flow, written),
			l.contender("stalled taker", spillway(dualchannel.Safe), bench.Scenario{Kind: bench.Spill}, written),
		}},
		&row{name: "disk", title: "Disk used by a backlog, an event", unit: "B", target: 55, atMost: true, contenders: []*contender{
			l.contender(ours, spillway(dualchannel.Safe), bench.Scenario{Kind: bench.Drain, Backlog: 2 * l.backlog},
				func(r bench.Result) float64 { return r.DiskBytesPerEvent }),
		}},
	)
}

func (l *lab) safeAgainstDiskOnly(delay time.Duration) *row {
	r := &row{name: "safe-never", title: "Safe against DiskOnly, the taker never returning", target: 0.8}
	if delay != bench.Forever {
		r.name, r.title = fmt.Sprintf("safe-%dus", delay.Microseconds()), fmt.Sprintf("Safe against DiskOnly, the taker needing %v", delay)
	}
	s := bench.Scenario{Kind: bench.Flow, TakerDelay: delay}
	accepted := func(r bench.Result) float64 { return float64(r.Accepted) / r.Seconds }
	r.contenders = []*contender{
		l.contender(ours, spillway(dualchannel.Safe), s, accepted),
		l.contender("DiskOnly", spillway(dualchannel.DiskOnly), s, accepted),
	}
	return r
}
