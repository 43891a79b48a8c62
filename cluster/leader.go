package cluster

import (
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
	address, id := r.LeaderWithID()
	next := &leadership{id: string(id), since: time.Now()}
	if next.id == n.id {
		if r.State() != raft.Leader || r.CurrentTerm() != term {
			return // it is changing again, and another observation will come
		}
		next.term = term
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
	n.log.Info("there is a leader", "leader", peerOf(raft.Server{Address: address}).Name, "term", term)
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
	if len(entry) >= fsm.EntryHeaderSize && n.raft().State() == raft.Leader && !n.standing.handingOver.Load() {
		fsm.Stamp(entry, n.clock.stamp(n.raft().CurrentTerm(), n.config.Wall))
		n.raft().Apply(entry, 0)
	}
}
