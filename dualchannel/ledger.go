package dualchannel

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/spillwaylog/spillway/wal"
)

// A ledger knows which events are undelivered, wherever they are. It is what the
// checkpoint stores. There is one span for the queue, and about one more for each open
// take that a later one has overtaken.
type ledger struct {
	spans []wal.Span // in order, neither empty nor touching
	count int64      // of the events in spans
	end   uint64     // the number of the next new event
}

// extend numbers n new events.
func (l *ledger) extend(n uint64) wal.Span {
	added := wal.Span{First: l.end, End: l.end + n}
	if last := len(l.spans) - 1; last >= 0 && l.spans[last].End == added.First {
		l.spans[last].End = added.End
	} else if n > 0 {
		l.spans = append(l.spans, added)
	}
	l.end, l.count = added.End, l.count+int64(n)
	return added
}

// search returns the place of the first span that ends after number.
func (l *ledger) search(number uint64) int {
	return sort.Search(len(l.spans), func(i int) bool { return l.spans[i].End > number })
}

// from returns the first unbroken run of undelivered events at or after number.
func (l *ledger) from(number uint64) (wal.Span, bool) {
	i := l.search(number)
	if i == len(l.spans) {
		return wal.Span{}, false
	}
	return wal.Span{First: max(number, l.spans[i].First), End: l.spans[i].End}, true
}

// countIn returns how many of the events in s are undelivered.
func (l *ledger) countIn(s wal.Span) (n int64) {
	for i := l.search(s.First); i < len(l.spans) && l.spans[i].First < s.End && s.First < s.End; i++ {
		n += int64(min(s.End, l.spans[i].End) - max(s.First, l.spans[i].First))
	}
	return n
}

func (l *ledger) finished(s wal.Span) bool { return l.countIn(s) == 0 }

// remove strikes out the events in s, and returns how many were undelivered.
func (l *ledger) remove(s wal.Span) int64 {
	n := l.countIn(s)
	if n == 0 {
		return 0
	}
	first, last := l.search(s.First), min(l.search(s.End-1), len(l.spans)-1)
	if l.spans[last].First >= s.End {
		last--
	}
	kept := make([]wal.Span, 0, 2)
	if before := l.spans[first].First; before < s.First {
		kept = append(kept, wal.Span{First: before, End: s.First})
	}
	if after := l.spans[last].End; after > s.End {
		kept = append(kept, wal.Span{First: s.End, End: after})
	}
	l.spans = slices.Replace(l.spans, first, last+1, kept...)
	l.count -= n
	return n
}

// asSaved returns a copy that knows no more than a checkpoint would.
func (l *ledger) asSaved() ledger {
	saved, _ := parseLedger(l.appendTo(nil)) // Its own output always parses.
	return saved
}

// appendTo encodes the ledger within the checkpoint's limit. Spans that do not fit are
// joined into one: the events between them would be repeated, and none lost.
func (l *ledger) appendTo(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, l.end)
	var at uint64
	for _, s := range l.spans {
		overflow := len(dst)+4*binary.MaxVarintLen64 > wal.MaxCheckpointBytes
		if overflow {
			s.End = l.spans[len(l.spans)-1].End
		}
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, s.First-at), s.Len())
		if at = s.End; overflow {
			break
		}
	}
	return dst
}

var errBadLedger = errors.New("the checkpoint does not hold a channel's state")

func parseLedger(data []byte) (ledger, error) {
	end, width := binary.Uvarint(data)
	if width <= 0 || end > math.MaxInt64 {
		return ledger{}, errBadLedger
	}
	var l ledger
	for data = data[width:]; len(data) > 0; {
		gap, gapWidth := binary.Uvarint(data)
		length, lengthWidth := binary.Uvarint(data[max(gapWidth, 0):])
		if gapWidth <= 0 || lengthWidth <= 0 || gap > end-l.end || length > end-l.end-gap {
			return ledger{}, errBadLedger
		}
		l.end += gap
		l.extend(length)
		data = data[gapWidth+lengthWidth:]
	}
	l.end = end
	return l, nil
}

// recoverLedger works out what a checkpoint and the log together leave undelivered.
func recoverLedger(log *wal.Log, checkpoint []byte) (ledger, error) {
	l := ledger{end: log.First()} // Without a checkpoint, everything in the log comes again.
	if len(checkpoint) > 0 {
		var err error
		if l, err = parseLedger(checkpoint); err != nil {
			return l, err
		}
	}
	end := log.End()
	l.extend(max(end, l.end) - l.end)
	// What never reached the log was delivered from memory, or never made safe.
	l.remove(wal.Span{First: end, End: l.end})
	for _, skipped := range log.Recovery().Skipped {
		l.remove(skipped)
	}
	return l, nil
}

func spanFrom(number uint64) wal.Span { return wal.Span{First: number, End: math.MaxUint64} }
