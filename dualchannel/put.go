package dualchannel

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spillwaylog/spillway/memq"
)

// Put adds events as one batch, all or none, and returns when the channel's Durability
// is met. It copies its input. If there is no room it does as WhenFull says.
//
// If ctx has already ended, the error is its own; if it ends before there is room, the
// error is ErrFull as well. Either way nothing was stored. If it ends later, the error
// is ErrInDoubt.
func (c *Channel) Put(ctx context.Context, events ...Event) error {
	if err := ctx.Err(); err != nil || len(events) == 0 {
		return cmp.Or(err, c.closedError())
	}
	b, err := c.prepare(ctx, events, 0)
	if err != nil {
		return err
	}
	if c.opts.Durability.putWaits() {
		b.safe = make(chan struct{})
	}
	receipt, err := c.publish(b)
	if err != nil || b.safe == nil {
		return err
	}
	return receipt.await(ctx, b.safe)
}

// PutAsync is Put that returns as soon as the batch is published, so that one goroutine
// can keep many in flight. ctx bounds only the wait for room, so one that has ended makes
// it a try. With no events, it returns a receipt for all earlier puts.
func (c *Channel) PutAsync(ctx context.Context, events ...Event) (Receipt, error) {
	if len(events) == 0 {
		return c.barrier(), c.closedError()
	}
	b, err := c.prepare(ctx, events, 0)
	if err != nil {
		return Receipt{channel: c, through: neverSafe}, err
	}
	return c.publish(b)
}

// prepare claims room and copies the events. The copy comes second, so that puts
// waiting for room hold no memory of ours.
func (c *Channel) prepare(ctx context.Context, events []Event, extraDiskBytes int64) (*batch, error) {
	s, err := measure(events)
	if err == nil {
		want := claimFor(s.events, s.frameBytes())
		want.diskBytes += extraDiskBytes
		err = c.claimRoom(ctx, want)
	}
	if err != nil {
		c.room.refused.Add(int64(len(events)))
		return nil, err
	}
	return newBatch(events, s, c.origin, now()), nil
}

// abandon gives back the room of a batch that was prepared and not published.
func (c *Channel) abandon(b *batch) { c.room.release(claimFor(b.count(), len(b.frame))) }

func (c *Channel) publish(b *batch) (Receipt, error) {
	position, err := c.ring.TryPut(b)
	for errors.Is(err, memq.ErrFull) {
		// Nobody has looked at the ring for a thousand puts, so do it for them.
		c.mu.Lock()
		c.absorb()
		c.mu.Unlock()
		position, err = c.ring.TryPut(b)
	}
	if err != nil {
		c.abandon(b)
		return Receipt{channel: c, through: neverSafe}, ErrClosed
	}
	if c.writer.wantsToKnow(b.safe != nil) || c.saturated() {
		c.writer.work.notify()
	}
	c.arrivals.notify()
	return Receipt{c, position + 1}, nil
}

// A PutTx gathers events for one put. Until Commit, the channel knows nothing of them.
type PutTx struct {
	channel *Channel
	events  []Event
	bytes   int
	done    bool
}

// Begin starts a put transaction.
func (c *Channel) Begin() *PutTx { return &PutTx{channel: c} }

// Put copies events into the transaction. If that would take it past MaxBatchBytes, it
// returns ErrTooLarge and the transaction stays as it was.
func (t *PutTx) Put(events ...Event) error {
	if t.done {
		return ErrTxDone
	}
	s, err := measure(events)
	if err != nil {
		return err
	}
	copies := make([]Event, len(events))
	cursor := newCursor(newBatch(events, s, t.channel.origin, 0))
	n, size := cursor.decode(copies, MaxBatchBytes-t.bytes, false)
	if n < len(events) {
		return fmt.Errorf("%w: the transaction would pass the limit of %d bytes", ErrTooLarge, MaxBatchBytes)
	}
	t.events, t.bytes = append(t.events, copies...), t.bytes+size
	return nil
}

// Commit puts the transaction's events as [Channel.Put] does. If the put is refused with
// nothing stored, the transaction stays open and Commit may be called again.
func (t *PutTx) Commit(ctx context.Context) error {
	if t.done {
		return ErrTxDone
	}
	err := t.channel.Put(ctx, t.events...)
	if err == nil || errors.Is(err, ErrInDoubt) {
		t.events, t.done = nil, true
	}
	return err
}

// Rollback discards the transaction's events. It is harmless after Commit.
func (t *PutTx) Rollback() { t.events, t.done = nil, true }
