package agent_test

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/spillwaylog/spillway/agent/component"
)

var countSource = component.SourceType{
	Name: "count",
	New: func(_ *component.Env, s *component.Settings) component.Source {
		return &counter{last: s.Int("last", 10, 1, 1_000_000), pause: s.Duration("pause", time.Second, time.Millisecond)}
	},
}

type counter struct {
	done, last int
	pause      time.Duration
	out        component.Output
}

func (c *counter) Start(_ context.Context, out component.Output) error { c.out = out; return nil }
func (c *counter) Stop(context.Context) error                          { return nil }

func (c *counter) Poll(ctx context.Context) (time.Duration, error) {
	if c.done == c.last {
		return 0, io.EOF
	}
	if err := c.out.Put(ctx, []component.Event{{Body: fmt.Append(nil, "line ", c.done+1)}}); err != nil {
		return 0, err
	}
	c.done++ // only now is the event safe
	return c.pause, nil
}

func messageSource(messages <-chan string) component.SourceType {
	return component.SourceType{Name: "messages", New: func(env *component.Env, _ *component.Settings) component.Source {
		return &relay{env: env, messages: messages}
	}}
}

type relay struct {
	env      *component.Env
	messages <-chan string
	running  sync.WaitGroup
}

func (r *relay) Start(ctx context.Context, out component.Output) error {
	r.running.Go(func() {
		defer r.env.Recover()
		for {
			select {
			case <-ctx.Done():
				return
			case message := <-r.messages:
				if err := out.Put(ctx, []component.Event{{Body: []byte(message)}}); err != nil {
					r.env.Logger.Warn("a message was not stored", "error", err)
				}
			}
		}
	})
	return nil
}

func (r *relay) Stop(context.Context) error { r.running.Wait(); return nil }
