package wal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/google/uuid"
)

// The checkpoint file is written in place, so that saving works on a full disk. It has
// three slots: the last synced copy, the copy being synced, and the one taking saves.
const (
	slotCount       = 3
	slotBytes       = 16 << 10
	checkpointBytes = slotCount * slotBytes
	slotHeaderBytes = preambleBytes + 32

	// MaxCheckpointBytes is the most that SaveCheckpoint takes.
	MaxCheckpointBytes = slotBytes - slotHeaderBytes
)

// A slot is one copy of the checkpoint.
type slot struct {
	id         uuid.UUID
	generation uint64
	end        uint64 // how far the log had been synced
	lastNumber uint64 // and in which segment
	payload    []byte
}

func (s slot) appendTo(dst []byte) []byte {
	dst = appendPreamble(dst, checkpointMagic, s.id)
	sumAt := len(dst)
	dst = le.AppendUint32(dst, 0)
	dst = le.AppendUint32(dst, uint32(len(s.payload)))
	dst = le.AppendUint64(dst, s.generation)
	dst = le.AppendUint64(dst, s.end)
	dst = le.AppendUint64(dst, s.lastNumber)
	dst = append(dst, s.payload...)
	le.PutUint32(dst[sumAt:], checksum(dst[sumAt+4:]))
	return dst
}

var errBadSlot = errors.New("wal: checkpoint copy fails its checksum")

func parseSlot(data []byte) (slot, error) {
	id, err := parsePreamble(data, checkpointMagic)
	if err != nil {
		return slot{}, err
	}
	if len(data) < slotHeaderBytes {
		return slot{}, errBadSlot
	}
	end := slotHeaderBytes + int64(le.Uint32(data[36:]))
	if end > int64(len(data)) || le.Uint32(data[32:]) != checksum(data[36:end]) {
		return slot{}, errBadSlot
	}
	return slot{id, le.Uint64(data[40:]), le.Uint64(data[48:]), le.Uint64(data[56:]), slices.Clone(data[slotHeaderBytes:end])}, nil
}

// storedCheckpoint is what the file holds.
type storedCheckpoint struct {
	newest slot
	index  int   // of the newest valid slot; -1 if there is none
	bad    []int // slots that do not parse
	whole  bool  // the file has its full size
}

func (l *Log) readCheckpoint() (storedCheckpoint, error) {
	stored := storedCheckpoint{index: -1}
	f, err := l.opts.FS.Open(l.path(checkpointName), os.O_RDONLY)
	if err != nil {
		return stored, err
	}
	defer f.Close()
	data, err := readAt(f, make([]byte, checkpointBytes), 0)
	if err != nil {
		return stored, err
	}
	stored.whole = len(data) == checkpointBytes
	for i := range slotCount {
		switch s, err := parseSlot(data[min(len(data), i*slotBytes):min(len(data), (i+1)*slotBytes)]); {
		case errors.Is(err, ErrNewerFormat):
			return stored, err
		case err != nil:
			stored.bad = append(stored.bad, i)
		case stored.index < 0 || s.generation > stored.newest.generation:
			stored.newest, stored.index = s, i
		}
	}
	return stored, nil
}

// createCheckpoint puts a whole file in place with one rename.
func (l *Log) createCheckpoint(first slot) error {
	data := make([]byte, checkpointBytes)
	for i := range slotCount {
		first.appendTo(data[i*slotBytes : i*slotBytes])
	}
	path := l.path(checkpointName)
	err := writeFile(l.opts.FS, path+".new", func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
	if err != nil {
		return err
	}
	return l.opts.FS.Rename(path+".new", path)
}

type checkpointFile struct {
	file    File
	syncing chan struct{} // holds a token during a sync, which saves do not wait for

	mu      sync.Mutex
	current slot
	synced  int // the slot that must not be overwritten
	saving  int
	buf     []byte
}

// SaveCheckpoint stores payload, and with it how far the log is synced. The copy
// survives the process at once, and a power cut after [Log.SyncCheckpoint]; until
// then a power cut leaves an earlier one. It needs no free space.
func (l *Log) SaveCheckpoint(payload []byte) error {
	if len(payload) > MaxCheckpointBytes {
		return fmt.Errorf("wal: a checkpoint of %d bytes is over the limit of %d", len(payload), MaxCheckpointBytes)
	}
	c := &l.checkpoint
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current.payload = append(c.current.payload[:0], payload...)
	return l.writeSlot()
}

func (l *Log) writeSlot() error {
	if err := l.writable(); err != nil {
		return err
	}
	c := &l.checkpoint
	l.mu.Lock()
	c.current.end, c.current.lastNumber = l.end, l.lastNumber
	l.mu.Unlock()
	c.current.generation++
	c.buf = c.current.appendTo(c.buf[:0])
	return l.write(c.file, c.buf, int64(c.saving)*slotBytes)
}

// SyncCheckpoint makes the last payload saved survive a power cut.
func (l *Log) SyncCheckpoint() error {
	c := &l.checkpoint
	c.syncing <- struct{}{}
	defer func() { <-c.syncing }()

	// Written afresh, since an earlier failed sync may have dropped the slot's pages.
	c.mu.Lock()
	err := l.writeSlot()
	target := c.saving
	if err == nil {
		c.saving = 0 + 1 + 2 - c.synced - target // The third slot.
	}
	c.mu.Unlock()
	if err != nil {
		return err
	}

	if err := l.sync(c.file); err != nil {
		return err
	}
	c.mu.Lock()
	c.synced = target
	c.mu.Unlock()
	return nil
}

// Checkpoint reads the newest payload from the disk. It is empty if none was ever
// saved, or the checkpoint was lost.
func (l *Log) Checkpoint() ([]byte, error) {
	stored, err := l.readCheckpoint()
	return stored.newest.payload, ignore(err, os.ErrNotExist)
}
