// Package dualchannel is a durable buffer of events: a memory ring in front of a
// write-ahead log.
//
// A put returns once its events are safe: delivered, which means committed by a taker,
// or synced to disk, whichever comes first. While takers keep up, the disk is idle. When
// they fall behind, events spill to the log and come back in order.
//
// Events are handed out in put order, at least once, across spills and restarts. A put
// is delivered whole or not at all. Close and Open lose and repeat nothing; kill -9
// repeats the open takes, and a power cut about a second's deliveries. Use [Tx.ID] to
// drop repeats.
//
// A [Channel] may be used from any number of goroutines; each [Tx] and [PutTx] from one.
// A put copies its input. Taken events are read-only, and stay valid for as long as you
// hold them.
package dualchannel

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/spillwaylog/spillway/memq"
	"github.com/spillwaylog/spillway/wal"
)

// ringSlots is how many puts may be published before anybody looks at them.
const ringSlots = 1024

// A Channel is one sequence of numbered events. Memory holds its newest part, and the
// log its older part:
//
//	put ─► ring ─► window ─────────────────────────► take ─► commit | rollback
//	                 └─► writer ─► log ─► loader ──────┘
//
// Producers claim room and publish to the ring without a lock. Whoever next holds mu
// moves the ring's batches into the window, numbering their events. No I/O is done
// under mu, so delivery from memory never waits for the disk.
type Channel struct {
	opts   Options
	origin uuid.UUID // the random part of the IDs given out since Open
	log    *wal.Log
	notes  *notes
	ring   *memq.Ring[*batch]
	room   room
	writer writer
	keeper keeper

	safeThrough atomic.Uint64 // puts at ring positions below this are safe
	arrivals    signal        // for takers
	loaderWork  signal
	closing     chan struct{} // closed when Close begins
	shutdown    shutdown

	mu       sync.Mutex
	pending  ledger
	window   queue[*batch] // the batches held in memory, in order
	absorbed uint64        // the ring position of the next batch
	waiters  queue[waiter] // in ring order

	// Marks in the sequence of events.
	nextFresh uint64 // those below that are pending were taken at least once
	diskEnd   uint64 // those below have left memory
	synced    uint64 // those below are in the log, or delivered
	claimed   uint64 // those below may be in the log

	cursor   cursor          // the batch being handed out
	loaded   readAhead       // batches back from the log
	returned queue[returned] // rolled back, in order
	open     []*Tx

	pacer    pacer
	spilling bool
	frozen   bool // Close has stopped waiting for takes
	totals   Stats
}

// Open opens the channel in dir, creating the folder if need be, and recovers whatever
// it held. It takes about the same time however long the backlog is.
func Open(dir string, opts Options) (*Channel, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	origin, err := uuid.NewRandom()
	if err != nil {
		return nil, err
	}
	log, err := wal.Open(dir, wal.Options{SegmentBytes: opts.SegmentBytes, MaxBytes: opts.DiskBytes, MinFreeBytes: opts.MinFreeBytes, FS: opts.FS})
	if err != nil {
		return nil, err
	}
	c := &Channel{
		opts: opts, origin: origin, log: log,
		notes:    newNotes(opts.Logger),
		ring:     memq.New[*batch](ringSlots),
		room:     room{turn: make(chan struct{}, 1), freed: newSignal()},
		writer:   writer{work: newSignal()},
		keeper:   keeper{work: newSignal(), requests: make(chan chan struct{})},
		arrivals: newSignal(), loaderWork: newSignal(),
		closing:  make(chan struct{}),
		shutdown: shutdown{takesDone: newSignal(), outOfTime: newSignal(), done: make(chan struct{})},
	}
	if err := c.recover(); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", dir, err), log.Close())
	}
	go c.notes.run(c.notes.current)
	c.shutdown.workers.Go(c.runLoader)
	c.shutdown.workers.Go(c.runKeeper)
	c.shutdown.workers.Go(c.runWriter)
	return c, nil
}

func (c *Channel) recover() (err error) {
	recovery := c.log.Recovery()
	if c.pending, err = recoverLedger(c.log, recovery.Checkpoint); err != nil {
		return err
	}
	c.diskEnd, c.synced, c.claimed = c.pending.end, c.pending.end, c.pending.end
	c.totals.Recovered = c.pending.count
	c.room.queued.Store(c.pending.count)
	c.room.disk.Store(c.log.Room())
	for _, d := range recovery.Damage {
		c.reportDamage(newDamage(d, &c.pending))
	}
	if c.spilling = c.pending.count > 0; c.spilling {
		c.notes.backlogFound(c.pending.count)
		if oldest, ok := readOldest(c.log, &c.pending); ok {
			c.loaded.lastBorn = oldest
		}
	}
	// New events may reuse the numbers of lost ones, so the old ledger must not come back.
	// The sync also gives the pacer its first measure of the disk.
	return c.syncCheckpoint()
}
