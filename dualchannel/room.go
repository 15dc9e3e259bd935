package dualchannel

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/spillwaylog/spillway/wal"
)

const (
	// batchOverhead is what a batch costs in memory beside its frame.
	batchOverhead = 96
	// spaceRecheck is how often a put that waits for the disk asks whether others have freed any.
	spaceRecheck = 250 * time.Millisecond
)

// A claim is an amount of each thing that a put needs.
type claim struct {
	queued, memoryEvents, memoryBytes, diskBytes int64
}

func claimFor(events, frameBytes int) claim {
	return claim{int64(events), int64(events), int64(frameBytes + batchOverhead), wal.StoredBytes(int64(frameBytes))}
}

// addHeldBy adds what a batch gives back when it leaves memory.
func (c *claim) addHeldBy(b *batch) {
	held := claimFor(b.count(), len(b.frame))
	c.memoryEvents += held.memoryEvents
	c.memoryBytes += held.memoryBytes
	if b.holdsDisk {
		c.diskBytes += held.diskBytes
	}
}

// A shortage names the limit that a put ran into.
type shortage string

const (
	noShortage  shortage = ""
	shortEvents shortage = "it holds its limit of events"
	shortMemory shortage = "its memory is full"
	shortDisk   shortage = "it has no more room on disk"
	shortSync   shortage = "what it has acknowledged is not yet synced"
)

// room admits puts. While there is room, that takes a few compare-and-swaps. Puts that
// find none queue up, so that small batches cannot starve a large one.
type room struct {
	queued, memoryEvents, memoryBytes atomic.Int64
	promised                          atomic.Int64 // disk bytes owed to batches not yet written
	reserved                          atomic.Int64 // the part of promised that Reservations hold, out of the writer's reach
	disk                              atomic.Int64 // what the log may still grow by
	refused                           atomic.Int64

	waiting atomic.Int32
	squeeze atomic.Bool   // the first in line waits for the writer
	brisk   atomic.Bool   // takers make room faster than the writer would
	turn    chan struct{} // held by the first in line
	freed   signal
}

// take adds n to a counter unless that passes limit. An oversize amount may go alone.
func take(counter *atomic.Int64, n, limit int64) bool {
	for {
		used := counter.Load()
		if used > limit-n && used > 0 {
			return false
		}
		if counter.CompareAndSwap(used, used+n) {
			return true
		}
	}
}

// tryClaim takes all of want or none of it. If it fails, it may have stood in another's
// way for a moment, and the caller must see that the first in line looks again.
func (c *Channel) tryClaim(want claim) (short shortage) {
	r := &c.room
	var got claim
	defer func() {
		if short != noShortage {
			r.giveBack(got)
		}
	}()
	if !take(&r.queued, want.queued, c.opts.MaxEvents) {
		return shortEvents
	}
	if got.queued = want.queued; !c.claimDisk(want.diskBytes) {
		return shortDisk
	}
	// Relaxed puts are acknowledged on the promise of a sync within a second.
	if got.diskBytes = want.diskBytes; c.opts.Durability == Relaxed && c.writer.isStuck() {
		return shortSync
	}
	if !take(&r.memoryEvents, want.memoryEvents, int64(c.opts.MemoryEvents)) {
		return shortMemory
	}
	if got.memoryEvents = want.memoryEvents; !take(&r.memoryBytes, want.memoryBytes, c.opts.MemoryBytes) {
		return shortMemory
	}
	return noShortage
}

func (c *Channel) claimDisk(bytes int64) bool {
	r := &c.room
	// The writer lowers disk before it lowers promised, so read them the other way round.
	if promised := r.promised.Add(bytes); promised <= r.disk.Load() {
		return true
	}
	r.promised.Add(-bytes)
	return false
}

func (r *room) giveBack(c claim) {
	if c.queued != 0 {
		r.queued.Add(-c.queued)
	}
	if c.memoryEvents != 0 {
		r.memoryEvents.Add(-c.memoryEvents)
		r.memoryBytes.Add(-c.memoryBytes)
	}
	if c.diskBytes != 0 {
		r.promised.Add(-c.diskBytes)
	}
}

