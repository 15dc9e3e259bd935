package dualchannel

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/spillwaylog/spillway/wal"
)

// Inspect, Dump and Verify read a channel's folder without its lock and without changing
// a byte. Beside a running channel they see what was on disk when they began: events that
// are only in memory are not there.

// A Summary describes a channel's folder.
type Summary struct {
	ID            string `json:"id"`
	FormatVersion int    `json:"formatVersion"`
	// Events is how many are undelivered, and Oldest when the first of them was put.
	Events   int64            `json:"events"`
	Oldest   time.Time        `json:"oldest,omitzero"`
	Bytes    int64            `json:"bytes"`
	Segments []SegmentSummary `json:"segments"`
}

// A SegmentSummary describes one file of the log.
type SegmentSummary struct {
	Name   string `json:"name"`
	Bytes  int64  `json:"bytes"`
	Events int64  `json:"events"` // undelivered
}

// ScanOptions follow a Dump or a Verify. Either may be nil.
type ScanOptions struct {
	OnDamage func(Damage)
	// OnProgress is told, often, about how many of the log's bytes are done.
	OnProgress func(done, total int64)
}

type snapshot struct {
	log     *wal.Log
	pending ledger
}

func openSnapshot(dir string) (*snapshot, error) {
	log, err := wal.Open(dir, wal.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	pending, err := recoverLedger(log, log.Recovery().Checkpoint)
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return &snapshot{log, pending}, nil
}

// Inspect describes the channel in dir without reading its backlog. If there is none, the
// error matches fs.ErrNotExist. It works beside a running channel, and changes nothing.
func Inspect(dir string) (Summary, error) {
	s, err := openSnapshot(dir)
	if err != nil {
		return Summary{}, err
	}
	defer s.log.Close()
	summary := Summary{ID: s.log.ID().String(), FormatVersion: wal.FormatVersion, Events: s.pending.count, Segments: []SegmentSummary{}}
	if born, ok := readOldest(s.log, &s.pending); ok {
		summary.Oldest = time.Unix(0, int64(born))
	}
	for _, segment := range s.log.Segments() {
		summary.Bytes += segment.Bytes
		summary.Segments = append(summary.Segments, SegmentSummary{segment.Name, segment.Bytes, s.pending.countIn(segment.Span)})
	}
	return summary, nil
}

// Dump passes each undelivered event in dir to visit, in order, reading past damage. It
// stops at visit's first error. It works beside a running channel, and changes nothing.
func Dump(ctx context.Context, dir string, opts ScanOptions, visit func(EventID, Event) error) error {
	s, err := openSnapshot(dir)
	if err != nil {
		return err
	}
	defer s.log.Close()
	var events [256]Event
	return s.scan(ctx, opts, &s.pending, false, func(b *batch) error {
		c := newCursor(b)
		for {
			span, ok := s.pending.from(c.next)
			if !ok || span.First >= b.span.End {
				return nil
			}
			c.skipTo(span.First)
			n, _ := c.decode(events[:min(min(span.End, b.span.End)-span.First, uint64(len(events)))], math.MaxInt, true)
			for i, e := range events[:n] {
				if err := visit(newEventID(b.origin(), span.First+uint64(i)), e); err != nil {
					return err
				}
			}
		}
	})
}

// Verify checks the checkpoint and every block in dir, delivered or not, and returns how
// many undelivered events are readable. Damage goes to opts.OnDamage, and is no error. It
// works beside a running channel, and changes nothing.
func Verify(ctx context.Context, dir string, opts ScanOptions) (events int64, err error) {
	s, err := openSnapshot(dir)
	if err != nil {
		return 0, err
	}
	defer s.log.Close()
	bad, err := s.log.VerifyCheckpoint()
	if err != nil {
		return 0, err
	}
	for _, d := range bad {
		s.report(opts, d)
	}
	var everything ledger
	everything.extend(s.log.End())
	err = s.scan(ctx, opts, &everything, true, func(b *batch) error {
		events += s.pending.countIn(b.span)
		return nil
	})
	return events, err
}

// scan visits the batches of every record that holds a wanted event.
func (s *snapshot) scan(ctx context.Context, opts ScanOptions, wanted *ledger, strict bool, visit func(*batch) error) error {
	for _, d := range s.log.Recovery().Damage {
		s.report(opts, d)
	}
	reader := s.log.NewReader()
	reader.Strict = strict
	defer reader.Close()
	progress := progress{segments: s.log.Segments(), total: s.log.Stats().Bytes, tell: opts.OnProgress}
	for number := uint64(0); ctx.Err() == nil; {
		span, ok := wanted.from(number)
		if !ok {
			progress.reach(math.MaxUint64)
			return nil
		}
		batches, damage, err := readBatches(ctx, reader, span.First)
		if err != nil {
			return err
		}
		if damage != nil {
			if err := s.reportUnlessFreed(opts, damage); err != nil {
				return err
			}
			number = max(span.First, damage.Span.End)
		}
		for i := range batches {
			if err := visit(&batches[i]); err != nil {
				return err
			}
			number = batches[i].span.End
		}
		progress.reach(number)
	}
	return ctx.Err()
}

// reportUnlessFreed passes over a segment that a running channel has finished with since
// the snapshot, and removed or reused under the reader.
func (s *snapshot) reportUnlessFreed(opts ScanOptions, d *wal.Damage) error {
	checkpoint, err := s.log.Checkpoint()
	if err != nil {
		return err
	}
	latest, err := recoverLedger(s.log, checkpoint)
	if err == nil && !wasFreed(d, &latest) {
		s.report(opts, d)
	}
	return err
}

func (s *snapshot) report(opts ScanOptions, d *wal.Damage) {
	if opts.OnDamage != nil {
		opts.OnDamage(newDamage(d, &s.pending))
	}
}

// progress turns an event number into bytes, evenly within a segment.
type progress struct {
	segments    []wal.Segment
	done, total int64
	tell        func(done, total int64)
}

func (p *progress) reach(number uint64) {
	if p.tell == nil {
		return
	}
	for len(p.segments) > 0 && p.segments[0].End <= number {
		p.done, p.segments = p.done+p.segments[0].Bytes, p.segments[1:]
	}
	var part int64
	if len(p.segments) > 0 && number > p.segments[0].First {
		s := p.segments[0]
		part = int64(float64(s.Bytes) * float64(number-s.First) / float64(s.Len()))
	}
	p.tell(p.done+part, p.total)
}
