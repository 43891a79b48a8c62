package cluster

import (
	"sync/atomic"
	"time"
)

// Stats are a node's own measurements since it started.
type Stats struct {
	// Fsync times the log's writes, and Commit its batches from sending to applying.
	Fsync, Commit Histogram
	// Elections counts the times that it has learnt of a leader.
	Elections atomic.Uint64
}

// Stats returns the node's measurements.
func (n *Node) Stats() *Stats { return &n.stats }

// HistogramBase is the upper bound of a Histogram's first bucket. Each next is twice the last.
const HistogramBase = 125 * time.Microsecond

// A Histogram counts durations. Its last bucket has no upper bound.
type Histogram struct {
	Buckets [18]atomic.Uint64
	Sum     atomic.Int64
}

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) {
	i := 0
	for i < len(h.Buckets)-1 && d > HistogramBase<<i {
		i++
	}
	h.Buckets[i].Add(1)
	h.Sum.Add(int64(d))
}
