package wal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"
)

// Recovery is what Open found.
type Recovery struct {
	// Checkpoint is the newest payload saved. It is empty if there is none.
	Checkpoint []byte
	// Skipped lists the numbers that the writer passed over in the newest segment.
	Skipped []Span
	// Damage lists whole files that were lost or set aside. Readers find the rest.
	Damage []*Damage
}

// Recovery returns what Open found.
func (l *Log) Recovery() Recovery { return l.recovery }

// recover reads everything it needs before it changes anything, so that a folder in a
// newer format is refused untouched.
func (l *Log) recover() (err error) {
	disk := l.opts.FS
	if !l.opts.ReadOnly {
		if err := disk.MkdirAll(l.dir); err != nil {
			return err
		}
		if l.lock, err = disk.Lock(l.path(lockName)); err != nil {
			return err
		}
	}
	// The checkpoint first: beside a running writer, the listing is then no older than it.
	stored, err := l.readCheckpoint()
	if ignore(err, fs.ErrNotExist) != nil {
		return err
	}
	files, err := disk.List(l.dir)
	if err != nil {
		return err
	}
	found := listSegments(files)
	if l.id = stored.newest.id; stored.index < 0 {
		if l.opts.ReadOnly && len(found) == 0 && stored.bad == nil {
			return fmt.Errorf("no log in this folder: %w", fs.ErrNotExist)
		}
		if l.id, err = l.commonestID(found); err != nil {
			return err
		}
	}
	l.end, l.lastNumber, l.recovery.Checkpoint = stored.newest.end, stored.newest.lastNumber, stored.newest.payload

	foreign, err := l.adopt(found)
	if err != nil {
		return err
	}
	for _, s := range foreign {
		if err := l.setAside(FileInfo{s.String(), s.size}, ForeignSegment); err != nil {
			return err
		}
	}
	if stored.index < 0 {
		if err := l.reportLostCheckpoint(files); err != nil {
			return err
		}
	}
	if l.opts.ReadOnly {
		return nil
	}
	return l.prepareToWrite(stored, files)
}

func listSegments(files []FileInfo) (found []*segment) {
	for _, f := range files {
		if name, ok := parseSegmentName(f.Name); ok {
			found = append(found, &segment{segmentName: name, length: f.Size, size: f.Size})
		}
	}
	slices.SortFunc(found, func(a, b *segment) int { return cmp.Compare(a.number, b.number) })
	return found
}

// commonestID takes the log's identity from its segments when there is no checkpoint.
func (l *Log) commonestID(found []*segment) (uuid.UUID, error) {
	votes := map[uint32]int{}
	for _, s := range found {
		votes[s.owner]++
	}
	byVotes := slices.Clone(found)
	slices.SortStableFunc(byVotes, func(a, b *segment) int { return votes[b.owner] - votes[a.owner] })
	for _, s := range byVotes {
		var id uuid.UUID
		err := l.scan(s, func(sc *scanner) (err error) {
			id, err = sc.owner()
			return ignore(err, errNoPreamble)
		})
		if err != nil || ownerOf(id) == s.owner {
			return id, err
		}
	}
	return uuid.NewRandom()
}

func (l *Log) scan(s *segment, read func(*scanner) error) error {
	f, err := l.opts.FS.Open(l.path(s.String()), os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	return read(&scanner{file: f, name: s.segmentName, limit: s.length})
}

// adopt makes the log's own segments its index, finds where it ends, and returns the rest.
func (l *Log) adopt(found []*segment) (foreign []*segment, err error) {
	for _, s := range found {
		if s.owner != ownerOf(l.id) {
			foreign = append(foreign, s)
			continue
		}
		if n := len(l.segments); n > 0 {
			l.segments[n-1].end = s.first
		}
		l.segments = append(l.segments, s)
		l.segmentBytes += s.size
	}
	l.tail.nextNumber = l.lastNumber + 1
	if len(l.segments) > 0 {
		last := l.segments[len(l.segments)-1]
		// If the checkpoint knows a later segment, this one was finished long ago.
		if last.number >= l.lastNumber {
			l.end, l.tail.nextNumber = max(l.end, last.first), last.number+1
			err = l.scan(last, func(sc *scanner) error { return l.recoverTail(sc, last) })
			if l.opts.ReadOnly {
				err = ignore(err, fs.ErrNotExist) // Its writer has just freed it.
			}
		}
		last.end = l.end
	}
	l.tail.end = l.end
	return foreign, err
}

func (l *Log) reportLostCheckpoint(files []FileInfo) error {
	if i := slices.IndexFunc(files, func(f FileInfo) bool { return f.Name == checkpointName }); i >= 0 {
		return l.setAside(files[i], LostCheckpoint)
	}
	if len(l.segments) > 0 {
		l.recovery.Damage = append(l.recovery.Damage, &Damage{Fault: LostCheckpoint})
	}
	return nil
}

// prepareToWrite syncs all that was recovered. After kill -9 it may be only in the page
// cache, and from here on it is trusted.
func (l *Log) prepareToWrite(stored storedCheckpoint, files []FileInfo) (err error) {
	disk := l.opts.FS
	for _, f := range files {
		if strings.HasPrefix(f.Name, "spillway-") && strings.HasSuffix(f.Name, ".spare") {
			if err := disk.Remove(l.path(f.Name)); err != nil {
				return err
			}
		}
	}
	if len(l.segments) > 0 {
		if err := l.trim(l.segments[len(l.segments)-1]); err != nil {
			return err
		}
	}

	c := &l.checkpoint
	c.current = stored.newest
	c.current.id, c.current.payload = l.id, slices.Clone(stored.newest.payload)
	if stored.index < 0 || !stored.whole {
		// The folder may be new, or have been made by a run that died before this point.
		if err := l.syncAncestors(); err != nil {
			return err
		}
		if err := l.createCheckpoint(c.current); err != nil {
			return err
		}
	}
	c.synced = max(0, stored.index)
	c.saving = (c.synced + 1) % slotCount
	if c.file, err = disk.Open(l.path(checkpointName), os.O_RDWR); err != nil {
		return err
	}
	if err := l.sync(c.file); err != nil {
		return err
	}
	if err := disk.SyncDir(l.dir); err != nil {
		return err
	}
	return l.MeasureSpace()
}

// trim cuts a torn write and any unused room off the newest segment, and syncs it.
func (l *Log) trim(s *segment) error {
	f, err := l.opts.FS.Open(l.path(s.String()), os.O_RDWR)
	if err != nil {
		return err
	}
	if s.size > s.length {
		err = f.Truncate(s.length)
		l.segmentBytes -= s.size - s.length
		s.size = s.length
	}
	return errors.Join(err, l.sync(f), f.Close())
}

func (l *Log) syncAncestors() error {
	for dir := l.dir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		// A folder that we may not even read is not one that we made.
		if err := ignore(l.opts.FS.SyncDir(filepath.Dir(dir)), fs.ErrPermission); err != nil {
			return err
		}
	}
	return nil
}
