package waltest

import (
	"encoding/binary"
	"io"
	"io/fs"
	"maps"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// pageBytes is the unit in which Pebble keeps or drops unsynced data. Pebble cannot
// truncate, so a file's first page holds its number and size, and its data follows. The
// size thus reaches the disk apart from the data, as on a real filesystem.
const pageBytes = 4096

type inode struct {
	id     uint64
	size   int64
	linked bool
	dirty  map[int64]bool // pages written since the last sync
	lost   map[int64]bool // pages that a failed sync marked clean without storing them
}

func readIdentity(stored vfs.File) (id uint64, size int64) {
	var head [16]byte
	_, _ = stored.ReadAt(head[:], 0) // A short file leaves zeros, which mean new and empty.
	return binary.LittleEndian.Uint64(head[:]), int64(binary.LittleEndian.Uint64(head[8:]))
}

func (n *inode) resize(stored vfs.File, size int64) {
	n.size = size
	mustWrite(stored, binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, n.id), uint64(size)), 0)
}

func mustWrite(stored vfs.File, data []byte, offset int64) {
	if _, err := stored.WriteAt(data, offset); err != nil {
		panic(err) // Memory does not fail, so the file was opened wrongly.
	}
}

func (d *Disk) inodeOf(stored vfs.File) *inode {
	if id, _ := readIdentity(stored); d.inodes[id] != nil {
		return d.inodes[id]
	}
	return d.newInode(stored, 0)
}

func (d *Disk) newInode(stored vfs.File, size int64) *inode {
	d.lastID++
	n := &inode{id: d.lastID, linked: true, dirty: map[int64]bool{}, lost: map[int64]bool{}}
	d.inodes[n.id] = n
	n.resize(stored, size)
	return n
}

// inodeAt returns a blank inode if there is no such file.
func (d *Disk) inodeAt(name string) *inode {
	stored, err := d.mem.Open(name)
	if err != nil {
		return &inode{}
	}
	defer stored.Close()
	if id, _ := readIdentity(stored); d.inodes[id] != nil {
		return d.inodes[id]
	}
	return &inode{}
}

type file struct {
	process  *Process
	name     string
	stored   vfs.File
	inode    *inode
	writable bool
	closed   bool
}

func (f *file) call(op Op, do func(*Disk) error, failed func()) error {
	return f.process.call(op, f.name, func(d *Disk) error {
		switch {
		case f.closed:
			return fs.ErrClosed
		case op != OpRead && !f.writable:
			return fs.ErrPermission
		}
		return do(d)
	}, failed)
}

func (f *file) ReadAt(buf []byte, offset int64) (n int, err error) {
	err = f.call(OpRead, func(*Disk) error {
		n = int(min(int64(len(buf)), max(0, f.inode.size-offset)))
		clear(buf[:n])
		_, _ = f.stored.ReadAt(buf[:n], pageBytes+offset) // Where the size arrived without the data, zeros.
		if n < len(buf) {
			return io.EOF
		}
		return nil
	}, nil)
	return n, err
}

func (f *file) WriteAt(data []byte, offset int64) (n int, err error) {
	err = f.call(OpWrite, func(*Disk) error {
		if n = f.store(data, offset); n < len(data) {
			return &fs.PathError{Op: "write", Path: f.name, Err: syscall.ENOSPC}
		}
		return nil
	}, func() {
		if !f.closed {
			n = f.store(data[:len(data)/2], offset)
		}
	})
	return n, err
}

// store writes as much as there is room for.
func (f *file) store(data []byte, offset int64) int {
	d, node := f.process.disk, f.inode
	end := min(offset+int64(len(data)), node.size+max(0, d.capacity-d.used()))
	if end <= offset {
		return 0
	}
	mustWrite(f.stored, data[:end-offset], pageBytes+offset)
	for page := offset / pageBytes; page*pageBytes < end; page++ {
		node.dirty[page] = true
		delete(node.lost, page)
	}
	if end > node.size {
		node.resize(f.stored, end)
		d.peak = max(d.peak, d.used())
	}
	return int(end - offset)
}

func (f *file) Truncate(size int64) error {
	return f.call(OpTruncate, func(*Disk) error {
		f.inode.resize(f.stored, size)
		return nil
	}, nil)
}

// Sync fails as Linux does: the pages stay readable, and no later sync stores them.
func (f *file) Sync() error {
	return f.call(OpSync, func(*Disk) error {
		clear(f.inode.dirty)
		return f.stored.Sync()
	}, func() {
		maps.Copy(f.inode.lost, f.inode.dirty)
		clear(f.inode.dirty)
	})
}

func (f *file) Close() error {
	f.process.disk.mu.Lock()
	defer f.process.disk.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	f.closed = true
	f.process.openFiles--
	return f.stored.Close()
}
