package wal

import (
	"fmt"
	"io"
	"sync"
)

const (
	maxSpares      = 2
	zeroChunkBytes = 256 << 10
)

// spares are files whose every block has been written before. Syncing an overwrite of
// such a file touches no filesystem metadata. What they hold does not matter.
type spares struct {
	log       *Log
	preparing sync.WaitGroup

	mu     sync.Mutex
	files  []FileInfo
	serial int
	busy   bool // a file is being zeroed
}

func (p *spares) newPath() string {
	p.serial++
	return p.log.path(fmt.Sprintf(sparePattern, p.serial))
}

func (p *spares) ready() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.files) > 0
}

// bytes returns the size of the finished spares, and of the one being zeroed.
func (p *spares) bytes() (finished, planned int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.files {
		finished += f.Size
	}
	if p.busy {
		planned = p.log.opts.SegmentBytes
	}
	return finished, planned
}

// claim moves a spare to path and returns its size, or 0 if there is none.
func (p *spares) claim(path string) (int64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.files) == 0 {
		return 0, nil
	}
	f := p.files[len(p.files)-1]
	if err := p.log.opts.FS.Rename(f.Name, path); err != nil {
		return 0, err
	}
	p.files = p.files[:len(p.files)-1]
	return f.Size, nil
}

// recycle keeps a freed segment as a spare if it is of a useful size, or removes it.
func (p *spares) recycle(path string, size int64) error {
	opts := p.log.opts
	p.mu.Lock()
	if len(p.files) >= maxSpares || size <= opts.SegmentBytes/2 || size > 2*opts.SegmentBytes {
		p.mu.Unlock() // Removing a large file is slow, and the writer may want a spare meanwhile.
		return opts.FS.Remove(path)
	}
	defer p.mu.Unlock()
	spare := FileInfo{p.newPath(), size}
	if err := opts.FS.Rename(path, spare.Name); err != nil {
		return err
	}
	p.files = append(p.files, spare)
	return nil
}

// prepare zeroes a new spare in the background, unless there is one or room is short.
func (p *spares) prepare() {
	l := p.log
	if l.Room() < 4*l.opts.SegmentBytes {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.busy || len(p.files) > 0 {
		return
	}
	p.busy = true
	spare := FileInfo{p.newPath(), l.opts.SegmentBytes}
	p.preparing.Go(func() {
		err := writeFile(l.opts.FS, spare.Name, p.writeZeros)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.busy = false
		if err == nil { // Without a spare the writer is only slower, and meets any lasting fault itself.
			p.files = append(p.files, spare)
		}
	})
}

var zeros [zeroChunkBytes]byte

func (p *spares) writeZeros(w io.Writer) error {
	for left := p.log.opts.SegmentBytes; left > 0; left -= zeroChunkBytes {
		n, err := w.Write(zeros[:min(left, zeroChunkBytes)])
		p.log.counters.written.Add(int64(n))
		if err != nil {
			return err
		}
	}
	return nil
}

// drop removes every spare. Like prepare, it is for the writer.
func (p *spares) drop() {
	p.preparing.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.files {
		_ = p.log.opts.FS.Remove(f.Name) // The next Open removes any that stay.
	}
	p.files = nil
}
