package store

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sort"
	"strconv"
	"strings"
	"syscall"

	"github.com/sluicemq/sluice/cluster/disk"
	"github.com/sluicemq/sluice/queue"
)

// pageSpace is set in the index of the spans that hold a queue's index pages.
// Each snapshot stores its new pages as one such entry, so that they are found,
// rewritten and sent to other nodes just as message bytes are.
const pageSpace = 1 << 63

// fileInfo describes a sealed file: records, and then their table.
type fileInfo struct {
	_struct struct{} `codec:",toarray"` //nolint:unused // read by the codec
	Serial  uint64
	// First and Last bound its indexes. Records after Last were cut from the log.
	First, Last uint64
	TableAt     int64
	Extents     int
}

func (f *fileInfo) size() int64 { return f.TableAt + int64(tableSize(f.Extents)) }

const (
	dataSuffix     = ".log"
	snapshotSuffix = ".snap"
)

func dataName(serial uint64) string     { return fmt.Sprintf("%012d%s", serial, dataSuffix) }
func snapshotName(serial uint64) string { return fmt.Sprintf("%012d%s", serial, snapshotSuffix) }

// serialOf returns the serial in a file's name, or 0.
func serialOf(name string) uint64 {
	digits, _, _ := strings.Cut(name, ".")
	serial, _ := strconv.ParseUint(digits, 10, 64)
	return serial
}

func ours(name string) bool {
	return name == dataName(serialOf(name)) || name == snapshotName(serialOf(name))
}

// fileAt returns the place of the first file that reaches index.
func fileAt(files []fileInfo, index uint64) int {
	return sort.Search(len(files), func(i int) bool { return files[i].Last >= index })
}

func addFiles(m *manifest, files ...fileInfo) {
	for _, f := range files {
		m.Files = slices.Insert(m.Files, fileAt(m.Files, f.First), f)
	}
}

// maxOpenFiles bounds the sealed files that are open with their tables in
// memory. Past it the least recently used is closed.
const maxOpenFiles = 64

type openFile struct {
	disk.File
	serial  uint64
	extents []extent
}

// openListed opens a file that the manifest lists.
func (s *Store) openListed(name string) (disk.File, error) {
	f, err := s.dir.Open(name, disk.Read)
	if errors.Is(err, os.ErrNotExist) {
		return nil, damaged("the file %s is missing", name)
	}
	return f, err
}

// unreadable reports whether a read failed because the bytes are not there to be had.
func unreadable(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.EIO)
}

func readFull(f disk.File, name string, into []byte, at int64) error {
	_, err := f.ReadAt(into, at)
	if unreadable(err) {
		return damaged("the file %s cannot be read up to offset %d: %v", name, at+int64(len(into)), err)
	}
	return err
}

func (s *Store) open(info *fileInfo) (*openFile, error) {
	if f, ok := s.opened.Get(info.Serial); ok {
		return f, nil
	}
	name := dataName(info.Serial)
	file, err := s.openListed(name)
	if err != nil {
		return nil, err
	}
	table := make([]byte, tableSize(info.Extents))
	err = readFull(file, name, table, info.TableAt)
	extents, ok := decodeTable(table)
	if err == nil && !ok {
		err = damaged("log segment %s is damaged in its table, at offset %d", name, info.TableAt)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	f := &openFile{file, info.Serial, extents}
	if first, raced, _ := s.opened.PeekOrAdd(info.Serial, f); raced {
		return first, file.Close()
	}
	return f, nil
}

// withFile runs read again if the file was closed under it to make room.
func (s *Store) withFile(info *fileInfo, read func(*openFile) error) error {
	for {
		f, err := s.open(info)
		if err == nil {
			err = read(f)
		}
		if !errors.Is(err, os.ErrClosed) {
			return err
		}
	}
}

// extents returns those of a file's records that have an index up to last.
func (s *Store) extents(info *fileInfo, last uint64) (extents []extent, err error) {
	err = s.withFile(info, func(f *openFile) error {
		end := sort.Search(len(f.extents), func(i int) bool { return f.extents[i].Index > min(last, info.Last) })
		extents = f.extents[:end]
		return nil
	})
	return extents, err
}

// readExtent reads and checks a whole record, into buffer if that is large enough.
func (s *Store) readExtent(info *fileInfo, e extent, buffer *[]byte) (r record, err error) {
	size := headerSize + int(e.Length)
	*buffer = slices.Grow((*buffer)[:0], size)[:size]
	name := dataName(info.Serial)
	if err := s.withFile(info, func(f *openFile) error { return readFull(f, name, *buffer, int64(e.at)) }); err != nil {
		return r, err
	}
	r, ok := parseRecord(*buffer, info.Serial)
	if !ok || r.Ref != e.Ref {
		return r, damaged("log segment %s is damaged at offset %d", name, e.at)
	}
	return r, nil
}

// A fileWriter writes records, in order, to as many sealed files as they need.
// The files count for nothing until the manifest lists them.
type fileWriter struct {
	store   *Store
	dir     disk.Dir
	done    []fileInfo
	file    disk.File
	serial  uint64
	extents []extent
	written int64
	buffer  []byte
}

// writeChunk is how much a fileWriter gathers before it writes.
const writeChunk = 1 << 20

func (w *fileWriter) add(r *record) (err error) {
	at := w.written + int64(len(w.buffer))
	if w.file != nil {
		// One index is never split over files, and pages never share one with messages.
		last := w.extents[len(w.extents)-1].Index
		if last != r.Index && at >= int64(w.store.segmentSize) || last&pageSpace != r.Index&pageSpace {
			if err := w.seal(); err != nil {
				return err
			}
		}
	}
	if w.file == nil {
		w.serial, at = w.store.lastSerial.Add(1), 0
		if w.file, err = w.dir.Open(dataName(w.serial), disk.Write); err != nil {
			w.file = nil
			return err
		}
	}
	w.extents = append(w.extents, extent{queue.Span{Ref: r.Ref, Length: uint32(len(r.data))}, uint32(at)})
	if w.buffer = append(r.appendHeader(w.buffer, w.serial), r.data...); len(w.buffer) >= writeChunk {
		err = w.file.Write(w.written, w.buffer)
		w.written, w.buffer = w.written+int64(len(w.buffer)), w.buffer[:0]
	}
	return err
}

func (w *fileWriter) seal() error {
	w.done = append(w.done, fileInfo{
		Serial: w.serial, First: w.extents[0].Index, Last: w.extents[len(w.extents)-1].Index,
		TableAt: w.written + int64(len(w.buffer)), Extents: len(w.extents),
	})
	err := w.file.Write(w.written, append(w.buffer, encodeTable(w.extents)...))
	err = errors.Join(err, w.file.Sync(), w.file.Close())
	w.file, w.extents, w.written, w.buffer = nil, nil, 0, w.buffer[:0]
	return err
}

// finish makes the files durable and returns them.
func (w *fileWriter) finish() ([]fileInfo, error) {
	if w.file != nil {
		if err := w.seal(); err != nil {
			return nil, err
		}
	}
	return w.done, w.store.dir.Sync()
}

// abandon removes what was written.
func (w *fileWriter) abandon() {
	if w.file != nil {
		_ = w.file.Close()
		w.done = append(w.done, fileInfo{Serial: w.serial})
	}
	w.store.discard(w.done)
	w.file, w.done = nil, nil
}
