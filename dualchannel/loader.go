package dualchannel

import (
	"context"
	"errors"

	"github.com/spillwaylog/spillway/wal"
)

const maxReadAheadBytes = 2 << 20

// readAhead is the batches that the loader has brought back from the log for takers.
type readAhead struct {
	batches  queue[*batch]
	bytes    int64
	owed     int64   // how far it is behind its share; see yieldToLoader
	end      uint64  // events below this have been loaded, or struck out
	lastBorn instant // about when the next event to be loaded was put
}

func (c *Channel) readAheadBytes() int64 { return min(maxReadAheadBytes, c.opts.MemoryBytes/4) }

// pop removes the batch that holds number, if it is there, and all before it.
func (r *readAhead) pop(number uint64) *batch {
	r.dropBelow(number)
	if r.batches.len() == 0 {
		return nil
	}
	b := r.batches.items()[0]
	r.dropBelow(b.span.End)
	return b
}

func (r *readAhead) dropBelow(number uint64) {
	for r.batches.len() > 0 && r.batches.items()[0].span.End <= number {
		r.bytes -= int64(len(r.batches.items()[0].frame))
		r.batches.remove(0, 1)
	}
}

// runLoader reads and decompresses ahead of the takers, so that they never touch the disk.
func (c *Channel) runLoader() {
	reader := c.log.NewReader()
	defer reader.Close()
	for failures := 0; !c.isClosing(); {
		number, wanted, backlog := c.nextToLoad()
		if !wanted {
			if !backlog {
				_ = reader.Close() // An open file would keep a freed segment's room.
			}
			<-c.loaderWork
			continue
		}
		if err := c.load(reader, number); err != nil {
			// It may pass, as running out of descriptors does. Only proven damage is skipped.
			failures++
			c.notes.diskFailed(reading, err)
			_ = reader.Close()
			c.pause(retryDelay(failures))
		} else if failures > 0 {
			failures = 0
			c.notes.diskRecovered(reading)
		}
	}
}

func (c *Channel) nextToLoad() (number uint64, wanted, backlog bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loaded.dropBelow(c.inHand())
	s, ok := c.pending.from(max(c.inHand(), c.loaded.end))
	backlog = ok && s.First < c.diskEnd
	return s.First, backlog && c.loaded.bytes <= c.readAheadBytes(), backlog
}

func (c *Channel) load(reader *wal.Reader, number uint64) error {
	batches, damage, err := readBatches(context.Background(), reader, number)
	if err != nil {
		return err
	}
	if damage != nil {
		c.closeGap(wal.Span{First: number, End: damage.Span.First})
		c.writeOff(damage, number)
		return nil
	}
	c.closeGap(wal.Span{First: number, End: batches[0].span.First})

	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range batches {
		if b := &batches[i]; b.span.End > number {
			c.loaded.batches.push(b)
			c.loaded.bytes += int64(len(b.frame))
			c.loaded.owed -= int64(len(b.frame))
			c.loaded.end, c.loaded.lastBorn = b.span.End, b.born()
		}
	}
	c.arrivals.notify()
	return nil
}

// closeGap strikes out events that the writer skipped. An earlier run delivered them from
// memory, after its last checkpoint.
func (c *Channel) closeGap(skipped wal.Span) {
	if skipped.First >= skipped.End {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.frozen {
		n, _ := c.settle(skipped, now())
		c.totals.Recovered -= n
		c.keeper.markDirty()
		c.updateState()
		c.arrivals.notify()
	}
}

// readBatches returns the batches of the record that holds number, or of the next, or
// else the damage in the way.
func readBatches(ctx context.Context, reader *wal.Reader, number uint64) ([]batch, *wal.Damage, error) {
	record, err := reader.Read(ctx, number)
	if damage, ok := errors.AsType[*wal.Damage](err); ok {
		return nil, damage, nil
	}
	if err != nil {
		return nil, nil, err
	}
	batches, err := splitRecord(record)
	if err != nil {
		return nil, &wal.Damage{Fault: wal.Fault(err.Error()), Span: record.Span}, nil
	}
	return batches, nil, nil
}

// readOldest returns when the oldest undelivered event was put, if that can be read.
func readOldest(log *wal.Log, pending *ledger) (instant, bool) {
	first, ok := pending.from(0)
	if !ok {
		return 0, false
	}
	reader := log.NewReader()
	defer reader.Close()
	batches, _, _ := readBatches(context.Background(), reader, first.First) // Whoever reads on reports any failure.
	for i := range batches {
		if batches[i].span.End > first.First {
			return batches[i].born(), true
		}
	}
	return 0, false
}
