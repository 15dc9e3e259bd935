// Package seq is the seq source, which counts from 0 for trying things out.
package seq

import (
	"context"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/spillwaylog/spillway/agent/component"
)

// Source is the seq source type.
var Source = component.SourceType{
	Name:    "seq",
	Aliases: []string{"org.apache.flume.source.SequenceGeneratorSource"},
	New: func(_ *component.Env, s *component.Settings) component.Source {
		s.Ignore("backoffSleepIncrement", "maxBackoffSleep")
		return &source{
			batchSize: s.Int64("batchSize", 100, 1, 1_000_000),
			total:     s.Int64("totalEvents", math.MaxInt64, 0, math.MaxInt64),
		}
	},
}

type source struct {
	batchSize, total int64
	out              component.Output
	next             int64
	events           []component.Event
	digits           []byte
}

func (s *source) Start(_ context.Context, out component.Output) error {
	s.out = out
	return nil
}

func (s *source) Stop(context.Context) error { return nil }

func (s *source) Poll(ctx context.Context) (time.Duration, error) {
	count := min(s.batchSize, s.total-s.next)
	if count == 0 {
		return 0, io.EOF
	}
	s.events, s.digits = s.events[:0], s.digits[:0]
	for i := range count {
		start := len(s.digits)
		s.digits = strconv.AppendInt(s.digits, s.next+i, 10)
		s.events = append(s.events, component.Event{Body: s.digits[start:]})
	}
	_, err := s.out.PutAsync(ctx, s.events)
	if err == nil {
		s.next += count
	}
	return 0, err
}
