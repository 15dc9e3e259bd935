package main

import (
	"bytes"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Every run checks its events, so this also tests each rival's queue.
func TestEveryRowRuns(t *testing.T) {
	charts := t.TempDir()
	var list, table bytes.Buffer
	if err := run(t.Context(), []string{"-list"}, &list, io.Discard); err != nil {
		t.Fatal(err)
	}
	args := []string{"-duration=20ms", "-backlog=2000", "-repeats=1", "-flume=", "-dir", t.TempDir(), "-charts", charts}
	if err := run(t.Context(), args, &table, io.Discard); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(list.String()) {
		if name := strings.Fields(line)[0]; !strings.Contains(table.String(), "| `"+name+"` |") {
			t.Errorf("the table lacks %s:\n%s", name, &table)
		}
	}
	for _, name := range []string{"ratios.png", "outage.png"} {
		chart, err := os.ReadFile(filepath.Join(charts, name))
		if err == nil {
			_, err = png.Decode(bytes.NewReader(chart))
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestARowIsJudgedOnMediansAgainstTheBestRival(t *testing.T) {
	var table strings.Builder
	writeTable(&table, []*row{{name: "x", title: "X", target: 5, contenders: []*contender{
		{name: ours, figures: []float64{900, 40, 1}},
		{name: "lucky once", figures: []float64{5, 500, 5}},
		{name: "best", figures: []float64{10, 10, 10}},
		{name: "ceiling", aside: true, figures: []float64{99}},
	}}})
	if want := "| `x` | X | 40 | lucky once 5, **best 10**, ceiling 99 | 4× | 5× | missed |"; !strings.Contains(table.String(), want) {
		t.Errorf("got\n%s\nwant\n%s", &table, want)
	}
}
