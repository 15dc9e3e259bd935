package dualchannel

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillwaylog/spillway/wal"
)

const (
	// keeperTick is how soon a finished segment is freed.
	keeperTick = 100 * time.Millisecond
	// checkpointLife is how long a saved checkpoint may go unsynced, less a tick.
	checkpointLife = time.Second - keeperTick
	// spaceLife is how long a measure of free space is trusted while puts arrive.
	spaceLife = time.Second
)

// The keeper syncs the checkpoint, frees finished segments and watches the free space.
// It sleeps without a timer when there is nothing to do.
type keeper struct {
	work     signal
	requests chan chan struct{} // from puts that are short of disk; closed when served
	dirty    atomic.Bool        // the checkpoint has changed since its last sync

	saving  sync.Mutex // keeps an older ledger from being saved over a newer one
	encoded []byte

	freshAt instant // when the writer last asked for the space to be measured
}

func (k *keeper) markDirty() {
	if !k.dirty.Load() && !k.dirty.Swap(true) {
		k.work.notify()
	}
}

// keepFresh is called by the writer whenever it runs. A probe syncs the checkpoint, which
// times the disk.
func (k *keeper) keepFresh(at instant, probe bool) {
	if probe {
		k.markDirty()
	}
	if at.since(k.freshAt) >= spaceLife {
		k.freshAt = at
		k.work.notify()
	}
}

// saveCheckpoint writes the ledger where it survives the process. A failure can only cause
// repeats, so it fails no commit: the keeper tries again, and reports it.
func (c *Channel) saveCheckpoint() {
	_ = c.trySaveCheckpoint()
	c.keeper.markDirty()
}

func (c *Channel) trySaveCheckpoint() error {
	k := &c.keeper
	k.saving.Lock()
	defer k.saving.Unlock()
	c.mu.Lock()
	k.encoded = c.pending.appendTo(k.encoded[:0])
	c.mu.Unlock()
	return c.log.SaveCheckpoint(k.encoded)
}

func (c *Channel) syncCheckpoint() error {
	c.keeper.dirty.Store(false)
	err := c.trySaveCheckpoint()
	start := now()
	if err == nil {
		err = c.log.SyncCheckpoint()
	}
	if err != nil {
		c.keeper.dirty.Store(true) // Without a notice, so that the keeper tries again at its own pace.
		return err
	}
	at := now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pacer.observeSync(at.since(start), at)
	return nil
}

func (c *Channel) runKeeper() {
	k := &c.keeper
	var tick <-chan time.Time
	var syncDue instant
	for {
		var served chan struct{}
		select {
		case <-k.work:
		case <-tick:
			tick = nil
		case served = <-k.requests:
		case <-c.closing:
			return
		}
		if k.dirty.Load() && syncDue == 0 {
			syncDue = now() + instant(checkpointLife)
		}
		synced, err := c.tidy(syncDue != 0 && now() >= syncDue, served != nil)
		if err != nil {
			c.notes.diskFailed(tidying, err)
			k.dirty.Store(true)
		} else if synced {
			c.notes.diskRecovered(tidying)
		}
		if synced {
			syncDue = 0
		}
		if served != nil {
			close(served)
		}
		if tick == nil && k.dirty.Load() {
			tick = time.After(keeperTick)
		}
	}
}

// tidy frees finished segments, and syncs the checkpoint if that or its age calls for it.
// With everything set, the active segment goes too if it is finished.
func (c *Channel) tidy(syncDue, everything bool) (synced bool, err error) {
	c.mu.Lock()
	pending := c.pending.asSaved()
	c.mu.Unlock()
	// The log may have grown since the copy, and what the copy never saw is not finished.
	finished := func(s wal.Span) bool { return s.End <= pending.end && pending.finished(s) }

	if everything && c.writer.logTail.TryLock() {
		if segments := c.log.Segments(); len(segments) > 0 && finished(segments[len(segments)-1].Span) {
			err = c.log.Seal()
		}
		c.writer.logTail.Unlock()
	}
	if syncDue || c.log.CanFree(finished) {
		// First, so that no checkpoint that can survive still asks for a freed segment.
		if err := c.syncCheckpoint(); err != nil {
			return false, err
		}
		synced, err = true, errors.Join(err, c.log.Free(finished))
	}
	err = errors.Join(err, c.log.MeasureSpace())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refreshRoom()
	return synced, err
}

// requestReclaim returns true when the keeper has freed all that it can, and false if
// ctx ends or the channel closes first.
func (c *Channel) requestReclaim(ctx context.Context) bool {
	served := make(chan struct{})
	for requests := c.keeper.requests; ; requests = nil {
		select {
		case requests <- served:
		case <-served:
			return true
		case <-ctx.Done():
			return false
		case <-c.closing:
			return false
		}
	}
}
