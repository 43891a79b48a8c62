package store

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/disk"
	"github.com/sluicemq/sluice/queue"
)

// stateKind marks the record that holds a snapshot's state. It comes last in a
// stream, which it ends.
const stateKind raft.LogType = 0xff

var errSuperseded = errors.New("a later snapshot has been installed")

// List implements raft.SnapshotStore. There is at most one snapshot: falling
// back to an older one would forget what the node has acknowledged.
func (s *Store) List() ([]*raft.SnapshotMeta, error) {
	if info := s.manifest.Load().Snapshot; info != nil {
		meta := info.Meta
		return []*raft.SnapshotMeta{&meta}, nil
	}
	return nil, nil
}

// State returns the snapshot's state, or nil if there is no snapshot.
func (s *Store) State() ([]byte, error) {
	s.filesMu.RLock()
	info := s.manifest.Load().Snapshot
	f, err := s.openState(info)
	s.filesMu.RUnlock()
	if info == nil || err != nil {
		return nil, err
	}
	return readState(f, info)
}

// openState needs filesMu or commitMu. Reading the file needs neither, since a
// snapshot is removed and never recycled, and must not hold up the log's rotation.
func (s *Store) openState(info *snapshotInfo) (disk.File, error) {
	if info == nil {
		return nil, nil
	}
	return s.openListed(snapshotName(info.Serial))
}

// readState closes the file.
func readState(f disk.File, info *snapshotInfo) ([]byte, error) {
	name := snapshotName(info.Serial)
	data := make([]byte, info.Size)
	if err := errors.Join(readFull(f, name, data, 0), f.Close()); err != nil {
		return nil, err
	}
	r, ok := parseRecord(data, info.Serial)
	if !ok {
		return nil, damaged("the snapshot %s is damaged", name)
	}
	return r.data, nil
}

// A Sink takes a new snapshot: the node's own by Save, or the leader's by Write.
type Sink struct {
	store *Store
	meta  raft.SnapshotMeta
	files fileWriter
	state []byte

	pipe     *io.PipeWriter
	received chan error
	closed   bool
}

// Create implements raft.SnapshotStore. It returns a *Sink.
func (s *Store) Create(version raft.SnapshotVersion, index, term uint64, configuration raft.Configuration,
	configurationIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	return &Sink{store: s, files: fileWriter{store: s, dir: s.dir}, meta: raft.SnapshotMeta{
		Version: version, ID: fmt.Sprintf("%d-%d", term, index), Index: index, Term: term,
		Configuration: configuration, ConfigurationIndex: configurationIndex,
	}}, nil
}

// ID implements raft.SnapshotSink.
func (k *Sink) ID() string { return k.meta.ID }

// Save stores and commits the state at index, which encode returns. Encode
// passes each index page to its argument, and is told where that will be found.
func (k *Sink) Save(index uint64, encode func(store func(blob []byte) queue.Span) []byte) (err error) {
	s := k.store
	s.tidyMu.Lock()
	defer s.tidyMu.Unlock()
	if current := s.manifest.Load().Snapshot; index != k.meta.Index || current != nil && current.Meta.Index > index {
		return errSuperseded
	}
	k.files.dir = reservedDir{s.dir, s}
	next := queue.Ref{Index: pageSpace | k.meta.Index}
	k.state = encode(func(blob []byte) queue.Span {
		span := queue.Span{Ref: next, Length: uint32(len(blob))}
		if next.Offset = span.End(); err == nil {
			err = k.files.add(&record{Ref: span.Ref, data: blob})
		}
		return span
	})
	// A follower may apply an entry before it has synced it.
	if err := errors.Join(err, s.Sync(k.meta.Index)); err != nil {
		return err
	}
	return k.commit(func(files []fileInfo, info *snapshotInfo) error {
		return s.commit(func(m *manifest) error {
			addFiles(m, files...)
			m.Snapshot = info
			return nil
		})
	})
}

// commit makes the files durable, has list put them in the manifest, and
// removes the snapshot before. It needs tidyMu.
func (k *Sink) commit(list func([]fileInfo, *snapshotInfo) error) error {
	s := k.store
	old, state := s.manifest.Load().Snapshot, record{kind: stateKind, data: k.state}
	info := &snapshotInfo{Meta: k.meta, Serial: s.lastSerial.Add(1), Size: int64(headerSize + len(k.state))}
	err := writeFile(k.files.dir, snapshotName(info.Serial), state.appendHeader(nil, info.Serial), k.state)
	var files []fileInfo
	if err == nil {
		files, err = k.files.finish()
	}
	if err != nil {
		_ = s.dir.Remove(snapshotName(info.Serial))
		return fmt.Errorf("write snapshot %s: %w", k.meta.ID, err)
	}
	k.closed = true // the manifest may list the files even if this fails
	if err := list(files, info); err != nil {
		return err
	}
	if old != nil {
		_ = s.dir.Remove(snapshotName(old.Serial))
	}
	return nil
}

// Write takes the next bytes of a stream that another store's Open gave.
func (k *Sink) Write(data []byte) (int, error) {
	if k.pipe == nil {
		var in *io.PipeReader
		in, k.pipe = io.Pipe()
		k.received = make(chan error, 1)
		go func() {
			err := k.receive(in)
			in.CloseWithError(err)
			k.received <- err
		}()
	}
	return k.pipe.Write(data)
}

func (k *Sink) receive(in io.Reader) error {
	var r record
	for {
		var err error
		if r, err = readRecord(in, 0, r.data); err != nil {
			return fmt.Errorf("receive snapshot %s: %w", k.meta.ID, err)
		}
		if r.kind == stateKind {
			k.state = r.data
			return nil
		}
		if err := k.files.add(&r); err != nil {
			return err
		}
	}
}

func (k *Sink) endStream() error {
	if k.pipe == nil {
		return errors.New("the snapshot is empty")
	}
	_ = k.pipe.Close()
	k.pipe = nil
	return <-k.received
}

// Close implements raft.SnapshotSink. A snapshot that came by Write replaces
// all that the store held, the log too, in one step.
func (k *Sink) Close() error {
	if k.closed {
		return nil
	}
	defer func() { _ = k.Cancel() }()
	if err := k.endStream(); err != nil {
		return err
	}
	s := k.store
	s.tidyMu.Lock()
	defer s.tidyMu.Unlock()
	return k.commit(func(files []fileInfo, info *snapshotInfo) error {
		var old []fileInfo
		replace := func() error {
			return s.failed(s.rotate(k.meta.Index+1, func(m *manifest) {
				old, m.Files, m.Snapshot, m.LogFirst = m.Files, files, info, k.meta.Index+1
			}))
		}
		defer func() { s.discard(old) }()
		if s.options.Install == nil {
			return replace()
		}
		return s.options.Install(replace)
	})
}

// Cancel implements raft.SnapshotSink.
func (k *Sink) Cancel() error {
	if !k.closed {
		k.closed = true
		_ = k.endStream()
		k.files.abandon()
	}
	return nil
}
