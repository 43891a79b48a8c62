package cluster

import (
	"errors"
	"math"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/beat"
	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/cluster/store"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// These are counted in log segments.
const (
	// snapshotSegments is how much is logged between snapshots.
	snapshotSegments = 4
	// trailingSegments is how much log is kept for a follower that is a little behind.
	trailingSegments = 2
	// absentSegments and catchUpSegments bound the log kept for a follower that
	// is down, and for one that answers. Past them it needs a snapshot.
	absentSegments  = 8
	catchUpSegments = 256
)

const (
	// snapshotRows bounds the index rows that wait in memory for a snapshot to store them.
	snapshotRows = 250_000
	// snapshotBacklog bounds them further while the backlog grows, when few go by themselves.
	snapshotBacklog = 64_000
	// idleAfter is how long the log must be all but still before disk and memory are given back.
	idleAfter = 3 * time.Second
)

// The snapshotter decides when to snapshot, and how hard to collect afterwards.
type snapshotter struct {
	wanted chan struct{}
	// What the counters were at the last snapshot, and its size. They are
	// guarded by the machine's lock.
	logged, size int64
	rows         uint64
	backlog      int64
	// churn is the bytes logged and released so far.
	churn atomic.Int64
	// image is the last snapshot, from Persist until it has been collected on.
	image atomic.Pointer[capture]
	// taking keeps a backup's snapshot apart from the others.
	taking sync.Mutex
}

func (s *snapshotter) taken(c fsm.Counters, logged int64) {
	s.logged, s.rows, s.backlog = logged, c.Rows, c.Stats.Backlog()
}

// note is called after each entry. A large state is snapshotted less often, so
// that snapshots stay a small share of what is written.
func (s *snapshotter) note(c *fsm.Counters, logged int64, segmentSize int) {
	s.churn.Store(logged + int64(c.Released))
	if logged-s.logged > max(int64(snapshotSegments*segmentSize), 8*s.size) || c.Rows-s.rows > max(snapshotRows, uint64(s.size/16)) ||
		c.Stats.Backlog()-s.backlog > max(snapshotBacklog, s.size/16) {
		s.taken(*c, logged)
		peer.Signal(s.wanted)
	}
}

// A capture is the state on its way into a snapshot.
type capture struct {
	node  *Node
	image *fsm.Image
	index uint64
	pins  []queue.Span
}

func (r *replica) Snapshot() (raft.FSMSnapshot, error) {
	n := (*Node)(r)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.snapshots.taken(n.machine.Counters, n.store.Logged())
	return &capture{node: n, image: n.machine.Image(), index: n.applied.Load()}, nil
}

func (c *capture) Persist(sink raft.SnapshotSink) error {
	size := 0
	err := sink.(*store.Sink).Save(c.index, func(storePage func([]byte) queue.Span) []byte {
		state := c.image.Encode(storePage)
		size = len(state)
		return state
	})
	if err != nil {
		return err
	}
	n := c.node
	n.mu.Lock()
	c.image.Evict()
	n.snapshots.size = int64(size)
	n.mu.Unlock()
	n.snapshots.image.Store(c)
	return nil
}

func (*capture) Release() {}

// Ranges implements store.Roots.
func (c *capture) Ranges(visit func(first, last uint64)) {
	c.image.Ranges(visit)
	for _, pin := range c.pins {
		visit(pin.Index, pin.Index)
	}
}

// Spans implements store.Roots.
func (c *capture) Spans(reader queue.BlobReader, first, last uint64, visit func(queue.Span)) error {
	for _, pin := range c.pins {
		if first <= pin.Index && pin.Index <= last {
			visit(pin)
		}
	}
	return c.image.Spans(reader, first, last, visit)
}

// runSnapshots snapshots as the log grows, and tidies up once it has stopped.
// Looking for sparse files reads the whole index, so under load it is done only
// when the churn since the last time outweighs what is stored.
func (n *Node) runSnapshots() {
	s, segment := &n.snapshots, int64(n.config.SegmentSize)
	var quickAt, sparseAt, thoroughAt, freedAt, lastChurn int64
	stillSince := time.Now()
	for {
		effort := store.Quick
		select {
		case <-s.wanted:
			if s.churn.Load()-sparseAt > max(4*snapshotSegments*segment, n.store.Size()) {
				effort = store.Sparse
			}
		case <-time.After(beat.Until(time.Second)):
			churn := s.churn.Load()
			if churn-lastChurn > segment/16 {
				stillSince = time.Now()
			}
			lastChurn = churn
			_, compactable := n.compactionPoint()
			idle := time.Since(stillSince) > idleAfter
			if idle && churn-freedAt > segment/4 {
				freedAt = churn
				debug.FreeOSMemory()
			}
			worthwhile := churn-thoroughAt > min(segment+n.store.Size()/64, snapshotSegments*segment) || compactable && churn > 0
			if !worthwhile || !idle && !n.diskLow.Load() {
				// A drain or a purge frees much and logs little.
				if churn-quickAt > 3*snapshotSegments*segment {
					peer.Signal(s.wanted)
				}
				continue
			}
			effort = store.Thorough
		case <-n.lifetime.Done():
			return
		}
		churn := s.churn.Load()
		if err := n.snapshot(effort); err != nil {
			if !errors.Is(err, store.ErrHeld) && n.lifetime.Err() == nil {
				n.log.Warn("could not take a snapshot; it will be tried again", "error", err)
			}
			continue
		}
		if quickAt = churn; effort >= store.Sparse {
			sparseAt = churn
		}
		if effort == store.Thorough {
			thoroughAt = churn
			n.store.TrimSpares()
			debug.FreeOSMemory()
		}
	}
}

func (n *Node) snapshot(effort store.Effort) error {
	n.snapshots.taking.Lock()
	defer n.snapshots.taking.Unlock()
	if err := n.raft().Snapshot().Error(); errors.Is(err, raft.ErrNothingNewToSnapshot) {
		return nil
	} else if err != nil {
		return err
	}
	c := n.snapshots.image.Swap(nil)
	// What was delivered or read after the image was captured is in it, or is later.
	n.listener.Pinned(func(span queue.Span) { c.pins = append(c.pins, span) })
	compactTo, _ := n.compactionPoint()
	return n.store.Collect(c.index, compactTo, c, effort)
}

// compactionPoint returns the entry from which Raft's log is still of use to a follower.
func (n *Node) compactionPoint() (index uint64, moves bool) {
	segment := int64(n.config.SegmentSize)
	least := trailingSegments * segment
	if n.diskLow.Load() {
		return n.store.CompactionPoint(math.MaxUint64, segment, 0)
	}
	index, moves = n.store.CompactionPoint(math.MaxUint64, least, 0)
	for _, p := range n.Peers() {
		if p.ID == n.id || n.leader.Load().term == 0 {
			continue
		}
		progress, most := n.transport.Progress(p.ID), catchUpSegments*segment
		if time.Since(progress.Heard) > silenceLimit {
			most = absentSegments * segment
		}
		// The entry before the one it needs is read too, to match the logs.
		if held, heldMoves := n.store.CompactionPoint(max(progress.Needs, 2)-1, least, most); held < index {
			index, moves = held, heldMoves
		}
	}
	return index, moves
}
