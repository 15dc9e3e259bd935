package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/spillwaylog/spillway/agent/flumethrift"
	"github.com/spillwaylog/spillway/dualchannel"
)

// Agent opens a running agent, Spillway or Flume, as a queue. A put goes to its Thrift
// source, over a connection for each producer. A take is what its Thrift sink sends to
// the address sink, where nothing listens until the first take: until then, the agent's
// destination is down. Without that address there can be no takers.
func Agent(source, sink string) Opener {
	return func(string) (Queue, error) {
		q := &agentQueue{source: source, idle: make(chan *flumethrift.Client, maxWorkers), received: make(chan Taken)}
		ctx, cancel := context.WithCancel(context.Background())
		q.stopListening = cancel
		q.listen = sync.OnceValue(func() error {
			if sink == "" {
				return errors.New("there is no address at which to receive the agent's events")
			}
			server, err := flumethrift.Listen(sink, flumethrift.Compact)
			if err == nil {
				q.serving.Go(func() {
					server.Serve(ctx, func(_ context.Context, events []dualchannel.Event) error { return q.receive(ctx, events) })
				})
			}
			return err
		})
		return q, nil
	}
}

type agentQueue struct {
	source string
	idle   chan *flumethrift.Client

	listen        func() error
	stopListening context.CancelFunc
	serving       sync.WaitGroup
	received      chan Taken
}

func (q *agentQueue) Put(ctx context.Context, events ...dualchannel.Event) error {
	var client *flumethrift.Client
	select {
	case client = <-q.idle:
	default:
		client = flumethrift.NewClient(q.source, flumethrift.Options{})
	}
	n, err := client.Append(ctx, events...)
	q.idle <- client
	if n == 0 && errors.Is(err, flumethrift.ErrNotStored) {
		return fmt.Errorf("%w: %w", dualchannel.ErrFull, err)
	}
	return err
}

// receive copies the bodies, which belong to the connection, and answers once a taker has them.
func (q *agentQueue) receive(ctx context.Context, events []dualchannel.Event) error {
	size, count := 0, 0
	for _, e := range events {
		size, count = size+len(e.Body), count+len(e.Headers)
	}
	bodies, headers := make([]byte, 0, size), make(dualchannel.Headers, 0, count)
	events = slices.Clone(events)
	for i, e := range events {
		bodies, headers = append(bodies, e.Body...), append(headers, e.Headers...)
		events[i] = dualchannel.Event{Headers: headers[len(headers)-len(e.Headers):], Body: bodies[len(bodies)-len(e.Body):]}
	}
	select {
	case q.received <- events:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q *agentQueue) Take(ctx context.Context, _ int) (Batch, error) {
	if err := q.listen(); err != nil {
		return nil, err
	}
	select {
	case batch := <-q.received:
		return batch, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (q *agentQueue) Close() (err error) {
	q.stopListening()
	q.serving.Wait()
	for len(q.idle) > 0 {
		err = errors.Join(err, (<-q.idle).Close())
	}
	return err
}
