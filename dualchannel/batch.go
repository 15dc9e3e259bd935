package dualchannel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/google/uuid"

	"github.com/spillwaylog/spillway/wal"
)

// A batch is one put. Its frame is the same bytes in memory and in the log, and is never
// changed or reused, so events can point into it. docs/format.md has the layout: a fixed
// header, a table of lengths and headers, then the bodies end to end.
type batch struct {
	span  wal.Span // its events' numbers, given in ring order
	frame []byte

	// The rest matters only while it is in memory from its put.
	position  uint64        // in the ring; what a receipt names
	safe      chan struct{} // closed when it is safe, if its put is waiting
	holdsDisk bool          // its claim on the disk has not passed to the writer
}

const (
	frameHeaderBytes = 40
	// maxFrameBytes stops batches of countless empty events, which MaxBatchBytes would not.
	maxFrameBytes = 2 * MaxBatchBytes
)

var le = binary.LittleEndian

func (b *batch) origin() uuid.UUID { return uuid.UUID(b.frame[:16]) }
func (b *batch) born() instant     { return instant(le.Uint64(b.frame[16:])) }
func (b *batch) count() int        { return int(le.Uint32(b.frame[24:])) }
func (b *batch) headerCount() int  { return int(le.Uint32(b.frame[28:])) }
func (b *batch) tableBytes() int64 { return int64(le.Uint32(b.frame[32:])) }
func (b *batch) bodyBytes() int64  { return int64(le.Uint32(b.frame[36:])) }

// A shape is the sizes of a frame's parts, known before any room is taken for it.
type shape struct{ events, headers, table, bodies int }

func (s shape) frameBytes() int { return frameHeaderBytes + s.table + s.bodies }

func measure(events []Event) (shape, error) {
	s := shape{events: len(events)}
	var previous Headers
	headerBytes, allHeaderBytes := 0, 0
	for i := range events {
		e := &events[i]
		s.bodies += len(e.Body)
		s.table += uvarintLen(len(e.Body) << 1)
		if !sameHeaders(e.Headers, previous) {
			previous, headerBytes = e.Headers, 0
			s.headers += len(e.Headers)
			s.table += uvarintLen(len(e.Headers))
			for _, h := range e.Headers {
				headerBytes += len(h.Key) + len(h.Value)
				s.table += uvarintLen(len(h.Key)) + uvarintLen(len(h.Value))
			}
			s.table += headerBytes
		}
		allHeaderBytes += headerBytes
	}
	if size := s.bodies + allHeaderBytes; size > MaxBatchBytes || s.frameBytes() > maxFrameBytes {
		return s, fmt.Errorf("%w: %d events of %d bytes in all, and the limit is %d bytes", ErrTooLarge, s.events, size, MaxBatchBytes)
	}
	return s, nil
}

// sameHeaders lets an event share its predecessor's headers, as most in a batch do.
func sameHeaders(a, b Headers) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0] || slices.Equal(a, b))
}

func uvarintLen(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

func newBatch(events []Event, s shape, origin uuid.UUID, born instant) *batch {
	frame := make([]byte, s.frameBytes())
	copy(frame, origin[:])
	le.PutUint64(frame[16:], uint64(born))
	le.PutUint32(frame[24:], uint32(s.events))
	le.PutUint32(frame[28:], uint32(s.headers))
	le.PutUint32(frame[32:], uint32(s.table))
	le.PutUint32(frame[36:], uint32(s.bodies))

	table, bodies := frame[:frameHeaderBytes], frame[frameHeaderBytes+s.table:]
	var previous Headers
	for i := range events {
		e := &events[i]
		bodies = bodies[copy(bodies, e.Body):]
		if sameHeaders(e.Headers, previous) {
			table = binary.AppendUvarint(table, uint64(len(e.Body))<<1)
			continue
		}
		previous = e.Headers
		table = binary.AppendUvarint(table, uint64(len(e.Body))<<1|1)
		table = binary.AppendUvarint(table, uint64(len(e.Headers)))
		for _, h := range e.Headers {
			table = append(binary.AppendUvarint(table, uint64(len(h.Key))), h.Key...)
			table = append(binary.AppendUvarint(table, uint64(len(h.Value))), h.Value...)
		}
	}
	return &batch{frame: frame, holdsDisk: true}
}

var errBadFrame = errors.New("a record does not hold whole batches")

// splitRecord returns the batches in a record of the log, each checked so that a cursor
// can walk it without checks of its own.
func splitRecord(record wal.Record) ([]batch, error) {
	var batches []batch
	number, data := record.First, record.Data
	for len(data) >= frameHeaderBytes {
		b := batch{frame: data}
		size := frameHeaderBytes + b.tableBytes() + b.bodyBytes()
		if size > int64(len(data)) || b.count() == 0 || uint64(b.count()) > record.End-number {
			return nil, errBadFrame
		}
		b.frame, data = data[:size:size], data[size:]
		b.span = wal.Span{First: number, End: number + uint64(b.count())}
		if !b.tableIsSound() {
			return nil, errBadFrame
		}
		batches, number = append(batches, b), b.span.End
	}
	if len(data) > 0 || number != record.End {
		return nil, errBadFrame
	}
	return batches, nil
}

func (b *batch) tableIsSound() bool {
	table := b.frame[frameHeaderBytes:][:b.tableBytes()]
	next := func() (uint64, bool) {
		n, width := binary.Uvarint(table)
		table = table[max(width, 0):]
		return n, width > 0 && n <= 2*maxFrameBytes
	}
	var headers, bodies uint64
	for range b.count() {
		entry, ok := next()
		var count uint64
		if ok && entry&1 != 0 {
			count, ok = next()
		}
		if !ok {
			return false
		}
		headers, bodies = headers+count, bodies+entry>>1
		for range 2 * count {
			size, ok := next()
			if !ok || size > uint64(len(table)) {
				return false
			}
			table = table[size:]
		}
	}
	return len(table) == 0 && headers == uint64(b.headerCount()) && bodies == uint64(b.bodyBytes())
}
