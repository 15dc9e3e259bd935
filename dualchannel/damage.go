package dualchannel

import "github.com/spillwaylog/spillway/wal"

// Damage is a range of synced data that could not be read. Delivery goes on after it.
type Damage struct {
	Reason string `json:"reason"`
	// File, Offset and Bytes give its place. File is empty if the file itself is missing.
	File   string `json:"file,omitempty"`
	Offset int64  `json:"offset"`
	Bytes  int64  `json:"bytes"`
	// FirstEvent is the number of the first undelivered event lost, and Events how many
	// were. Some damage, such as a lost checkpoint, costs none.
	FirstEvent uint64 `json:"firstEvent"`
	Events     uint64 `json:"events"`
	// KeptAt is the file in which the damaged bytes were kept, if there were any.
	KeptAt string `json:"keptAt,omitempty"`
}

func newDamage(d *wal.Damage, pending *ledger) Damage {
	damage := Damage{Reason: string(d.Fault), File: d.File, Offset: d.Offset, Bytes: d.Bytes, KeptAt: d.KeptAt}
	if damage.Events = uint64(pending.countIn(d.Span)); damage.Events > 0 {
		first, _ := pending.from(d.Span.First)
		damage.FirstEvent = first.First
	}
	return damage
}

// wasFreed reports whether a file is absent only because its events were finished with.
func wasFreed(d *wal.Damage, pending *ledger) bool {
	return d.Fault == wal.MissingSegment && pending.finished(d.Span)
}

// writeOff counts the events that damage has cost, from number on.
func (c *Channel) writeOff(d *wal.Damage, number uint64) {
	c.mu.Lock()
	// Events below number are in hand already, and those past diskEnd are still in memory.
	d.Span = wal.Span{First: max(d.Span.First, number), End: min(d.Span.End, c.diskEnd)}
	if c.frozen || wasFreed(d, &c.pending) {
		c.mu.Unlock()
		return
	}
	damage := newDamage(d, &c.pending)
	c.mu.Unlock()

	// Reported before it is struck out, so that a crash between the two cannot hide it.
	c.reportDamage(damage)

	c.mu.Lock()
	if !c.frozen {
		lost, _ := c.settle(d.Span, now())
		c.totals.Lost += lost
		c.updateState()
		c.arrivals.notify()
	}
	c.mu.Unlock()
	c.saveCheckpoint()
}

func (c *Channel) reportDamage(d Damage) {
	c.mu.Lock()
	if c.totals.DamagedRanges++; c.totals.DamageReasons == nil {
		c.totals.DamageReasons = map[string]int64{}
	}
	c.totals.DamageReasons[d.Reason]++
	c.mu.Unlock()
	c.notes.damaged(d)
	if c.opts.OnDamage != nil {
		c.opts.OnDamage(d)
	}
}
