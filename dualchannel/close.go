package dualchannel

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"
)

// hungDiskLimit is how long Close waits for a disk that completes nothing.
const hungDiskLimit = 10 * time.Second

var errHungDisk = fmt.Errorf("the disk has not answered for %v", hungDiskLimit)

type shutdown struct {
	once      sync.Once
	workers   sync.WaitGroup
	takesDone signal
	outOfTime signal        // some caller's context has ended
	done      chan struct{} // closed when the folder is unlocked
	saveErr   error         // set before done
	err       error         // what every call of Close returns
	givenUp   bool          // under mu: no further put will be acknowledged
}

// Close saves every undelivered event and unlocks the folder. Open takes count as rolled
// back; waiting takes and puts that wait for room get ErrClosed. If the disk fails, or
// hangs for ten seconds, it says so, and puts that are not safe get ErrInDoubt.
// Later calls return the same result.
func (c *Channel) Close() error {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return c.Shutdown(ended)
}

// Shutdown is Close that first waits for open takes to finish, until ctx ends. It saves
// the undelivered events in either case.
func (c *Channel) Shutdown(ctx context.Context) error {
	s := &c.shutdown
	defer context.AfterFunc(ctx, s.outOfTime.notify)()
	s.once.Do(func() {
		c.ring.Close()
		close(c.closing)
		c.arrivals.notify()
		c.loaderWork.notify()
		c.writer.work.notify()
		c.awaitTakes(ctx)

		c.mu.Lock()
		c.absorb()
		c.frozen = true
		c.mu.Unlock()
		c.writer.work.notify()
		go c.finishClosing()
		s.err = c.awaitClosed()

		c.mu.Lock()
		s.givenUp = true
		c.wakeWaiters(math.MaxUint64)
		c.mu.Unlock()
		c.notes.close()
	})
	return s.err
}

func (c *Channel) awaitTakes(ctx context.Context) {
	for ctx.Err() == nil {
		c.mu.Lock()
		open := len(c.open)
		c.mu.Unlock()
		if open == 0 {
			return
		}
		select {
		case <-c.shutdown.takesDone:
		case <-c.shutdown.outOfTime:
			return
		}
	}
}

// finishClosing has a goroutine of its own, so that a hung disk cannot hang Close.
func (c *Channel) finishClosing() {
	s := &c.shutdown
	defer close(s.done)
	s.workers.Wait()

	var unsaved error
	c.mu.Lock()
	if batches := c.unwritten(); len(batches) > 0 {
		events := c.pending.countIn(spanFrom(batches[0].span.First))
		unsaved = fmt.Errorf("%d events could not be saved: %w", events, *c.writer.failure.Load())
	}
	c.mu.Unlock()

	_, _ = c.tidy(false, true) // Segments that stay are freed after the next Open.
	saveErr := c.trySaveCheckpoint()
	c.keeper.saving.Lock()
	defer c.keeper.saving.Unlock()
	s.saveErr = errors.Join(unsaved, saveErr, c.log.Close())
}

func (c *Channel) awaitClosed() error {
	for {
		before := c.log.Stats()
		select {
		case <-c.shutdown.done:
			return c.shutdown.saveErr
		case <-time.After(hungDiskLimit):
		}
		if c.log.Stats() == before {
			return fmt.Errorf("%w: events that were not yet safe may be lost", errHungDisk)
		}
	}
}

func (c *Channel) isClosing() bool {
	select {
	case <-c.closing:
		return true
	default:
		return false
	}
}

func (c *Channel) closedError() error {
	if c.isClosing() {
		return ErrClosed
	}
	return nil
}
