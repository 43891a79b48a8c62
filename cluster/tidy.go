package cluster

import (
	"errors"
	"math"
	"runtime/debug"
	"time"

	"github.com/sluicemq/sluice/cluster/beat"
	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/cluster/store"
)

// These are counted in log segments.
const (
	// trailingSegments is how much log is kept for a follower that is a little behind.
	trailingSegments = 2
	// absentSegments and catchUpSegments bound the log kept for a follower that
	// is down, and for one that answers. Past them it needs a snapshot.
	absentSegments  = 8
	catchUpSegments = 256
)

const (
	// idleAfter is how long the log must be all but still before disk and memory are given back.
	idleAfter = 3 * time.Second
	// patience is how long the cost of a large snapshot may put off freeing the disk.
	patience = 10 * time.Second
)

// A tidier takes the node's snapshots, and decides how hard to collect after each.
type tidier struct {
	node    *Node
	segment int64
	// These are what the churn was when each thing was last done.
	collectedAt             [store.Thorough + 1]int64
	memoryFreedAt, lookedAt int64
	stillSince, collected   time.Time
}

// runSnapshots snapshots as the log grows, and tidies up once it has stopped.
func (n *Node) runSnapshots() {
	t := tidier{node: n, segment: int64(n.config.SegmentSize), stillSince: time.Now()}
	for {
		select {
		case <-n.snapshots.wanted:
			t.keepUp()
		case <-time.After(beat.Until(time.Second)):
			t.look()
		case <-n.lifetime.Done():
			return
		}
	}
}

func (t *tidier) churnSince(at int64) int64 { return t.node.snapshots.churn.Load() - at }

// keepUp snapshots under load. Looking for sparse files reads the whole index,
// so it is done only when the churn since the last time outweighs what is stored.
func (t *tidier) keepUp() {
	if t.churnSince(t.collectedAt[store.Sparse]) > max(4*t.node.snapshots.interval(t.segment), t.node.store.Size()) {
		t.collect(store.Sparse)
	} else {
		t.collect(store.Quick)
	}
}

// look gives back what it can if the node is idle, or short of disk.
func (t *tidier) look() {
	n := t.node
	churn := n.snapshots.churn.Load()
	if churn-t.lookedAt > t.segment/16 {
		t.stillSince = time.Now()
	}
	t.lookedAt = churn
	idle := time.Since(t.stillSince) > idleAfter
	_, compactable := n.compactionPoint()
	worthwhile := compactable && churn > 0 ||
		t.churnSince(t.collectedAt[store.Thorough]) > min(t.segment+n.store.Size()/64, snapshotSegments*t.segment)
	collected := false
	if worthwhile && (idle || n.diskLow.Load()) {
		if collected = t.collect(store.Thorough); collected {
			n.store.TrimSpares()
		}
	} else if t.muchFreed() {
		peer.Signal(n.snapshots.wanted)
	}
	if collected || idle && t.churnSince(t.memoryFreedAt) > t.segment/4 {
		t.memoryFreedAt = churn
		debug.FreeOSMemory()
	}
}

// muchFreed reports whether a drain or a purge, which frees much and logs little, calls for a snapshot.
func (t *tidier) muchFreed() bool {
	usual := snapshotSegments * t.segment
	if time.Since(t.collected) < patience {
		usual = t.node.snapshots.interval(t.segment)
	}
	return t.churnSince(t.collectedAt[store.Quick]) > 3*usual
}

func (t *tidier) collect(effort store.Effort) (done bool) {
	n := t.node
	churn, replaying := n.snapshots.churn.Load(), n.applied.Load() < n.replayed
	if err := n.snapshot(effort); err != nil {
		// Raft takes none before the log's last configuration has been replayed.
		if !errors.Is(err, store.ErrHeld) && !replaying && n.lifetime.Err() == nil {
			n.log.Warn("could not take a snapshot; it will be tried again", "error", err)
		}
		return false
	}
	t.collected = time.Now()
	for lesser := range effort + 1 {
		t.collectedAt[lesser] = churn
	}
	return true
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
