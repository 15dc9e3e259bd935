package dualchannel

import (
	"fmt"
	"slices"
	"sort"

	"github.com/google/uuid"

	"github.com/spillwaylog/spillway/wal"
)

// A Tx is a lease on some events. End it with Commit, CommitFirst or Rollback. One that
// is never ended holds back only its own events, until the channel is reopened.
type Tx struct {
	channel  *Channel
	events   []Event
	runs     []run
	firstRun [1]run // most takes need no more
	done     bool

	eventsLeft, bytesLeft int
}

// A run is consecutive events with one history.
type run struct {
	span     wal.Span
	origin   uuid.UUID
	born     instant // of the oldest
	failures int
}

func (r run) prefix(n int) run {
	r.span.End = r.span.First + uint64(n)
	return r
}

// returned is a run that was rolled back. It keeps its events, so they are never read twice.
type returned struct {
	run
	events []Event
}

// record notes the numbers of the events just appended.
func (t *Tx) record(r run, full bool) {
	if t.eventsLeft -= int(r.span.Len()); full {
		t.eventsLeft = 0
	}
	if n := len(t.runs); n > 0 {
		if last := &t.runs[n-1]; last.span.End == r.span.First && last.origin == r.origin && last.failures == r.failures {
			last.span.End = r.span.End
			return
		}
	}
	if r.span.Len() > 0 {
		t.runs = append(t.runs, r)
	}
}

// Events returns the leased events in put order; there is at least one. Do not change
// them. They stay valid after the transaction ends.
func (t *Tx) Events() []Event { return t.events[:len(t.events):len(t.events)] }

// ID returns the stable ID of Events()[i].
func (t *Tx) ID(i int) EventID {
	offset := uint64(i)
	for _, r := range t.runs {
		if offset < r.span.Len() {
			return newEventID(r.origin, r.span.First+offset)
		}
		offset -= r.span.Len()
	}
	panic(fmt.Sprintf("dualchannel: ID of event %d in a take of %d", i, len(t.events)))
}

// Attempt returns how often its most tried event has been taken since Open, this time included.
func (t *Tx) Attempt() int {
	failures := 0
	for _, r := range t.runs {
		failures = max(failures, r.failures)
	}
	return failures + 1
}

// Commit marks the events delivered, which may be what acknowledges their puts. Call it
// only when the destination has them for good. It works on a full or failing disk. After
// Close it returns ErrClosed, and the events come again at the next Open.
func (t *Tx) Commit() error { return t.CommitFirst(len(t.events)) }

// CommitFirst commits the first n events and rolls back the rest.
func (t *Tx) CommitFirst(n int) error {
	switch {
	case t.done:
		return ErrTxDone
	case n < 0 || n > len(t.events):
		return fmt.Errorf("dualchannel: cannot commit %d events of a take of %d", n, len(t.events))
	}
	t.done = true
	stale, err := t.channel.finish(t, n)
	if stale {
		t.channel.saveCheckpoint()
	}
	return err
}

// Rollback returns the events to the front of the channel. It is harmless after Commit
// or Close, and always returns nil.
func (t *Tx) Rollback() error {
	_ = t.CommitFirst(0) // Either failure means that there is nothing left to undo.
	return nil
}

func (c *Channel) finish(t *Tx, delivered int) (stale bool, err error) {
	at := now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.frozen {
		return false, ErrClosed
	}
	i := slices.Index(c.open, t)
	c.open = slices.Delete(c.open, i, i+1)
	c.totals.Taken -= int64(len(t.events))
	c.totals.Delivered += int64(delivered)
	if delivered > 0 {
		c.pacer.observeDelivery(at.since(t.runs[0].born), c.room.promised.Load(), c.waiters.len())
	}

	events := t.events
	for _, r := range t.runs {
		size := int(r.span.Len())
		n := min(size, delivered)
		if n > 0 {
			_, inLog := c.settle(r.prefix(n).span, at)
			stale = stale || inLog
		}
		if n < size {
			r.span.First += uint64(n)
			r.failures++
			c.giveBack(returned{r, events[n:size]})
		}
		events, delivered = events[size:], delivered-n
	}
	if len(c.open) == 0 && c.isClosing() {
		c.shutdown.takesDone.notify()
	}
	return stale, nil
}

func (c *Channel) giveBack(r returned) {
	runs := c.returned.items()
	c.returned.insert(sort.Search(len(runs), func(i int) bool { return runs[i].span.First > r.span.First }), r)
	c.arrivals.notify()
}
