package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/peer"
)

// joinService asks the leader to make its configuration agree with a node's status.
var joinService = peer.Service[Status, struct{}]("join")

const (
	membershipInterval = 100 * time.Millisecond
	// settledInterval is how often a member in good standing looks for nodes that have moved.
	settledInterval = 2 * time.Second
	// promotionLag is how many entries a new node may be behind and still become a voter.
	promotionLag = 256
	// changeTimeout bounds the wait for Raft to take up a change of membership.
	changeTimeout = 5 * time.Second
)

func (n *Node) serveMembership() {
	statusService.Handle(n.network, func(struct{}) (Status, error) { return n.Status(), nil })
	joinService.Handle(n.network, func(s Status) (struct{}, error) { return struct{}{}, n.admit(s) })
}

// runMembership works towards this node being a voter, under its present name
// and address, in the one cluster that the nodes around it have or will form.
func (n *Node) runMembership() {
	var complaint string
	var complainAt time.Time
	for {
		pause, err := settledInterval, n.reconcile()
		if err == nil {
			complaint, complainAt = "", time.Time{}
		} else if pause = membershipInterval; complainAt.IsZero() {
			complainAt = time.Now().Add(settledInterval) // most causes pass by themselves
		} else if err.Error() != complaint && time.Now().After(complainAt) {
			complaint, complainAt = err.Error(), time.Now().Add(settledInterval)
			n.log.Warn("this node is not yet serving as a voter", "reason", complaint)
		}
		select {
		case <-time.After(pause):
		case <-n.membershipChanged:
		case <-n.lifetime.Done():
			return
		}
	}
}

// reconcile takes one step, and says what is still amiss.
func (n *Node) reconcile() error {
	configured, _ := n.peer(n.id)
	inOrder := configured.Voter && configured.raftAddress() == n.self().raftAddress() && n.Leader() != ""
	others := n.survey(inOrder)
	if inOrder || n.stopping.Load() {
		return nil
	}
	if n.ClusterID() == "" {
		if err := n.chooseCluster(others); err != nil {
			return err
		}
	}
	if len(n.servers()) == 0 && n.ClusterID() == clusterID([]string{n.id}) {
		return n.found([]Peer{n.self()}) // it stopped halfway through founding
	}
	leader := n.Locate(n.Leader())
	for _, other := range others {
		if leader.ID == "" && other.Cluster == n.ClusterID() {
			leader = other.Leader
		}
	}
	if leader.ID == "" {
		return errors.New("there is no leader; a majority of the cluster must be up and able to reach each other")
	}
	ctx, cancel := context.WithTimeout(n.lifetime, 2*changeTimeout)
	defer cancel()
	if _, err := joinService.Call(ctx, n.network, leader, n.Status()); err != nil {
		return fmt.Errorf("joining: %w", err)
	}
	return errors.New("it is catching up")
}

