// Package wal is a segmented, checksummed, compressed log of opaque records.
//
// One goroutine appends records and syncs them, many to a sync. Any number of
// readers follow it, and see only what is synced. Records are numbered from 0; a
// record may stand for a whole [Span] of numbers, and the writer may skip numbers.
// Any finished segment can be freed, not only the oldest. Beside the records the log
// keeps a small checkpoint, for its user's place in them.
//
// What Sync has returned nil for survives a crash or a power cut. Open trims a write
// that was cut short; a reader reports damage to synced data as a [Damage], keeps the
// bytes aside, and goes on at the next good record.
package wal

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"
)

var (
	// ErrLocked means that another open log is using the folder.
	ErrLocked = errors.New("the folder is in use by another process")
	// ErrNewerFormat means that a later release wrote the folder. Nothing was changed.
	ErrNewerFormat = errors.New("the folder was written in a newer format")
	// ErrClosed is returned by calls on a closed log.
	ErrClosed = errors.New("wal: log is closed")
	// ErrReadOnly is returned by calls that would change a read-only log.
	ErrReadOnly = errors.New("wal: log is read-only")
)

const defaultSegmentBytes = 8 << 20

// Options configure a log. The zero value is ready to use.
type Options struct {
	// SegmentBytes is the size at which a new file is begun: 8 MiB by default, or an
	// eighth of MaxBytes if that is less.
	SegmentBytes int64
	// MaxBytes caps the log's files. The writer keeps to it by heeding [Log.Room].
	// Zero means no cap but the disk.
	MaxBytes int64
	// MinFreeBytes is what Room leaves to the host: by default 512 MiB, or a twentieth
	// of the filesystem if that is less.
	MinFreeBytes int64
	// ReadOnly opens the log as it stands, without its lock and without changing a
	// byte, so it works beside a writer.
	ReadOnly bool
	// FS is the disk. Nil means the real one.
	FS FS
}

// A Log is an open folder of segments. Append, AppendSpan, Sync, Seal and Close are
// for one goroutine at a time; the other methods may be called from any.
type Log struct {
	dir        string
	opts       Options
	id         uuid.UUID
	lock       io.Closer
	recovery   Recovery
	checkpoint checkpointFile
	spares     spares
	tail       tail // the writer's own
	counters   counters

	mu           sync.Mutex
	segments     []*segment
	active       *segment
	segmentBytes int64         // the sizes of all segments
	end          uint64        // what is synced ends here
	lastNumber   uint64        // of the newest segment that holds synced records
	grown        chan struct{} // closed when end moves; nil while no reader waits
	space        space
	closed       bool
}

type counters struct{ syncs, written atomic.Int64 }

// Open opens the log in dir, creating it if need be. It reads the checkpoint and the
// newest segment, however long the log is.
func Open(dir string, opts Options) (*Log, error) {
	if opts.SegmentBytes < 0 || opts.MaxBytes < 0 || opts.MinFreeBytes < 0 {
		return nil, errors.New("wal: a size in the options is negative")
	}
	if opts.FS == nil {
		opts.FS = OS{}
	}
	opts.SegmentBytes = cmp.Or(opts.SegmentBytes, defaultSegmentBytes)
	if opts.MaxBytes > 0 {
		opts.SegmentBytes = min(opts.SegmentBytes, opts.MaxBytes/8)
	}
	opts.SegmentBytes = nextSector(opts.SegmentBytes)

	absolute, err := filepath.Abs(dir) // The process may change its working folder later.
	if err != nil {
		return nil, err
	}
	l := &Log{dir: absolute, opts: opts, checkpoint: checkpointFile{syncing: make(chan struct{}, 1)}}
	l.spares.log = l
	if err := l.recover(); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", dir, err), l.release())
	}
	return l, nil
}

// ID returns the identity that the log drew when it was created.
func (l *Log) ID() uuid.UUID { return l.id }

// First returns the lowest number that a segment still answers for.
func (l *Log) First() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.segments) == 0 {
		return l.end
	}
	return l.segments[0].first
}

// End returns the number after the last synced record.
func (l *Log) End() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.end
}

// Stats are a log's size, and its running totals since Open.
type Stats struct {
	Bytes        int64 // taken by records in its segments
	Syncs        int64
	BytesWritten int64 // records, padding, checkpoints and zeros written ahead
}

// Stats returns the log's figures.
func (l *Log) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Stats{Bytes: l.usedBytes(), Syncs: l.counters.syncs.Load(), BytesWritten: l.counters.written.Load()}
}

// Close syncs what was appended and the checkpoint, and unlocks the folder.
func (l *Log) Close() error {
	var err error
	switch state := l.writable(); {
	case errors.Is(state, ErrClosed):
		return nil
	case state == nil:
		// Two synced copies of the checkpoint: damage to either one repeats nothing.
		err = errors.Join(l.Sync(), l.Seal(), l.SyncCheckpoint(), l.SyncCheckpoint())
		l.spares.drop()
	}
	l.mu.Lock()
	l.closed = true
	l.wakeReaders()
	l.mu.Unlock()
	return errors.Join(err, l.release())
}

func (l *Log) release() error {
	var errs []error
	if l.checkpoint.file != nil {
		errs = append(errs, l.checkpoint.file.Close())
	}
	if l.lock != nil {
		errs = append(errs, l.lock.Close())
	}
	return errors.Join(errs...)
}

func (l *Log) writable() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
		return ErrClosed
	case l.opts.ReadOnly:
		return ErrReadOnly
	}
	return nil
}

func (l *Log) wakeReaders() {
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
}

func (l *Log) path(name string) string { return filepath.Join(l.dir, name) }

func (l *Log) write(f File, data []byte, offset int64) error {
	n, err := f.WriteAt(data, offset)
	l.counters.written.Add(int64(n))
	return err
}

func (l *Log) sync(f File) error {
	l.counters.syncs.Add(1)
	return f.Sync()
}
