package cluster

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/cluster/store"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

const (
	// snapshotSegments is how many log segments are filled between snapshots, and
	// mostSnapshotSegments how many between large ones, which keeps dead files under 350 MiB.
	snapshotSegments     = 4
	mostSnapshotSegments = 10
	// snapshotRows bounds the index rows that wait in memory for a snapshot to store them.
	snapshotRows = 250_000
	// snapshotBacklog bounds them further while the backlog grows, when few go by themselves.
	snapshotBacklog = 64_000
)

// The snapshotter asks for a snapshot when enough has been applied since the last.
type snapshotter struct {
	wanted chan struct{}
	// size is that of the last snapshot.
	size atomic.Int64
	// What the counters were at the last snapshot, under the machine's lock.
	logged  int64
	rows    uint64
	backlog int64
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

// interval returns how much is logged between snapshots. A byte of snapshot costs
// ten times the processor time of a byte of log, so a large state is snapshotted
// less often; but the log since then takes disk, and time to replay.
func (s *snapshotter) interval(segment int64) int64 {
	size := s.size.Load()
	return max(snapshotSegments*segment, min(64*size, mostSnapshotSegments*segment), 8*size)
}

// note is called after each entry.
func (s *snapshotter) note(c *fsm.Counters, logged int64, segmentSize int) {
	s.churn.Store(logged + int64(c.Released))
	rows := s.size.Load() / 16
	if logged-s.logged > s.interval(int64(segmentSize)) || c.Rows-s.rows > max(snapshotRows, uint64(rows)) ||
		c.Stats.Backlog()-s.backlog > max(snapshotBacklog, rows) {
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
	return &capture{node: n, image: n.machine.Snapshot(), index: n.applied.Load()}, nil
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
	n.mu.Unlock()
	n.snapshots.size.Store(int64(size))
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

func (n *Node) snapshot(effort store.Effort) error {
	n.snapshots.taking.Lock()
	defer n.snapshots.taking.Unlock()
	n.View(func(m *fsm.Machine, _ int64) {
		m.PrepareSnapshot(func(meanwhile func()) {
			n.mu.Unlock()
			defer n.mu.Lock()
			meanwhile()
		})
	})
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
