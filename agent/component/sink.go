package component

import (
	"context"
	"fmt"
	"time"
)

// A Sink delivers batches. It may also be a [Batcher], a [Starter] and a [Stopper].
type Sink interface {
	// Deliver returns nil only when the destination has every event for good:
	// synced, or acknowledged by the server. [Refusals] says the same of all events
	// but those it lists. After any other error, or a panic, the agent logs, backs
	// off and offers the events again, possibly in a batch of another size.
	//
	// Calls come one at a time unless BatchOptions.InFlight says otherwise. The
	// context ends when the agent can wait no longer to stop, and Deliver must then
	// return promptly. Stop is not called while a Deliver is running.
	Deliver(ctx context.Context, batch Batch) error
}

// A Batch is one or more events in put order.
type Batch struct {
	// Events is read-only, and stays valid after Deliver returns.
	Events []Event
	// ID gives the ID of Events[i], which is the same on every attempt. It works
	// until Deliver returns.
	ID func(i int) EventID
	// Attempt is 1 the first time that these events are offered.
	Attempt int
}

// A Batcher is a sink that chooses the size of its batches. The agent asks once,
// before Start.
type Batcher interface {
	BatchOptions() BatchOptions
}

// BatchOptions shape the batches that a sink is given.
type BatchOptions struct {
	// MaxEvents is the most events in a batch. Zero means 100.
	MaxEvents int
	// MaxBytes bounds a batch's size, though one event is given however large it
	// is. Zero means no bound.
	MaxBytes int
	// Linger is how long to wait for a batch to fill. Zero, the best for most
	// sinks, delivers whatever is there as soon as there is an event.
	Linger time.Duration
	// InFlight above 1 lets that many Deliver calls run at once, which gives up
	// the order between batches. A sink in a group gets one call at a time.
	InFlight int
}

// Refusals is the error by which a sink says that its destination will never take
// these events, and has all the others of the batch for good. The refused events
// go to the dead-letter channel. An outage or a failed login is not a refusal, and
// Refusals joined with another error count as that failure.
type Refusals []Refusal

// A Refusal is one event that can never be delivered.
type Refusal struct {
	// Index is the event's place in Batch.Events.
	Index int
	// Reason is a short fixed phrase such as "too large". It labels a counter.
	Reason string
	// Detail is optional free text, such as the server's message. It is kept with
	// the event and is not logged.
	Detail string
}

func (r Refusals) Error() string { return fmt.Sprintf("%d events refused for good", len(r)) }

// Err returns r as an error, or nil if it is empty.
func (r Refusals) Err() error {
	if len(r) == 0 {
		return nil
	}
	return r
}
