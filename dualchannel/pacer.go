package dualchannel

import "time"

const (
	// minPatience is about the shortest sleep that Go's timers keep to.
	minPatience = time.Millisecond
	// writeCost is the time to compress and write a byte, at about 1 GB/s.
	writeCost = time.Nanosecond

	// ratePeriod is long enough to ride out a garbage collection.
	ratePeriod = 8 * time.Millisecond

	// No disk syncs faster than this, so quicker delivery needs no fresh comparison.
	fastestSync = 30 * time.Microsecond
	// syncEstimateLife is how long one measure of the disk is trusted.
	syncEstimateLife = 5 * time.Second
)

// The pacer decides whether a blocked put is better served by waiting for delivery or by
// a sync. It keeps a moving average of each. Deliveries go on being measured while the
// writer syncs, so it notices when takers are quick again.
type pacer struct {
	delivery   time.Duration
	sync       time.Duration
	measuredAt instant

	freedBytes int64 // of memory, by delivery, since sampledAt
	sampledAt  instant
	outpaced   bool
}

// syncIsQuicker has a margin, so that a tie leaves the disk idle.
func (p *pacer) syncIsQuicker() bool { return p.delivery > p.sync+p.sync/8 }

// patience is how long a blocked put waits for a delivery that is expected to be quick.
func (p *pacer) patience() time.Duration { return max(minPatience, 2*p.sync) }

// observeDelivery allows for what syncing would have cost beyond one bare sync: the bytes
// to write and, with several puts blocked, half of a sync already under way. A delivery
// counts for no more than the wait it could have caused.
func (p *pacer) observeDelivery(took time.Duration, unwrittenBytes int64, blockedPuts int) {
	if blockedPuts > 1 {
		took -= p.sync / 2
	}
	took = min(max(0, took-time.Duration(unwrittenBytes)*writeCost), p.patience())
	p.delivery += (took - p.delivery) / 16
}

// observeTimeout counts a delivery that did not come.
func (p *pacer) observeTimeout() { p.observeDelivery(p.patience(), 0, 1) }

// observeSync falls quickly and rises slowly: a stall says little about the next sync.
func (p *pacer) observeSync(took time.Duration, at instant) {
	switch {
	case p.sync == 0 || took < p.sync:
		p.sync = took + max(0, p.sync-took)/2
	default:
		p.sync += (min(took, 4*p.sync) - p.sync) / 16
	}
	p.measuredAt = at
}

// takersOutpaceDisk reports whether delivery has lately freed memory faster than writing
// could. A full memory then means that producers are quicker still, and spilling would
// only slow both sides down.
func (p *pacer) takersOutpaceDisk(at instant) bool {
	if period := at.since(p.sampledAt); period >= ratePeriod {
		p.outpaced = time.Duration(p.freedBytes)*writeCost > period
		p.freedBytes, p.sampledAt = 0, at
	}
	return p.outpaced
}

// wantsProbe reports whether puts are waiting for delivery on the word of an old measure.
// A disk that was busy when it was taken may be the quicker way by now.
func (p *pacer) wantsProbe(at instant) bool {
	return p.delivery > fastestSync && at.since(p.measuredAt) > syncEstimateLife
}
