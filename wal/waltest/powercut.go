package waltest

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const tornSectorBytes = 512

// PowerCut returns a copy of the disk as a power cut at this moment might leave it. Of
// what was not synced, any part may be there, missing, zeroed or garbled. The disk itself
// is not changed, so one run can be cut at many points.
func (d *Disk) PowerCut(r *rand.Rand) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	survivors := []int{0, 30, 70, 100}[r.IntN(4)]
	after := &Disk{
		mem:    d.mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: survivors, RNG: r}),
		inodes: map[uint64]*inode{}, dirs: slices.Clone(d.dirs), capacity: d.capacity,
	}
	tornPercent := []int{0, 20, 100}[r.IntN(3)]
	for _, dir := range d.dirs {
		names, _ := after.mem.List(dir) // The folder itself may be lost.
		slices.Sort(names)
		for _, name := range names {
			path := d.mem.PathJoin(dir, name)
			if _, err := d.mem.Stat(path); err != nil && r.IntN(100) < survivors {
				must(after.mem.Remove(path)) // Pebble never lets an unsynced removal take effect.
				continue
			}
			after.adopt(path, d.inodes, r, tornPercent)
		}
		if f, err := after.mem.OpenDir(dir); err == nil {
			must(errors.Join(f.Sync(), f.Close()))
		}
	}
	return after
}

// adopt tears a file's unsynced pages, and gives it an inode on the new disk.
func (d *Disk) adopt(path string, before map[uint64]*inode, r *rand.Rand, tornPercent int) {
	stored, err := d.mem.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	must(err)
	id, size := readIdentity(stored)
	if was := before[id]; was != nil {
		for _, page := range slices.Sorted(maps.Keys(was.dirty)) {
			if r.IntN(100) < tornPercent {
				tear(stored, page, r)
			}
		}
		for page := range was.lost {
			mustWrite(stored, make([]byte, pageBytes), (page+1)*pageBytes)
		}
	}
	d.newInode(stored, size)
	must(errors.Join(stored.Sync(), stored.Close()))
}

// tear ruins sectors anywhere in a page, not only where it was written.
func tear(stored vfs.File, page int64, r *rand.Rand) {
	for offset := int64(0); offset < pageBytes; offset += tornSectorBytes {
		sector := make([]byte, tornSectorBytes)
		switch r.IntN(4) {
		case 0:
			for i := range sector {
				sector[i] = byte(r.Uint32())
			}
		case 1: // Zeros.
		default:
			continue
		}
		mustWrite(stored, sector, (page+1)*pageBytes+offset)
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
