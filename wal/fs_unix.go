//go:build unix

package wal

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func (OS) SyncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Sync(); !errors.Is(err, unix.EINVAL) { // EINVAL: this filesystem has no such sync.
		return err
	}
	return nil
}

func (OS) Space(dir string) (free, total int64, err error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, 0, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	block := int64(stat.Bsize) //nolint:unconvert // Its type differs between systems.
	return int64(stat.Bavail) * block, int64(stat.Blocks) * block, nil
}
