package cluster

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/store"
)

// foundingWait is how long a node must go without being taken for a member
// before it founds a cluster alone. A cluster calls on a missing member many
// times a second, which is how a wiped node that has no join addresses finds it.
const foundingWait = 2 * time.Second

// currentTermKey is where hashicorp/raft keeps its term in the stable store.
var currentTermKey = []byte("CurrentTerm")

// clusterID follows from the founders' sorted identities, so each of them can
// tell that a cluster is the one that it was about to found.
func clusterID(founders []string) string {
	sum := sha256.Sum256([]byte(strings.Join(founders, " ")))
	return hex.EncodeToString(sum[:8])
}

func identities(peers []Peer) (ids []string) {
	for _, p := range peers {
		ids = append(ids, p.ID)
	}
	slices.Sort(ids)
	return ids
}

// undoHalfBootstrap is for a node that stopped between Raft's storing of term 1
// and of the first entry: Raft refuses to bootstrap with a term. No election is
// held in term 1, so no vote is forgotten.
func (n *Node) undoHalfBootstrap() error {
	term, _ := n.store.GetUint64(currentTermKey)
	if last, _ := n.store.LastIndex(); term != 1 || last != 0 {
		return nil
	}
	return n.store.SetUint64(currentTermKey, 0)
}

// chooseCluster is for a node with no log. It takes up the cluster that another
// node has, and prefers one with a leader: the one that it met first may since
// have been recovered under a new identity.
func (n *Node) chooseCluster(others []Status) error {
	own, chosen, led := n.ClusterID(), n.ClusterID(), false
	for _, other := range others {
		switch {
		case other.Leader.ID != "" && other.Cluster == own:
			return nil
		case other.Leader.ID != "":
			chosen, led = other.Cluster, true
		case chosen == "":
			chosen = other.Cluster
		}
	}
	if chosen == "" {
		return n.meetFounders(others)
	}
	if chosen != own {
		// The cluster that it has heard from may yet send it entries, or count on its vote.
		if n.raft().CurrentTerm() != 0 {
			n.fatal(&store.Damage{Text: fmt.Sprintf("this node had begun to join cluster %s, and only cluster %s has a leader", own, chosen)})
		}
		if err := n.store.SetCluster(chosen); err != nil {
			return err
		}
	}
	if led {
		return nil
	}
	return n.finishFounding(others)
}

// finishFounding stores the first entry if this node is one of its cluster's
// founders. The one that named the cluster may have stopped before it did.
func (n *Node) finishFounding(others []Status) error {
	for _, founders := range [][]Peer{{n.self()}, n.wouldBeFounders(others)} {
		if clusterID(identities(founders)) == n.ClusterID() {
			return n.found(founders)
		}
	}
	return nil
}

// wouldBeFounders returns this node, and the others that do more than join.
func (n *Node) wouldBeFounders(others []Status) []Peer {
	peers := []Peer{n.self()}
	for _, other := range others {
		if other.Expect != 0 {
			peers = append(peers, other.Peer)
		}
	}
	return peers
}

// meetFounders founds a cluster with exactly the expected number of fresh nodes,
// once each of them has named the same founders.
func (n *Node) meetFounders(others []Status) error {
	if err := n.mayFound(others); err != nil {
		n.standing.founders.Store(nil)
		return err
	}
	founders := n.wouldBeFounders(others)
	ids := identities(founders)
	n.standing.founders.Store(&ids)
	for _, other := range others {
		if other.Expect != 0 && !slices.Equal(other.Founders, ids) {
			return fmt.Errorf("node %q has not yet met the same nodes", other.Peer.Name)
		}
	}
	if err := n.store.SetCluster(clusterID(ids)); err != nil {
		return err
	}
	return n.found(founders)
}

// mayFound says why this node and the others, none of which has a cluster, must not found one yet.
func (n *Node) mayFound(others []Status) error {
	if n.repair.reason.Load() != nil {
		return errors.New("it has found no cluster to copy from")
	}
	expect, names := n.config.BootstrapExpect, map[string]bool{n.config.Name: true}
	for _, other := range others {
		switch {
		case other.Repairing:
			return fmt.Errorf("node %q holds a cluster's damaged data, so no new cluster is formed; run sluice recover there", other.Peer.Name)
		case other.Expect == 0:
			continue
		case other.Expect != expect && expect != 0:
			return fmt.Errorf("node %q has bootstrap-expect %d, and this one has %d", other.Peer.Name, other.Expect, expect)
		case names[other.Peer.Name]:
			return fmt.Errorf("two nodes have the node-id %q; give each its own", other.Peer.Name)
		}
		names[other.Peer.Name] = true
	}
	switch {
	case expect == 0:
		return errors.New("it has found no cluster to join; to form a new one, set bootstrap-expect")
	case n.gossip == nil:
		return nil
	case n.seeker() != nil:
		return errors.New("a cluster is looking for one of its members at this node's address")
	case expect == 1 && time.Since(n.standing.began) < foundingWait:
		return errors.New("it is listening for a cluster that it may belong to")
	case len(names) != expect || !n.gossip.seeded.Load():
		return fmt.Errorf("%d fresh nodes have met, and bootstrap-expect is %d", len(names), expect)
	}
	for target := range n.gossip.targets() {
		answered := func(s Status) bool { return s.Peer.ID == target.ID || s.Peer.Address == target.Address }
		if target.Address != n.config.AdvertiseCluster && !slices.ContainsFunc(others, answered) {
			return fmt.Errorf("the node at %s has not answered, and may be in a cluster already", target.Address)
		}
	}
	return nil
}

func (n *Node) found(founders []Peer) error {
	slices.SortFunc(founders, func(a, b Peer) int { return strings.Compare(a.ID, b.ID) })
	var configuration raft.Configuration
	for _, p := range founders {
		configuration.Servers = append(configuration.Servers, raft.Server{ID: raft.ServerID(p.ID), Address: p.raftAddress()})
	}
	if err := n.raft().BootstrapCluster(configuration).Error(); errors.Is(err, raft.ErrCantBootstrap) {
		return nil // another founder was quicker, and has reached this node already
	} else if err != nil {
		return err
	}
	n.log.Info("formed a cluster", "cluster", n.ClusterID(), "nodes", len(founders))
	return nil
}
