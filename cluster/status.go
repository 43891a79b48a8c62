package cluster

import (
	"context"
	"time"

	"github.com/sluicemq/sluice/cluster/peer"
)

// Status is what a node says of itself.
type Status struct {
	// Peer's Voter is the node's own view.
	Peer Peer
	// Cluster is empty until it has founded or joined one.
	Cluster string
	// Leader is who it follows, if anyone.
	Leader peer.Target
	// Expect and Founders are a fresh node's bootstrap-expect, and the
	// identities with which it is ready to form a cluster.
	Expect   int
	Founders []string
	// Admitted is set once it has been a member, and Repairing while it holds data that it has set aside.
	Admitted, Repairing bool
	// Members names the nodes in its configuration.
	Members []string
	// Problem is what an operator should know of it, if anything, and Rival of another cluster.
	Problem, Rival string

	Term, AppliedIndex, LastIndex uint64
	// Epoch is that of its running session, or 0.
	Epoch              uint64
	DiskFree, DiskUsed int64
	DiskLow            bool
}

var statusService = peer.Service[struct{}, Status]("open.status")

// statusTimeout is how long a node may take to count as alive.
const statusTimeout = time.Second

// Status returns this node's own.
func (n *Node) Status() Status {
	s := Status{
		Peer: n.self(), Cluster: n.ClusterID(), Term: n.raft().CurrentTerm(), AppliedIndex: n.applied.Load(),
		DiskUsed: n.store.Size(), DiskLow: n.diskLow.Load(), Expect: n.config.BootstrapExpect,
		Admitted: n.admitted(), Repairing: n.repair.reason.Load() != nil, Problem: n.Problem(), Rival: n.Rival(),
	}
	for _, p := range n.Peers() {
		s.Members = append(s.Members, p.Name)
	}
	if founders := n.standing.founders.Load(); founders != nil {
		s.Founders = *founders
	}
	configured, _ := n.peer(n.id)
	s.Peer.Voter = configured.Voter
	s.LastIndex, _ = n.store.LastIndex()
	s.DiskFree, _ = n.store.Free()
	if leader := n.Leader(); leader != "" {
		s.Leader = n.Locate(leader)
	}
	if session := n.Session(); session != nil {
		s.Epoch = session.Epoch
	}
	return s
}

// Statuses asks every node for its own.
func (n *Node) Statuses(ctx context.Context) []Answer[Status] {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	return AskAll(ctx, n, statusService, struct{}{})
}

// StatusOf asks one node for its own.
func (n *Node) StatusOf(ctx context.Context, target peer.Target) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	return statusService.Call(ctx, n.network, target, struct{}{})
}
