package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/fsm"
)

// A frontier is a node's term and, if it leads, how far the cluster had got
// when it was asked: no node had applied an entry beyond Index, unless under a later leader.
type frontier struct {
	Term, Index uint64
	Now         int64
}

// An asker is the node that wants the frontier, and what it has applied.
type asker struct {
	ID      string
	Applied uint64
}

var frontierService = peer.Service[asker, frontier]("frontier")

func (n *Node) frontier(from asker) (f frontier, _ error) {
	r, led := n.raft(), n.leader.Load().term
	// A follower may apply what the leader has synced before the leader knows it to be committed.
	if led == 0 || !n.awaitApplied(max(r.CommitIndex(), n.store.Synced())) {
		return frontier{Term: r.CurrentTerm()}, nil
	}
	n.View(func(m *fsm.Machine, now int64) {
		// Only an entry of its own term shows a leader all that earlier ones committed.
		if f.Term = r.CurrentTerm(); f.Term == led && m.Term == led {
			if f.Index, f.Now = n.applied.Load(), now; from.ID != n.id && from.Applied < f.Index {
				n.transport.Announce(from.ID, f.Index, led)
			}
		}
	})
	return f, nil
}

// awaitApplied gives up after an election timeout.
func (n *Node) awaitApplied(index uint64) bool {
	if n.applied.Load() >= index {
		return true
	}
	late := false
	defer time.AfterFunc(n.config.ElectionTimeout, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		late = true
		n.advanced.Broadcast()
	}).Stop()
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.applied.Load() < index && !late {
		n.advanced.Wait()
	}
	return n.applied.Load() >= index
}

// Read makes a linearizable read with no entry in the log and no trust in a
// clock. It runs read as View does: first to learn whether to try, and then on
// a state that has all that any node had applied before the call. If it returns
// false, what was read counts for nothing, and the caller must go through the log.
//
// This is Raft's read index. The leader gives its frontier, and a majority, of
// the leader and one more, shows that there was no later leader.
func (s *Session) Read(read func(m *fsm.Machine) bool) (current bool) {
	n := s.node
	// Reads that overlap do better to share an entry.
	if !n.reading.TryLock() {
		return false
	}
	defer n.reading.Unlock()
	var servers []raft.Server
	n.View(func(m *fsm.Machine, _ int64) { servers, current = n.configuration.Servers, read(m) })
	witness, enough := n.witness(servers)
	if !current || !enough {
		return false
	}
	self := asker{n.id, n.applied.Load()}
	f, _ := n.frontier(self)
	if f.Index == 0 && witness != n.Leader() {
		return false // this node should have given the frontier
	}
	if witness != "" {
		// The witness may be frozen, while the log can do without it.
		ctx, cancel := context.WithTimeout(n.lifetime, n.config.ElectionTimeout/4)
		defer cancel()
		theirs, err := frontierService.Call(ctx, n.network, n.Locate(witness), self)
		if err != nil {
			return false
		} else if theirs.Term > f.Term || theirs.Term == f.Term && f.Index == 0 {
			f = theirs
		}
	}
	if f.Index == 0 || !n.awaitApplied(f.Index) {
		return false
	}
	n.View(func(m *fsm.Machine, _ int64) {
		// An entry would first do the work that is due, such as expiry.
		rested := m.Due() == 0 || m.Due() > f.Now
		current = rested && n.Session() == s && slices.Equal(servers, n.configuration.Servers) && read(m)
	})
	return current
}

// witness returns the voter that makes a majority with this node, or "" if it is
// one by itself. One of the two leads. Among more than three voters, two are not enough.
func (n *Node) witness(servers []raft.Server) (id string, enough bool) {
	partners, leader := majorityPartners(servers, raft.ServerID(n.id)), n.Leader()
	if leader != n.id {
		return leader, slices.Contains(partners, leader)
	}
	if len(partners) == 0 {
		return "", len(servers) == 1 && string(servers[0].ID) == n.id
	}
	return slices.MaxFunc(partners, func(a, b string) int {
		return n.transport.Progress(a).Heard.Compare(n.transport.Progress(b).Heard)
	}), true
}
