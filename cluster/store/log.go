package store

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/disk"
	"github.com/sluicemq/sluice/queue"
)

// recentBytes is how much of the log's end stays in memory, if the active
// segment, which always does, is smaller.
const recentBytes = 12 << 20

// Append adds entries to the log without waiting for the disk. They are durable
// once Sync has covered them. Only one goroutine may append or truncate.
func (s *Store) Append(entries []*raft.Log) error {
	for _, entry := range entries {
		if next := s.next.Load(); entry.Index != next {
			return fmt.Errorf("cannot append entry %d where %d is next", entry.Index, next)
		}
		if !s.active.fits(len(entry.Data), s.segmentSize) {
			if len(s.active.extents) == 0 {
				return fmt.Errorf("an entry of %d bytes does not fit a log segment", len(entry.Data))
			}
			if err := s.rotate(entry.Index, nil); err != nil {
				return s.failed(err)
			}
		}
		r := record{queue.Ref{Index: entry.Index}, entry.Term, entry.Type, entry.Data}
		s.mu.Lock()
		r.data = s.active.append(&r)
		s.recent = append(s.recent, r)
		s.recentSize += headerSize + len(r.data)
		for s.recentSize > min(recentBytes, s.segmentSize) && s.recent[0].Index < s.active.first {
			s.recentSize -= headerSize + len(s.recent[0].data)
			s.recent[0], s.recent = record{}, s.recent[1:]
		}
		s.next.Add(1)
		s.mu.Unlock()
		s.logged.Add(int64(headerSize + len(r.data)))
	}
	return nil
}

// Sync returns once the entries up to index are on disk. Calls that overlap
// share one write.
func (s *Store) Sync(index uint64) error {
	if s.synced.Load() >= index {
		return nil
	}
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if s.synced.Load() >= index {
		return nil
	}
	return s.failed(s.flush())
}

// Synced returns the last entry that is on disk.
func (s *Store) Synced() uint64 { return s.synced.Load() }

// flush needs writeMu.
func (s *Store) flush() error {
	s.mu.Lock()
	g, last := s.active, s.next.Load()-1
	offset, pieces := g.unwritten(s.pieces[:0], s.scratch)
	end := g.end
	s.mu.Unlock()
	if s.writeErr != nil || end == g.written {
		return s.writeErr
	}
	began := time.Now()
	defer s.flushing.begin().end()
	// After a failed sync the kernel may have dropped the data, and a second
	// would then succeed, so the first failure is final.
	if s.writeErr = g.file.Write(int64(offset), pieces...); s.writeErr == nil {
		s.writeErr = g.file.Sync()
	}
	if s.writeErr != nil {
		return s.writeErr
	}
	clear(pieces)
	s.pieces, g.written = pieces, end
	s.options.Synced(time.Since(began))
	if s.writeErr = s.mark.update(func(m *markState) { m.serial, m.offset = g.serial, uint64(g.recordsEnd(end)) }); s.writeErr == nil {
		s.synced.Store(last)
	}
	return s.writeErr
}

// slowSegment is how long a segment must take to fill for its successors to be zeroed.
const slowSegment = 2 * time.Second

// rotate seals the active segment and starts one whose first entry is next.
// The entries from next on, if there are any, are dropped, and change, unless
// nil, is made to the manifest in the same step.
func (s *Store) rotate(next uint64, change func(*manifest)) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	defer s.rotating.begin().end()
	old := s.active
	sealed := fileInfo{Serial: old.serial, First: old.first, Last: s.next.Load() - 1, TableAt: int64(old.end), Extents: len(old.extents)}
	if len(old.extents) > 0 {
		table := encodeTable(old.extents)
		s.mu.Lock()
		old.tableAt = old.end
		copy(old.reserve(len(table)), table)
		s.mu.Unlock()
		if err := s.flush(); err != nil {
			return err
		}
	}
	serial, err := s.takeSpare()
	if err != nil {
		return err
	}
	file, err := s.dir.Open(dataName(serial), disk.Direct)
	if err != nil {
		return err
	}
	var dropped []fileInfo
	err = s.commit(func(m *manifest) error {
		if dropped = cutLog(m, sealed, next); change != nil {
			change(m)
		}
		m.Active, m.ActiveFirst = serial, next
		return nil
	})
	if err != nil {
		return errors.Join(err, file.Close())
	}
	s.mu.Lock()
	s.active = &segment{file: file, serial: serial, first: next, began: time.Now(), chunks: []chunk{{}}}
	if next != s.next.Load() || change != nil {
		s.recent, s.recentSize = nil, 0
	}
	s.next.Store(next)
	s.synced.Store(next - 1)
	s.mu.Unlock()
	s.retire(old, &sealed, dropped)
	return nil
}

