package store

import (
	"errors"
	"io"
	"slices"

	"github.com/sluicemq/sluice/cluster/disk"
)

// Scrub reads the snapshot and every file of the log from the disk, and returns
// the first Damage, without telling Failed: nothing has yet relied on those
// bytes. Before each read it calls pace, whose error ends it.
func (s *Store) Scrub(pace func(bytes int) error) error {
	if _, err := s.State(); err != nil {
		return err
	}
	s.mark.mu.Lock()
	mark := s.mark.state
	s.mark.mu.Unlock()
	// The active segment has no table yet.
	files := append([]fileInfo{{Serial: mark.serial, TableAt: int64(mark.offset)}}, s.manifest.Load().Files...)
	buffer := disk.Aligned(writeChunk)
	for i := range files {
		// A file that was let go meanwhile may have been reused.
		if err := s.scrubFile(&files[i], buffer, pace); err != nil && (s.lists(files[i].Serial) || !errors.As(err, new(*Damage))) {
			return err
		}
	}
	return nil
}

func (s *Store) lists(serial uint64) bool {
	m := s.manifest.Load()
	return m.Active == serial || slices.ContainsFunc(m.Files, func(f fileInfo) bool { return f.Serial == serial })
}

// openUncached opens a file past the page cache, which would answer for the
// disk, and be flushed of what consumers need. It returns nil if it has been let go.
func (s *Store) openUncached(serial uint64) (disk.File, error) {
	s.filesMu.RLock()
	defer s.filesMu.RUnlock()
	if !s.lists(serial) {
		return nil, nil
	}
	if err := s.checkSize(dataName(serial), 0); err != nil {
		return nil, err
	}
	return s.dir.Open(dataName(serial), disk.Direct)
}

func (s *Store) scrubFile(info *fileInfo, buffer []byte, pace func(int) error) error {
	f, err := s.openUncached(info.Serial)
	if f == nil || err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	name, in := dataName(info.Serial), &blockReader{file: f, buffer: buffer, pace: pace}
	var r record
	at := int64(0)
	for at < info.TableAt && err == nil {
		if r, err = readRecord(in, info.Serial, r.data); err == nil {
			at += int64(headerSize + len(r.data))
		}
	}
	if err == nil && info.Extents > 0 {
		table := make([]byte, tableSize(info.Extents))
		_, err = io.ReadFull(in, table)
		if _, ok := decodeTable(table); err == nil && !ok {
			err = errChecksum
		}
	}
	if errors.Is(err, errChecksum) || unreadable(err) {
		return damaged("log segment %s is damaged at offset %d", name, at)
	}
	return err
}

// A blockReader reads a Direct file from its start.
type blockReader struct {
	file         disk.File
	offset       int64
	buffer, rest []byte
	pace         func(int) error
	err          error
}

func (b *blockReader) Read(into []byte) (int, error) {
	if len(b.rest) == 0 && b.err == nil {
		if b.err = b.pace(len(b.buffer)); b.err == nil {
			n, err := b.file.ReadAt(b.buffer, b.offset)
			// Only the file's end is within a block, and reading on from there may be refused.
			if b.offset, b.rest, b.err = b.offset+int64(n), b.buffer[:n], err; n%disk.Block != 0 {
				b.err = io.EOF
			}
		}
	}
	if len(b.rest) == 0 {
		return 0, b.err
	}
	n := copy(into, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}
