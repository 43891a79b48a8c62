package store

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// leastHoldBytes is how far the log may always grow while a snapshot is being
// sent. Past that and the snapshot's own size the stream fails, because nothing
// can be deleted until it ends.
const leastHoldBytes = 4 << 30

// Hold keeps every file until release is called, or a snapshot is installed.
func (s *Store) Hold() (release func()) {
	s.holds.Add(1)
	return sync.OnceFunc(func() { s.holds.Add(-1) })
}

// A stream is a snapshot with all the records up to its index, each checked as
// it is read, so that damage does not spread to the node that receives it.
type stream struct {
	store   *Store
	files   []fileInfo
	recent  []record
	state   []byte
	size    int64
	release func()

	start sync.Once
	pipe  *io.PipeReader
	done  sync.WaitGroup
}

// Open implements raft.SnapshotStore. It opens the current snapshot, which may
// be later than the one asked for, as a stream for another store's Sink.
func (s *Store) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	t := &stream{store: s}
	meta, err := t.capture()
	for i := 0; err == nil && i < len(t.files); i++ {
		var extents []extent
		extents, err = s.extents(&t.files[i], t.files[i].Last)
		for _, e := range extents {
			t.size += headerSize + int64(e.Length)
		}
		err = s.failedIn(&t.files[i], err)
	}
	if err != nil {
		t.release()
		return nil, nil, err
	}
	meta.Size = t.size
	return &meta, t, nil
}

func (t *stream) capture() (meta raft.SnapshotMeta, err error) {
	s := t.store
	s.writeMu.Lock() // so that the active segment is not sealed meanwhile
	s.commitMu.Lock()
	t.release = s.Hold()
	m := s.manifest.Load()
	stateFile, err := s.openState(m.Snapshot)
	s.commitMu.Unlock()
	s.mu.Lock()
	for _, r := range s.recent {
		if m.Snapshot != nil && m.ActiveFirst <= r.Index && r.Index <= m.Snapshot.Meta.Index {
			t.recent, t.size = append(t.recent, r), t.size+int64(headerSize+len(r.data))
		}
	}
	s.mu.Unlock()
	s.writeMu.Unlock()
	if m.Snapshot == nil {
		return meta, errors.New("there is no snapshot")
	} else if err != nil {
		return meta, s.failed(err)
	}
	meta = m.Snapshot.Meta
	for _, f := range m.Files {
		if f.First >= pageSpace {
			t.files = append(t.files, f)
		} else if f.Last = min(f.Last, meta.Index); f.First <= f.Last {
			t.files = append(t.files, f)
		}
	}
	t.state, err = readState(stateFile, m.Snapshot)
	t.size += int64(headerSize + len(t.state))
	return meta, s.failed(err)
}

func (t *stream) Read(into []byte) (int, error) {
	t.start.Do(func() {
		var out *io.PipeWriter
		t.pipe, out = io.Pipe()
		t.done.Go(func() { out.CloseWithError(t.write(bufio.NewWriterSize(out, 256<<10))) })
	})
	return t.pipe.Read(into)
}

func (t *stream) write(out *bufio.Writer) error {
	s := t.store
	limit := s.Logged() + max(leastHoldBytes, t.size)
	send := func(r *record) error {
		if s.Logged() > limit {
			return fmt.Errorf("the log grew by more than %d bytes while the snapshot was being sent", max(leastHoldBytes, t.size))
		}
		_, _ = out.Write(r.appendHeader(out.AvailableBuffer(), 0))
		_, err := out.Write(r.data)
		return err
	}
	pages := fileAt(t.files, pageSpace)
	err := s.verify(t.files[:pages], send)
	for r := range slices.Values(t.recent) {
		if err == nil {
			err = send(&r)
		}
	}
	if err == nil {
		err = s.verify(t.files[pages:], send)
	}
	if err == nil {
		err = send(&record{kind: stateKind, data: t.state})
	}
	if err == nil {
		err = out.Flush()
	}
	return err
}

func (t *stream) Close() error {
	if t.pipe != nil {
		_ = t.pipe.Close()
	}
	t.done.Wait()
	t.release()
	return nil
}
