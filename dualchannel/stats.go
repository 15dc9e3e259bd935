package dualchannel

import (
	"maps"
	"math/bits"
	"time"
)

// State says where a channel's new events go.
type State int

const (
	// InMemory means that takers are served from memory.
	InMemory State = iota
	// Spilling means that takers are working through the log, and new events join it.
	Spilling
)

var stateNames = []string{"memory", "spilling"}

func (s State) String() string { return nameOf(stateNames, s) }

// MarshalText returns the same as String.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText takes the names that String returns.
func (s *State) UnmarshalText(text []byte) error { return parseName(stateNames, text, s) }

// Stats is a channel at one moment. Totals run from Open, and always add up:
//
//	Recovered + Accepted == Delivered + Queued + Dropped + Lost
type Stats struct {
	State State
	// Queued is the undelivered events: MemoryEvents, which memory holds whether or not
	// they are also synced, and DiskEvents, which only the log does. Taken of them are in
	// open takes.
	Queued, Taken, MemoryEvents, DiskEvents int64
	// MemoryBytes is what counts against Options.MemoryBytes. DiskBytes is what the log's
	// records take, and DiskRoom how much more they may.
	MemoryBytes, DiskBytes, DiskRoom int64
	// OldestAge is the time since the oldest undelivered event was put.
	OldestAge time.Duration

	// Recovered events were found at Open, and Accepted ones put since. After a power cut,
	// Recovered may fall a little as it turns out that some were already delivered.
	Recovered, Accepted int64
	// Delivered events were committed, Dropped ones discarded under DropOldest, and Lost
	// ones were in damaged data.
	Delivered, Dropped, Lost int64
	// Refused counts the events of puts that stored nothing.
	Refused int64

	Spills, Syncs, BytesWritten, DamagedRanges int64
	// DamageReasons splits DamagedRanges by Damage.Reason. It is nil while there are none.
	DamageReasons map[string]int64
	// PutLatency is the time from a put's publication until it was delivered or synced.
	// SyncLatency is the time to compress, write and sync one group of puts.
	PutLatency, SyncLatency Histogram
	// DiskError is set while reading or writing the disk fails or hangs. The channel keeps trying.
	DiskError error `json:"-"`
}

// A Histogram counts durations. Buckets[i] holds those above BucketBound(i-1) and up to
// BucketBound(i). Those above the last bound are only in Count and Sum.
type Histogram struct {
	Count   int64
	Sum     time.Duration
	Buckets [24]int64
}

// BucketBound returns the upper bound of a Histogram's bucket: 1 µs, 2 µs, 4 µs and so on.
func BucketBound(i int) time.Duration { return time.Microsecond << i }

func (h *Histogram) observe(d time.Duration) {
	h.Count++
	h.Sum += d
	if i := bits.Len64(uint64(max(0, d-1) / time.Microsecond)); i < len(h.Buckets) {
		h.Buckets[i]++
	}
}

// Stats returns the channel's figures. It does no I/O, and works after Close.
func (c *Channel) Stats() Stats {
	log := c.log.Stats()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.absorb()
	s := c.totals
	s.DamageReasons = maps.Clone(s.DamageReasons)
	if c.spilling {
		s.State = Spilling
	}
	s.Queued, s.MemoryEvents = c.pending.count, c.pending.countIn(spanFrom(c.diskEnd))
	s.DiskEvents = s.Queued - s.MemoryEvents
	s.MemoryBytes, s.DiskBytes, s.DiskRoom = c.room.memoryBytes.Load(), log.Bytes, c.room.disk.Load()
	s.Refused, s.Syncs, s.BytesWritten = c.room.refused.Load(), log.Syncs, log.BytesWritten
	if s.DiskError = c.notes.diskError(); s.DiskError == nil && c.writer.busyFor() > hungDiskLimit {
		s.DiskError = errHungDisk
	}
	at := now()
	s.OldestAge = at.since(c.oldestBorn(at))
	return s
}

func (c *Channel) oldestBorn(at instant) instant {
	for _, t := range c.open {
		at = min(at, t.runs[0].born)
	}
	if c.returned.len() > 0 {
		at = min(at, c.returned.items()[0].born)
	}
	s, ok := c.pending.from(c.nextFresh)
	switch {
	case !ok:
		return at
	case c.cursor.holds(s.First):
		return min(at, c.cursor.batch.born())
	case s.First >= c.diskEnd:
		return min(at, c.window.items()[c.windowIndex(s.First)].born())
	case c.loaded.batches.len() > 0:
		return min(at, c.loaded.batches.items()[0].born())
	case c.loaded.lastBorn > 0:
		return min(at, c.loaded.lastBorn)
	}
	return at
}
