package agent_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/spillwaylog/spillway/agent/component"
)

var handoverChannel = component.ChannelType{
	Name: "handover",
	New:  func(*component.Env, *component.Settings) component.Channel { return make(handover) },
}

// A handover stores nothing: a put returns when a sink has committed its events.
type handover chan *lease

type lease struct {
	component.Event
	id        component.EventID
	attempt   int
	committed chan bool
}

func (h handover) Put(ctx context.Context, events []component.Event) error {
	for _, event := range events {
		l := lease{Event: component.Event{Body: bytes.Clone(event.Body)}, committed: make(chan bool, 1)}
		for _, header := range event.Headers {
			l.Headers = append(l.Headers, component.Header{Key: strings.Clone(header.Key), Value: strings.Clone(header.Value)})
		}
		rand.Read(l.id[:])
		for done := false; !done; {
			l.attempt++
			select {
			case h <- new(l):
				done = <-l.committed
			case <-ctx.Done():
				return fmt.Errorf("%w: %w", component.ErrInDoubt, ctx.Err())
			}
		}
	}
	return nil
}

func (h handover) Take(ctx context.Context, _ component.TakeOptions) (component.Tx, error) {
	select {
	case l := <-h:
		return l, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *lease) Events() []component.Event { return []component.Event{l.Event} }
func (l *lease) ID(int) component.EventID  { return l.id }
func (l *lease) Attempt() int              { return l.attempt }
func (l *lease) Commit() error             { l.committed <- true; return nil }
func (l *lease) Rollback() error           { l.committed <- false; return nil }
