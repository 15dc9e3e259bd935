package dualchannel

import "time"

const (
	// unblockedDelay is how long delivery gets when nobody is waiting for the put.
	unblockedDelay = 25 * time.Millisecond
	// relaxedDelay is the same under Relaxed. With the sync after it, it makes a second.
	relaxedDelay = 900 * time.Millisecond
)

// What a sleeping writer wants to be woken for. While puts stream through memory it
// wants nothing, and looks in on a timer instead.
const (
	wakeForNothing int32 = iota
	wakeForBlockedPut
	wakeForAnyPut
)

// A plan is to write now, or else how to sleep.
type plan struct {
	write   bool
	wakeFor int32
	timeout time.Duration // zero means none
}

// planAt is the policy: write for space, or for safety, and otherwise leave the disk idle.
func (c *Channel) planAt(at instant) plan {
	unwritten, mode := c.unwritten(), c.opts.Durability
	urgent := c.isClosing() || mode != MemoryOnly && (mode == DiskOnly || c.spilling || c.saturated())
	adaptive := c.opts.MaxAckDelay == 0
	switch {
	case len(unwritten) > 0 && urgent:
		return plan{write: true}
	case len(unwritten) == 0 || mode == MemoryOnly:
		switch {
		case urgent || c.absorbed == c.writer.seen:
			return plan{wakeFor: wakeForAnyPut}
		case mode == MemoryOnly:
			return plan{timeout: spaceLife}
		case adaptive && c.pacer.syncIsQuicker():
			return plan{wakeFor: wakeForBlockedPut, timeout: unblockedDelay}
		}
		return plan{timeout: minPatience}
	}

	blocked := c.waiters.len() > 0
	p := plan{wakeFor: wakeForBlockedPut}
	switch {
	case mode == Relaxed && !blocked:
		p.timeout = relaxedDelay
	case !adaptive:
		p = plan{timeout: c.opts.MaxAckDelay}
	case !blocked:
		p.timeout = unblockedDelay
	case c.pacer.syncIsQuicker():
		return plan{write: true}
	default:
		p = plan{timeout: c.pacer.patience() + time.Duration(c.room.promised.Load())*writeCost}
	}
	if mode == Relaxed {
		p.timeout = min(p.timeout, relaxedDelay)
	}
	if p.timeout -= at.since(unwritten[0].born()); p.timeout > 0 {
		return p
	}
	if blocked {
		c.pacer.observeTimeout()
	}
	return plan{write: true}
}
