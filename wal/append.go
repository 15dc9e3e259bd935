package wal

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"
)

const (
	// maxGroupBytes bounds the memory held by records that wait for a sync.
	maxGroupBytes = 4 << 20

	// Zeros ahead make a sync about three times quicker but double the bytes written.
	// They pay once a run of small syncs shows that more are coming.
	smallGroupBytes    = 128 << 10
	syncsBeforeZeroing = 32
)

// tail is the group of blocks that the next sync writes, and the file it goes to.
type tail struct {
	file       File // nil until a sync needs a segment
	nextNumber uint64
	end        uint64 // of the last record appended
	// group starts with room for a preamble, used if it is the first in its segment.
	group      []byte
	blocks     []block // offsets count from the start of group
	joined     []byte
	packer     packer
	smallSyncs int
	overwrite  time.Duration
}

// Append adds a record under the next number, which it returns. See [Log.AppendSpan].
func (l *Log) Append(data []byte) (uint64, error) {
	number := l.tail.end
	return number, l.AppendSpan(Span{number, number + 1}, data)
}

// AppendSpan adds a record, the parts joined, that stands for all the numbers in span.
// The span must start at or after the end of the previous one. The record is copied,
// and is safe once Sync returns nil. When several MiB are waiting, AppendSpan syncs.
func (l *Log) AppendSpan(span Span, parts ...[]byte) error {
	if err := l.writable(); err != nil {
		return err
	}
	t := &l.tail
	if span.First < t.end || span.End <= span.First {
		return fmt.Errorf("wal: span %d to %d is empty or starts before %d", span.First, span.End, t.end)
	}
	data := t.join(parts)
	if len(data) > MaxRecordBytes {
		return fmt.Errorf("wal: a record of %d bytes is over the limit of %d", len(data), MaxRecordBytes)
	}
	if len(t.blocks) == 0 {
		t.group = append(t.group[:0], make([]byte, preambleBytes)...)
	}
	b := block{Span: span, offset: int64(len(t.group))}
	t.group, b.flags = t.packer.pack(append(t.group, make([]byte, blockHeaderBytes)...), data)
	b.length = uint32(int64(len(t.group)) - b.offset - blockHeaderBytes)
	t.blocks = append(t.blocks, b)
	t.end = span.End
	if len(t.group) >= maxGroupBytes {
		return l.Sync()
	}
	return nil
}

func (t *tail) join(parts [][]byte) []byte {
	if len(parts) == 1 {
		return parts[0]
	}
	t.joined = t.joined[:0]
	for _, part := range parts {
		t.joined = append(t.joined, part...)
	}
	return t.joined
}

// Sync makes every record appended so far survive a power cut, and shows it to readers.
//
// If it fails, the log forgets the records after [Log.End], and never writes to that
// file again: a later sync of it could succeed without having stored them. Append
// them again, and they go to a new segment.
func (l *Log) Sync() error {
	t := &l.tail
	if len(t.blocks) == 0 {
		return l.writable()
	}
	err := l.writeGroup()
	t.blocks = t.blocks[:0]
	if cap(t.group)+cap(t.joined) > 4*maxGroupBytes {
		t.group, t.joined = nil, nil // One huge record should not hold its buffers for good.
	}
	if err != nil {
		t.end = l.End()
		// Cut back, or the next Open might take what the page cache still shows for synced.
		// The file is given up whether or not that works.
		_ = l.seal(0)
		l.spares.drop() // In case the disk is full.
		return fmt.Errorf("wal: %w", err)
	}
	return nil
}

// SyncTime returns how long the disk took over the last Sync, if that one had no need
// to grow its file, and otherwise zero. It shows what a steady run of syncs costs.
// Like Sync, it is for the writer.
func (l *Log) SyncTime() time.Duration { return l.tail.overwrite }

