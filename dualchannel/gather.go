package dualchannel

import (
	"runtime"
	"time"
)

const (
	// maxGatherTime is a fraction of the quickest sync, and gatherSpins bounds the same wait
	// on a simulated clock, which stands still while anything runs.
	maxGatherTime = 40 * time.Microsecond
	gatherSpins   = 200
	// gatherRest is how many syncs go without gathering after it has brought nobody.
	gatherRest = 16
)

// gather gives the producers that a sync has just acknowledged a moment to put again.
// Without it they settle into two camps that take turns, and each waits out two syncs.
func (c *Channel) gather(acknowledged int, seen uint64) {
	w := &c.writer
	if w.resting > 0 {
		w.resting--
		runtime.Gosched()
		return
	}
	arrived, start := 0, now()
	for spins := 0; arrived < acknowledged && spins < gatherSpins && now().since(start) < maxGatherTime; spins++ {
		runtime.Gosched()
		arrived = int(c.ring.Puts() - seen)
	}
	if arrived == 0 {
		w.resting = gatherRest
	}
}