// survey asks the other nodes that it knows of for their status, and notes where
// they are. A member in good standing asks only those that seem to have moved.
func (n *Node) survey(movedOnly bool) (statuses []Status) {
	if n.gossip == nil {
		return nil
	}
	targets := n.gossip.targets()
	for _, p := range n.Peers() {
		targets[n.Locate(p.ID)] = true
	}
	addresses := map[string]bool{}
	for target := range targets {
		_, member := n.peer(target.ID)
		if target.ID != n.id && (!movedOnly || member && target != n.Locate(target.ID)) {
			addresses[target.Address] = true
		}
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for address := range addresses {
		asking.Go(func() {
			status, err := n.StatusOf(n.lifetime, peer.Target{Address: address})
			mu.Lock()
			defer mu.Unlock()
			known := func(s Status) bool { return s.Peer.ID == status.Peer.ID }
			if err == nil && status.Peer.ID != n.id && !slices.ContainsFunc(statuses, known) {
				n.directory.put(status.Peer.ID, status.Peer.Address)
				statuses = append(statuses, status)
			}
		})
	}
	asking.Wait()
	return statuses
}

func clusterID(founders []string) string {
	sum := sha256.Sum256([]byte(strings.Join(founders, " ")))
	return hex.EncodeToString(sum[:8])
}

// chooseCluster takes up the cluster that another node has. Failing that, it
// founds one with exactly the expected number of fresh nodes, once each of them
// has named the same founders.
func (n *Node) chooseCluster(others []Status) error {
	for _, other := range others {
		if other.Cluster != "" {
			return n.store.SetCluster(other.Cluster)
		}
	}
	expect, peers := n.config.BootstrapExpect, []Peer{n.self()}
	founders, names := []string{n.id}, map[string]bool{n.config.Name: true}
	n.founders.Store(nil)
	for _, other := range others {
		switch {
		case other.Expect == 0:
			continue
		case other.Expect != expect && expect != 0:
			return fmt.Errorf("node %q has bootstrap-expect %d, and this one has %d", other.Peer.Name, other.Expect, expect)
		case names[other.Peer.Name]:
			return fmt.Errorf("two nodes have the node-id %q; give each its own", other.Peer.Name)
		}
		peers, founders, names[other.Peer.Name] = append(peers, other.Peer), append(founders, other.Peer.ID), true
	}
	switch {
	case expect == 0:
		return errors.New("it has found no cluster to join; to form a new one, set bootstrap-expect")
	case len(founders) != expect || n.gossip != nil && !n.gossip.seeded.Load():
		return fmt.Errorf("%d fresh nodes have met, and bootstrap-expect is %d", len(founders), expect)
	}
	slices.Sort(founders)
	for _, other := range others {
		if other.Expect != 0 && !slices.Equal(other.Founders, founders) {
			n.founders.Store(&founders)
			return fmt.Errorf("node %q has not yet met the same nodes", other.Peer.Name)
		}
	}
	n.founders.Store(&founders)
	if err := n.store.SetCluster(clusterID(founders)); err != nil {
		return err
	}
	return n.found(peers)
}

func (n *Node) found(founders []Peer) error {
	slices.SortFunc(founders, func(a, b Peer) int { return strings.Compare(a.ID, b.ID) })
	var configuration raft.Configuration
	for _, p := range founders {
		configuration.Servers = append(configuration.Servers, raft.Server{ID: raft.ServerID(p.ID), Address: p.raftAddress()})
	}
	// Another founder may have been quicker, and have reached this node already.
	if err := n.raft().BootstrapCluster(configuration).Error(); err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
		return err
	}
	n.log.Info("formed a cluster", "cluster", n.ClusterID(), "nodes", len(founders))
	return nil
}

// admit is the leader's side of joining. A node comes in as a non-voter, in
// place of any silent member of its name, and gets a vote once it has caught up.
func (n *Node) admit(s Status) error {
	n.admitting.Lock()
	defer n.admitting.Unlock()
	r, id, leader := n.raft(), raft.ServerID(s.Peer.ID), n.leader.Load()
	if leader.term == 0 {
		return raft.ErrNotLeader
	}
	for _, p := range n.Peers() {
		if p.ID == s.Peer.ID || p.Name != s.Peer.Name {
			continue
		}
		if _, err := n.StatusOf(n.lifetime, n.Locate(p.ID)); err == nil {
			return fmt.Errorf("a running node already has the node-id %q; give this one its own", p.Name)
		}
		n.log.Info("replacing a node that has come back without its data", "node", p.Name)
		if err := r.RemoveServer(raft.ServerID(p.ID), 0, changeTimeout).Error(); err != nil {
			return err
		}
	}
	n.directory.put(s.Peer.ID, s.Peer.Address)
	current, member := n.peer(s.Peer.ID)
	caughtUp := s.AppliedIndex > 0 && s.Epoch != 0 && s.AppliedIndex+promotionLag >= n.applied.Load()
	switch {
	case member && !current.Voter && caughtUp:
		n.log.Info("a node has caught up and now votes", "node", s.Peer.Name)
		return r.AddVoter(id, s.Peer.raftAddress(), 0, changeTimeout).Error()
	case !member || current.raftAddress() != s.Peer.raftAddress():
		// For a voter this only changes the address.
		return r.AddNonvoter(id, s.Peer.raftAddress(), 0, changeTimeout).Error()
	}
	return nil
}
