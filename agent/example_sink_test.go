package agent_test

import (
	"context"
	"fmt"
	"unicode/utf8"

	"github.com/spillwaylog/spillway/agent/component"
)

var printSink = component.SinkType{
	Name: "flumedev.Custom_Sink",
	New: func(_ *component.Env, s *component.Settings) component.Sink {
		return &printer{prefix: s.String("prefix", ">")}
	},
}

type printer struct{ prefix string }

func (p *printer) Deliver(_ context.Context, batch component.Batch) error {
	var refusals component.Refusals
	for i, event := range batch.Events {
		if !utf8.Valid(event.Body) { // no retry can mend this, so it goes to the dead letters
			refusals = append(refusals, component.Refusal{Index: i, Reason: "not text"})
		} else if _, err := fmt.Printf("%s %s\n", p.prefix, event.Body); err != nil {
			return err // the agent offers the batch again
		}
	}
	return refusals.Err()
}
