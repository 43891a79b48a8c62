package store

import (
	"cmp"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/sluicemq/sluice/cluster/beat"
	"github.com/sluicemq/sluice/cluster/disk"
	"github.com/sluicemq/sluice/queue"
)

// DefaultSegmentSize is the size of a log segment.
const DefaultSegmentSize = 16 << 20

// markSyncInterval bounds how far the mark can lag after a power cut.
const markSyncInterval = 250 * time.Millisecond

// Options says how to open a store. Only Path is required.
type Options struct {
	// Path is the data directory, which the caller has locked.
	Path string
	// WrapDir lets a test come between the store and its log directory.
	WrapDir func(disk.Dir) disk.Dir
	// SegmentSize is a power of two, larger than any entry.
	SegmentSize int
	// Failed is told of a failed write, and of Damage found by a read. The
	// store cannot be trusted afterwards, so it need not return.
	Failed func(error)
	// Synced is told how long each write and sync of the log took.
	Synced func(time.Duration)
	// Full is told when the disk has run out, and the reserve is being spent.
	Full func()
	// Stopping ends the log's wait for room on a full disk. If it is nil, the log does not wait.
	Stopping <-chan struct{}
	// Install is called to take in a snapshot from the leader. It stops all use
	// of the old state, calls replace, and then loads the new.
	Install func(replace func() error) error
}

// A Store is an open data directory. It is Raft's stable store and snapshot
// store, and with Append and Sync, its log.
type Store struct {
	options     Options
	dir         disk.Dir
	segmentSize int
	stable      *raftboltdb.BoltStore
	mark        mark
	spares      spares
	reserve     reserve
	opened      *lru.Cache[uint64, *openFile]
	lastSerial  atomic.Uint64
	holds       atomic.Int64
	background  sync.WaitGroup
	closing     chan struct{}

	// The locks are listed in the order in which they are taken.
	tidyMu   sync.Mutex // snapshots and collection
	writeMu  sync.Mutex // writes to the active segment, and its replacement
	commitMu sync.Mutex
	filesMu  sync.RWMutex // held for reading while a listed file is read
	mu       sync.Mutex   // active's contents, and recent

	manifest atomic.Pointer[manifest]

	active       *segment
	recent       []record
	recentSize   int
	next, synced atomic.Uint64
	logged       atomic.Int64

	pieces   [][]byte
	scratch  []byte
	writeErr error

	flushing, rotating, committing, reading watch
}

// Open opens a data directory, or sets up an empty one. It cuts off a write
// that was torn before it was synced, and returns Damage for any other fault.
func Open(options Options) (_ *Store, err error) {
	fresh, err := checkFormat(options.Path)
	if err == nil && fresh {
		err = checkUnbuilt(options.Path)
	}
	if err != nil {
		return nil, err
	}
	s := &Store{
		options: options, segmentSize: cmp.Or(options.SegmentSize, DefaultSegmentSize),
		scratch: disk.Aligned(disk.Block), closing: make(chan struct{}), active: &segment{},
	}
	s.options.Failed, s.options.Stopping = nil, nil // until it is open, the caller gets the error
	if options.Full == nil {
		s.options.Full = func() {}
	}
	if options.Synced == nil {
		s.options.Synced = func(time.Duration) {}
	}
	s.opened, _ = lru.NewWithEvict(maxOpenFiles, func(_ uint64, f *openFile) { _ = f.Close() })
	defer func() {
		if err != nil {
			_ = s.Close()
		}
	}()
	if err := s.openMetadata(fresh); err != nil {
		return nil, err
	}
	if err := s.recover(); err != nil {
		return nil, err
	}
	if err := s.label(s.Identity().Cluster); err != nil {
		return nil, err
	}
	s.options.Failed, s.options.Stopping = options.Failed, options.Stopping
	s.resizeReserve(0) // to learn its size
	s.refillReserve()
	s.background.Go(func() { beat.Every(markSyncInterval, nil, s.closing, func() { _ = s.failed(s.mark.sync()) }) })
	s.background.Go(func() { beat.Every(roomInterval, nil, s.closing, s.refillReserve) })
	return s, nil
}

func (s *Store) openMetadata(fresh bool) (err error) {
	path := s.options.Path
	logDir := filepath.Join(path, logDirName)
	if fresh {
		if err := os.MkdirAll(logDir, 0o700); err != nil {
			return err
		}
	}
	if s.dir = disk.OS(logDir); s.options.WrapDir != nil {
		s.dir = s.options.WrapDir(s.dir)
	}
	var m manifest
	if !fresh {
		if m, err = readManifest(path); err != nil {
			return err
		}
		if err := s.checkSize(markName, markSize); err != nil {
			return err
		}
	}
	err = s.withReserve(0, func() (err error) {
		s.stable, err = renewStable(path, &m)
		return err
	})
	if err != nil {
		return err
	}
	if s.mark.file, err = s.dir.Open(markName, disk.Write); err != nil {
		return err
	}
	if m.Raft == nil {
		m.Raft = map[string][]byte{}
	}
	s.manifest.Store(&m)
	s.lastSerial.Store(m.LastSerial)
	if !fresh {
		return s.mark.load()
	}
	err = s.commit(func(m *manifest) error {
		m.Identity.ID, m.LogFirst, m.ActiveFirst = rand.Text()[:16], 1, 1
		return s.mark.file.Write(0, make([]byte, 2*markStride))
	})
	if err := errors.Join(err, s.mark.sync(), s.dir.Sync()); err != nil {
		return err
	}
	return writeFormat(path)
}

