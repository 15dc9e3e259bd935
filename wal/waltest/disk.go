// Package waltest is a disk for tests: it lives in memory, fails on request, and forgets
// what was not synced when its power is cut.
//
// It adapts Pebble's crashable filesystem, which drops unsynced pages and folder entries,
// and adds truncation, torn sectors, pages lost to a failed sync, a capacity and kill -9.
package waltest

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/spillwaylog/spillway/wal"
)

// An Op is a kind of call.
type Op string

// The calls that reach a Hook.
const (
	OpMkdir    Op = "mkdir"
	OpList     Op = "list"
	OpSyncDir  Op = "syncdir"
	OpOpen     Op = "open"
	OpRename   Op = "rename"
	OpRemove   Op = "remove"
	OpLock     Op = "lock"
	OpSpace    Op = "space"
	OpRead     Op = "read"
	OpWrite    Op = "write"
	OpTruncate Op = "truncate"
	OpSync     Op = "sync"
)

// A Hook runs before each call, with no lock held. It may block, or cut the power. An
// error fails the call: a write then stores its first half, and a sync loses its pages.
type Hook func(op Op, name string) error

// ErrSkip, from a Hook, makes a sync report success without doing anything.
var ErrSkip = errors.New("waltest: skip this sync")

// ErrKilled is what every call of a killed process returns.
var ErrKilled = errors.New("waltest: the process was killed")

// A Disk is the storage that processes come and go on.
type Disk struct {
	mu       sync.Mutex
	mem      *vfs.MemFS
	inodes   map[uint64]*inode
	lastID   uint64
	dirs     []string
	holder   *Process // of the lock
	capacity int64
	peak     int64
}

// NewDisk returns an empty disk with no practical limit of size.
func NewDisk() *Disk {
	return &Disk{mem: vfs.NewCrashableMem(), inodes: map[uint64]*inode{}, capacity: math.MaxInt64 / 2}
}

// SetCapacity makes writes fail with ENOSPC when the files would pass bytes in all.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// Used returns the size of all files now, and the most it has been.
func (d *Disk) Used() (now, peak int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.used(), d.peak
}

func (d *Disk) used() (bytes int64) {
	for _, n := range d.inodes {
		if n.linked {
			bytes += n.size
		}
	}
	return bytes
}

// A Process is one program's view of a Disk. It is a wal.FS.
type Process struct {
	disk      *Disk
	hook      Hook
	killed    bool
	openFiles int
}

var _ wal.FS = (*Process)(nil)

// Start returns a new process. The hook may be nil.
func (d *Disk) Start(hook Hook) *Process { return &Process{disk: d, hook: hook} }

// Kill fails all further calls and releases the lock. What was written stays unsynced.
func (p *Process) Kill() {
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	if p.killed = true; p.disk.holder == p {
		p.disk.holder = nil
	}
}

// OpenFiles returns how many files the process has open.
func (p *Process) OpenFiles() int {
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	return p.openFiles
}

// call runs do, or failed if the hook fails the call, with the disk locked.
func (p *Process) call(op Op, name string, do func(*Disk) error, failed func()) error {
	var err error
	if p.hook != nil {
		err = p.hook(op, name)
	}
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	switch {
	case p.killed:
		err = ErrKilled
	case errors.Is(err, ErrSkip):
		return nil
	case err == nil:
		return do(p.disk)
	case failed != nil:
		failed()
	}
	return &fs.PathError{Op: string(op), Path: name, Err: err}
}

func (p *Process) MkdirAll(dir string) error {
	return p.call(OpMkdir, dir, func(d *Disk) error {
		if !slices.Contains(d.dirs, dir) {
			d.dirs = append(d.dirs, dir)
		}
		return d.mem.MkdirAll(dir, 0o700)
	}, nil)
}

func (p *Process) List(dir string) (files []wal.FileInfo, err error) {
	err = p.call(OpList, dir, func(d *Disk) error {
		names, err := d.mem.List(dir)
		slices.Sort(names)
		for _, name := range names {
			files = append(files, wal.FileInfo{Name: name, Size: d.inodeAt(d.mem.PathJoin(dir, name)).size})
		}
		return err
	}, nil)
	return files, err
}

func (p *Process) SyncDir(dir string) error {
	return p.call(OpSyncDir, dir, func(d *Disk) error {
		f, err := d.mem.OpenDir(dir)
		if err != nil {
			return err
		}
		return errors.Join(f.Sync(), f.Close())
	}, nil)
}

func (p *Process) Open(name string, flag int) (opened wal.File, err error) {
	err = p.call(OpOpen, name, func(d *Disk) error {
		if _, err := d.mem.Stat(name); err != nil && flag&os.O_CREATE == 0 {
			return err
		}
		stored, err := d.mem.OpenReadWrite(name, vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		f := &file{process: p, name: name, stored: stored, inode: d.inodeOf(stored), writable: flag&os.O_RDWR != 0}
		if flag&os.O_TRUNC != 0 {
			f.inode.resize(stored, 0)
		}
		opened = f
		p.openFiles++
		return nil
	}, nil)
	return opened, err
}

func (p *Process) Rename(from, to string) error {
	return p.call(OpRename, from, func(d *Disk) error {
		if _, err := d.mem.Stat(from); err != nil {
			return err
		}
		d.inodeAt(to).linked = false
		return d.mem.Rename(from, to)
	}, nil)
}

func (p *Process) Remove(name string) error {
	return p.call(OpRemove, name, func(d *Disk) error {
		d.inodeAt(name).linked = false
		return d.mem.Remove(name)
	}, nil)
}

func (p *Process) Lock(name string) (io.Closer, error) {
	err := p.call(OpLock, name, func(d *Disk) error {
		if d.holder != nil {
			return wal.ErrLocked
		}
		d.holder = p
		return nil
	}, nil)
	if err != nil {
		return nil, err
	}
	return unlocker{p}, nil
}

type unlocker struct{ *Process }

func (u unlocker) Close() error {
	u.disk.mu.Lock()
	defer u.disk.mu.Unlock()
	if u.disk.holder == u.Process {
		u.disk.holder = nil
	}
	return nil
}

func (p *Process) Space(dir string) (free, total int64, err error) {
	err = p.call(OpSpace, dir, func(d *Disk) error {
		free, total = max(0, d.capacity-d.used()), d.capacity
		return nil
	}, nil)
	return free, total, err
}
