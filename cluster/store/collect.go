package store

import (
	"errors"
	"slices"

	"github.com/sluicemq/sluice/queue"
)

// Roots is all that still refers to stored bytes, as of the current snapshot.
// Whatever is referred to later was either live then or has been logged since.
type Roots interface {
	// Ranges visits ranges of indexes that cover it all, and is cheap.
	Ranges(visit func(first, last uint64))
	// Spans visits exactly what is live from first to last.
	Spans(reader queue.BlobReader, first, last uint64, visit func(queue.Span)) error
}

// Effort says how hard Collect tries.
type Effort uint8

// The efforts.
const (
	// Quick drops the files that no range touches, and reads nothing.
	Quick Effort = iota
	// Sparse also rewrites the files that are more than half dead.
	Sparse
	// Thorough rewrites until little dead space is left at all.
	Thorough
)

const (
	// toleratedSegments is how much dead space Thorough leaves, in segments.
	toleratedSegments = 2
	// groupSegments bounds how much is examined at once, and so the memory for spans.
	groupSegments = 16
	// mergeGap is the largest gap between live spans that is cheaper to keep than to cut out.
	mergeGap = headerSize + extentSize
)

// ErrHeld reports that Collect did nothing more because of a Hold.
var ErrHeld = errors.New("the files are being read")

// CompactionPoint returns the entry before which Raft's log may go. It is the
// start of a segment that leaves the last least bytes, and entry needed too if
// that is within the last most bytes.
func (s *Store) CompactionPoint(needed uint64, least, most int64) (index uint64, moves bool) {
	m := s.manifest.Load()
	index, kept := m.ActiveFirst, int64(0)
	for _, f := range slices.Backward(m.Files[fileAt(m.Files, m.LogFirst):fileAt(m.Files, pageSpace)]) {
		if kept < least {
			index = f.First
		}
		if kept += f.size(); kept <= most && f.First <= needed && needed <= f.Last {
			index = f.First
		}
	}
	return index, index > m.LogFirst
}

// Collect ends Raft's log before compactTo, as far as the snapshot allows, and
// frees the disk that roots do not need. Roots describes the snapshot at index.
func (s *Store) Collect(index, compactTo uint64, roots Roots, effort Effort) error {
	s.tidyMu.Lock()
	defer s.tidyMu.Unlock()
	m := s.manifest.Load()
	if m.Snapshot == nil || m.Snapshot.Meta.Index != index {
		return errSuperseded
	}
	logFirst := max(m.LogFirst, min(compactTo, index+1))
	messages := m.Files[:fileAt(m.Files, logFirst)]
	files := slices.Concat(messages, m.Files[fileAt(m.Files, pageSpace):])
	live, dead := partition(files, roots)
	if err := s.replace(dead, nil, logFirst); err != nil || effort == Quick {
		return err
	}
	tolerated := int64(toleratedSegments * s.segmentSize)
	for len(live) > 0 {
		end, size := 0, int64(0)
		for ; end < len(live) && size < int64(groupSegments*s.segmentSize) && live[end].First&pageSpace == live[0].First&pageSpace; end++ {
			size += live[end].size()
		}
		if err := s.rewrite(live[:end], roots, effort, &tolerated); err != nil {
			return err
		}
		live = live[end:]
	}
	return nil
}

// partition splits files by whether any of the roots' ranges touches them.
func partition(files []fileInfo, roots Roots) (live, dead []fileInfo) {
	reach := make([]uint64, len(files)+1) // the furthest end of the ranges that begin at each file
	roots.Ranges(func(first, last uint64) {
		i := fileAt(files, first)
		reach[i] = max(reach[i], last)
	})
	furthest := uint64(0)
	for i, f := range files {
		if furthest = max(furthest, reach[i]); furthest >= f.First {
			live = append(live, f)
		} else {
			dead = append(dead, f)
		}
	}
	return live, dead
}

// replace swaps files in the manifest, and then discards the old ones.
func (s *Store) replace(old, fresh []fileInfo, logFirst uint64) error {
	if len(old) == 0 && logFirst <= s.manifest.Load().LogFirst {
		return nil
	}
	gone := map[uint64]bool{}
	for _, f := range old {
		gone[f.Serial] = true
	}
	err := s.commit(func(m *manifest) error {
		if s.holds.Load() > 0 {
			return ErrHeld
		}
		m.Files = slices.DeleteFunc(m.Files, func(f fileInfo) bool { return gone[f.Serial] })
		addFiles(m, fresh...)
		m.LogFirst = max(m.LogFirst, logFirst)
		return nil
	})
	if err == nil {
		s.discard(old)
	} else if errors.Is(err, ErrHeld) {
		s.discard(fresh)
	}
	return err
}

// rewrite copies what is live out of the wasteful files of a group. Files that
// are neighbours are merged, with tiny ones between them.
func (s *Store) rewrite(group []fileInfo, roots Roots, effort Effort, tolerated *int64) error {
	var spans spanSet
	if err := roots.Spans(s.NewReader(), group[0].First, group[len(group)-1].Last, spans.add); err != nil {
		return err
	}
	spans.merge()
	var run []fileInfo
	worthwhile := false
	for _, f := range append(slices.Clip(group), fileInfo{}) { // the empty one ends the last run
		need := spans.within(f.First, f.Last).storedSize()
		waste := f.size() - need
		wasteful := waste > need && waste > int64(tableSize(1)) || effort == Thorough && waste > *tolerated
		if f.Serial != 0 && (wasteful || f.size() < int64(s.segmentSize/16)) {
			run, worthwhile = append(run, f), worthwhile || wasteful || len(run) > 0
			continue
		}
		*tolerated -= min(max(waste, 0), *tolerated)
		if worthwhile {
			if err := s.copyLive(run, &spans); err != nil {
				return err
			}
		}
		run, worthwhile = nil, false
	}
	return nil
}

func (s *Store) copyLive(files []fileInfo, spans *spanSet) error {
	w := fileWriter{store: s, dir: s.dir}
	if spans.within(files[0].First, files[len(files)-1].Last).storedSize() < int64(s.segmentSize) {
		w.dir = reservedDir{s.dir, s} // it borrows little, and pays that back
	}
	var buffer []byte
	copyFile := func(f *fileInfo) error {
		extents, err := s.extents(f, f.Last)
		for _, e := range extents {
			var whole record
			for _, span := range spans.within(e.Index, e.Index).overlapping(e.Span) {
				if whole.data == nil {
					if whole, err = s.readExtent(f, e, &buffer); err != nil {
						return s.failed(err)
					}
				}
				from, to := max(span.Offset, e.Offset), min(span.End(), e.End())
				piece := record{Ref: queue.Ref{Index: e.Index, Offset: from}, data: whole.data[from-e.Offset : to-e.Offset]}
				if err := w.add(&piece); err != nil {
					return err
				}
			}
		}
		return s.failed(err)
	}
	var err error
	for i := 0; i < len(files) && err == nil; i++ {
		err = copyFile(&files[i])
	}
	var fresh []fileInfo
	if err == nil {
		fresh, err = w.finish()
	}
	if err != nil {
		w.abandon()
		return err
	}
	return s.replace(files, fresh, 0)
}
