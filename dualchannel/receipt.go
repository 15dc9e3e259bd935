package dualchannel

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
)

// neverSafe marks the receipt of a put that was not published.
const neverSafe = math.MaxUint64

// A Receipt tells when a put is safe: when it and every earlier put to its channel are
// delivered or synced. That holds under every Durability, so a source may save its
// position on it. Receipts may be copied and dropped freely. The zero value is safe.
type Receipt struct {
	channel *Channel
	through uint64 // the ring position after the put's
}

// A waiter is everybody who is blocked on one put.
type waiter struct {
	position uint64
	safe     chan struct{}
}

// Safe reports, without waiting, whether the put is safe.
func (r Receipt) Safe() bool { return r.channel == nil || r.channel.safeThrough.Load() >= r.through }

// Wait returns nil once the put is safe. If ctx ends first, or the channel closes without
// saving the put, it returns ErrInDoubt. It may be called again, and from any goroutine.
func (r Receipt) Wait(ctx context.Context) error {
	if r.Safe() {
		return nil
	}
	if r.through == neverSafe {
		return fmt.Errorf("%w: it was never published", ErrInDoubt)
	}
	return r.await(ctx, r.channel.watch(r.through-1))
}

// Accepted waits as Put would have: it is Wait under Safe and DiskOnly, and returns at
// once under Relaxed and MemoryOnly.
func (r Receipt) Accepted(ctx context.Context) error {
	if r.channel != nil && r.through != neverSafe && !r.channel.opts.Durability.putWaits() {
		return nil
	}
	return r.Wait(ctx)
}

// await waits on safe, which is closed when the put is safe or Close has given up on it.
func (r Receipt) await(ctx context.Context, safe <-chan struct{}) error {
	cause := ErrClosed
	if done := ctx.Done(); done == nil {
		<-safe
	} else {
		select {
		case <-safe:
		case <-done:
			cause = ctx.Err()
		}
	}
	if r.Safe() {
		return nil
	}
	if failure := r.channel.writer.failure.Load(); failure != nil {
		return fmt.Errorf("%w: %w, and the disk is failing: %w", ErrInDoubt, cause, *failure)
	}
	return fmt.Errorf("%w: %w", ErrInDoubt, cause)
}

func (c *Channel) watch(position uint64) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.absorb()
	i, found := slices.BinarySearchFunc(c.waiters.items(), position, func(w waiter, p uint64) int { return cmp.Compare(w.position, p) })
	if found {
		return c.waiters.items()[i].safe
	}
	safe := make(chan struct{})
	if c.safeThrough.Load() > position || c.shutdown.givenUp {
		close(safe)
		return safe
	}
	c.waiters.insert(i, waiter{position, safe})
	if c.writer.wantsToKnow(true) {
		c.writer.work.notify()
	}
	return safe
}

// barrier returns a receipt for every put published so far.
func (c *Channel) barrier() Receipt {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.absorb()
	return Receipt{c, c.absorbed}
}

// advanceSafe acknowledges every put before the oldest that is neither delivered nor
// synced. It is the only place that does.
func (c *Channel) advanceSafe() {
	through := c.absorbed
	if unsafe := c.unwritten(); len(unsafe) > 0 {
		through = unsafe[0].position
	}
	c.safeThrough.Store(through)
	c.wakeWaiters(through)
}

func (c *Channel) wakeWaiters(through uint64) {
	n := 0
	for _, w := range c.waiters.items() {
		if w.position >= through {
			break
		}
		close(w.safe)
		n++
	}
	c.waiters.remove(0, n)
}
