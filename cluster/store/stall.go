package store

import (
	"sync"
	"time"
)

// A watch times one kind of call to the disk.
type watch struct {
	mu      sync.Mutex
	running int
	// since is when a call last ended, or began with none running.
	since time.Time
}

func (w *watch) begin() *watch {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running++; w.running == 1 {
		w.since = time.Now()
	}
	return w
}

func (w *watch) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running--; w.running > 0 {
		w.since = time.Now()
	}
}

func (w *watch) stalled() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running == 0 {
		return 0
	}
	return time.Since(w.since)
}

// Stalled returns how long the disk has kept the log, or its readers, waiting.
// Snapshots and collection do not count: they may be slow, and hold nothing up.
func (s *Store) Stalled() time.Duration {
	return max(s.flushing.stalled(), s.rotating.stalled(), s.committing.stalled(), s.reading.stalled())
}
