package dualchannel

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/uuid"

	"github.com/spillwaylog/spillway/wal"
)

func frameOf(t testing.TB, events ...Event) []byte {
	s, err := measure(events)
	if err != nil {
		t.Fatal(err)
	}
	return newBatch(events, s, uuid.Max, 1).frame
}

func decodeAll(b *batch) []Event {
	events, c := make([]Event, b.count()), newCursor(b)
	n, _ := c.decode(events, math.MaxInt, true)
	return events[:n]
}

// Whatever splitRecord lets through decodes without a panic, and survives a second round.
func FuzzRecord(f *testing.F) {
	headers := Headers{{"host", "a"}, {"", ""}}
	frame := frameOf(f, Event{headers, []byte("one")}, Event{headers, nil}, Event{Body: []byte("three")})
	f.Add(frame, uint16(3))
	f.Add(append(frame, frameOf(f, Event{})...), uint16(4))
	f.Fuzz(func(t *testing.T, data []byte, count uint16) {
		batches, _ := splitRecord(wal.Record{Span: wal.Span{End: uint64(count)}, Data: data})
		for i := range batches {
			events := decodeAll(&batches[i])
			again := decodeAll(&batch{frame: frameOf(t, events...)})
			same := func(a, b Event) bool { return bytes.Equal(a.Body, b.Body) && slices.Equal(a.Headers, b.Headers) }
			if len(events) != batches[i].count() || !slices.EqualFunc(events, again, same) {
				t.Fatalf("%q became %q", events, again)
			}
		}
	})
}

func FuzzLedger(f *testing.F) {
	f.Add((&ledger{spans: []wal.Span{{First: 3, End: 9}, {First: 200, End: 900}}, end: 1000}).appendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		l, err := parseLedger(data)
		if err != nil || len(data) > wal.MaxCheckpointBytes/2 {
			return
		}
		again, err := parseLedger(l.appendTo(nil))
		if err != nil || !slices.Equal(l.spans, again.spans) || l.end != again.end || l.count != l.countIn(wal.Span{End: l.end}) {
			t.Fatalf("%+v became %+v, %v", l, again, err)
		}
	})
}

func TestLedgerAgainstABitmap(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		var l ledger
		pending := slices.Repeat([]bool{true}, 100)
		l.extend(100)
		for range 30 {
			first := r.IntN(100)
			end := min(100, first+r.IntN(12))
			want := len(slices.DeleteFunc(slices.Clone(pending[first:end]), func(p bool) bool { return !p }))
			clear(pending[first:end])
			if got := l.remove(wal.Span{First: uint64(first), End: uint64(end)}); got != int64(want) {
				t.Fatalf("removed %d, want %d", got, want)
			}
			for n, isPending := range pending {
				if s, ok := l.from(uint64(n)); (ok && s.First == uint64(n)) != isPending {
					t.Fatalf("event %d is wrong in %v", n, l.spans)
				}
			}
		}
	}
}

func TestTooManyHolesRepeatAndLoseNothing(t *testing.T) {
	var l ledger
	for range 20_000 {
		l.extend(1)
		l.end++
	}
	data := l.appendTo(nil)
	saved, err := parseLedger(data)
	if err != nil || len(data) > wal.MaxCheckpointBytes {
		t.Fatalf("%d bytes, %v", len(data), err)
	}
	for _, s := range l.spans {
		if saved.finished(s) {
			t.Fatalf("undelivered %v is missing from the checkpoint", s)
		}
	}
}
