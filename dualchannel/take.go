package dualchannel

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/spillwaylog/spillway/wal"
)

// maxPreallocatedEvents keeps a take with a huge limit from allocating for a whole backlog.
const maxPreallocatedEvents = 4096

// TakeOptions shape a take.
type TakeOptions struct {
	// MaxEvents is the most events to take. It must be at least 1.
	MaxEvents int
	// MaxBytes is the most to take in bodies, header keys and header values, except that
	// the first event is taken whatever its size. Zero means no limit.
	MaxBytes int
	// Linger is how long to wait, after the first event, for a limit to be reached.
	Linger time.Duration
}

// Take leases up to maxEvents of the oldest events. It waits for the first one, but not
// for more. Each event goes to one taker, and stays in the channel until that commits.
// The error is ctx's, or ErrClosed.
func (c *Channel) Take(ctx context.Context, maxEvents int) (*Tx, error) {
	return c.TakeWith(ctx, TakeOptions{MaxEvents: maxEvents})
}

// TakeWith is Take with a byte limit and a linger. If ctx ends or the channel begins to
// close during the linger, it returns what it has.
func (c *Channel) TakeWith(ctx context.Context, opts TakeOptions) (*Tx, error) {
	if opts.MaxEvents < 1 || opts.MaxBytes < 0 {
		return nil, errors.New("dualchannel: a take needs a limit of at least one event, and no negative byte limit")
	}
	if err := ctx.Err(); err != nil {
		return nil, err // Or a cancelled loop would run on for as long as there is a backlog.
	}
	t := &Tx{channel: c, eventsLeft: opts.MaxEvents, bytesLeft: cmp.Or(opts.MaxBytes, math.MaxInt)}
	t.runs = t.firstRun[:0]
	var linger <-chan time.Time
	for {
		if err := c.fill(t); err != nil {
			return t.orElse(err)
		}
		if len(t.events) > 0 && (t.eventsLeft == 0 || opts.Linger <= 0) {
			return t, nil
		}
		if len(t.events) > 0 && linger == nil {
			linger = time.After(opts.Linger)
		}
		if ctx.Done() == nil && linger == nil {
			<-c.arrivals // Cheaper than a select, and Close passes a notice down the line.
			continue
		}
		select {
		case <-c.arrivals:
		case <-linger:
			return t, nil
		case <-ctx.Done():
			return t.orElse(ctx.Err())
		}
	}
}

func (t *Tx) orElse(err error) (*Tx, error) {
	if len(t.events) > 0 {
		return t, nil
	}
	return nil, err
}

// Consume takes up to maxEvents and passes them to deliver. It commits if that returns
// nil, and rolls back if it returns an error or panics.
func (c *Channel) Consume(ctx context.Context, maxEvents int, deliver func([]Event) error) error {
	t, err := c.Take(ctx, maxEvents)
	if err != nil {
		return err
	}
	defer t.Rollback() //nolint:errcheck // It cannot fail.
	if err := deliver(t.Events()); err != nil {
		return err
	}
	return t.Commit()
}

// fill adds what is ready to t: rolled-back events first, then fresh ones.
func (c *Channel) fill(t *Tx) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosing() {
		c.arrivals.notify()
		return ErrClosed
	}
	c.absorb()
	ready := c.pending.count - c.totals.Taken
	if ready == 0 {
		return nil
	}
	had := len(t.events)
	c.fillReturned(t)
	starved := c.returned.len() == 0 && !c.fillFresh(t, ready)
	if had == 0 && len(t.events) > 0 {
		c.open = append(c.open, t)
	}
	c.totals.Taken += int64(len(t.events) - had)
	if c.spilling {
		c.updateState()
	}
	if !starved && c.pending.count > c.totals.Taken {
		c.arrivals.notify() // There is more, for the next taker.
	}
	return nil
}

func (c *Channel) fillReturned(t *Tx) {
	for t.eventsLeft > 0 && c.returned.len() > 0 {
		r := c.returned.items()[0]
		if len(t.runs) > 0 && r.span.First < t.runs[len(t.runs)-1].span.End {
			t.eventsLeft = 0 // It came back during the linger, and may not follow newer events.
			return
		}
		n := 0
		for _, e := range r.events[:min(len(r.events), t.eventsLeft)] {
			if t.bytesLeft -= e.size(); t.bytesLeft < 0 && len(t.events)+n > 0 {
				break
			}
			n++
		}
		t.events = append(t.events, r.events[:n]...)
		t.record(r.prefix(n), t.bytesLeft <= 0)
		c.consumeReturned(0, n)
	}
}

// consumeReturned removes the first n events of a rolled-back run.
func (c *Channel) consumeReturned(place, n int) {
	r := &c.returned.items()[place]
	r.span.First, r.events = r.span.First+uint64(n), r.events[n:]
	if len(r.events) == 0 {
		c.returned.remove(place, place+1)
	}
}

// fillFresh returns false if it stopped to wait for the loader.
func (c *Channel) fillFresh(t *Tx, ready int64) bool {
	for t.eventsLeft > 0 {
		s, ok := c.pending.from(c.nextFresh)
		if !ok {
			break
		}
		if !c.cursor.holds(s.First) {
			b := c.batchHolding(s.First)
			if b == nil {
				return false
			}
			c.cursor = newCursor(b)
		}
		b := c.cursor.batch
		c.cursor.skipTo(s.First)

		had := len(t.events)
		want := int(min(min(s.End, b.span.End)-s.First, uint64(t.eventsLeft)))
		if t.events == nil {
			t.events = make([]Event, 0, max(want, int(min(ready, int64(t.eventsLeft), maxPreallocatedEvents))))
		}
		t.events = slices.Grow(t.events, want)
		n, size := c.cursor.decode(t.events[had:had+want], t.bytesLeft, had == 0)
		t.events, t.bytesLeft = t.events[:had+n], t.bytesLeft-size
		c.nextFresh = s.First + uint64(n)
		t.record(run{span: wal.Span{First: s.First, End: c.nextFresh}, origin: b.origin(), born: b.born()}, n < want || t.bytesLeft <= 0)
		if c.nextFresh == b.span.End {
			c.cursor = cursor{}
		}
	}
	return true
}

// batchHolding returns the batch with an untaken event, or nil if it is not loaded yet.
func (c *Channel) batchHolding(number uint64) *batch {
	if number >= c.diskEnd {
		return c.window.items()[c.windowIndex(number)]
	}
	b := c.loaded.pop(number)
	if c.loaded.bytes <= c.readAheadBytes()/2 {
		c.loaderWork.notify()
	}
	return b
}
