package wal

import "cmp"

const (
	defaultMinFreeBytes = 512 << 20

	// On a host that others have filled, the log may still use this much of what is
	// free. Otherwise it could not take back the room that it has just released.
	guaranteedBytes = 32 << 20

	// paddingSlack covers the sectors that the next few syncs will round up to.
	paddingSlack = 4 * sectorBytes
)

// space is the filesystem as it was last measured.
type space struct {
	reachable int64 // free bytes, and the log's own files
	minFree   int64
}

// MeasureSpace asks the filesystem how much is free. [Log.Room] keeps track of the
// log's own files between calls, but not of anybody else's.
func (l *Log) MeasureSpace() error {
	spareBytes, _ := l.spares.bytes()
	ownBytes := l.fileBytes() + spareBytes
	free, total, err := l.opts.FS.Space(l.dir)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.space = space{free + ownBytes, cmp.Or(l.opts.MinFreeBytes, min(defaultMinFreeBytes, total/20))}
	return nil
}

// Room returns how many more bytes, counted by [StoredBytes], fit within MaxBytes and
// MinFreeBytes.
func (l *Log) Room() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	used := l.usedBytes()
	limit := max(l.space.reachable-l.space.minFree, min(l.space.reachable, guaranteedBytes))
	if l.opts.MaxBytes > 0 {
		limit = min(limit, l.opts.MaxBytes-checkpointBytes)
	}
	return max(0, limit-used-paddingSlack)
}

// MaxRoom returns what Room would be for an empty log with this cap on an empty disk.
func MaxRoom(maxBytes int64) int64 { return maxBytes - checkpointBytes - paddingSlack }

// StoredBytes returns the most room that a record of the given size can take.
func StoredBytes(recordBytes int64) int64 { return recordBytes + recordBytes/16 + blockHeaderBytes }

func (l *Log) usedBytes() int64 {
	if s := l.active; s != nil {
		return l.segmentBytes - s.size + s.length
	}
	return l.segmentBytes
}

func (l *Log) fileBytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.segmentBytes
}

// growActive accounts for a write past the end of the active file. Spares count as
// room, so they go when the records need their share of the cap.
func (l *Log) growActive(size int64) {
	l.mu.Lock()
	l.segmentBytes += size - l.active.size
	l.active.size = size
	l.mu.Unlock()
	total := l.fileBytes()
	finished, planned := l.spares.bytes()
	if l.opts.MaxBytes > 0 && checkpointBytes+total+finished+planned > l.opts.MaxBytes {
		l.spares.drop()
	}
}
