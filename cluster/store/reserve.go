package store

import (
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/cluster/disk"
)

const (
	reserveName = "reserve"
	// reserveSegments is the size of the reserve. Once it is spent, the log
	// waits for room, and the node counts as one whose disk hangs.
	reserveSegments = 4
	// roomInterval is how often the log looks for room, and the reserve for room to grow back.
	roomInterval = 250 * time.Millisecond
)

// The reserve is a file that only takes up space. It is given up, a piece at a
// time, when something else has filled the disk: consumers can drain only if
// their acks can be logged, and disk comes back only after a snapshot.
type reserve struct {
	mu   sync.Mutex
	size atomic.Int64
}

func outOfRoom(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func (s *Store) reserveMissing() int64 {
	return max(0, int64(reserveSegments*s.segmentSize)-s.reserve.size.Load())
}

// resizeReserve changes its size by up to change, and reports whether it did.
func (s *Store) resizeReserve(change int64) bool {
	s.reserve.mu.Lock()
	defer s.reserve.mu.Unlock()
	f, err := s.dir.Open(reserveName, disk.Write)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	size, _ := f.Size()
	wanted := min(max(size+change, 0), int64(reserveSegments*s.segmentSize))
	if wanted > size && f.Allocate(wanted) != nil {
		_ = f.Truncate(size)
		wanted = size
	} else if wanted < size && f.Truncate(wanted) != nil {
		wanted = size
	}
	if wanted != size {
		_ = f.Sync() // a journalling file system frees blocks only as it commits
	}
	s.reserve.size.Store(wanted)
	return wanted != size
}

// refillReserve takes back what it can, and leaves room for a segment.
func (s *Store) refillReserve() {
	if s.reserveMissing() == 0 {
		return
	}
	if free, err := s.dir.Free(); err == nil && free >= int64(2*s.segmentSize) {
		s.resizeReserve(free - int64(s.segmentSize))
	}
}

// withReserve runs write, which needs size bytes, again for as long as it finds
// no room and the reserve has some to give.
func (s *Store) withReserve(size int, write func() error) error {
	err := write()
	for outOfRoom(err) && s.resizeReserve(-int64(size+s.segmentSize/64)) {
		s.options.Full()
		err = write()
	}
	return err
}

// awaitRoom is withReserve for a write that the log cannot go on without. An
// open store waits for room until it is told to stop.
func (s *Store) awaitRoom(size int, write func() error) error {
	for {
		err := s.withReserve(size, write)
		if !outOfRoom(err) || s.options.Stopping == nil {
			return err
		}
		select {
		case <-time.After(roomInterval):
		case <-s.options.Stopping:
			return err
		}
	}
}

// reservedDir is the log's directory for writes that may use the reserve.
type reservedDir struct {
	disk.Dir
	store *Store
}

type reservedFile struct {
	disk.File
	store *Store
}

func (d reservedDir) Open(name string, mode disk.Mode) (f disk.File, err error) {
	err = d.store.withReserve(0, func() (err error) {
		f, err = d.Dir.Open(name, mode)
		return err
	})
	return reservedFile{f, d.store}, err
}

func (f reservedFile) Write(offset int64, pieces ...[]byte) error {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	return f.store.withReserve(size, func() error { return f.File.Write(offset, pieces...) })
}
