package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spillwaylog/spillway/bench"
)

// A row is one line of the comparison.
type row struct {
	name, title string
	unit        string // after each figure; events a second need none
	// The first contender is ours. The row's score is its figure over the best rival's, or
	// the figure itself if there is no rival.
	contenders []*contender
	target     float64        // 0 for none
	atMost     bool           // lower is better
	eventBytes float64        // in the sweep, where it varies
	cleanups   []func() error // stop what the contenders started
}

type contender struct {
	name         string
	aside        bool // shown, but not the one to beat
	otherProduct bool
	measure      func() (float64, error)
	figures      []float64
}

// run measures the contenders in turn, so that a drift in the machine falls on all alike.
// Each round starts with another, since a run can leave the disk busy.
func (r *row) run(repeats int, progress io.Writer) (err error) {
	defer func() {
		for _, cleanup := range r.cleanups {
			err = errors.Join(err, cleanup())
		}
	}()
	for round := range repeats {
		for i := range r.contenders {
			c := r.contenders[(i+round)%len(r.contenders)]
			figure, err := c.measure()
			if err != nil {
				return fmt.Errorf("%s, %s: %w", r.name, c.name, err)
			}
			c.figures = append(c.figures, figure)
			fmt.Fprintf(progress, "%-22s %-14s %s\n", r.name, c.name, r.format(figure))
		}
	}
	return nil
}

func median(figures []float64) float64 {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// rival returns the one to beat, or nil.
func (r *row) rival() (best *contender) {
	for _, c := range r.contenders[1:] {
		if !c.aside && (best == nil || median(c.figures) > median(best.figures)) {
			best = c
		}
	}
	return best
}

func (r *row) score() float64 {
	score := median(r.contenders[0].figures)
	if rival := r.rival(); rival != nil {
		score /= median(rival.figures)
	}
	return score
}

func (r *row) met() bool {
	if r.atMost {
		return r.score() <= r.target
	}
	return r.score() >= r.target
}

func (r *row) format(figure float64) string {
	return strings.TrimSpace(bench.Figure(figure) + " " + r.unit)
}

func writeTable(w io.Writer, rows []*row) {
	fmt.Fprint(w, "| Row | Scenario | Spillway | Others | Ratio | Target | |\n|---|---|--:|---|--:|--:|---|\n")
	for _, r := range rows {
		var others []string
		for _, c := range r.contenders[1:] {
			cell := c.name + " " + r.format(median(c.figures))
			if c == r.rival() {
				cell = "**" + cell + "**"
			}
			others = append(others, cell)
		}
		ratio, target, verdict := "", r.format(r.target), "missed"
		if r.rival() != nil {
			ratio, target = bench.Figure(r.score())+"×", bench.Figure(r.target)+"×"
		}
		if r.atMost {
			target = "≤ " + target
		}
		if r.met() {
			verdict = "met"
		}
		// A ratio cannot be judged when its rivals were left out.
		if r.target == 0 || r.rival() == nil && !r.atMost {
			target, verdict = "", ""
		}
		fmt.Fprintf(w, "| `%s` | %s | %s | %s | %s | %s | %s |\n",
			r.name, r.title, r.format(median(r.contenders[0].figures)), strings.Join(others, ", "), ratio, target, verdict)
	}
}