func (l *Log) writeGroup() error {
	t := &l.tail
	t.squeezeLoneBlock()
	if err := l.findPlace(nextSector(int64(len(t.group)))); err != nil {
		return err
	}
	s := l.active
	data := t.layOut(l, s)
	length := s.length + int64(len(data))
	grows := length > s.size
	if grows {
		l.growActive(length)
	}

	start := time.Now()
	if err := l.write(t.file, data, s.length); err != nil {
		return err
	}
	if err := l.sync(t.file); err != nil {
		return err
	}
	if t.overwrite = 0; !grows {
		t.overwrite = time.Since(start)
	}

	l.mu.Lock()
	s.length, s.end = length, t.end
	l.end, l.lastNumber = t.end, s.number
	l.wakeReaders()
	l.mu.Unlock()

	if len(data) > smallGroupBytes {
		t.smallSyncs = 0
	} else if t.smallSyncs++; t.smallSyncs%syncsBeforeZeroing == 0 {
		l.spares.prepare()
	}
	if length >= l.opts.SegmentBytes {
		_ = l.Seal() // The records are safe, whatever becomes of the unused end.
	}
	return nil
}

func (t *tail) squeezeLoneBlock() {
	const start = preambleBytes + blockHeaderBytes
	if b := &t.blocks[0]; len(t.blocks) == 1 && b.flags == flagS2 {
		if group, saved := t.packer.saveSector(t.group, start); saved {
			t.group, b.flags, b.length = group, flagS2|flagHuffman, uint32(len(group)-start)
		}
	}
}

// layOut fills in the headers for the group's place in s, and returns the whole sectors to write.
func (t *tail) layOut(l *Log, s *segment) []byte {
	skip := int64(preambleBytes)
	if s.length == 0 {
		skip = 0
		appendPreamble(t.group[:0], segmentMagic, l.id)
	}
	t.blocks[len(t.blocks)-1].flags |= flagEndsSync
	for _, b := range t.blocks {
		header := t.group[b.offset:]
		b.checksum = checksum(header[blockHeaderBytes:][:b.length])
		b.offset += s.length - skip
		b.synced = s.length
		b.putHeader(header, s.segmentName)
	}
	used := int64(len(t.group)) - skip
	t.group = append(t.group, make([]byte, nextSector(used)-used)...)
	return t.group[skip:]
}

// findPlace makes sure of an active segment, preferring one that need not grow.
func (l *Log) findPlace(bytes int64) error {
	if s := l.active; s != nil && s.length+bytes > s.size && l.spares.ready() {
		_ = l.Seal() // Its records are safe, whatever becomes of the unused end.
	}
	if l.active != nil {
		return nil
	}

	t := &l.tail
	s := &segment{segmentName: segmentName{t.nextNumber, l.End(), ownerOf(l.id), rand.Uint32() | 1}}
	s.end = s.first
	path := l.path(s.String())
	size, err := l.spares.claim(path)
	if err != nil {
		return err
	}
	t.nextNumber++
	s.size = size
	l.mu.Lock()
	l.segments, l.active = append(l.segments, s), s
	l.segmentBytes += s.size
	l.mu.Unlock()

	if t.file, err = l.opts.FS.Open(path, os.O_RDWR|os.O_CREATE); err != nil {
		return err
	}
	// Before the first write, so that a reused file never holds new records under its old name.
	return l.opts.FS.SyncDir(l.dir)
}

// Seal ends the active segment, so that it can be freed. The next sync begins a new one.
func (l *Log) Seal() error {
	return l.seal(l.opts.SegmentBytes / 64) // A nearly full file keeps its size, to be reused whole.
}

func (l *Log) seal(maxUnusedBytes int64) error {
	t, s := &l.tail, l.active
	if s == nil {
		return nil
	}
	var err error
	size := s.size
	if t.file != nil {
		if s.size-s.length > maxUnusedBytes {
			if err = t.file.Truncate(s.length); err == nil {
				size = s.length
			}
		}
		err = errors.Join(err, t.file.Close())
		t.file = nil
	}
	l.mu.Lock()
	l.segmentBytes += size - s.size
	s.size, l.active = size, nil
	l.mu.Unlock()
	if s.length == 0 {
		err = errors.Join(err, l.free(s))
	}
	return err
}