// cutLog lists the sealed segment, and then ends the log before next.
func cutLog(m *manifest, sealed fileInfo, next uint64) (dropped []fileInfo) {
	if sealed.Extents > 0 {
		addFiles(m, sealed)
	} else if sealed.Serial != 0 {
		dropped = append(dropped, sealed)
	}
	from, to := fileAt(m.Files, next), fileAt(m.Files, pageSpace)
	if from < to && m.Files[from].First < next {
		m.Files[from].Last = next - 1
		from++
	}
	dropped = append(dropped, m.Files[from:to]...)
	m.Files = slices.Delete(m.Files, from, to)
	return dropped
}

// retire closes a sealed segment, gives back its unused space if that is much,
// and has the next spare made.
func (s *Store) retire(old *segment, sealed *fileInfo, dropped []fileInfo) {
	if old.file != nil {
		if sealed.Extents > 0 && sealed.size() < int64(s.segmentSize)*7/8 {
			_ = old.file.Truncate(sealed.size())
		}
		_ = old.file.Close()
	}
	s.discard(dropped)
	zeroed := time.Since(old.began) > slowSegment
	s.background.Go(func() { _ = s.ensureSpare(zeroed) }) // if it fails, so will the next rotation, and say why
}

// FirstIndex implements raft.LogStore.
func (s *Store) FirstIndex() (uint64, error) {
	if first := s.manifest.Load().LogFirst; first < s.next.Load() {
		return first, nil
	}
	return 0, nil
}

// Compacted returns the last entry that the snapshot has replaced, or 0.
func (s *Store) Compacted() uint64 { return s.manifest.Load().LogFirst - 1 }

// LastIndex implements raft.LogStore.
func (s *Store) LastIndex() (uint64, error) {
	if next := s.next.Load(); s.manifest.Load().LogFirst < next {
		return next - 1, nil
	}
	return 0, nil
}

// IsMonotonic implements raft.MonotonicLogStore: the log can have no gaps.
func (*Store) IsMonotonic() bool { return true }

func (s *Store) recentRecord(index uint64) (record, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.recent) == 0 || index < s.recent[0].Index || index-s.recent[0].Index >= uint64(len(s.recent)) {
		return record{}, false
	}
	return s.recent[index-s.recent[0].Index], true
}

// GetLog implements raft.LogStore. The entry's data must not be changed.
func (s *Store) GetLog(index uint64, entry *raft.Log) error {
	if index < s.manifest.Load().LogFirst || index >= s.next.Load() {
		return raft.ErrLogNotFound
	}
	r, ok := s.recentRecord(index)
	if !ok {
		err := s.locate(queue.Span{Ref: queue.Ref{Index: index}}, func(info *fileInfo, _ *openFile, e extent) (err error) {
			if index < s.manifest.Load().LogFirst {
				return ErrGone // compacted meanwhile, and perhaps no longer whole
			}
			r, err = s.readExtent(info, e, new([]byte))
			return err
		})
		if errors.Is(err, ErrGone) {
			return raft.ErrLogNotFound
		} else if err != nil {
			return s.failed(err)
		}
	}
	*entry = raft.Log{Index: index, Term: r.term, Type: r.kind, Data: r.data}
	return nil
}

// DeleteRange implements raft.LogStore for the end of the log, which a new
// leader may overrule. The start of the log goes by Collect.
func (s *Store) DeleteRange(first, last uint64) error {
	if last+1 < s.next.Load() {
		return fmt.Errorf("cannot delete entries %d to %d from the middle of the log", first, last)
	}
	if first < s.manifest.Load().LogFirst || first >= s.next.Load() {
		return nil
	}
	return s.failed(s.rotate(first, nil))
}

// Logged returns the bytes appended since the store was opened, counting also
// those that it found after the snapshot.
func (s *Store) Logged() int64 { return s.logged.Load() }
