package cluster

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/fsm"
)

// leadership is who leads, as far as this node knows.
type leadership struct {
	// id is empty while there is no leader.
	id    string
	since time.Time
	// term is the one in which this node leads, or 0 if it does not.
	term uint64
}

func (l *leadership) leads(term uint64) bool { return l.term == term }

func (n *Node) watchLeader() {
	changes := make(chan raft.Observation, 1)
	n.raft().RegisterObserver(raft.NewObserver(changes, false, func(o *raft.Observation) bool {
		_, leaderChanged := o.Data.(raft.LeaderObservation)
		return leaderChanged
	}))
	for {
		n.noteLeader()
		select {
		case <-changes:
		case <-n.lifetime.Done():
			return
		}
	}
}

func (n *Node) noteLeader() {
	r, old := n.raft(), n.leader.Load()
	term := r.CurrentTerm()
	_, id := r.LeaderWithID()
	next := &leadership{id: string(id), since: time.Now()}
	if next.id == n.id {
		if r.State() != raft.Leader || r.CurrentTerm() != term {
			return // it is changing again, and another observation will come
		}
		next.term = term
		n.clock.lead(n.config.Wall())
	}
	if next.id == "" && old.id == "" {
		return
	}
	n.leader.Store(next)
	if next.id == "" {
		n.log.Info("there is no leader")
		return
	}
	n.stats.Elections.Add(1)
	leader, _ := n.peer(next.id)
	n.log.Info("there is a leader", "leader", leader.Name, "term", term)
	if next.term != 0 {
		n.propose(fsm.ClusterEntry()) // auto-delete delays start afresh from the term's first entry
	}
	if s := n.Session(); s != nil {
		s.resend()
	}
	peer.Signal(n.timer.changed)
	peer.Signal(n.epochChanged)
	peer.Signal(n.membershipChanged)
}

// Leader returns the leader's Raft identity, or "".
func (n *Node) Leader() string { return n.leader.Load().id }

func (n *Node) replicates(follower string, term uint64) bool {
	_, member := n.peer(follower)
	return member && n.raft().State() == raft.Leader && n.raft().CurrentTerm() == term
}

// propose sends an entry towards the leader, without waiting. It may be lost.
// The entry is no longer the caller's to change or to send again.
func (n *Node) propose(entry []byte) { n.proposeAfresh(entry, false) }

func (n *Node) proposeAfresh(entry []byte, afresh bool) {
	switch leader := n.leader.Load().id; leader {
	case "":
	case n.id:
		if afresh {
			n.proposals.Take(nil)
		}
		n.proposals.Put(entry)
	default:
		n.transport.Propose(leader, entry, afresh)
	}
}

func (n *Node) submitProposals() {
	var entries [][]byte
	for {
		select {
		case <-n.proposals.Ready:
			entries = n.proposals.Take(entries)
			for _, entry := range entries {
				n.submit(entry)
			}
			clear(entries)
		case <-n.lifetime.Done():
			return
		}
	}
}

// submit stamps an entry and gives it to Raft. The outcome is of no interest:
// an entry's origin learns it from its own state machine.
func (n *Node) submit(entry []byte) {
	if len(entry) >= fsm.EntryHeaderSize && n.raft().State() == raft.Leader {
		fsm.Stamp(entry, n.clock.now())
		n.raft().Apply(entry, 0)
	}
}

// A clock is the cluster's time in milliseconds. It runs by the monotonic
// clock from the last stamp, or from the wall clock if a new leader's is later.
type clock struct {
	mu    sync.Mutex
	stamp int64
	base  time.Duration
	since time.Time
}

func (c *clock) now() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return (c.base + time.Since(c.since)).Milliseconds()
}

// follow sets the clock to another leader's stamp, unless this node has begun to
// lead from a later time.
func (c *clock) follow(stamp int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stamp >= c.stamp {
		c.stamp, c.base, c.since = stamp, time.Duration(stamp)*time.Millisecond, time.Now()
	}
}

func (c *clock) lead(wall time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.base, c.since = max(time.Duration(c.stamp)*time.Millisecond, time.Duration(wall.UnixNano())), time.Now()
	c.stamp = c.base.Milliseconds()
}

// The cluster timer makes the leader propose an empty entry when something is
// due. An idle cluster writes nothing.
type clusterTimer struct {
	due, armed atomic.Int64
	changed    chan struct{}
}

// set is called after each entry. It wakes the timer only if that would be late.
func (t *clusterTimer) set(due int64) {
	t.due.Store(due)
	if armed := t.armed.Load(); due != 0 && (armed == 0 || due < armed) {
		peer.Signal(t.changed)
	}
}

const (
	// tickGap lets deadlines that fall close together share an entry.
	tickGap = 5 * time.Millisecond
	// tickRetry is how long a tick may take before another is sent.
	tickRetry = 250 * time.Millisecond
	// longestSleep keeps a far deadline from overflowing a Duration.
	longestSleep = time.Hour
)

func (n *Node) runTimer() {
	t := &n.timer
	var tickedAt time.Time
	var tickedIndex uint64
	sleep := time.NewTimer(0)
	for {
		select {
		case <-sleep.C:
		case <-t.changed:
		case <-n.lifetime.Done():
			return
		}
		if n.leader.Load().term == 0 {
			t.armed.Store(1) // nothing is earlier, so only becoming the leader wakes it
			continue
		}
		t.armed.Store(0)
		due, now := t.due.Load(), n.clock.now()
		waited := time.Since(tickedAt)
		switch {
		case due == 0:
		case due > now:
			t.armed.Store(due)
			sleep.Reset(max(tickGap, time.Duration(min(due-now, longestSleep.Milliseconds()))*time.Millisecond))
		case n.applied.Load() == tickedIndex && waited < tickRetry:
			sleep.Reset(tickRetry - waited)
		default:
			tickedAt, tickedIndex = time.Now(), n.applied.Load()
			n.propose(fsm.ClusterEntry())
			sleep.Reset(tickRetry)
		}
	}
}
