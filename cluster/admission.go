package cluster

import (
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/peer"
)

// joinService asks the leader to make its configuration agree with a node's status.
var joinService = peer.Service[Status, admission]("join")

type admission struct {
	// Removed refuses a node that was a member and is one no longer.
	Removed bool
	// Size is about how much the node has to copy.
	Size int64
}

// promotionLag is how many entries a new node may be behind and still become a voter.
const promotionLag = 256

// admit is the leader's side of joining. A node comes in as a non-voter, in
// place of any silent member of its name, and gets a vote once it has caught up.
func (n *Node) admit(s Status) (answer admission, err error) {
	n.standing.changing.Lock()
	defer n.standing.changing.Unlock()
	r, id := n.raft(), raft.ServerID(s.Peer.ID)
	if err := r.VerifyLeader().Error(); err != nil {
		return answer, err
	}
	current, member := n.peer(s.Peer.ID)
	if !member && s.Admitted {
		return admission{Removed: true}, nil
	}
	if err := n.freeName(s.Peer, member); err != nil {
		return answer, err
	}
	n.directory.put(s.Peer.ID, s.Peer.Address)
	caughtUp := s.AppliedIndex > 0 && s.Epoch != 0 && s.AppliedIndex+promotionLag >= n.applied.Load()
	switch {
	case member && !current.Voter && caughtUp:
		n.log.Info("a node has caught up and now votes", "node", s.Peer.Name)
		err = r.AddVoter(id, s.Peer.raftAddress(), 0, changeTimeout).Error()
	case !member || current.raftAddress() != s.Peer.raftAddress() || !s.Admitted:
		// For a voter this only changes the address. For a node that has not
		// heard of its admission, it makes sure that that is committed.
		err = r.AddNonvoter(id, s.Peer.raftAddress(), 0, changeTimeout).Error()
	}
	return admission{Size: n.store.Size()}, err
}

// freeName removes the member whose place a new node has come to take.
func (n *Node) freeName(claimant Peer, member bool) error {
	for _, p := range n.Peers() {
		if p.ID == claimant.ID || p.Name != claimant.Name {
			continue
		}
		if _, err := n.StatusOf(n.lifetime, n.Locate(p.ID)); err == nil || member {
			return fmt.Errorf("another node already has the node-id %q; give this one its own", p.Name)
		}
		n.log.Info("replacing a node that has come back without its data", "node", p.Name)
		if err := n.raft().RemoveServer(raft.ServerID(p.ID), 0, changeTimeout).Error(); err != nil {
			return err
		}
	}
	return nil
}
