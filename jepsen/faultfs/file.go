package faultfs

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluicemq/sluice/cluster/disk"
)

// An inode is what a file's handles share.
type inode struct {
	size, syncedSize int64
	// overwritten is what each change since the last sync replaced.
	overwritten []extent
}

type extent struct {
	offset int64
	data   []byte
}

// undo loses all of the unsynced changes, or tears them sector by sector.
func (n *inode) undo(dir disk.Dir, name string, random *rand.Rand) (lost int, err error) {
	if len(n.overwritten) == 0 && n.size == n.syncedSize {
		return 0, nil
	}
	f, err := dir.Open(name, disk.Write)
	if err != nil {
		return 0, err
	}
	tear := random.IntN(2) == 0
	loses := func() bool { return !tear || random.IntN(2) == 0 }
	for _, e := range slices.Backward(n.overwritten) {
		for len(e.data) > 0 {
			length := min(int64(len(e.data)), sector-e.offset%sector)
			if loses() {
				err = errors.Join(err, f.Write(e.offset, e.data[:length]))
			}
			e.offset, e.data = e.offset+length, e.data[length:]
		}
	}
	if loses() {
		n.size = n.syncedSize
	}
	return max(1, len(n.overwritten)), errors.Join(err, f.Truncate(n.size), f.Close())
}

type file struct {
	disk.File
	device *Device
	name   string
	*inode
}

// change runs a change that replaces the bytes from one offset to another, and
// after which the file has the size that resize gives.
func (f *file) change(from, to int64, resize func(old int64) int64, run func() error) error {
	f.device.lock()
	defer f.device.mu.Unlock()
	size := resize(f.size)
	if err := f.device.grow(f.name, size-f.size); err != nil {
		return err
	}
	if to = min(to, max(size, f.size)); from < to {
		old := make([]byte, to-from)
		if _, err := f.ReadAt(old, from); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		f.overwritten = append(f.overwritten, extent{from, old})
	}
	f.size = size
	return run()
}

func (f *file) Write(offset int64, pieces ...[]byte) error {
	end := offset
	for _, piece := range pieces {
		end += int64(len(piece))
	}
	return f.change(offset, end, func(old int64) int64 { return max(old, end) }, func() error { return f.File.Write(offset, pieces...) })
}

func (f *file) Allocate(size int64) error {
	return f.change(0, 0, func(old int64) int64 { return max(old, size) }, func() error { return f.File.Allocate(size) })
}

func (f *file) Truncate(size int64) error {
	const endOfFile = 1 << 62
	return f.change(size, endOfFile, func(int64) int64 { return size }, func() error { return f.File.Truncate(size) })
}

func (f *file) Sync() error {
	time.Sleep(syncTime)
	f.device.lock()
	defer f.device.mu.Unlock()
	f.syncedSize, f.overwritten = f.size, nil
	return nil
}
