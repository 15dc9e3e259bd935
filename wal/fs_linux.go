package wal

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Sync skips timestamps, so that overwriting a file's own blocks needs no journal commit.
func (f osFile) Sync() error {
	for {
		err := unix.Fdatasync(int(f.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &os.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
		}
	}
}
