package store

import (
	"encoding/binary"
	"sync"

	"github.com/sluicemq/sluice/cluster/disk"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

const (
	markName = "synced"
	markSize = queue.BlobOverhead + 4*8
	// markStride keeps the mark's two copies in different blocks.
	markStride = disk.Block
)

// The mark records how far the active segment and the stable store are known
// to be synced. A bad record before it is damage; one after it is a torn write.
//
// It is written after each sync but itself synced only now and then, so after
// a power cut it may say less than is true, and never more. Writes go to one
// copy until that has been synced, so the other is always whole.
type mark struct {
	mu     sync.Mutex
	file   disk.File
	state  markState
	dirty  bool
	buffer []byte
}

type markState struct {
	round      uint64 // its parity is the copy being written
	generation uint64
	serial     uint64
	offset     uint64
}

// parseMark returns the later of the whole copies in the mark's file.
func parseMark(file []byte) (latest markState, found bool) {
	for copyAt := 0; copyAt <= markStride && copyAt+markSize <= len(file); copyAt += markStride {
		data, ok := queue.OpenBlob(file[copyAt:][:markSize])
		r := wire.NewReader(data)
		if state := (markState{r.Uint64(), r.Uint64(), r.Uint64(), r.Uint64()}); ok && state.round >= latest.round {
			latest, found = state, true
		}
	}
	return latest, found
}

func (m *mark) load() error {
	file := make([]byte, markStride+markSize)
	if _, err := m.file.ReadAt(file, 0); err != nil && !unreadable(err) {
		return err
	}
	var found bool
	m.state, found = parseMark(file)
	if !found {
		return damaged("the file %s, which says how far the log is synced, is damaged", markName)
	}
	m.state.round++
	return m.file.Sync()
}

func (m *mark) update(change func(*markState)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.state)
	m.dirty = true
	var fields [markSize]byte
	data := fields[:0]
	for _, n := range [...]uint64{m.state.round, m.state.generation, m.state.serial, m.state.offset} {
		data = binary.BigEndian.AppendUint64(data, n)
	}
	m.buffer = queue.AppendBlob(m.buffer[:0], data)
	return m.file.Write(int64(m.state.round%2)*markStride, m.buffer)
}

// sync holds up updates while it runs, or one could tear the copy that it is
// about to declare whole.
func (m *mark) sync() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.dirty {
		return nil
	}
	m.dirty = false
	m.state.round++
	return m.file.Sync()
}
