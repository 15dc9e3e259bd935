package dualchannel

import (
	"sort"

	"github.com/spillwaylog/spillway/wal"
)

// The window is the batches that memory holds. One enters from the ring, and leaves
// when it is delivered, or when it is synced and its room is wanted. Every method here
// needs c.mu.

// absorb moves published batches into the window, numbering their events.
func (c *Channel) absorb() {
	for range ringSlots { // Bounded, so that quick producers cannot hold the lock's owner here.
		b, err := c.ring.TryTake()
		if err != nil {
			return
		}
		b.position, b.span = c.absorbed, c.pending.extend(uint64(b.count()))
		c.absorbed++
		c.totals.Accepted += int64(b.count())
		c.window.push(b)
		if b.safe != nil {
			c.waiters.push(waiter{b.position, b.safe})
		}
	}
}

// windowIndex returns the place of the first batch that ends after number.
func (c *Channel) windowIndex(number uint64) int {
	batches := c.window.items()
	if len(batches) == 0 || batches[0].span.End > number {
		return 0
	}
	return sort.Search(len(batches), func(i int) bool { return batches[i].span.End > number })
}

// unwritten returns the batches that are not yet safe by being in the log.
func (c *Channel) unwritten() []*batch { return c.window.items()[c.windowIndex(c.synced):] }

// settle strikes events out for good, and returns how many there were. It reports
// through stale whether the log may hold them, so that the checkpoint must be saved.
func (c *Channel) settle(s wal.Span, at instant) (n int64, stale bool) {
	n = c.pending.remove(s)
	c.room.release(claim{queued: n})
	if s.End > c.diskEnd {
		c.dismissFinished(s, at)
	}
	return n, s.First < c.claimed
}

// dismissFinished lets go of the batches in s that nothing needs any more.
func (c *Channel) dismissFinished(s wal.Span, at instant) {
	var freed claim
	for i := c.windowIndex(s.First); i < c.window.len() && c.window.items()[i].span.First < s.End; {
		run := i
		for _, b := range c.window.items()[i:] {
			unsynced := b.span.End > c.synced
			if b.span.First >= s.End || !c.pending.finished(b.span) || unsynced && c.opts.Durability == DiskOnly {
				break
			}
			if unsynced {
				c.totals.PutLatency.observe(at.since(b.born()))
			}
			freed.addHeldBy(b)
			run++
		}
		if run > i {
			c.window.remove(i, run)
		}
		i++ // What stopped the run stays.
	}
	c.pacer.freedBytes += freed.memoryBytes
	c.room.release(freed)
	c.advanceSafe()
}

// evictSynced gives up the memory of every batch that the log holds.
func (c *Channel) evictSynced() {
	n := c.windowIndex(c.synced)
	if n == 0 {
		return
	}
	var freed claim
	for _, b := range c.window.items()[:n] {
		freed.addHeldBy(b)
	}
	if !c.spilling {
		c.loaded.lastBorn = c.window.items()[min(c.windowIndex(c.nextFresh), n-1)].born()
	}
	c.diskEnd = c.window.items()[n-1].span.End
	c.window.remove(0, n)
	c.room.release(freed)
	c.updateState()
	c.loaderWork.notify()
}

// updateState keeps the rule that the channel is spilling exactly while some event
// that no taker has seen is only in the log.
func (c *Channel) updateState() {
	spilling := c.inHand() < c.diskEnd
	if spilling == c.spilling {
		return
	}
	if c.spilling = spilling; spilling {
		c.totals.Spills++
	}
	c.notes.stateChanged(spilling, c.pending.count)
}

// inHand returns the first event that a taker has yet to fetch from the log or the window.
func (c *Channel) inHand() uint64 {
	from := c.nextFresh
	if c.cursor.batch != nil {
		from = c.cursor.batch.span.End
	}
	if next, ok := c.pending.from(from); ok {
		return next.First
	}
	return c.pending.end
}
