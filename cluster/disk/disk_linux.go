package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// bypassCache asks for O_DIRECT. A file system without it refuses, and the file
// works as it did.
func bypassCache(f *os.File) { _, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_DIRECT) }

func (f osFile) Allocate(size int64) error {
	err := retry(func() error { return unix.Fallocate(int(f.Fd()), 0, 0, size) })
	if errors.Is(err, unix.EOPNOTSUPP) {
		return f.Truncate(size)
	}
	return f.describe("allocate", err)
}

// Sync is fdatasync, which skips the journal when only data has changed.
func (f osFile) Sync() error {
	return f.describe("sync", retry(func() error { return unix.Fdatasync(int(f.Fd())) }))
}

func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func (f osFile) describe(op string, err error) error {
	if err == nil {
		return nil
	}
	return &os.PathError{Op: op, Path: f.Name(), Err: err}
}