func (r *room) release(c claim) {
	r.giveBack(c)
	if r.waiting.Load() > 0 {
		r.freed.notify()
	}
}

// saturated reports whether the writer is needed to make room. Spilling starts a little
// before memory is full, so that puts go on meanwhile.
func (c *Channel) saturated() bool {
	r, bytes, events := &c.room, c.opts.MemoryBytes, int64(c.opts.MemoryEvents)
	return c.opts.Durability != MemoryOnly && !r.brisk.Load() &&
		(r.memoryBytes.Load() > bytes-bytes/4 || r.memoryEvents.Load() > events-events/4 || r.squeeze.Load())
}

// claimRoom returns nil once the put holds all of want.
func (c *Channel) claimRoom(ctx context.Context, want claim) error {
	r := &c.room
	if c.isClosing() {
		return ErrClosed
	}
	if limit := c.opts.DiskBytes; limit > 0 && want.diskBytes > wal.MaxRoom(limit) {
		return fmt.Errorf("%w: it may need %d bytes, and the disk cap is %d", ErrTooLarge, want.diskBytes, limit)
	}
	if r.waiting.Load() == 0 {
		if c.tryClaim(want) == noShortage {
			return nil
		}
		r.freed.notify()
	}

	r.waiting.Add(1)
	defer r.waiting.Add(-1)
	select {
	case r.turn <- struct{}{}: // Tried alone first, so that an ended context still gets free room.
	default:
		select {
		case r.turn <- struct{}{}:
		case <-ctx.Done():
			return c.fullError("earlier puts are waiting for room", ctx.Err())
		case <-c.closing:
			return ErrClosed
		}
	}
	defer func() { <-r.turn }()
	defer r.squeeze.Store(false)
	return c.awaitRoom(ctx, want)
}

// awaitRoom is the first in line's loop. The channel counts as full only when neither the
// writer nor the freeing of finished segments can help.
func (c *Channel) awaitRoom(ctx context.Context, want claim) error {
	r := &c.room
	for reclaimed := false; ; {
		short := c.tryClaim(want)
		if short == noShortage {
			return nil
		}
		writerCanHelp := c.opts.Durability != MemoryOnly && c.writer.failure.Load() == nil &&
			(short == shortMemory || short == shortDisk && r.promised.Load() > r.reserved.Load())
		r.squeeze.Store(writerCanHelp)
		switch {
		case writerCanHelp:
			if c.saturated() {
				c.writer.work.notify()
			}
		case short == shortDisk && !reclaimed:
			if reclaimed = c.requestReclaim(ctx); reclaimed {
				continue
			}
		case c.opts.WhenFull == Refuse:
			return c.fullError(short, nil)
		case c.opts.WhenFull == DropOldest && c.dropFor(short, want):
			reclaimed = false
			continue
		}

		var recheck <-chan time.Time
		if short == shortDisk {
			recheck = time.After(spaceRecheck)
		}
		select {
		case <-r.freed:
		case <-recheck:
		case <-ctx.Done():
			return c.fullError(short, ctx.Err())
		case <-c.closing:
			return ErrClosed
		}
		reclaimed = false
	}
}

func (c *Channel) fullError(short shortage, cause error) error {
	err := fmt.Errorf("%w: %s", ErrFull, short)
	if failure := c.writer.failure.Load(); failure != nil {
		err = fmt.Errorf("%w, and the disk is failing: %w", err, *failure)
	}
	if cause != nil {
		err = fmt.Errorf("%w: %w", err, cause)
	}
	return err
}

// refreshRoom publishes the log's room to producers. Under mu, an older reading cannot
// overwrite a newer one.
func (c *Channel) refreshRoom() {
	if disk := c.log.Room(); c.room.disk.Swap(disk) < disk {
		c.room.release(claim{})
	}
}
