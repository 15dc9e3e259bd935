package dualchannel

import (
	"math"

	"github.com/spillwaylog/spillway/wal"
)

// dropFor discards the least that could end a shortage, and reports whether there was
// anything to discard. Open takes are spared.
func (c *Channel) dropFor(short shortage, want claim) bool {
	var segments []wal.Segment
	if short == shortDisk {
		segments = c.log.Segments()
	}

	c.mu.Lock()
	c.absorb()
	limit, end := int64(math.MaxInt64), c.pending.end
	if short == shortEvents {
		limit = c.room.queued.Load() + want.queued - c.opts.MaxEvents
	} else if oldest, ok := c.oldestUntaken(); ok {
		end = c.endOfHolder(oldest, segments)
	}
	dropped, stale := c.dropOldest(limit, end)
	c.mu.Unlock()

	if stale {
		c.saveCheckpoint()
	}
	c.notes.dropped(dropped, short)
	return dropped > 0
}

func (c *Channel) oldestUntaken() (uint64, bool) {
	if c.returned.len() > 0 {
		return c.returned.items()[0].span.First, true
	}
	s, ok := c.pending.from(c.nextFresh)
	return s.First, ok
}

// endOfHolder returns the end of the segment, or else the batch in memory, that an event
// keeps from being freed.
func (c *Channel) endOfHolder(number uint64, segments []wal.Segment) uint64 {
	for _, s := range segments {
		if s.End > number {
			return s.End
		}
	}
	if i := c.windowIndex(number); i < c.window.len() {
		return c.window.items()[i].span.End
	}
	return 0
}

// dropOldest strikes out up to limit untaken events below end.
func (c *Channel) dropOldest(limit int64, end uint64) (dropped int64, stale bool) {
	at := now()
	for !c.frozen && dropped < limit {
		s, ok := c.pending.from(c.nextFresh)
		if c.returned.len() > 0 {
			s, ok = c.returned.items()[0].span, true
		}
		if !ok || s.First >= end {
			break
		}
		s.End = s.First + min(s.Len(), end-s.First, uint64(limit-dropped))
		if c.returned.len() > 0 {
			c.consumeReturned(int(s.Len()))
		} else {
			c.nextFresh = s.End
		}
		n, inLog := c.settle(s, at)
		dropped, stale = dropped+n, stale || inLog
	}
	c.totals.Dropped += dropped
	c.updateState()
	c.loaderWork.notify()
	return dropped, stale
}
