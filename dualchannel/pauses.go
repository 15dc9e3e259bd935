package dualchannel

import (
	"runtime"
	"time"
)

// Between two syncs the writer may wait a moment, for producers or for the loader.

const (
	// maxGatherTime is the wait for each next put. gatherSpins bounds the whole, also
	// on a simulated clock, which stands still while anything runs.
	maxGatherTime = 40 * time.Microsecond
	gatherSpins   = 200
	// gatherRest is how many syncs go without gathering after it has brought nobody.
	gatherRest = 16

	// maxOwedBytes is how far the loader may fall behind its share before the writer pauses,
	// and maxYields bounds that pause in milliseconds, in case reading is slow or failing.
	maxOwedBytes = groupBytes
	maxYields    = 4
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
		if n := int(c.ring.Puts() - seen); n > arrived {
			arrived, start = n, now()
		}
	}
	if arrived == 0 {
		w.resting = gatherRest
	}
}

// yieldToLoader lets a backlog shrink under unlimited input. Writing is about as quick as
// reading, and they share the processors. So while takers are waiting for the loader, the
// writer keeps to half its pace.
func (c *Channel) yieldToLoader(written int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &c.loaded
	r.owed = max(r.owed, 0) + 2*written
	for yields := 0; r.owed > maxOwedBytes; yields++ {
		if takersAreSlower := r.bytes > c.readAheadBytes()/2; takersAreSlower || !c.spilling || yields == maxYields || c.isClosing() {
			r.owed = 0
			return
		}
		c.mu.Unlock()
		time.Sleep(time.Millisecond)
		c.mu.Lock()
	}
}
