package dualchannel

import (
	"math"
	"slices"

	"github.com/spillwaylog/spillway/wal"
)

// dropFor discards the least that could end a shortage, and reports whether it did. Open
// takes are spared, and so is everything if dropping would not help, as on a failing disk.
func (c *Channel) dropFor(short shortage, want claim) bool {
	var segments []wal.Segment
	switch {
	case short == shortDisk && !c.notes.isFailing(tidying):
		segments = c.log.Segments()
	case short == shortMemory && c.opts.Durability == MemoryOnly, short == shortEvents:
	default:
		return false
	}

	c.mu.Lock()
	c.absorb()
	limit, among := int64(math.MaxInt64), spanFrom(0)
	if short == shortMemory {
		among.First = c.diskEnd // A backlog on disk holds no memory.
	}
	if short == shortEvents {
		limit = c.room.queued.Load() + want.queued - c.opts.MaxEvents
	} else if oldest, _, ok := c.oldestUntaken(among.First); ok {
		among.End = c.endOfHolder(oldest.First, segments)
	}
	dropped, stale := c.dropOldest(among, limit)
	c.mu.Unlock()

	if stale {
		c.saveCheckpoint()
	}
	c.notes.dropped(dropped, short)
	return dropped > 0
}

// oldestUntaken returns the first run at or after from that no open take holds, and its
// place among the rolled-back runs, or -1.
func (c *Channel) oldestUntaken(from uint64) (s wal.Span, place int, ok bool) {
	if place = slices.IndexFunc(c.returned.items(), func(r returned) bool { return r.span.First >= from }); place >= 0 {
		return c.returned.items()[place].span, place, true
	}
	s, ok = c.pending.from(max(from, c.nextFresh))
	return s, -1, ok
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

// dropOldest strikes out up to limit untaken events in a span.
func (c *Channel) dropOldest(among wal.Span, limit int64) (dropped int64, stale bool) {
	at := now()
	for !c.isClosing() && dropped < limit {
		s, place, ok := c.oldestUntaken(among.First)
		if !ok || s.First >= among.End {
			break
		}
		s.End = s.First + min(s.Len(), among.End-s.First, uint64(limit-dropped))
		if place >= 0 {
			c.consumeReturned(place, int(s.Len()))
		}
		n, inLog := c.settle(s, at)
		dropped, stale = dropped+n, stale || inLog
	}
	c.totals.Dropped += dropped
	c.updateState()
	c.loaderWork.notify()
	return dropped, stale
}