// recover checks that every listed file is there, removes the others, and
// seals what the active segment holds.
func (s *Store) recover() error {
	m := s.manifest.Load()
	if s.mark.state.generation > m.Generation {
		return damaged("the stable store has lost its last change")
	}
	listed := map[string]int64{}
	for _, f := range m.Files {
		listed[dataName(f.Serial)] = f.size()
		if f.Last < pageSpace && (m.Snapshot == nil || f.Last > m.Snapshot.Meta.Index) {
			s.logged.Add(f.size())
		}
	}
	if m.Snapshot != nil {
		listed[snapshotName(m.Snapshot.Serial)] = m.Snapshot.Size
	}
	if m.Active != 0 {
		listed[dataName(m.Active)] = int64(s.segmentSize)
	}
	for name, size := range listed {
		if err := s.checkSize(name, size); err != nil {
			return err
		}
	}
	s.next.Store(m.ActiveFirst)
	if m.Active != 0 {
		if err := s.recoverActive(m); err != nil {
			return err
		}
	}
	if err := s.checkUnapplied(m); err != nil {
		return err
	}
	names, err := s.dir.List()
	for _, name := range names {
		if _, keep := listed[name]; ours(name) && !keep {
			err = errors.Join(err, s.dir.Remove(name))
		}
	}
	if err != nil {
		return err
	}
	_ = s.ensureSpare(true) // if it fails, rotation tries the reserve, and says why
	// A new segment, because whole records may lie beyond a torn one, and must
	// never come to follow what is written next.
	return s.rotate(s.next.Load(), nil)
}

func (s *Store) checkSize(name string, least int64) error {
	f, err := s.openListed(name)
	if err != nil {
		return err
	}
	size, err := f.Size()
	if err == nil && size < least {
		err = damaged("the file %s has %d bytes and should have %d", name, size, least)
	}
	return errors.Join(err, f.Close())
}

func (s *Store) recoverActive(m *manifest) error {
	name := dataName(m.Active)
	file, err := s.dir.Open(name, disk.Direct)
	if err != nil {
		return err
	}
	g := &segment{file: file, serial: m.Active, first: m.ActiveFirst}
	s.active = g
	data := disk.Aligned(s.segmentSize)
	if err := readFull(file, name, data, 0); err != nil {
		return err
	}
	for {
		r, ok := parseRecord(data[g.end:], g.serial)
		if !ok || r.Index != s.next.Load() {
			break
		}
		g.extents = append(g.extents, extent{queue.Span{Ref: r.Ref, Length: uint32(len(r.data))}, uint32(g.end)})
		g.end += headerSize + len(r.data)
		s.next.Add(1)
	}
	if mark := s.mark.state; mark.serial == g.serial && uint64(g.end) < mark.offset {
		return damaged("log segment %s is damaged at offset %d", name, g.end)
	}
	g.written, g.chunks = g.end, []chunk{{0, data[:g.end]}}
	s.logged.Add(int64(g.end))
	return nil
}

// checkUnapplied reads the sealed entries after the snapshot. Raft is about to
// read them too, and would panic on a bad one.
func (s *Store) checkUnapplied(m *manifest) error {
	from := uint64(1)
	if m.Snapshot != nil {
		from = m.Snapshot.Meta.Index + 1
	}
	return s.verify(m.Files[fileAt(m.Files, from):fileAt(m.Files, pageSpace)], func(*record) error { return nil })
}

// verify reads and checks the records of sealed files, and passes each to visit.
func (s *Store) verify(files []fileInfo, visit func(*record) error) error {
	var buffer []byte
	for i := range files {
		extents, err := s.extents(&files[i], files[i].Last)
		if err != nil {
			return s.failedIn(&files[i], err)
		}
		for _, e := range extents {
			r, err := s.readExtent(&files[i], e, &buffer)
			if err != nil {
				return s.failedIn(&files[i], err)
			}
			if err := visit(&r); err != nil {
				return err
			}
		}
	}
	return nil
}

// failed reports an error, if it is one, after which the store cannot be trusted.
func (s *Store) failed(err error) error {
	if err != nil && s.options.Failed != nil {
		s.options.Failed(err)
	}
	return err
}

// failedIn is failed for a read of a held file. A snapshot from the leader
// does not wait for holds, and a file that it has replaced is not damaged.
func (s *Store) failedIn(info *fileInfo, err error) error {
	if err != nil && !s.lists(info.Serial) {
		return errSuperseded
	}
	return s.failed(err)
}

// Free returns the bytes that the disk has left, less what the reserve is owed.
func (s *Store) Free() (int64, error) {
	free, err := s.dir.Free()
	return max(0, free-s.reserveMissing()), err
}

// Size returns the bytes of the files that hold the log, messages and index pages.
func (s *Store) Size() int64 {
	size := int64(s.segmentSize)
	for _, f := range s.manifest.Load().Files {
		size += f.size()
	}
	return size
}

// Close closes the store, which must no longer be in use.
func (s *Store) Close() (err error) {
	close(s.closing)
	s.background.Wait()
	s.opened.Purge()
	if s.active.file != nil {
		err = s.active.file.Close()
	}
	if s.mark.file != nil {
		err = errors.Join(err, s.mark.sync(), s.mark.file.Close())
	}
	if s.stable != nil {
		err = errors.Join(err, s.stable.Close())
	}
	return err
}
