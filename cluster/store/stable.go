package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

// The manifest is all of the stable store, under one key and one checksum:
// bbolt has none for data, and a damaged key would read as an unset one.
type manifest struct {
	// Generation rises with each write. bbolt answers damage to its last
	// transaction by going back one, which the mark then shows.
	Generation uint64
	Identity   Identity
	// Raft holds the term and the vote.
	Raft map[string][]byte
	// Files are the sealed files, in the order of their indexes.
	Files []fileInfo
	// Active is the segment being written, whose first entry is ActiveFirst.
	Active, ActiveFirst uint64
	// LogFirst is Raft's first entry. Files before it hold only message bytes.
	LogFirst   uint64
	LastSerial uint64
	Snapshot   *snapshotInfo
}

type snapshotInfo struct {
	Meta   raft.SnapshotMeta
	Serial uint64
	Size   int64
}

var manifestKey = []byte("manifest")

// guarded runs a use of bbolt, which may panic or fault on a damaged file.
func guarded(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if failure := recover(); failure != nil {
			err = damaged("the file %s is damaged: %v", stableName, failure)
		}
	}()
	return use()
}

// readManifest reads that of a store which is not open, and writes nothing.
func readManifest(dir string) (m manifest, err error) {
	path := filepath.Join(dir, stableName)
	if info, err := os.Stat(path); errors.Is(err, os.ErrNotExist) || err == nil && info.Size() == 0 {
		return m, damaged("the file %s is missing or empty", stableName)
	}
	var blob []byte
	err = guarded(func() error {
		db, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bbolt.Options{ReadOnly: true}})
		if err != nil {
			return err
		}
		defer func() { _ = db.Close() }()
		blob, err = db.Get(manifestKey)
		return err
	})
	data, ok := queue.OpenBlob(blob)
	switch {
	case errors.As(err, new(*Damage)), errors.As(err, new(syscall.Errno)) && !unreadable(err):
		return m, err
	case err != nil:
		return m, damaged("the file %s is damaged: %v", stableName, err)
	case !ok:
		return m, damaged("the file %s is damaged: its checksum is wrong", stableName)
	}
	return m, wire.Unpack(data, &m)
}

// renewStable puts the manifest in a new file. Nothing checks bbolt's own
// pages, and to write through a damaged free list could panic at every start.
func renewStable(dir string, m *manifest) (*raftboltdb.BoltStore, error) {
	const temporary = stableName + ".new"
	if err := os.RemoveAll(filepath.Join(dir, temporary)); err != nil {
		return nil, err
	}
	db, err := raftboltdb.NewBoltStore(filepath.Join(dir, temporary))
	if err != nil {
		return nil, err
	}
	if err = db.Set(manifestKey, m.encode()); err == nil {
		err = rename(dir, temporary, stableName)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func (m *manifest) encode() []byte { return queue.AppendBlob(nil, wire.Pack(m)) }

// commit makes a change to the manifest durable, and then visible.
func (s *Store) commit(change func(m *manifest) error) error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	defer s.committing.begin().end()
	next := *s.manifest.Load()
	next.Raft, next.Files = maps.Clone(next.Raft), slices.Clone(next.Files)
	if err := change(&next); err != nil {
		return err
	}
	next.Generation++
	next.LastSerial = s.lastSerial.Load()
	blob := next.encode()
	write := func() error { return s.stable.Set(manifestKey, blob) }
	if err := s.awaitRoom(len(blob), func() error { return guarded(write) }); err != nil {
		return s.failed(fmt.Errorf("write the stable store: %w", err))
	}
	s.filesMu.Lock()
	s.manifest.Store(&next)
	s.filesMu.Unlock()
	return s.failed(s.mark.update(func(m *markState) { m.generation = next.Generation }))
}

// Set implements raft.StableStore.
func (s *Store) Set(key, value []byte) error {
	if old, set := s.manifest.Load().Raft[string(key)]; set && slices.Equal(old, value) {
		return nil
	}
	return s.commit(func(m *manifest) error {
		m.Raft[string(key)] = slices.Clone(value)
		return nil
	})
}

// Get implements raft.StableStore.
func (s *Store) Get(key []byte) ([]byte, error) { return s.manifest.Load().Raft[string(key)], nil }

// SetUint64 implements raft.StableStore.
func (s *Store) SetUint64(key []byte, value uint64) error {
	return s.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

// GetUint64 implements raft.StableStore.
func (s *Store) GetUint64(key []byte) (uint64, error) {
	r := wire.NewReader(s.manifest.Load().Raft[string(key)])
	return r.Uint64(), nil
}
