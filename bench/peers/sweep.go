package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/spillwaylog/spillway/bench"
	"github.com/spillwaylog/spillway/dualchannel"
)

// A point of the sweep changes one thing about the usual load, to show any cliff in our channel.
type point struct {
	name     string
	shape    bench.Shape
	scenario bench.Scenario
}

func sweepPoints() (points []point) {
	add := func(shape bench.Shape, s bench.Scenario, format string, args ...any) {
		points = append(points, point{"wide-" + fmt.Sprintf(format, args...), shape, s})
	}
	usual := bench.Shape{Headers: 1}
	add(usual, bench.Scenario{}, "usual")
	for _, size := range []int{16, 1 << 10, 64 << 10, 4 << 20} {
		// Batches of 100 would be over the limit on a put.
		batch := max(1, min(100, (1<<20)/size))
		add(bench.Shape{Headers: 1, BodyBytes: size}, bench.Scenario{Batch: batch}, "body-%s", strings.NewReplacer(".0", "", " ", "").Replace(humanize.IBytes(uint64(size))))
	}
	add(bench.Shape{Headers: 1, Incompressible: true}, bench.Scenario{}, "incompressible")
	for _, n := range []int{0, 10, 50} {
		add(bench.Shape{Headers: n}, bench.Scenario{}, "headers-%d", n)
	}
	for _, n := range []int{4, 16, 64} {
		add(usual, bench.Scenario{Producers: n}, "producers-%d", n)
	}
	for _, n := range []int{2, 8} {
		add(usual, bench.Scenario{Producers: n, Takers: n}, "takers-%d", n)
	}
	for _, n := range []int{1, 10, 1000} {
		add(usual, bench.Scenario{TakeBatch: n}, "take-%d", n)
	}
	add(usual, bench.Scenario{Batch: 1, TakeBatch: 100, Producers: 16}, "put-1-take-100")
	return points
}

// sweepRows has a row for each point, whose contenders are our channel's flow, spill and drain.
func (l *lab) sweepRows() (rows []*row) {
	for _, p := range sweepPoints() {
		r := &row{name: p.name}
		p.shape.Text = l.text
		for _, kind := range []bench.Kind{bench.Flow, bench.Spill, bench.Drain} {
			r.contenders = append(r.contenders, &contender{name: string(kind), measure: func() (_ float64, err error) {
				s := p.scenario
				s.Kind, s.Duration = kind, l.duration/5
				if kind == bench.Drain {
					s.InFlight = 256 // for a backlog that takes long enough to time
				}
				if s.Workload, err = bench.NewWorkload(p.shape); err != nil {
					return 0, err
				}
				r.eventBytes = s.Workload.EventBytes()
				result, err := l.run(spillway(dualchannel.Safe), s)
				return result.EventsPerSecond, err
			}})
		}
		rows = append(rows, r)
	}
	return rows
}

func writeSweep(w io.Writer, rows []*row) {
	fmt.Fprint(w, "| Events (and bytes) a second | Flow | Spill | Drain |\n|---|--:|--:|--:|\n")
	for _, r := range rows {
		fmt.Fprintf(w, "| `%s` |", r.name)
		for _, c := range r.contenders {
			rate := median(c.figures)
			fmt.Fprintf(w, " %s (%s) |", bench.Figure(rate), humanize.IBytes(uint64(rate*r.eventBytes)))
		}
		fmt.Fprintln(w)
	}
}
