package dualchannel

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillwaylog/spillway/wal"
)

const (
	// groupBytes is about the most that goes into one sync. More would only delay its first put.
	groupBytes = 2 << 20
	// recordBytes is about the most that small batches are joined into. They compress
	// better together, and damage costs one record.
	recordBytes = 64 << 10

	// A failed disk is tried again soon, and then less often.
	firstRetry = 2 * time.Millisecond
	lastRetry  = time.Second
	// closeRetries is how often Close tries a failing disk.
	closeRetries = 3
)

// The writer is the one goroutine that appends to the log.
type writer struct {
	work      signal
	wakeFor   atomic.Int32
	failure   atomic.Pointer[error] // set while the last write has failed
	busySince atomic.Int64          // the instant at which the write under way began, or 0
	logTail   sync.Mutex            // held while appending or sealing

	// Its own.
	group           []*batch
	partlyDelivered *batch // the oldest in the group with a committed event
	frames          [][]byte
	promised        int64  // disk claims taken over from batches
	resting         int    // syncs until it gathers again
	seen            uint64 // c.absorbed when it last slept
}

func (w *writer) wantsToKnow(blocked bool) bool {
	wakeFor := w.wakeFor.Load()
	return wakeFor == wakeForAnyPut || blocked && wakeFor == wakeForBlockedPut
}

// busyFor returns how long the write under way has taken.
func (w *writer) busyFor() time.Duration {
	if start := w.busySince.Load(); start != 0 {
		return now().since(instant(start))
	}
	return 0
}

func (w *writer) isStuck() bool { return w.failure.Load() != nil || w.busyFor() > time.Second }

func (c *Channel) runWriter() {
	w := &c.writer
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for failures := 0; ; {
		p, last := c.nextStep()
		if p.write {
			if c.writeGroup() == nil {
				failures = 0
				continue
			}
			failures++
			if last && failures >= closeRetries {
				return
			}
			c.pause(retryDelay(failures))
			continue
		}
		if last {
			return
		}
		if p.timeout == 0 {
			<-w.work
			continue
		}
		timer.Reset(p.timeout)
		select {
		case <-w.work:
		case <-timer.C:
		}
	}
}

func retryDelay(failures int) time.Duration { return min(lastRetry, firstRetry<<min(failures-1, 20)) }

// pause sleeps between tries of a failing disk, but not for long once Close has begun.
func (c *Channel) pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.closing:
		time.Sleep(firstRetry)
	}
}

// nextStep makes a plan and, if that is to write, claims the group.
func (c *Channel) nextStep() (p plan, last bool) {
	w := &c.writer
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		c.absorb()
		at := now()
		c.room.brisk.Store(c.pacer.takersOutpaceDisk(at))
		if c.spilling || c.saturated() {
			c.evictSynced()
		}
		c.keeper.keepFresh(at, c.waiters.len() > 0 && c.pacer.wantsProbe(at))
		// A put published before a wider wish was posted has woken nobody, so look again.
		if p = c.planAt(at); w.wakeFor.Swap(p.wakeFor) >= p.wakeFor {
			break
		}
	}
	if p.write {
		c.claimGroup()
		return p, c.frozen
	}
	if c.pacer.outpaced {
		p.timeout = min(cmp.Or(p.timeout, ratePeriod), ratePeriod) // Nobody will call if the takers stop.
	}
	w.seen = c.absorbed
	if len(c.unwritten()) == 0 {
		c.writeSettled(nil) // Whatever could not be written has been delivered since.
	}
	return p, c.frozen
}

// claimGroup picks the batches for one sync. From here on their commits are checkpointed.
func (c *Channel) claimGroup() {
	w := &c.writer
	size, limit := 0, groupBytes
	if c.opts.DiskBytes > 0 {
		limit = int(min(groupBytes, c.opts.DiskBytes/8)) // A group is never split, and the cap is freed by segments.
	}
	for _, b := range c.unwritten() {
		if size >= limit {
			break
		}
		size += len(b.frame)
		w.group = append(w.group, b)
		if b.holdsDisk {
			b.holdsDisk = false
			w.promised += wal.StoredBytes(int64(len(b.frame)))
		}
		if w.partlyDelivered == nil && c.pending.countIn(b.span) < int64(b.span.Len()) {
			w.partlyDelivered = b
		}
		c.claimed = max(c.claimed, b.span.End)
	}
}

func (c *Channel) writeGroup() error {
	w := &c.writer
	// Events committed before the claim are about to enter the log with their batch. The
	// checkpoint must know them first, and survive a power cut if they may be old.
	if b := w.partlyDelivered; b != nil {
		c.saveCheckpoint()
		if now().since(b.born()) > keeperTick {
			_ = c.syncCheckpoint() // A failure risks only repeats, and the keeper reports it.
		}
	}
	start := now()
	bytes := w.promised
	w.busySince.Store(int64(start))
	w.logTail.Lock()
	err := c.appendGroup()
	syncTime := c.log.SyncTime()
	w.logTail.Unlock()
	w.busySince.Store(0)

	at, end := now(), c.log.End()
	c.mu.Lock()
	if err == nil && syncTime > 0 && w.promised <= 2*recordBytes {
		c.pacer.observeSync(syncTime, at)
	}
	c.totals.SyncLatency.observe(at.since(start))
	waiting, puts := c.waiters.len(), c.ring.Puts()
	c.markSynced(end, at)
	acknowledged := waiting - c.waiters.len()
	c.writeSettled(err)
	c.mu.Unlock()

	clear(w.group)
	w.group, w.partlyDelivered = w.group[:0], nil
	c.saveCheckpoint() // It records how far the log is synced, and what was skipped.
	c.yieldToLoader(bytes)
	if acknowledged > 0 {
		c.gather(acknowledged, puts)
	}
	return err
}

// appendGroup joins consecutive batches into records, and syncs them.
func (c *Channel) appendGroup() error {
	w := &c.writer
	defer func() { clear(w.frames[:cap(w.frames)]) }()
	for rest := w.group; len(rest) > 0; {
		span, size := wal.Span{First: rest[0].span.First, End: rest[0].span.First}, 0
		w.frames = w.frames[:0]
		for len(rest) > 0 && rest[0].span.First == span.End && (size == 0 || size+len(rest[0].frame) <= recordBytes) {
			w.frames, size = append(w.frames, rest[0].frame), size+len(rest[0].frame)
			span.End, rest = rest[0].span.End, rest[1:]
		}
		if err := c.log.AppendSpan(span, w.frames...); err != nil {
			return err
		}
	}
	return c.log.Sync()
}

func (c *Channel) markSynced(end uint64, at instant) {
	if end <= c.synced {
		return
	}
	for _, b := range c.unwritten() {
		if b.span.End > end {
			break
		}
		c.totals.PutLatency.observe(at.since(b.born()))
	}
	newly := wal.Span{First: c.synced, End: end}
	c.synced = end
	c.dismissFinished(newly, at)
}

// writeSettled records how a write ended. After a failure the batches are still in
// memory, and their claim on the disk stands.
func (c *Channel) writeSettled(err error) {
	w := &c.writer
	if err != nil {
		failure := err // Declared here, so that only a failure allocates.
		w.failure.Store(&failure)
		c.notes.diskFailed(writing, err)
		c.refreshRoom()
		c.room.release(claim{}) // The first in line can no longer count on the writer.
		return
	}
	if w.failure.Swap(nil) != nil {
		c.notes.diskRecovered(writing)
	} else if w.promised == 0 {
		return
	}
	c.refreshRoom()
	c.room.release(claim{diskBytes: w.promised})
	w.promised = 0
}
