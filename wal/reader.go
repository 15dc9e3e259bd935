package wal

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sort"
)

// A Record is the data appended for a span of numbers. Data belongs to the caller.
type Record struct {
	Span
	Data []byte
}

// A Reader reads synced records. It is for one goroutine at a time.
type Reader struct {
	// Strict also reports damaged padding, which costs no record.
	Strict bool

	log     *Log
	scanner scanner
	packer  packer
	offset  int64  // of the next block; 0 before the preamble
	passed  uint64 // the numbers below this lie before offset

	badPadding block // the last block whose padding was reported
}

// NewReader returns a reader. It holds at most one file open, until Close.
func (l *Log) NewReader() *Reader { return &Reader{log: l} }

// Close releases the reader's file. A later Read opens it again, at the same place.
func (r *Reader) Close() error {
	f := r.scanner.file
	if f == nil {
		return nil
	}
	r.scanner.file = nil
	if cap(r.scanner.buf) > 2*readChunkBytes {
		r.scanner.buf = nil
	}
	return f.Close()
}

// Read returns the record that holds number or, if the writer skipped that, the next
// one. At the end of the log it waits for a sync; a read-only log returns io.EOF.
// Reading in order is fast, and any other order costs a scan of one segment.
//
// An error of type *Damage says which numbers cannot be read: go on from number or
// from the end of its span, whichever is greater. Any other error may pass, and the
// call can be repeated.
func (r *Reader) Read(ctx context.Context, number uint64) (Record, error) {
	for {
		place, err := r.log.locate(ctx, number)
		if err != nil {
			return Record{}, err
		}
		if place.first > number {
			return Record{}, &Damage{Fault: MissingSegment, Span: Span{number, place.first}}
		}
		record, err := r.readIn(place, number)
		if err == nil {
			return record, nil
		}
		var damage *Damage
		isDamage := errors.As(err, &damage)
		if isDamage && !r.log.holds(place.segmentName) {
			continue // Freed, and perhaps reused, while it was being read.
		}
		if isDamage && r.log.opts.ReadOnly && r.log.isGone(place.segmentName) {
			return Record{}, &Damage{Fault: MissingSegment, Span: Span{number, place.end}} // The same, by another process.
		}
		if isDamage {
			r.log.keepAside(damage, r.scanner.file, place.number)
		}
		return Record{}, err
	}
}

// A place is a copy of a segment's state.
type place struct {
	segment
	successorGone bool // its span runs on over files that were freed or lost
}

// locate waits until number is synced, and returns the first segment that ends after it.
func (l *Log) locate(ctx context.Context, number uint64) (place, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for number >= l.end && !l.closed {
		if l.opts.ReadOnly {
			return place{}, io.EOF
		}
		if l.grown == nil {
			l.grown = make(chan struct{})
		}
		grown := l.grown
		l.mu.Unlock()
		select {
		case <-grown:
		case <-ctx.Done():
		}
		l.mu.Lock()
		if err := ctx.Err(); err != nil {
			return place{}, err
		}
	}
	if l.closed {
		return place{}, ErrClosed
	}
	i := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].end > number })
	if i == len(l.segments) {
		return place{segment: segment{segmentName: segmentName{first: l.end}}}, nil
	}
	successor := l.lastNumber + 1
	if i+1 < len(l.segments) {
		successor = l.segments[i+1].number
	}
	return place{*l.segments[i], successor > l.segments[i].number+1}, nil
}

func (l *Log) holds(name segmentName) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := l.indexOf(name.number)
	return i < len(l.segments) && l.segments[i].segmentName == name
}

func (l *Log) isGone(name segmentName) bool {
	err := l.scan(&segment{segmentName: name}, func(*scanner) error { return nil })
	return errors.Is(err, fs.ErrNotExist)
}

func (r *Reader) readIn(p place, number uint64) (Record, error) {
	s := &r.scanner
	if s.name != p.segmentName || number < r.passed {
		_ = r.Close() // It was only read.
		s.name, s.buf = p.segmentName, s.buf[:0]
		r.offset, r.passed = 0, p.first
	}
	s.limit = p.length
	if s.file == nil {
		f, err := r.log.opts.FS.Open(r.log.path(p.String()), os.O_RDONLY)
		if errors.Is(err, fs.ErrNotExist) && r.log.folderIsThere() {
			return Record{}, &Damage{Fault: MissingSegment, Span: Span{number, p.end}}
		}
		if err != nil {
			return Record{}, err
		}
		s.file = f
	}
	if r.offset == 0 {
		if err := r.readPreamble(p, number); err != nil {
			return Record{}, err
		}
	}
	return r.readBlock(p, number)
}

// folderIsThere tells a lost file from a folder that was unmounted or moved and may come back.
func (l *Log) folderIsThere() bool {
	_, err := l.opts.FS.List(l.dir)
	return err == nil
}

func (r *Reader) readPreamble(p place, number uint64) error {
	id, err := r.scanner.owner()
	switch {
	case errors.Is(err, errNoPreamble):
		r.offset = preambleBytes
		return r.damage(BadPreamble, Span{}, 0, preambleBytes)
	case err != nil:
		return err
	case id != r.log.id:
		return r.damage(ForeignSegment, Span{number, p.end}, 0, p.length)
	}
	r.offset = preambleBytes
	return nil
}

func (r *Reader) readBlock(p place, number uint64) (Record, error) {
	s := &r.scanner
	for {
		b, found, err := s.find(r.offset)
		switch {
		case err != nil:
			return Record{}, err
		case !found || b.End > p.end: // Blocks past the end are from a sync that failed.
			fault := CutShort
			if p.successorGone {
				fault = MissingSegment
			}
			return Record{}, r.damage(fault, Span{number, p.end}, r.offset, p.length)
		case b.offset > r.offset:
			from := r.offset
			r.offset = b.offset
			if b.First > number {
				r.passed = b.First
				return Record{}, r.damage(BadBlock, Span{number, b.First}, from, b.offset)
			}
		case b.End <= number:
			r.offset, r.passed = b.next(), b.End
		default:
			return r.readRecord(b)
		}
	}
}

func (r *Reader) readRecord(b block) (Record, error) {
	data, intact, err := r.scanner.payload(b)
	if err != nil {
		return Record{}, err
	}
	if intact {
		data, intact = r.packer.unpack(data, b.flags)
	}
	if intact && r.Strict {
		blank, err := r.scanner.paddingIsBlank(b)
		if err != nil {
			return Record{}, err
		}
		if !blank && r.badPadding != b {
			r.badPadding = b // The next call returns its record.
			return Record{}, r.damage(BadPadding, Span{}, b.payloadEnd(), b.next())
		}
	}
	r.offset, r.passed = b.next(), b.End
	if !intact {
		return Record{}, r.damage(BadBlock, b.Span, b.offset, b.next())
	}
	return Record{b.Span, data}, nil
}

func (r *Reader) damage(fault Fault, span Span, from, to int64) *Damage {
	s := &r.scanner
	return &Damage{Fault: fault, Span: span, File: r.log.path(s.name.String()), Offset: from, Bytes: max(0, min(to, s.limit)-from)}
}
