package cluster

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

// handOverTimeout bounds one attempt to hand over, during which nothing commits.
const handOverTimeout = 2 * time.Second

// passOn hands over, and returns an error that has the caller ask the next leader.
func (n *Node) passOn(to string) error {
	ctx, cancel := context.WithTimeout(n.lifetime, handOverTimeout)
	defer cancel()
	return cmp.Or(n.handOver(ctx, to), raft.ErrNotLeader)
}

// handOver stops taking proposals, which their origins send again, and tells a
// voter to stand for election once it has the whole log: the one named, or else
// the first. Raft's own transfer does the same, but can leave this node unable
// to lead ever again (hashicorp/raft #696).
func (n *Node) handOver(ctx context.Context, to string) error {
	if n.voters() < 2 {
		return errors.New("there is no other voter")
	}
	n.standing.handingOver.Store(true)
	defer n.standing.handingOver.Store(false)
	began, told := time.Now(), false
	for n.raft().State() == raft.Leader {
		if sleep(ctx, pollInterval) != nil {
			return errors.New("no other voter took over in time")
		}
		last, _ := n.store.LastIndex()
		for _, p := range n.Peers() {
			if progress := n.transport.Progress(p.ID); !told && p.Voter && cmp.Or(to, p.ID) == p.ID &&
				progress.Needs > last && progress.Heard.After(began) {
				request := raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(n.id)}}
				told = n.transport.TimeoutNow(raft.ServerID(p.ID), "", &request, &raft.TimeoutNowResponse{}) == nil
			}
		}
	}
	return nil
}
