package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sort"

	"github.com/google/uuid"
)

const (
	lockName       = "spillway.lock"
	checkpointName = "spillway.checkpoint"
	segmentPattern = "spillway-%010d-%016x-%08x%08x.wal"
	sparePattern   = "spillway-%d.spare"
	damagedSuffix  = ".damaged"
)

// A Span is the numbers from First up to, but not including, End.
type Span struct{ First, End uint64 }

// Len returns how many numbers the span holds.
func (s Span) Len() uint64 { return s.End - s.First }

// A Segment is one file of the log. It answers for every number in its span: each
// is in one of its records, or was skipped by the writer.
type Segment struct {
	Span
	Name   string
	Bytes  int64
	Active bool // still being appended to
}

// segmentName is what a segment's file name says. With it, Open indexes the log
// without reading it, and a segment whose first sector is ruined can still be read.
type segmentName struct {
	number uint64
	first  uint64 // where the segment before it ended
	owner  uint32 // the start of the log's ID
	salt   uint32 // random, and new each time a file is reused
}

func ownerOf(id uuid.UUID) uint32 { return id.ID() }

func (n segmentName) String() string {
	return fmt.Sprintf(segmentPattern, n.number, n.first, n.owner, n.salt)
}

func parseSegmentName(name string) (n segmentName, ok bool) {
	_, err := fmt.Sscanf(name, segmentPattern, &n.number, &n.first, &n.owner, &n.salt)
	return n, err == nil && n.String() == name
}

type segment struct {
	segmentName
	end    uint64
	length int64 // readers stop here
	size   int64 // of the file; more than length if the file was prepared or reused
	pinned bool  // holds damage that could not be copied aside
}

// Segments returns the log's files, oldest first.
func (l *Log) Segments() []Segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	list := make([]Segment, len(l.segments))
	for i, s := range l.segments {
		list[i] = l.describe(s)
	}
	return list
}

func (l *Log) describe(s *segment) Segment {
	return Segment{Span: Span{s.first, s.end}, Name: s.String(), Bytes: s.size, Active: s == l.active}
}

// Free gives up every segment for whose span finished returns true, wherever it is
// in the log. The active segment stays until Seal. Their files are reused or removed.
func (l *Log) Free(finished func(Span) bool) error {
	if err := l.writable(); err != nil {
		return err
	}
	var errs []error
	for _, s := range l.finishedSegments(finished) {
		errs = append(errs, l.free(s))
	}
	return errors.Join(errs...)
}

// CanFree reports whether Free would find anything to give up.
func (l *Log) CanFree(finished func(Span) bool) bool { return len(l.finishedSegments(finished)) > 0 }

func (l *Log) finishedSegments(finished func(Span) bool) (found []*segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		if s != l.active && !s.pinned && finished(Span{s.first, s.end}) {
			found = append(found, s)
		}
	}
	return found
}

func (l *Log) free(s *segment) error {
	// Off the list first: a reader that then finds the file gone knows it is no damage.
	l.mu.Lock()
	i := l.indexOf(s.number)
	listed := i < len(l.segments) && l.segments[i] == s
	if listed {
		l.segments = slices.Delete(l.segments, i, i+1)
	}
	l.mu.Unlock()
	if !listed {
		return nil
	}

	err := l.spares.recycle(l.path(s.String()), s.size)

	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		l.segments = slices.Insert(l.segments, l.indexOf(s.number), s)
		return err
	}
	l.segmentBytes -= s.size
	return nil
}

// indexOf returns the place of the first segment whose number is at least number.
func (l *Log) indexOf(number uint64) int {
	return sort.Search(len(l.segments), func(i int) bool { return l.segments[i].number >= number })
}
