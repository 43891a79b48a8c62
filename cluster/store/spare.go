package store

import (
	"errors"
	"sync"

	"github.com/sluicemq/sluice/cluster/disk"
)

// maxSpares bounds the dead segments kept for reuse. A file whose blocks have
// been written before syncs without touching the file system's journal.
const maxSpares = 6

// spares are segment files that are ready to become the active one.
type spares struct {
	mu      sync.Mutex
	serials []uint64
	// making lets only one be made at a time.
	making sync.Mutex
}

func (p *spares) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.serials)
}

func (p *spares) put(serials ...uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.serials = append(p.serials, serials...)
}

func (p *spares) take() (serial uint64, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.serials) == 0 {
		return 0, false
	}
	serial, p.serials = p.serials[0], p.serials[1:]
	return serial, true
}

// ensureSpare makes a spare if there is none. Writing zeros first doubles the
// traffic to the disk, so it is for a log that grows slowly, where it buys latency.
func (s *Store) ensureSpare(zeroed bool) error {
	s.spares.making.Lock()
	defer s.spares.making.Unlock()
	if s.spares.count() > 0 {
		return nil
	}
	serial := s.lastSerial.Add(1)
	f, err := s.dir.Open(dataName(serial), disk.Direct)
	if err != nil {
		return err
	}
	err = f.Allocate(int64(s.segmentSize))
	if zeroed {
		zeros := disk.Aligned(min(s.segmentSize, writeChunk))
		for at := 0; at < s.segmentSize && err == nil; at += len(zeros) {
			err = f.Write(int64(at), zeros)
		}
	}
	if err = errors.Join(err, f.Sync(), f.Close(), s.dir.Sync()); err != nil {
		return errors.Join(err, s.dir.Remove(dataName(serial)))
	}
	s.spares.put(serial)
	return nil
}

func (s *Store) takeSpare() (uint64, error) {
	for {
		if serial, ok := s.spares.take(); ok {
			return serial, nil
		}
		if err := s.awaitRoom(s.segmentSize, func() error { return s.ensureSpare(false) }); err != nil {
			return 0, err
		}
	}
}

// discard recycles or removes files that the manifest no longer lists. One
// that it cannot remove goes at the next start.
func (s *Store) discard(files []fileInfo) {
	var recycled []uint64
	for _, f := range files {
		s.opened.Remove(f.Serial)
		name := dataName(f.Serial)
		if s.spares.count()+len(recycled) < maxSpares && s.fullSegment(&f) {
			if serial := s.lastSerial.Add(1); s.dir.Rename(name, dataName(serial)) == nil {
				recycled = append(recycled, serial)
				continue
			}
		}
		_ = s.dir.Remove(name)
	}
	if len(recycled) > 0 && s.dir.Sync() == nil {
		s.spares.put(recycled...)
	}
}

// fullSegment reports whether the file has exactly the size of a segment.
func (s *Store) fullSegment(info *fileInfo) bool {
	f, err := s.dir.Open(dataName(info.Serial), disk.Read)
	if err != nil {
		return false
	}
	size, err := f.Size()
	return errors.Join(err, f.Close()) == nil && size == int64(s.segmentSize)
}

// TrimSpares gives back the disk of all but two spare segments.
func (s *Store) TrimSpares() {
	for s.spares.count() > 2 {
		if serial, ok := s.spares.take(); ok {
			_ = s.dir.Remove(dataName(serial))
		}
	}
}
