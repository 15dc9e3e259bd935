package main

import (
	"bytes"
	"fmt"
	"image/color"
	"os"
	"slices"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"github.com/spillwaylog/spillway/bench"
	"github.com/spillwaylog/spillway/dualchannel"
)

var (
	blue   = color.RGBA{0x1f, 0x6f, 0xb2, 0xff}
	orange = color.RGBA{0xe0, 0x82, 0x14, 0xff}
	green  = color.RGBA{0x1b, 0x8a, 0x5a, 0xff}
	grey   = color.Gray{0x70}
	faint  = color.Gray{0xe8}
)

// save draws the plot inside a margin, sharp enough for a dense screen.
func save(p *plot.Plot, inchesHigh float64, path string) error {
	const margin = 12
	image := vgimg.NewWith(vgimg.UseWH(10*vg.Inch, vg.Length(inchesHigh)*vg.Inch), vgimg.UseDPI(144))
	p.Draw(draw.Crop(draw.New(image), margin, -margin, margin, -margin))
	var encoded bytes.Buffer
	if _, err := (vgimg.PngCanvas{Canvas: image}).WriteTo(&encoded); err != nil {
		return err
	}
	return os.WriteFile(path, encoded.Bytes(), 0o644)
}

func newPlot(title string) *plot.Plot {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	plotter.DefaultFont = plot.DefaultFont
	p := plot.New()
	p.Title.Text, p.Title.Padding = title, 10
	p.Title.TextStyle.Font.Size = 14
	p.Legend.Padding, p.Legend.TextStyle.Font.Size = 4, 11
	return p
}

// drawRatios draws a bar for each row that has another product to beat, from 1× on a logarithmic scale.
func drawRatios(rows []*row, path string) error {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r *row) bool { return r.rival() == nil || !r.rival().otherProduct })
	if len(rows) == 0 {
		return nil
	}
	slices.Reverse(rows)
	p := newPlot("Spillway's speed over the best rival's, at equal or greater safety")
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = nil, faint
	p.Add(grid)
	var titles []string
	var labels plotter.XYLabels
	var targets plotter.XYs
	least, most := 0.9, 2.0
	for i, r := range rows {
		y, score := float64(i), r.score()
		bar, err := plotter.NewLine(plotter.XYs{{X: 1, Y: y}, {X: score, Y: y}})
		if err != nil {
			return err
		}
		bar.Width, bar.Color = 16, blue
		if !r.met() {
			bar.Color = orange
		}
		p.Add(bar)
		titles = append(titles, r.title)
		targets = append(targets, plotter.XY{X: r.target, Y: y})
		labels.XYs = append(labels.XYs, plotter.XY{X: max(score, r.target), Y: y})
		labels.Labels = append(labels.Labels, fmt.Sprintf("%s× %s", bench.Figure(score), r.rival().name))
		least, most = min(least, score*0.9), max(most, score, r.target)
	}
	text, err := plotter.NewLabels(labels)
	if err != nil {
		return err
	}
	text.Offset = vg.Point{X: 8, Y: -3.5}
	marks, err := plotter.NewScatter(targets)
	if err != nil {
		return err
	}
	marks.Shape, marks.Radius = draw.CircleGlyph{}, 3
	p.Add(text, marks)
	p.Legend.Add("target", marks)
	p.Legend.Add("met", &plotter.Line{LineStyle: draw.LineStyle{Color: blue, Width: 8}})
	p.Legend.Add("missed", &plotter.Line{LineStyle: draw.LineStyle{Color: orange, Width: 8}})
	p.NominalY(titles...)
	p.Y.Min, p.Y.Max = -0.6, float64(len(rows))-0.4
	var ticks plot.ConstantTicks
	for _, x := range []float64{0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500} {
		ticks = append(ticks, plot.Tick{Value: x, Label: fmt.Sprint(x, "×")})
	}
	p.X.Scale, p.X.Tick.Marker, p.X.Min, p.X.Max = plot.LogScale{}, ticks, least, most*2.5
	p.X.Label.Text = "Times the rival's events a second (logarithmic)"
	return save(p, 1.6+0.34*float64(len(rows)), path)
}

// drawOutage runs an outage under steady input, and draws where the events are over time.
func (l *lab) drawOutage(path string) error {
	const rate = 250_000
	duration := 10 * l.duration
	result, err := l.run(spillway(dualchannel.Safe), bench.Scenario{
		Kind: bench.Outage, Rate: rate, Duration: duration, Warmup: time.Nanosecond,
	})
	if err != nil {
		return err
	}
	p := newPlot(fmt.Sprintf("An outage under a steady %s events a second", bench.Figure(rate)))
	last := result.Timeline[len(result.Timeline)-1]
	from, until, top := duration.Seconds()/5, duration.Seconds()*3/5, float64(last.Accepted)
	stall, err := plotter.NewPolygon(plotter.XYs{{X: from}, {X: until}, {X: until, Y: top}, {X: from, Y: top}})
	if err != nil {
		return err
	}
	stall.Color, stall.LineStyle.Color = faint, faint
	p.Add(stall)
	for _, series := range []struct {
		name   string
		color  color.Color
		events func(bench.Sample) int64
	}{
		{"accepted", grey, func(s bench.Sample) int64 { return s.Accepted }},
		{"delivered", green, func(s bench.Sample) int64 { return s.Delivered }},
		{"only on disk", orange, func(s bench.Sample) int64 { return s.OnDisk }},
		{"in memory", blue, func(s bench.Sample) int64 { return s.InMemory }},
	} {
		var points plotter.XYs
		for _, s := range result.Timeline {
			points = append(points, plotter.XY{X: s.Seconds, Y: float64(series.events(s))})
		}
		line, err := plotter.NewLine(points)
		if err != nil {
			return err
		}
		line.Color, line.Width = series.color, 2
		p.Add(line)
		p.Legend.Add(series.name, line)
	}
	p.Legend.Add("taker stalled", stall)
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs = true, true, 8
	p.X.Label.Text, p.Y.Label.Text = "Seconds", "Events"
	var seconds plot.ConstantTicks
	for i := range 6 {
		at := duration.Seconds() * float64(i) / 5
		seconds = append(seconds, plot.Tick{Value: at, Label: bench.Figure(at)})
	}
	p.X.Tick.Marker, p.X.Min, p.X.Max = seconds, 0, duration.Seconds()
	p.Y.Tick.Marker = plot.TickerFunc(func(least, most float64) []plot.Tick {
		ticks := plot.DefaultTicks{}.Ticks(least, most)
		for i, tick := range ticks {
			if !tick.IsMinor() {
				ticks[i].Label = bench.Figure(tick.Value)
			}
		}
		return ticks
	})
	return save(p, 4.4, path)
}
