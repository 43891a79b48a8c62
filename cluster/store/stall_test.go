package store

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/cluster/disk"
)

// A gatedDir's calls wait while its gate is locked.
type gatedDir struct {
	disk.Dir
	gate *sync.RWMutex
}

type gatedFile struct {
	disk.File
	gatedDir gatedDir
}

func (d gatedDir) Open(name string, mode disk.Mode) (disk.File, error) {
	d.gate.RLock()
	defer d.gate.RUnlock()
	f, err := d.Dir.Open(name, mode)
	if err != nil {
		return nil, err
	}
	return gatedFile{f, d}, nil
}

func (f gatedFile) Write(offset int64, pieces ...[]byte) error {
	f.gatedDir.gate.RLock()
	defer f.gatedDir.gate.RUnlock()
	return f.File.Write(offset, pieces...)
}

func TestEveryWaitForTheDiskIsAStall(t *testing.T) {
	for name, step := range map[string]func(m *model) error{
		"sync":     func(m *model) error { m.append(); return m.store.Sync(m.last()) },
		"rotation": func(m *model) error { return m.store.rotate(m.last()+1, nil) },
		"vote":     func(m *model) error { return m.store.SetUint64([]byte("term"), 2) },
		"read": func(m *model) error {
			m.store.opened.Purge()
			_, err := m.store.NewReader().ReadBlob(m.live[0].span)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			m, gate := varied(t), new(sync.RWMutex)
			m.options.WrapDir = func(d disk.Dir) disk.Dir { return gatedDir{d, gate} }
			m.reopen()
			gate.Lock()
			var working sync.WaitGroup
			var failed atomic.Bool
			working.Go(func() { failed.Store(step(m) != nil) })
			deadline := time.Now().Add(time.Minute)
			for m.store.Stalled() < 20*time.Millisecond && time.Now().Before(deadline) {
				time.Sleep(time.Millisecond)
			}
			during := m.store.Stalled()
			gate.Unlock()
			if working.Wait(); during == 0 || m.store.Stalled() != 0 || failed.Load() {
				t.Fatalf("stalled for %v and then %v (failed: %v)", during, m.store.Stalled(), failed.Load())
			}
		})
	}
}
